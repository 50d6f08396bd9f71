package cli

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/install"
	"github.com/kitbag/kitbag/internal/oauth"
	"github.com/kitbag/kitbag/internal/proc"
)

func (a *app) installCommands() []*cobra.Command {
	return []*cobra.Command{
		a.addCommand(), a.removeCommand(), a.enableCommand(), a.disableCommand(),
		a.installCommand(), a.uninstallCommand(), a.snippetCommand(),
	}
}

const hostsHelp = "HOST is claude, claude-desktop, codex, cursor, gemini, opencode or vscode."

func (a *app) installCommand() *cobra.Command {
	var options install.Options
	cmd := &cobra.Command{
		Use:   "install HOST [--adopt [SERVER…]]",
		Short: "Connect a host to kitbag",
		Long: `Adds kitbag to a host's config and lists the tools of your ready servers, so that
the host's first session has them at once. Run it again after you move kitbag or
add a server that needs a variable.

The host still starts its own servers, and kitbag leaves those out. With --adopt
they start on use too, under the same names. One whose tools cannot be listed
stays as it is. A project's files are never adopted from.

` + hostsHelp,
		Example: `  kitbag install claude
  kitbag install codex --adopt --dry-run
  kitbag install gemini --adopt github postgres
  kitbag install cursor --scope project
  kitbag install --skill`,
		ValidArgsFunction: a.completeHostThenServers,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && !options.Adopt {
				return usageError("install takes one host").withHint("to name servers, add --adopt")
			}
			if err := a.completeInstallOptions(&options, args); err != nil {
				return err
			}
			if options.Host == "" && options.Adopt {
				return usageError("--adopt needs a host").withHint(hostsHelp)
			}
			var err error
			if options.Program, err = a.installedProgram(options); err != nil {
				return err
			}
			if a.canAsk() && !a.json {
				options.OfferLogin = a.offerLoginToAdopt
			}
			report, err := install.Install(cmd.Context(), options)
			if err := a.showEdits(report, err); err != nil {
				return err
			}
			if len(options.Servers) > 0 && len(report.Native) > 0 {
				return adoptionFailure(report.Native[0])
			}
			if !options.DryRun && options.Host != "" {
				a.suggest("restart the host; `kitbag uninstall %s` undoes this", options.Host)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&options.Scope), "scope", "user", "write the host's file for `SCOPE`: user or project")
	flags.BoolVar(&options.Adopt, "adopt", false, "start the host's own servers on use too: those named, or all")
	flags.BoolVar(&options.Skill, "skill", false, "add the skill that teaches an agent this command line")
	flags.BoolVar(&options.DryRun, "dry-run", false, "show what would change; write and start nothing")
	return cmd
}

func (a *app) offerLoginToAdopt(ctx context.Context, logins *oauth.Manager, need *oauth.LoginRequiredError) (bool, error) {
	yes, err := a.confirm(ctx, oneLine(need.Target.Name)+" needs a login before kitbag can adopt it. Log in now?")
	if err != nil || !yes {
		return false, err
	}
	return true, a.logIn(ctx, &loginSubject{Target: need.Target, logins: logins}, oauth.LoginOptions{}, false)
}

// adoptionFailure is the exit code for a server that was asked for by name and stays with its host.
func adoptionFailure(failure install.Failure) error {
	if failure.Cause == nil {
		return quietExitError(exitUsage)
	}
	return quietExitError(explain(failure.Cause).exitCode())
}

func (a *app) uninstallCommand() *cobra.Command {
	var options install.Options
	cmd := &cobra.Command{
		Use:   "uninstall HOST",
		Short: "Undo install, and give adopted servers back",
		Long: `Undoes install in your own files and in this project's. A file that nothing else
has changed becomes what it was, byte for byte; in any other, later changes stay.

` + hostsHelp,
		Example: `  kitbag uninstall claude
  kitbag uninstall cursor --scope project
  kitbag uninstall --skill`,
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeHostThenServers,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.completeInstallOptions(&options, args); err != nil {
				return err
			}
			report, err := install.Uninstall(cmd.Context(), options)
			if err == nil && len(report.Changes) == 0 {
				report.Notes = append(report.Notes, "There is nothing to undo.")
			}
			return a.showEdits(report, err)
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&options.Scope), "scope", "", "undo only `SCOPE`: user or project")
	flags.BoolVar(&options.Skill, "skill", false, "remove only the skill")
	flags.BoolVar(&options.DryRun, "dry-run", false, "show what would change; write nothing")
	return cmd
}

func (a *app) completeInstallOptions(options *install.Options, args []string) (err error) {
	switch {
	case len(args) == 0 && !options.Skill:
		return usageError("missing argument").withHint(hostsHelp)
	case len(args) > 0 && !slices.Contains(install.Hosts(), args[0]):
		return fail(catalog.CodeNotFound, "kitbag cannot install itself in %q", args[0]).
			withHint("%s", strings.TrimSpace(config.DidYouMean(config.Closest(args[0], install.Hosts()))+" "+hostsHelp))
	case len(args) > 0:
		options.Host, options.Servers = args[0], args[1:]
	}
	options.Runtime.Version, options.Runtime.Logger = version(), a.logger()
	options.Runtime.Sources, err = a.sourcesToEdit()
	return err
}

