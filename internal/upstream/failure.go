package upstream

import (
	"errors"
	"fmt"
	"time"
)

// Failure is why a request got no answer from its server.
type Failure struct {
	Cause error
	// Sent is false only when the server provably did not process the request.
	Sent bool
	// Gone is true when the connection has ended, so a new one may do better.
	Gone bool
	// Status is the HTTP status that stood in for an answer, or 0.
	Status int
	// Output is the masked end of what the server's process printed.
	Output string
}

func (f *Failure) Error() string {
	if f.Output == "" {
		return f.Cause.Error()
	}
	return fmt.Sprintf("%v; its last output:\n%s", f.Cause, f.Output)
}

func (f *Failure) Unwrap() error { return f.Cause }

// TimeoutError is the Cause when the server stayed silent for too long.
type TimeoutError struct {
	Method string
	After  time.Duration
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("no answer to %s within %v", e.Method, e.After)
}

// ErrExited is wrapped by the Cause when the server's process ended.
var ErrExited = errors.New("the process exited")

// ErrBadAnswer is wrapped by the Cause when the server answered with something
// that cannot be passed on.
var ErrBadAnswer = errors.New("its answer is unusable")

var errClosed = errors.New("the connection was closed")

func badAnswer(reason error) *Failure {
	return &Failure{Cause: fmt.Errorf("%w: %w", ErrBadAnswer, reason), Sent: true}
}
