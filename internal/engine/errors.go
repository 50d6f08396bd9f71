package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/oauth"
	"github.com/kitbag/kitbag/internal/pool"
	"github.com/kitbag/kitbag/internal/proc"
	"github.com/kitbag/kitbag/internal/redact"
	"github.com/kitbag/kitbag/internal/upstream"
	"github.com/kitbag/kitbag/internal/wire"
)

// Causes that callers branch on.
var (
	// ErrNoTool is a tool that does not exist, or that policy hides from an agent.
	ErrNoTool = errors.New("no such tool")
	// ErrStarting is a server that is still being listed.
	ErrStarting = errors.New("the server is starting")
	// ErrOverQuota is a server that the caller's own Quota kept from starting.
	ErrOverQuota = errors.New("the caller is at its limit of processes")
	ErrClosed    = errors.New("the session is closed")
)

// Error is a failure of kitbag's own, as opposed to a server's *wire.Error.
// Message and Hint are masked; Cause is not, and is only for errors.Is and As.
type Error struct {
	Code    catalog.Code
	Message string
	Hint    string
	Cause   error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.Cause }

func label(server *config.Server) string { return fmt.Sprintf("server %q", server.Label()) }

func deniedByPolicy(what string) *Error {
	return &Error{
		Code:    catalog.CodePermissionDenied,
		Message: what + " is not permitted",
		Hint:    "see include, exclude and permissions in kitbag's settings, and the server's includeTools and excludeTools",
	}
}

// startsNoBackoff names the failures that can be mended from outside at any moment.
func startsNoBackoff(err error) bool {
	var failure *Error
	return errors.As(err, &failure) && (failure.Code == catalog.CodeUnauthenticated || failure.Code == catalog.CodeRateLimited)
}

// cannotConnect explains a failure before the caller's request was sent.
func cannotConnect(server *config.Server, masker *redact.Masker, err error) error {
	var backoff *pool.BackoffError
	var known *Error
	if errors.As(err, &known) {
		if !errors.As(err, &backoff) {
			return known
		}
		return &Error{Code: known.Code, Message: known.Message + "\n" + (&pool.BackoffError{Wait: backoff.Wait}).Error(), Hint: known.Hint, Cause: err}
	}
	verb := "could not be reached"
	if server.Transport == config.Stdio {
		verb = "could not be started"
	}
	failure := classify(server, err)
	if failure.Code == catalog.CodeTimeout && errors.As(err, new(*upstream.TimeoutError)) {
		failure.Hint = "if it is only slow, raise its startupTimeout" + where(server)
	}
	failure.Message = masker.Text(cmp.Or(failure.Message, fmt.Sprintf("%s %s: %v", label(server), verb, err)))
	// The handshake's error must not pass for the server's answer to the request.
	if errors.As(err, new(*wire.Error)) {
		failure.Cause = nil
	}
	return failure
}

// cannotComplete explains a request that got no answer.
func cannotComplete(server *config.Server, masker *redact.Masker, method string, failure *upstream.Failure) *Error {
	explained := classify(server, failure)
	explained.Message = masker.Text(cmp.Or(explained.Message, fmt.Sprintf("%s: %s failed: %v", label(server), method, failure)))
	switch {
	case !failure.Sent || method != "tools/call":
	case errors.Is(failure, upstream.ErrBadAnswer):
		explained.Code, explained.Hint = catalog.CodeProviderError, "the call reached the server and may have run"
	default:
		// Whatever ended the wait, a retry could run the call twice.
		explained.Code = catalog.CodeOutcomeUnknown
		explained.Hint = "the call was sent and may have run, so kitbag did not repeat it: check its effect before calling again"
		if errors.As(failure, new(*upstream.TimeoutError)) || errors.Is(failure, context.DeadlineExceeded) {
			explained.Message = masker.Text(fmt.Sprintf("%s timed out: %v", label(server), failure))
		}
	}
	return explained
}

func classify(server *config.Server, err error) *Error {
	explained := &Error{Code: catalog.CodeUnavailable, Hint: fmt.Sprintf("run `kitbag doctor %s`", server.ID), Cause: err}
	var login *oauth.LoginRequiredError
	failure := &upstream.Failure{}
	errors.As(err, &failure)
	switch {
	case errors.As(err, &login):
		explained.Code, explained.Message, explained.Hint = catalog.CodeUnauthenticated, login.Error(), fmt.Sprintf("run `%s`", login.Command())
	case errors.As(err, new(*proc.NotFoundError)):
		explained.Hint = "install it, give its full path as the command, or set PATH under env" + where(server)
	case errors.As(err, new(*upstream.TimeoutError)), errors.Is(err, context.DeadlineExceeded):
		explained.Code = catalog.CodeTimeout
	case failure.Status == http.StatusUnauthorized:
		explained.Code, explained.Hint = catalog.CodeUnauthenticated, "check the credential in its headers"+where(server)
	case failure.Status == http.StatusForbidden:
		explained.Code, explained.Hint = catalog.CodePermissionDenied, "the server refuses this credential: check what it may do"
	case failure.Status == http.StatusTooManyRequests:
		explained.Code, explained.Hint = catalog.CodeRateLimited, "wait, then try again"
	case failure.Status/100 == 3, failure.Status == http.StatusNotFound, failure.Status == http.StatusMethodNotAllowed:
		explained.Hint = "check its url and type" + where(server)
	}
	return explained
}

func where(server *config.Server) string {
	if server.Source == "" || server.Tier == config.TierBuiltin {
		return ""
	}
	return " in " + server.Source
}
