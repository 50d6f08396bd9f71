package wire

import (
	"fmt"
	"strconv"
)

// JSON-RPC and MCP error codes.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeResourceNotFound   = -32002 // until 2025-11-25
	CodeURLRequired        = -32042 // 2025-11-25 only
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// Error is a JSON-RPC error.
type Error struct {
	Code    int
	Message string
	Data    Raw
	written Object // a peer's error as it came, unknown members included
}

// Errorf returns an error of our own.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (code %d)", e.Message, e.Code) }

// WithCode returns the same error under another code.
func (e *Error) WithCode(code int) *Error {
	changed := *e
	changed.Code = code
	return &changed
}

// Raw encodes the error.
func (e *Error) Raw() Raw { return e.object().Raw() }

func parseError(raw Raw) *Error {
	written := Fields(raw)
	code, err := strconv.Atoi(string(written.Get("code")))
	if err != nil {
		return &Error{Code: CodeInternal, Message: "malformed error response", Data: raw}
	}
	return &Error{Code: code, Message: written.Text("message"), Data: written.Get("data"), written: written}
}

func (e *Error) object() Object {
	object := e.written.With("code", Number(int64(e.Code)))
	if !object.Has("message") || object.Text("message") != e.Message {
		object = object.With("message", String(e.Message))
	}
	return object.With("data", e.Data)
}
