package catalog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
)

// Code classifies a failure in an error envelope.
type Code string

// The codes of an error envelope.
const (
	CodeInvalidArgument  Code = "invalid_argument"
	CodeUnauthenticated  Code = "unauthenticated"
	CodePermissionDenied Code = "permission_denied"
	CodeNotFound         Code = "not_found"
	CodeAlreadyExists    Code = "already_exists"
	CodeConflict         Code = "conflict"
	CodeRateLimited      Code = "rate_limited"
	CodeUnavailable      Code = "unavailable"
	CodeTimeout          Code = "timeout"
	CodeNotImplemented   Code = "not_implemented"
	CodeProviderError    Code = "provider_error"
	CodeRunFailed        Code = "run_failed"
	CodeInternal         Code = "internal"
	// CodeOutcomeUnknown means that the request was sent and never answered,
	// so it may have taken effect.
	CodeOutcomeUnknown Code = "outcome_unknown"
)

// Retryable reports whether the same request may be sent again.
func (c Code) Retryable() bool {
	return c == CodeConflict || c == CodeRateLimited || c == CodeUnavailable || c == CodeTimeout
}

// ErrorEnvelope returns {"error": errObj, "trace": trace}, the structured form
// of a failure. A nil map becomes an empty object.
func ErrorEnvelope(errObj, trace map[string]any) map[string]any {
	return map[string]any{"error": orEmpty(errObj), "trace": orEmpty(trace)}
}

// AttachTrace returns a successful result with trace beside it, as a new
// map[string]any. An object gains a "trace" member, in place of any it had; nil
// becomes {"trace"}; and with wrapItems a list becomes {"items", "trace"}.
// Anything else is an error. A map[string]any keeps its values as they are; any
// other result is taken in its JSON form, with numbers as json.Number.
func AttachTrace(result any, trace map[string]any, wrapItems bool) (any, error) {
	var value any
	if object, ok := result.(map[string]any); ok {
		value = orEmpty(maps.Clone(object))
	} else if err := throughJSON(result, &value); err != nil {
		return nil, fmt.Errorf("the result is not JSON: %w", err)
	}
	traced := map[string]any{}
	switch value := value.(type) {
	case nil:
		if wrapItems && result != nil { // a nil slice is an empty list
			traced["items"] = []any{}
		}
	case map[string]any:
		traced = value
	case []any:
		if !wrapItems {
			return nil, fmt.Errorf("a list (%T) can carry a trace only with wrapItems", result)
		}
		traced["items"] = value
	default:
		return nil, fmt.Errorf("a %T cannot carry a trace: return an object", result)
	}
	traced["trace"] = orEmpty(trace)
	return traced, nil
}

func orEmpty(object map[string]any) map[string]any {
	if object == nil {
		return map[string]any{}
	}
	return object
}

// throughJSON fills target with what a peer would read if it were sent source.
func throughJSON(source, target any) error {
	data, err := json.Marshal(source)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(target)
}
