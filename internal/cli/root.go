package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kitbag/kitbag/internal/config"
)

// wideningFlags widen what may run. They are accepted only before the
// command's name, so a host rule that allows `kitbag call …` does not allow them.
type wideningFlags struct {
	configFiles []string
	trust       bool
	url         string
	headers     []string
	command     string
	env         []string
}

func (w *wideningFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&w.configFiles, "config", nil, "use only this `FILE`, as trusted (repeatable)")
	flags.BoolVar(&w.trust, "trust", false, "approve every server for this run only")
	flags.StringVar(&w.url, "url", "", "use only the server at this `URL`")
	flags.StringArrayVar(&w.headers, "header", nil, "send `'NAME: VALUE'` to --url (repeatable)")
	flags.StringVar(&w.command, "command", "", "use only the server that `'CMD ARGS'` starts")
	flags.StringArrayVar(&w.env, "env", nil, "set `NAME=VALUE` for --command (repeatable)")
}

func (a *app) rootCommand() *cobra.Command {
	var showVersion bool
	root := &cobra.Command{
		Use:   "kitbag",
		Short: "All your MCP servers behind one endpoint, each started when it is used",
		Long: `kitbag reads the MCP configs and skills that you already have, and starts each
server only when it is used. Call the tools from a shell, or serve them to a
coding agent through one endpoint.`,
		Example: `  kitbag list
  kitbag tools notes
  kitbag call notes.search query=oauth
  kitbag install claude`,
		TraverseChildren: true,
		SilenceErrors:    true,
		SilenceUsage:     true,
		Args:             noSuchCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if showVersion {
				return a.printVersion()
			}
			return showCommands(cmd, nil)
		},
	}
	root.SetIn(a.stdin)
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	root.SetFlagErrorFunc(flagError)
	root.SetHelpFunc(a.printHelp)

	a.widening.register(root.Flags())
	root.Flags().BoolVar(&showVersion, "version", false, "print the version")
	global := root.PersistentFlags()
	global.StringVarP(&a.directory, "directory", "C", "", "look for servers as if started in `DIR`")
	global.BoolVar(&a.json, "json", false, "print JSON, errors included")
	global.StringVar(&a.session, "session", a.env.Get(sessionVariable), "keep servers alive in the session `NAME`")
	global.BoolVar(&a.verbose, "verbose", false, "log to stderr what kitbag does")
	global.Lookup("session").DefValue = ""
	root.InitDefaultHelpFlag()
	_ = root.RegisterFlagCompletionFunc("session", a.completeSessions) // fails only for an unknown flag

	addGroup(root, "Use servers", a.useCommands())
	addGroup(root, "Configure servers and hosts", slices.Concat(a.configCommands(), a.installCommands()))
	addGroup(root, "Log in and serve", slices.Concat(a.authCommands(), a.serveCommands()))
	addGroup(root, "Diagnose", a.diagnosisCommands())
	addCompletionCommand(root)
	root.SetHelpCommand(helpCommand(root))
	return root
}

func addGroup(root *cobra.Command, title string, commands []*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		rejectUnknownSubcommands(cmd)
		root.AddCommand(cmd)
	}
}

// rejectUnknownSubcommands makes a typo under a parent command an error,
// where cobra would print help and exit 0.
func rejectUnknownSubcommands(cmd *cobra.Command) {
	if cmd.HasSubCommands() && !cmd.Runnable() {
		cmd.Args = noSuchCommand
		cmd.RunE = showCommands
	}
}

// showCommands runs a command that only holds others. Its help is no answer to a script that asked for JSON.
func showCommands(cmd *cobra.Command, _ []string) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return usageError("missing command").withHint("`%s --help` lists the commands", cmd.CommandPath())
	}
	return cmd.Help()
}

func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	problem := usageError("unknown command %q", args[0])
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return problem.withHint("%s", config.DidYouMean(similar))
	}
	return problem.withHint("`%s --help` lists the commands", cmd.CommandPath())
}

// takes accepts from least to most arguments (most < 0: any number), and
// otherwise shows the command's usage.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			return usageError("missing argument").withHint("usage: %s", usage)
		case most >= 0 && len(args) > most:
			return usageError("unexpected argument %q", args[most]).withHint("usage: %s", usage)
		}
		return nil
	}
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if flag := cmd.Root().Flags().Lookup(unknown.GetSpecifiedName()); flag != nil {
			placeholder, _ := pflag.UnquoteUsage(flag)
			name := "COMMAND"
			if cmd.HasParent() {
				name = commandName(cmd)
			}
			return usageError("--%s goes before the command's name", flag.Name).
				withHint("kitbag %s %s …", strings.TrimSpace("--"+flag.Name+" "+placeholder), name)
		}
	}
	return usageError("%v", err).withHint("`%s --help` lists the flags", cmd.CommandPath())
}

// commandName is the command's path without the leading "kitbag".
func commandName(cmd *cobra.Command) string {
	return strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
}

func (a *app) printVersion() error {
	if a.json {
		return a.printJSON(map[string]string{"version": version()})
	}
	a.out.printf("kitbag %s\n", version())
	return nil
}
