package cli

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"strings"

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
	http                 httpFlags
	records              recordFlags
}

func (a *app) serveCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Offer every server to a host, as one MCP server",
		Long: `Serve speaks MCP on stdin and stdout. It lists tools from its cache and starts a
server only when one of its tools is called.

With --http it serves /mcp instead, to callers with a token from
"kitbag token create" or a JWT from --oidc-issuer.`,
		Example: `  kitbag serve
  kitbag serve --expose search
  kitbag serve --server github --read-only
  kitbag serve --http 8080 --no-auth
  kitbag serve --http 0.0.0.0:8443 --tls-cert cert.pem --tls-key key.pem`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset shell variable must not offer every server, or switch off the audit.
			for _, name := range []string{"http", "server", "audit-log"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usageError("--%s is empty", name)
				}
			}
			return a.serve(cmd.Context(), &flags)
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.expose, "expose", "direct", "offer tools as `MODE`: direct, or search for only the fixed ones")
	set.StringVar(&flags.server, "server", "", "offer only the server `NAME`, under its own names")
	set.StringVar(&flags.host, "host", "", "leave out the servers that `HOST` starts itself")
	set.BoolVar(&flags.readOnly, "read-only", false, "offer only tools that are annotated as read-only")
	flags.http.register(set)
	flags.records.register(set)
	return cmd
}

func (flags *serveFlags) check() error {
	switch {
	case flags.expose != "direct" && flags.expose != "search":
		return usageError("--expose takes direct or search, not %q", flags.expose)
	case flags.expose == "search" && flags.server != "":
		return usageError("--server offers that server's own tools, so it does not go with --expose search")
	}
	return cmp.Or(flags.http.check(), flags.records.check(flags.http.address != ""))
}

func (a *app) serve(ctx context.Context, flags *serveFlags) error {
	if err := flags.check(); err != nil {
		return err
	}
	// An editor with no folder open may pass ${workspaceFolder} on as it is written.
	unexpanded := flags.host != "" && strings.Contains(a.directory, "${")
	if unexpanded {
		a.directory = ""
	}
	sources, err := a.sources()
	if err != nil {
		return err
	}
	sources.Serving, sources.Host, sources.Server = true, flags.host, flags.server
	level := slog.LevelWarn // Hosts keep a stdio server's stderr as its log.
	var network *httpServing
	if flags.http.address != "" {
		if network, err = a.listenHTTP(&flags.http); err != nil {
			return err
		}
		level, sources.Listen = slog.LevelInfo, network.listener.Addr().String()
	}
	logger := a.serveLogger(&flags.records, level)
	recorder, err := a.openRecorder(&flags.records, logger)
	if err != nil {
		return err
	}
	runtime, err := engine.Open(engine.Options{Sources: sources, Version: version(), Watch: true, Logger: logger, Observe: recorder.Observer()})
	if err != nil {
		return err
	}
	a.onClose(runtime.Close)
	recorder.Gauge("kitbag_processes", runtime.Processes)
	for _, warning := range runtime.Inventory().Warnings {
		logger.Warn(warning)
	}
	// Some hosts start a user's servers in the home or root directory.
	adrift := network == nil && flags.host != "" && a.directory == "" && (unexpanded || sources.Dir == sources.Dirs.Home || sources.Dir == filepath.Dir(sources.Dir))
	if flags.server != "" && !adrift {
		if _, err := runtime.Inventory().Find(flags.server); err != nil {
			return err
		}
	}
	endpoint := gateway.New(runtime, gateway.Options{
		Search: flags.expose == "search", Server: flags.server, ReadOnly: flags.readOnly,
		FollowRoots: adrift, Version: version(), Logger: logger,
	})
	if network != nil {
		network.options.Recorder = recorder
		return network.serve(ctx, endpoint, logger)
	}
	return a.serveStdio(ctx, endpoint)
}
