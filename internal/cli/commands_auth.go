package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/oauth"
	"github.com/kitbag/kitbag/internal/redact"
)

func (a *app) authCommands() []*cobra.Command {
	return []*cobra.Command{a.loginCommand(), a.logoutCommand(), a.authCommand()}
}

// loginSubject is the server that login, logout or auth was given.
type loginSubject struct {
	oauth.Target
	logins *oauth.Manager
	// ownHeader says that the definition sends an Authorization header, which beats any login.
	ownHeader bool
}

// findLoginSubject takes a server's name, or a URL. A URL that one ready
// server has means that server, so that its OAuth settings apply.
func (a *app) findLoginSubject(arg string) (*loginSubject, error) {
	rt, session, err := a.ownSession()
	if err != nil {
		return nil, err
	}
	if strings.Contains(arg, "://") {
		var owners []string
		for _, server := range loginServers(session) {
			if oauth.SameServer(session.LoginTarget(server).URL, arg) {
				owners = append(owners, server.ID)
			}
		}
		if len(owners) != 1 {
			return &loginSubject{Target: oauth.Target{Name: redact.URL(arg), URL: arg}, logins: rt.Logins()}, nil
		}
		arg = owners[0]
	}
	server, err := session.Server(arg)
	if err != nil {
		return nil, err
	}
	if server.Transport == config.Stdio {
		return nil, usageError("%s is a local program, which has no login", server.ID).withHint("give it its credentials through env, in %s", server.Source)
	}
	if server.Auth.Off {
		return nil, usageError("logins are turned off for %s", server.ID).withHint("define it in a config file without \"oauth\": false")
	}
	subject := &loginSubject{Target: session.LoginTarget(server), logins: rt.Logins()}
	for name := range server.Headers {
		subject.ownHeader = subject.ownHeader || strings.EqualFold(name, "Authorization")
	}
	return subject, nil
}

// loginServers are the servers that would use a login.
func loginServers(session *engine.Session) []*config.Server {
	var servers []*config.Server
	for _, server := range session.Servers() {
		if server.State == config.StateReady && server.Transport != config.Stdio && !server.Auth.Off {
			servers = append(servers, server)
		}
	}
	return servers
}

func (a *app) logoutCommand() *cobra.Command {
	var opts oauth.LogoutOptions
	cmd := &cobra.Command{
		Use:   "logout SERVER",
		Short: "Remove a server's login",
		Long: `Remove a server's login for every host and process, and ask its authorization
server to revoke it. SERVER is a name or a URL.`,
		Example: `  kitbag logout linear
  kitbag logout https://mcp.example.com/mcp --all`,
		Args:              takes(1, 1),
		ValidArgsFunction: onlyFirst(a.completeServers),
		RunE: func(cmd *cobra.Command, args []string) error {
			subject, err := a.findLoginSubject(args[0])
			if err != nil {
				return err
			}
			removed, err := subject.logins.Logout(cmd.Context(), subject.Target, opts)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string][]oauth.Logout{"removed": removed})
			}
			if len(removed) == 0 {
				a.out.printf("No such login is stored for %s.\n", subject.Name)
			}
			for _, logout := range removed {
				a.out.printf("Logged out of %s%s.\n", bold(subject.Name), accountSuffix(logout.Account))
				if logout.Warning != "" {
					a.warn("%s", logout.Warning)
				}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&opts.Account, "account", "", "remove the account `NAME`, not the one in use")
	cmd.Flags().BoolVar(&opts.All, "all", false, "remove every account of the server")
	cmd.MarkFlagsMutuallyExclusive("account", "all")
	return cmd
}

func accountSuffix(account string) string {
	if account == oauth.DefaultAccount {
		return ""
	}
	return " (account " + account + ")"
}
