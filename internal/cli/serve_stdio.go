package cli

import (
	"context"

	"github.com/kitbag/kitbag/internal/gateway"
)

func (a *app) serveStdio(ctx context.Context, endpoint *gateway.Gateway) error {
	return endpoint.ServeStdio(ctx, a.stdin, a.out)
}