func (a *app) completeHostThenServers(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return install.Hosts(), cobra.ShellCompDirectiveNoFileComp
	}
	if adopt, _ := cmd.Flags().GetBool("adopt"); adopt {
		return a.completeServers(cmd, nil, typed)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// installedProgram is the path by which a host finds this program, whatever PATH the host has.
// A link on the user's PATH is preferred, because it outlasts a package manager's upgrades.
func (a *app) installedProgram(options install.Options) (string, error) {
	self, err := os.Executable()
	if err != nil || options.Host == "" {
		return self, err
	}
	onPath, missing := proc.LookPath("kitbag", a.env.List(), a.workDir)
	selfInfo, _ := os.Stat(self) // A missing file is the same as no other.
	if pathInfo, err := os.Stat(onPath); missing == nil && err == nil && os.SameFile(selfInfo, pathInfo) {
		return a.path(onPath), nil
	}
	if missing != nil && options.Scope == config.ScopeProject {
		a.warn("a project's file names kitbag without a path, and kitbag is not on your PATH")
	}
	if strings.Contains(filepath.ToSlash(self), "/go-build") {
		a.warn("the host will run %s, a temporary build; run `go install` and then this command again", self)
	}
	return self, nil
}

// showEdits prints what a command changed, also where err stopped it halfway, and returns err.
func (a *app) showEdits(report *install.Report, err error) error {
	if a.json {
		if err != nil {
			return err
		}
		return a.printJSON(report)
	}
	if report.DryRun && err == nil {
		a.out.paragraph(bold("Dry run: "), "nothing was written or started.")
	}
	for _, change := range report.Changes {
		a.showEdit(change, report.DryRun)
	}
	for _, failure := range report.Native {
		a.out.paragraph(editLabel(yellow, "native"), failure.Server+" stays with the host: "+failure.Reason)
	}
	if len(report.Listed) > 0 {
		a.out.paragraph(editLabel(green, "listed"), "the tools of "+strings.Join(report.Listed, ", "))
	}
	for _, failure := range report.Unlisted {
		a.out.paragraph(editLabel(yellow, "unlisted"), failure.Server+": "+failure.Reason)
	}
	for _, note := range report.Notes {
		a.out.paragraph(editLabel(dim, "note"), note)
	}
	return err
}

func (a *app) showEdit(change install.Change, inFull bool) {
	style, text := green, oneLine(change.Name)
	if change.Action == install.Unchanged {
		style = dim
	}
	if change.File != "" {
		text += " in " + a.shortPath(change.File)
	}
	if change.Project != "" {
		text += ", for " + change.Project
	}
	if inFull && len(change.Command) > 0 {
		text += "\nruns `" + oneLine(shellWords(change.Command)) + "`"
	}
	if len(change.Variables) > 0 {
		text += "\npasses on " + strings.Join(change.Variables, ", ")
	}
	a.out.paragraph(editLabel(style, string(change.Action)), text)
}

// editLabel pads a word to the width of the longest, so that what follows is aligned.
func editLabel(style func(string) span, word string) span {
	return style(word + strings.Repeat(" ", len(install.Unchanged)+2-len(word)))
}

func (a *app) snippetCommand() *cobra.Command {
	var options catalog.SnippetOptions
	cmd := &cobra.Command{
		Use:   "snippet CLIENT",
		Short: "Print the config that connects a client to serve --http",
		Long: `Prints what to paste into a client so that it reaches kitbag over HTTP. The text
names the token's variable and never holds the token.

CLIENT is claude, codex, cursor or generic.`,
		Example: `  kitbag snippet codex --url http://127.0.0.1:8080/mcp
  kitbag snippet claude --url https://mcp.example.com/mcp --token-env TEAM_TOKEN`,
		Args:      takes(1, 1),
		ValidArgs: []cobra.Completion{"claude", "codex", "cursor", "generic"},
		RunE: func(_ *cobra.Command, args []string) error {
			snippet, err := catalog.RenderSnippet(catalog.Client(args[0]), options)
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(snippet)
			}
			a.out.printf("%s", snippet.Snippet)
			a.suggest("paste this into %s", strings.Replace(snippet.Target, "shell", "a shell", 1))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Name, "name", "kitbag", "call the server `NAME` in the client")
	flags.StringVar(&options.URL, "url", "http://127.0.0.1:8080/mcp", "the endpoint's `URL`")
	flags.StringVar(&options.TokenEnv, "token-env", "KITBAG_TOKEN", "the `VARIABLE` that holds the token")
	flags.StringVar(&options.Scope, "scope", "", "`SCOPE`: user, or project (the default for cursor)")
	flags.StringVar(&options.Approval, "approval", "", "codex's approval `MODE`: auto, prompt, approve or writes (the default)")
	return cmd
}
