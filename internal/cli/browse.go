package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/keeper"
	"github.com/kitbag/kitbag/internal/wire"
)

// browser is a command that lists what one server offers, or all of them.
type browser struct {
	*app
	refresh  bool
	timeout  time.Duration
	failures []serverFailure
}

// serverFailure is a server that could not be listed beside others.
type serverFailure struct {
	Server string `json:"server"`
	*commandError
}

func (b *browser) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&b.refresh, "refresh", false, "ask the server again, not the cache")
	registerTimeout(cmd, &b.timeout)
}

func (b *browser) freshness() engine.Freshness {
	if b.refresh {
		return engine.Refreshed
	}
	return engine.Listed
}

// each visits the named server or, with no name, every one of the config tier.
// A server that fails beside others is a warning, unless all do.
func (b *browser) each(ctx context.Context, args []string, visit func(*keeper.Listing)) error {
	if len(args) > 0 {
		via, server, err := b.reachServer(ctx, args[0], b.timeout)
		if err != nil {
			return err
		}
		return b.one(ctx, via, server, visit)
	}
	listedAny := false
	err := b.listAll(ctx, b.freshness(), b.timeout, func(outcome listed) {
		if outcome.err != nil {
			b.failures = append(b.failures, serverFailure{outcome.server, explain(outcome.err)})
			return
		}
		listedAny = true
		b.show(outcome.Listing, visit)
	})
	if !listedAny && len(b.failures) > 0 {
		err, b.failures = b.failures[0].commandError, b.failures[1:]
	}
	for _, failure := range b.failures {
		b.warn("%s\n%s", failure.Message, failure.Hint)
	}
	return err
}

func (b *browser) one(ctx context.Context, via route, server string, visit func(*keeper.Listing)) error {
	listing, err := b.listOne(ctx, via, server, b.freshness())
	if err == nil {
		b.show(listing, visit)
	}
	return err
}

func (b *browser) show(listing *keeper.Listing, visit func(*keeper.Listing)) {
	visit(listing)
	for _, note := range listing.Notes {
		b.warn("%s: %s", listing.Server, note)
	}
}

// fromServer gives definitions as the server wrote them, each with its server's id.
func fromServer(server string, definitions []wire.Raw) []wire.Raw {
	tagged := make([]wire.Raw, len(definitions))
	for i, definition := range definitions {
		tagged[i] = wire.Fields(definition).With("server", wire.String(server)).Raw()
	}
	return tagged
}

// nothing tells a person that a list is empty, and leaves stdout so.
func (a *app) nothing(what string) {
	a.errOut.printf("No %s.\n", what)
}
