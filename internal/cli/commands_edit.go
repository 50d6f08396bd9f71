package cli

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/install"
	"github.com/kitbag/kitbag/internal/inventory"
	"github.com/kitbag/kitbag/internal/redact"
)

// sourcesToEdit refuses the flags that last for one run, since an edit is for all later ones.
func (a *app) sourcesToEdit() (inventory.Options, error) {
	if len(a.widening.configFiles) > 0 || a.widening.namesServer() {
		return inventory.Options{}, usageError("this command edits the files that kitbag finds by itself").
			withHint("leave out --config, --url and --command before its name")
	}
	return a.sources()
}

type addFlags struct {
	install.Addition
	env, headers []string
}

func (a *app) addCommand() *cobra.Command {
	var add addFlags
	cmd := &cobra.Command{
		Use:   "add NAME (URL | -- COMMAND [ARG…])",
		Short: "Add a server",
		Long: `Writes a server into kitbag's settings file, or with --scope into the project's
.kitbag/mcp.json (project) or .claude/.mcp.json (local), and approves that one
entry. It starts nothing.

Write a secret as '${NAME}', in single quotes, so that the file names the
variable and does not hold its value.`,
		Example: `  kitbag add memory -- npx -y @modelcontextprotocol/server-memory
  kitbag add db --scope project --env 'DSN=${DSN}' -- ./db-server --read-only
  kitbag add wiki https://wiki.example.com/mcp --header 'X-Key: ${WIKI_KEY}'`,
		Args: takes(2, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 && cmd.ArgsLenAtDash() < 0 && a.lacksScheme(args[1]) {
				return usageError("%s could be a URL or a command", redact.URL(args[1])).withHint("start a URL with https:// or http://, or put -- before a command")
			}
			if err := a.completeAddition(&add, args[0], args[1:]); err != nil {
				return err
			}
			sources, err := a.sourcesToEdit()
			if err != nil {
				return err
			}
			report, err := install.Add(cmd.Context(), sources, add.Addition)
			if errors.Is(err, install.ErrExists) {
				err = usageError("%v", err).withHint("choose another name, or replace it with --force")
			}
			if err := a.showEdits(report, err); err != nil {
				return err
			}
			a.suggest("`kitbag tools %s` starts it and shows its tools", catalog.ServerID(add.Name))
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return usageError("%v", err).withHint("put -- before the server's command, so that its flags are not taken for kitbag's")
	})
	flags := cmd.Flags()
	flags.StringVarP((*string)(&add.Scope), "scope", "s", "user", "write to `SCOPE`: user, project or local")
	flags.StringArrayVarP(&add.env, "env", "e", nil, "give the command `NAME=VALUE` (repeatable)")
	flags.StringVar(&add.Entry.Cwd, "cwd", "", "run the command in `DIR`")
	flags.StringArrayVarP(&add.headers, "header", "H", nil, "send `'NAME: VALUE'` to the URL (repeatable)")
	flags.StringVarP((*string)(&add.Entry.Type), "transport", "t", "", "speak `TYPE`: stdio, http or sse (default: try what fits)")
	flags.StringVar(&add.Entry.Description, "description", "", "say in `TEXT` what the server is for")
	flags.BoolVar(&add.Replace, "force", false, "replace a server of that name in the same file")
	return cmd
}

func (a *app) completeAddition(add *addFlags, name string, target []string) (err error) {
	entry := &add.Entry
	lower := strings.ToLower(target[0])
	remote := entry.Type == config.HTTP || entry.Type == config.SSE || entry.Type == "" && strings.Contains(lower, "://") && !strings.Contains(lower, " ")
	switch add.Name = name; {
	case strings.TrimSpace(name) == "" || strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, "://"):
		return usageError("the first argument must be a name for the server").withHint("usage: kitbag add NAME (URL | -- COMMAND [ARG…])")
	case !slices.Contains([]config.Transport{"", config.Stdio, config.HTTP, config.SSE}, entry.Type):
		return usageError("there is no transport %q", entry.Type).withHint("use stdio, http or sse")
	case strings.TrimSpace(target[0]) == "":
		return usageError("the command or URL is empty")
	case remote && (len(target) > 1 || len(add.env) > 0 || entry.Cwd != ""):
		return usageError("a URL takes no arguments, --env or --cwd").withHint("pass a secret with --header")
	case !remote && len(add.headers) > 0:
		return usageError("--header goes with a URL").withHint("a URL starts with https:// or http://")
	case remote && !isServerURL(target[0]):
		return usageError("%s is not an http or https URL", redact.URL(target[0]))
	case remote:
		entry.URL = target[0]
	default:
		entry.Command, entry.Args = target[0], target[1:]
	}
	if entry.Env, entry.Headers, err = envAndHeaders(add.env, add.headers); err != nil {
		return err
	}
	if add.Scope == config.ScopeUser {
		a.anchorPaths(entry)
	} else if holdsSecret(*entry) {
		a.warn("this seems to put a secret in a file of the project; write '${NAME}', in single quotes, to name a variable instead")
	}
	return nil
}

