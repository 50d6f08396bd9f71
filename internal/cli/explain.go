package cli

import (
	"errors"
)

// explain gives any error its code and hint. One that it does not know counts
// as wrong usage or config.
func explain(err error) *commandError {
	if known, ok := errors.AsType[*commandError](err); ok {
		explained := *known
		explained.Message = err.Error()
		return &explained
	}
	return usageError("%v", err)
}
