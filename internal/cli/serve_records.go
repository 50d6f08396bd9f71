package cli

import (
	"log/slog"
	"net/http"

	"github.com/spf13/pflag"

	"github.com/kitbag/kitbag/internal/gateway"
	"github.com/kitbag/kitbag/internal/observe"
)

// recordFlags say what serve records, over either transport.
type recordFlags struct {
	logFormat      string
	auditLog       string
	auditArguments bool
	metrics        string
}

func (f *recordFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.logFormat, "log-format", "text", "log to stderr in `FORMAT`: text or json")
	set.StringVar(&f.auditLog, "audit-log", "", "append a JSON line for each request to `FILE`")
	set.BoolVar(&f.auditArguments, "audit-arguments", false, "put arguments in the audit log too")
	set.StringVar(&f.metrics, "metrics", "", "serve Prometheus metrics on `ADDR`, at /metrics")
}

func (f *recordFlags) check(overHTTP bool) error {
	switch {
	case f.logFormat != "text" && f.logFormat != "json":
		return usageError("--log-format takes text or json, not %q", f.logFormat)
	case f.auditArguments && f.auditLog == "":
		return usageError("--audit-arguments goes with --audit-log")
	case f.auditLog == "-", f.auditLog == "/dev/stdout" && !overHTTP:
		return usageError("--audit-log takes a file that the protocol does not use").withHint("name /dev/stderr or, with --http, /dev/stdout")
	}
	return nil
}

func (a *app) serveLogger(f *recordFlags, level slog.Level) *slog.Logger {
	if a.verbose {
		level = slog.LevelDebug
	}
	options := &slog.HandlerOptions{Level: level}
	if f.logFormat == "json" || a.json {
		return slog.New(slog.NewJSONHandler(a.errOut, options))
	}
	return slog.New(slog.NewTextHandler(a.errOut, options))
}

func (a *app) openRecorder(f *recordFlags, logger *slog.Logger) (*observe.Recorder, error) {
	options := observe.Options{AuditArguments: f.auditArguments, Metrics: f.metrics != "", Env: a.env, Version: version(), Logger: logger}
	if f.auditLog != "" {
		options.AuditFile = a.path(f.auditLog)
	}
	recorder, err := observe.Open(options)
	if err != nil {
		return nil, err
	}
	a.onClose(recorder.Close)
	if f.metrics == "" {
		return recorder, nil
	}
	// On an address of their own, metrics are not published with the endpoint.
	address, err := gateway.ParseAddress(f.metrics)
	if err != nil {
		return nil, usageError("--metrics: %v", err)
	}
	listener, err := address.Listen()
	if err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", recorder.ServeMetrics)
	server := gateway.NewHTTPServer(routes, logger)
	go func() { _ = server.Serve(listener) }() // until Close
	a.onClose(func() { _ = server.Close() })
	logger.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return recorder, nil
}
