package cli

import (
	"context"
	"runtime"

	"github.com/kitbag/kitbag/internal/gateway"
)

func (a *app) serveStdio(ctx context.Context, endpoint *gateway.Gateway) error {
	// One host's messages are little work, and waking a second thread for each
	// costs more than that thread saves.
	if a.env.Get("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	in, restore := pollable(a.stdin, a.out.writer, a.errOut.writer)
	defer restore()
	return endpoint.ServeStdio(ctx, in, a.out)
}
