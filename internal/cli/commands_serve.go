package cli

import (
	"context"
	"log/slog"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/gateway"
)

func (a *app) serveCommands() []*cobra.Command {
	return []*cobra.Command{a.serveCommand(), a.tokenCommand()}
}

type serveFlags struct {
	expose, server, host string
	readOnly             bool
}

func (a *app) serveCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Offer every server to a host, as one MCP server",
		Long: `Serve speaks MCP on stdin and stdout. It lists tools from its cache and starts a
server only when one of its tools is called.`,
		Example: `  kitbag serve
  kitbag serve --expose search
  kitbag serve --server github --read-only`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), flags) },
	}
	set := cmd.Flags()
	set.StringVar(&flags.expose, "expose", "direct", "offer tools as `MODE`: direct, or search for only the fixed ones")
	set.StringVar(&flags.server, "server", "", "offer only the server `NAME`, under its own names")
	set.StringVar(&flags.host, "host", "", "leave out the servers that `HOST` starts itself")
	set.BoolVar(&flags.readOnly, "read-only", false, "offer only tools that are annotated as read-only")
	return cmd
}

func (a *app) serve(ctx context.Context, flags serveFlags) error {
	switch {
	case flags.expose != "direct" && flags.expose != "search":
		return usageError("--expose takes direct or search, not %q", flags.expose)
	case flags.expose == "search" && flags.server != "":
		return usageError("--server offers that server's own tools, so it does not go with --expose search")
	}
	sources, err := a.sources()
	if err != nil {
		return err
	}
	sources.Serving, sources.Host, sources.Server = true, flags.host, flags.server
	// Hosts keep a server's stderr as its log.
	logger := slog.New(slog.NewTextHandler(a.errOut, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if a.verbose {
		logger = a.logger()
	}
	runtime, err := engine.Open(engine.Options{Sources: sources, Version: version(), Watch: true, Logger: logger})
	if err != nil {
		return err
	}
	a.onClose(runtime.Close)
	for _, warning := range runtime.Inventory().Warnings {
		logger.Warn(warning)
	}
	// Some hosts start a user's servers in the home or root directory.
	adrift := flags.host != "" && a.directory == "" && (sources.Dir == sources.Dirs.Home || sources.Dir == filepath.Dir(sources.Dir))
	if flags.server != "" && !adrift {
		if _, err := runtime.Inventory().Find(flags.server); err != nil {
			return err
		}
	}
	endpoint := gateway.New(runtime, gateway.Options{
		Search: flags.expose == "search", Server: flags.server, ReadOnly: flags.readOnly,
		FollowRoots: adrift, Version: version(), Logger: logger,
	})
	return a.serveStdio(ctx, endpoint)
}