// isServerURL takes a URL with variables on trust, since only their values can tell.
func isServerURL(text string) bool {
	parsed, err := url.Parse(text)
	return strings.Contains(text, "${") || err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// lacksScheme reports whether a word looks like localhost:3000 or example.com/mcp, and names no file.
func (a *app) lacksScheme(word string) bool {
	parsed, err := url.Parse("//" + word)
	if _, missing := os.Stat(a.path(word)); err != nil || missing == nil {
		return false
	}
	return parsed.Port() != "" || strings.Index(parsed.Host, ".") > 0 && parsed.Path != ""
}

// anchorPaths makes the paths of local files absolute. A user's server runs in every project, and
// there a relative path would name that project's file.
func (a *app) anchorPaths(entry *install.Entry) {
	anchored := func(word string, wanted func(os.FileInfo) bool) string {
		if info, err := os.Stat(a.path(word)); word != "" && err == nil && wanted(info) {
			return a.path(word)
		}
		return word
	}
	if entry.Cwd != "" {
		entry.Cwd = anchored(entry.Cwd, os.FileInfo.IsDir)
		return
	}
	isFile := func(info os.FileInfo) bool { return info.Mode().IsRegular() }
	if strings.ContainsAny(entry.Command, `/\`) {
		entry.Command = anchored(entry.Command, isFile)
	}
	for i, arg := range entry.Args {
		if strings.ContainsAny(arg, `./\`) {
			entry.Args[i] = anchored(arg, isFile)
		}
	}
}

func holdsSecret(entry install.Entry) bool {
	values := map[string]string{}
	maps.Copy(values, entry.Env)
	maps.Copy(values, entry.Headers)
	for name, value := range values {
		if value != "" && !strings.Contains(value, "${") && (redact.SecretName(name) || redact.Text(value) != value) {
			return true
		}
	}
	return redact.URL(entry.URL) != entry.URL || redact.Command(entry.Command) != entry.Command || !slices.Equal(redact.Args(entry.Args), entry.Args)
}

func (a *app) removeCommand() *cobra.Command {
	var scope config.Scope
	cmd := &cobra.Command{
		Use:   "remove SERVER",
		Short: "Delete a server from the file that defines it",
		Long: `Deletes the entry in force for that name, from whichever host's file has it. To
keep the entry and only turn it off, use disable.`,
		Example: `  kitbag remove memory
  kitbag remove db --scope user`,
	}
	cmd.Flags().StringVarP((*string)(&scope), "scope", "s", "", "delete the entry at `SCOPE`: user, project or local")
	return a.editingOneServer(cmd, func(ctx context.Context, sources inventory.Options, name string) (*install.Report, error) {
		return install.Remove(ctx, sources, name, scope)
	})
}

func (a *app) enableCommand() *cobra.Command {
	return a.editingOneServer(&cobra.Command{
		Use:   "enable SERVER",
		Short: "Turn a server on again",
		Long: `Takes the server off the lists in kitbag's settings file, and turns on the switch
in its own entry if that is off. It approves nothing.`,
		Example: "  kitbag enable websearch",
	}, install.Enable)
}

func (a *app) disableCommand() *cobra.Command {
	return a.editingOneServer(&cobra.Command{
		Use:   "disable SERVER",
		Short: "Turn a server off",
		Long: `Lists the server under disabledServers in kitbag's settings file, which turns that
name off in every project. A host that starts the server itself still does.`,
		Example: "  kitbag disable websearch",
	}, install.Disable)
}

func (a *app) editingOneServer(cmd *cobra.Command, change func(context.Context, inventory.Options, string) (*install.Report, error)) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = takes(1, 1), a.completeServers
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		sources, err := a.sourcesToEdit()
		if err != nil {
			return err
		}
		return a.showEdits(change(cmd.Context(), sources, args[0]))
	}
	return cmd
}
