package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/redact"
	"github.com/kitbag/kitbag/internal/wire"
)

// The exit codes are a compatibility promise.
const (
	exitDone        = 0
	exitToolError   = 1
	exitUsage       = 2 // wrong usage, arguments or config
	exitUnreachable = 3 // also timed out, or outcome unknown
	exitNeedsAccess = 4 // approval, login or permission
)

// commandError is a failure as the user sees it: what happened and what to do.
type commandError struct {
	Code      catalog.Code `json:"code"`
	Message   string       `json:"message"`
	Retryable bool         `json:"retryable"`
	Hint      string       `json:"hint,omitempty"`
	// RPC is the server's own JSON-RPC error, unchanged.
	RPC wire.Raw `json:"rpc,omitempty"`
}

func (e *commandError) Error() string { return e.Message }

// fail makes an error whose code decides the exit code.
func fail(code catalog.Code, format string, args ...any) *commandError {
	return &commandError{Code: code, Message: fmt.Sprintf(format, args...), Retryable: code.Retryable()}
}

// usageError is wrong usage, arguments or config.
func usageError(format string, args ...any) *commandError {
	return fail(catalog.CodeInvalidArgument, format, args...)
}

func (e *commandError) withHint(format string, args ...any) *commandError {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *commandError) exitCode() int {
	switch e.Code {
	case catalog.CodeProviderError:
		return exitToolError
	case catalog.CodeUnavailable, catalog.CodeTimeout, catalog.CodeOutcomeUnknown, catalog.CodeRateLimited:
		return exitUnreachable
	case catalog.CodeUnauthenticated, catalog.CodePermissionDenied:
		return exitNeedsAccess
	default:
		return exitUsage
	}
}

// quietExitError ends a command that has already said what is wrong.
type quietExitError int

func (e quietExitError) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// report prints the error that ended a command and returns the exit code.
func (a *app) report(ctx context.Context, err error) int {
	if quiet, ok := errors.AsType[quietExitError](err); ok {
		return int(quiet)
	}
	problem := explain(err)
	code := problem.exitCode()
	if stopped, ok := errors.AsType[*signalError](context.Cause(ctx)); ok {
		problem, code = fail(catalog.CodeOutcomeUnknown, "%v", stopped), stopped.exitCode()
	}
	problem.Message, problem.Hint = redact.Text(problem.Message), a.withInvocation(problem.Hint)
	if a.wantsJSON() && a.out.failed.Load() == nil && a.printJSON(map[string]*commandError{"error": problem}) == nil {
		return code
	}
	a.errOut.paragraph(red("error: "), problem.Message)
	if problem.Hint != "" {
		a.errOut.paragraph(dim("hint: "), problem.Hint)
	}
	return code
}

// wantsJSON also holds when parsing failed before it reached --json.
func (a *app) wantsJSON() bool {
	wanted := a.json
	for _, arg := range a.args {
		if arg == "--" {
			break
		}
		if name, value, given := strings.Cut(arg, "="); name == "--json" {
			on, _ := strconv.ParseBool(value)
			wanted = on || !given
		}
	}
	return wanted
}

// warn tells the user of something that does not stop the command.
func (a *app) warn(format string, args ...any) {
	a.errOut.paragraph(yellow("warning: "), redact.Text(fmt.Sprintf(format, args...)))
}

// suggest names the next step. Only a person at a terminal is told.
func (a *app) suggest(format string, args ...any) {
	if a.out.terminal && !a.json {
		a.errOut.printf("\n")
		a.errOut.paragraph(dim("next: "), a.withInvocation(fmt.Sprintf(format, args...)))
	}
}

// asInvoked is "kitbag" with the flags that chose this run's servers, so that a
// command that it suggests finds the same ones.
func (a *app) asInvoked() string {
	words := []string{"kitbag"}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, flag, value)
			}
		}
	}
	add("-C", a.directory)
	add("--config", a.widening.configFiles...)
	add("--url", redact.URL(a.widening.url))
	add("--command", redact.Command(a.widening.command))
	if a.widening.trust {
		words = append(words, "--trust")
	}
	return shellWords(words)
}

func (a *app) withInvocation(advice string) string {
	return strings.ReplaceAll(advice, "`kitbag ", "`"+a.asInvoked()+" ")
}
