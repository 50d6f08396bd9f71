package cli

import (
	"errors"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/arguments"
	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/inventory"
	"github.com/kitbag/kitbag/internal/oauth"
	"github.com/kitbag/kitbag/internal/wire"
)

// explain gives any error its code and hint. One that it does not know counts
// as wrong usage or config.
func explain(err error) *commandError {
	if known, ok := errors.AsType[*commandError](err); ok {
		explained := *known
		explained.Message = err.Error()
		return &explained
	}
	if known, ok := errors.AsType[*engine.Error](err); ok {
		return fail(known.Code, "%v", err).withHint("%s", known.Hint)
	}
	if theirs, ok := errors.AsType[*wire.Error](err); ok {
		problem := fail(catalog.CodeProviderError, "the server answered with an error: %v", err)
		problem.RPC = theirs.Raw()
		return problem
	}
	if missing, ok := errors.AsType[*inventory.NotFoundError](err); ok {
		problem := fail(catalog.CodeNotFound, "there is no %s called %q", missing.Kind, missing.Name)
		if len(missing.Suggestions) > 0 {
			return problem.withHint("%s", config.DidYouMean(missing.Suggestions))
		}
		return problem.withHint("`kitbag %s` shows them all", map[string]string{"server": "list", "skill": "skills"}[missing.Kind])
	}
	if login, ok := errors.AsType[*oauth.LoginRequiredError](err); ok {
		return fail(catalog.CodeUnauthenticated, "%v", err).withHint("run `%s`", login.Command())
	}
	if wrong, ok := errors.AsType[*arguments.Error](err); ok {
		return usageError("%v", err).withHint("%s", wrong.Hint)
	}
	return usageError("%v", err)
}
