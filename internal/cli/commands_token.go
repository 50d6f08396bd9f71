package cli

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/access"
)

// tokenFileFlag is --token-file, as typed.
type tokenFileFlag string

func (f *tokenFileFlag) register(flags *pflag.FlagSet) {
	flags.StringVar((*string)(f), "token-file", "", "keep tokens in `FILE` instead of the state folder")
}

func (a *app) tokenFile(flag tokenFileFlag) (access.TokenFile, error) {
	if flag != "" {
		return access.TokenFile(a.path(string(flag))), nil
	}
	dirs, err := a.dirs()
	return access.TokenFile(filepath.Join(dirs.State, "tokens.json")), err
}

func (a *app) tokenCommand() *cobra.Command {
	var file tokenFileFlag
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Manage the bearer tokens of serve --http",
		Long: `A token lets one caller use serve --http. Only its hash is stored. A running
gateway follows every change without a restart.`,
		Example: `  kitbag token create alice
  kitbag token list
  kitbag token revoke alice`,
	}
	file.register(cmd.PersistentFlags())
	cmd.AddCommand(a.tokenCreateCommand(&file), a.tokenListCommand(&file), a.tokenRevokeCommand(&file))
	return cmd
}

func (a *app) tokenCreateCommand(flag *tokenFileFlag) *cobra.Command {
	var (
		grant    access.Grant
		lifetime string
	)
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token and print it, once",
		Long: `Make a token and print it, once. It opens every server, unless --server or
--tool name what it opens; both take the wildcards * and ?.`,
		Example: `  kitbag token create alice --expires 90d
  kitbag token create ci --server notes --tool 'github.get_*' --read-only`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// An unset shell variable must not make a token that opens everything for ever.
			for name, empty := range map[string]bool{"server": len(grant.Servers) == 0, "tool": len(grant.Tools) == 0, "expires": lifetime == ""} {
				if empty && cmd.Flags().Changed(name) {
					return usageError("--%s is empty", name)
				}
			}
			expires, err := tokenExpiry(lifetime)
			if err != nil {
				return err
			}
			if grant, err = normalGrant(grant); err != nil {
				return err
			}
			file, err := a.tokenFile(*flag)
			if err != nil {
				return err
			}
			secret, err := file.Create(cmd.Context(), args[0], grant, expires)
			if errors.Is(err, access.ErrTokenExists) {
				return fail(catalog.CodeAlreadyExists, "there is already a token called %q", args[0]).
					withHint("choose another name, or run `kitbag token revoke %s` first", args[0])
			}
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string]string{"name": args[0], "token": secret})
			}
			a.out.printf("%s\n", secret)
			a.suggest("copy it now, for it is not stored; clients send it as `Authorization: Bearer TOKEN`")
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&lifetime, "expires", "", "end the token after `TIME`, such as 12h or 90d")
	flags.StringSliceVar(&grant.Servers, "server", nil, "open the server `ID` (repeatable)")
	flags.StringSliceVar(&grant.Tools, "tool", nil, "open `SERVER.TOOL` (repeatable)")
	flags.BoolVar(&grant.ReadOnly, "read-only", false, "allow only tools that their server marks as read-only")
	return cmd
}

func tokenExpiry(lifetime string) (time.Time, error) {
	if lifetime == "" {
		return time.Time{}, nil
	}
	if count, inDays := strings.CutSuffix(lifetime, "d"); inDays {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil && days > 0 {
			return time.Now().AddDate(0, 0, int(days)), nil
		}
	}
	if duration, err := time.ParseDuration(lifetime); err == nil && duration > 0 {
		return time.Now().Add(duration), nil
	}
	return time.Time{}, usageError("--expires %q is not a length of time", lifetime).withHint("write it as 45m, 12h or 90d")
}

// normalGrant turns servers' names into ids. It does not look them up, because
// the gateway may run elsewhere, with another config.
func normalGrant(typed access.Grant) (access.Grant, error) {
	id := func(name string) string {
		if strings.ContainsAny(name, "*?") {
			return strings.ToLower(name)
		}
		return catalog.ServerID(name)
	}
	grant := access.Grant{ReadOnly: typed.ReadOnly}
	for _, server := range typed.Servers {
		if server = strings.TrimSpace(server); server == "" {
			return grant, usageError("--server has an empty item")
		}
		grant.Servers = append(grant.Servers, id(server))
	}
	for _, pattern := range typed.Tools {
		server, tool, _ := strings.Cut(strings.TrimSpace(pattern), ".")
		if server == "" || tool == "" {
			return grant, usageError("--tool %q is not SERVER.TOOL", pattern).withHint("write notes.search, or '*.search' for any server")
		}
		grant.Tools = append(grant.Tools, id(server)+"."+tool)
	}
	return grant, nil
}

type tokenListing struct {
	Name    string    `json:"name"`
	Caller  string    `json:"caller"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Expired bool      `json:"expired"`
	access.Grant
}

func (a *app) tokenListCommand(flag *tokenFileFlag) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "Show each token's name, expiry and limits",
		Example: "  kitbag token list",
		Args:    takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			file, err := a.tokenFile(*flag)
			if err != nil {
				return err
			}
			tokens, err := file.List()
			if err != nil {
				return err
			}
			listings := []tokenListing{}
			for _, t := range tokens {
				listings = append(listings, tokenListing{t.Name, t.CallerID(), t.Created, t.Expires, t.Expired(), t.Grant})
			}
			if a.json {
				return a.printJSON(map[string][]tokenListing{"tokens": listings})
			}
			a.printTokens(listings)
			return nil
		},
	}
}

func (a *app) printTokens(tokens []tokenListing) {
	if len(tokens) == 0 {
		a.errOut.printf("No tokens. `kitbag token create NAME` makes one.\n")
		return
	}
	const minutes = "2006-01-02 15:04 MST"
	rows := table{header: []string{"NAME", "CREATED", "EXPIRES", "OPENS"}}
	for _, t := range tokens {
		expires := plain("never")
		if t.Expired {
			expires = red("expired")
		} else if !t.Expires.IsZero() {
			expires = plain(t.Expires.Format(minutes))
		}
		opens := strings.Join(slices.Concat(t.Servers, t.Tools), ", ")
		if opens == "" {
			opens = "everything"
		}
		if t.ReadOnly {
			opens += " (read-only)"
		}
		rows.add(bold(t.Name), plain(t.Created.Format(minutes)), expires, plain(opens))
	}
	a.out.table(rows)
}

func (a *app) tokenRevokeCommand(flag *tokenFileFlag) *cobra.Command {
	return &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Remove a token, which also ends its sessions and calls",
		Example: "  kitbag token revoke alice",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := a.tokenFile(*flag)
			if err != nil {
				return err
			}
			err = file.Revoke(cmd.Context(), args[0])
			if errors.Is(err, access.ErrNoSuchToken) {
				return fail(catalog.CodeNotFound, "there is no token called %q", args[0]).withHint("`kitbag token list` shows the names")
			}
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string]string{"revoked": args[0]})
			}
			a.out.printf("Revoked %s.\n", args[0])
			return nil
		},
	}
}
