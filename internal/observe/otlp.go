package observe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/VictoriaMetrics/easyproto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/redact"
)

// exporter sends spans by OTLP over HTTP. It stands in for otlptracehttp, which
// links gRPC and so adds over 5 MB to the memory of every idle kitbag.
type exporter struct {
	url     string
	headers http.Header
	client  *http.Client
	logger  *slog.Logger
}

// newExporter gives nil unless env asks for spans.
func newExporter(env config.Env, logger *slog.Logger) (*exporter, error) {
	setting := func(name string) string {
		return cmp.Or(env.Get("OTEL_EXPORTER_OTLP_TRACES_"+name), env.Get("OTEL_EXPORTER_OTLP_"+name))
	}
	switch kind := strings.ToLower(env.Get("OTEL_TRACES_EXPORTER")); {
	case strings.EqualFold(env.Get("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && setting("ENDPOINT") == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; set it to otlp", kind)
	}
	if protocol := setting("PROTOCOL"); protocol != "" && protocol != "http/protobuf" {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; set it to http/protobuf, with the collector's HTTP port (usually 4318)", protocol)
	}
	base := cmp.Or(env.Get("OTEL_EXPORTER_OTLP_ENDPOINT"), "http://localhost:4318")
	e := &exporter{
		url:     cmp.Or(env.Get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), strings.TrimSuffix(base, "/")+"/v1/traces"),
		headers: http.Header{"Content-Type": {"application/x-protobuf"}},
		client:  &http.Client{Timeout: 10 * time.Second},
		logger:  logger,
	}
	if address, err := url.Parse(e.url); err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL")
	}
	if ms, err := strconv.Atoi(setting("TIMEOUT")); err == nil && ms >= 0 {
		e.client.Timeout = time.Duration(ms) * time.Millisecond
	}
	for pair := range strings.FieldsFuncSeq(setting("HEADERS"), func(r rune) bool { return r == ',' }) {
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if !found || err != nil {
			return nil, errors.New("OTEL_EXPORTER_OTLP_HEADERS must be NAME=VALUE pairs between commas, with percent-encoded values")
		}
		e.headers.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return e, nil
}

// ExportSpans logs a failure itself: the SDK would print it past our logger.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if len(spans) == 0 {
		return nil
	}
	if err := e.post(ctx, encodeSpans(spans)); err != nil {
		e.logger.Warn("spans were lost", "count", len(spans), "cause", redact.Text(err.Error()))
	}
	return nil
}

func (e *exporter) Shutdown(context.Context) error { return nil }

func (e *exporter) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = e.headers
	response, err := e.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the collector answered %s", response.Status)
	}
	return nil
}

// encodeSpans writes an ExportTraceServiceRequest. The numbers are the fields
// of opentelemetry/proto/trace/v1/trace.proto. All spans are of one tracer.
func encodeSpans(spans []sdk.ReadOnlySpan) []byte {
	var m easyproto.Marshaler
	resourceSpans := m.MessageMarshaler().AppendMessage(1)
	appendAttributes(resourceSpans.AppendMessage(1), 1, spans[0].Resource().Attributes())
	scopeSpans := resourceSpans.AppendMessage(2)
	scopeSpans.AppendMessage(1).AppendString(1, spans[0].InstrumentationScope().Name)
	for _, span := range spans {
		out := scopeSpans.AppendMessage(2)
		traceID, spanID, parentID := span.SpanContext().TraceID(), span.SpanContext().SpanID(), span.Parent().SpanID()
		out.AppendBytes(1, traceID[:])
		out.AppendBytes(2, spanID[:])
		out.AppendString(3, span.SpanContext().TraceState().String())
		if parentID.IsValid() {
			out.AppendBytes(4, parentID[:])
		}
		out.AppendString(5, span.Name())
		out.AppendInt32(6, int32(span.SpanKind()))
		out.AppendFixed64(7, uint64(span.StartTime().UnixNano()))
		out.AppendFixed64(8, uint64(span.EndTime().UnixNano()))
		appendAttributes(out, 9, span.Attributes())
		if span.Status().Code == codes.Error {
			const statusError = 2
			status := out.AppendMessage(15)
			status.AppendString(2, span.Status().Description)
			status.AppendInt32(3, statusError)
		}
	}
	return m.Marshal(nil)
}

// appendAttributes writes strings, the only type that our attributes have.
func appendAttributes(out *easyproto.MessageMarshaler, field uint32, attributes []attribute.KeyValue) {
	for _, a := range attributes {
		pair := out.AppendMessage(field)
		pair.AppendString(1, string(a.Key))
		pair.AppendMessage(2).AppendString(1, a.Value.AsString())
	}
}
