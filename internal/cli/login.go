package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/oauth"
)

func (a *app) loginCommand() *cobra.Command {
	var opts oauth.LoginOptions
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login SERVER",
		Short: "Log in to a remote server",
		Long: `Log in to a remote server, once for every host and process of this user.
SERVER is a name or a URL. The browser opens through $BROWSER or the system's
opener. A server whose auth.type is "apikey" takes its key from the terminal
or from stdin instead.`,
		Example: `  kitbag login linear
  kitbag login linear --no-browser
  kitbag login https://mcp.example.com/mcp --account work
  kitbag login search < key.txt`,
		Args:              takes(1, 1),
		ValidArgsFunction: onlyFirst(a.completeServers),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			subject, err := a.findLoginSubject(args[0])
			if err != nil {
				return err
			}
			if err := checkLoginOptions(subject, opts); err != nil {
				return err
			}
			return a.logIn(ctx, subject, opts, noBrowser)
		},
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the URL, and accept the pasted redirect on stdin")
	cmd.Flags().StringVar(&opts.Account, "account", "", "store the login as the account `NAME`, and switch to it")
	cmd.Flags().StringSliceVar(&opts.Scopes, "scope", nil, "also ask for `SCOPE` (repeatable)")
	return cmd
}

// logIn makes the kind of login that the server takes, and reports it.
func (a *app) logIn(ctx context.Context, subject *loginSubject, opts oauth.LoginOptions, noBrowser bool) (err error) {
	switch subject.Kind() {
	case oauth.KindAPIKey:
		err = a.loginWithKey(ctx, subject, opts.Account)
	case oauth.KindClientCredentials:
		err = loginFailure(subject.logins.GrantToClient(ctx, subject.Target))
	default:
		err = loginFailure(a.loginInBrowser(ctx, subject, opts, noBrowser))
	}
	if err != nil {
		return err
	}
	return a.reportLogin(subject)
}

func checkLoginOptions(subject *loginSubject, opts oauth.LoginOptions) error {
	switch fixed := subject.Auth.CredentialID; {
	case opts.Account != "" && fixed != "" && opts.Account != fixed:
		return usageError("%s always uses the account %q", subject.Name, fixed).withHint("leave out --account, or change its auth.credentialId")
	case opts.Account != "" && fixed == "" && subject.Kind() == oauth.KindClientCredentials:
		return usageError("%s logs in as its client, not as an account", subject.Name).withHint("leave out --account")
	case len(opts.Scopes) > 0 && subject.Kind() != oauth.KindOAuth:
		return usageError("--scope is for a login in the browser, which %s does not use", subject.Name)
	}
	return subject.Check()
}

// loginFailure tells a network that is down from a login that was refused.
func loginFailure(err error) error {
	if err == nil {
		return nil
	}
	if oauth.Unreachable(err) {
		return fail(catalog.CodeUnavailable, "login failed: %v", err)
	}
	return fail(catalog.CodeUnauthenticated, "login failed: %v", err)
}

func (a *app) loginWithKey(ctx context.Context, subject *loginSubject, account string) error {
	key, err := a.askSecret(ctx, "API key for "+subject.Name+":")
	if errors.Is(err, io.EOF) {
		return usageError("no API key on stdin").withHint("run this in a terminal, or pipe the key in")
	}
	if err != nil {
		return err
	}
	return subject.logins.SetAPIKey(ctx, subject.Target, account, key)
}

func (a *app) loginInBrowser(ctx context.Context, subject *loginSubject, opts oauth.LoginOptions, noBrowser bool) error {
	opts.Scopes, opts.Pasting = strings.Fields(strings.Join(opts.Scopes, " ")), noBrowser
	login, err := subject.logins.Begin(ctx, subject.Target, opts)
	if err != nil {
		return err
	}
	defer login.Close()

	a.errOut.printf("To log in to %s, open:\n\n  %s\n\n", bold(subject.Name), login.URL)
	var pasting sync.WaitGroup
	defer pasting.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if !noBrowser {
		if err := a.openBrowser(login.URL); err != nil {
			a.warn("no browser opened: %v", err)
		}
	}
	if noBrowser || a.canAsk() {
		a.errOut.paragraph(plain(""), "If the browser is on another machine, it ends on a page that does not load. Paste that page's address here.")
		pasting.Go(func() { a.acceptPastes(ctx, login) })
	}
	return login.Wait(ctx)
}

// acceptPastes ends quietly with stdin, because the redirect may still arrive through a forwarded port.
func (a *app) acceptPastes(ctx context.Context, login *oauth.Login) {
	for {
		line, err := a.readLine(ctx)
		if err != nil {
			return
		}
		if line == "" {
			continue
		}
		if err = login.Paste(line); err == nil {
			return
		}
		a.warn("%v", err)
	}
}

func (a *app) reportLogin(subject *loginSubject) error {
	status, err := subject.logins.Status(subject.Target)
	if err != nil {
		return err
	}
	if status == nil {
		return fail(catalog.CodeUnauthenticated, "the login to %s was removed as soon as it was made", subject.Name)
	}
	if subject.ownHeader && subject.Auth.Header == "" {
		a.warn("%s has an Authorization header in its definition, which is sent in place of this login", subject.Name)
	}
	if a.json {
		return a.printJSON(status)
	}
	who := ""
	if status.User != "" {
		who = " as " + status.User
	}
	place := map[string]string{"keychain": "under a key in the keychain", "file": "in a private file"}[status.Storage]
	a.out.printf("Logged in to %s%s%s. The login is kept %s.\n", bold(subject.Name), oneLine(who), accountSuffix(status.Account), place)
	return nil
}
