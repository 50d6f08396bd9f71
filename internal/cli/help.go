package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const helpWidth = 80

// helpCommand differs from cobra's in that an unknown topic is an error.
func helpCommand(root *cobra.Command) *cobra.Command {
	return &cobra.Command{
		Use:    "help [COMMAND]",
		Short:  "Show a command's help",
		Hidden: true,
		RunE: func(_ *cobra.Command, args []string) error {
			topic, rest, err := root.Find(args)
			if err = cmp.Or(err, noSuchCommand(topic, rest)); err != nil {
				return err
			}
			return topic.Help()
		},
	}
}

func (a *app) printHelp(cmd *cobra.Command, _ []string) {
	for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
		if !strings.Contains("\n"+paragraph, "\n ") && !strings.Contains(paragraph, "\t") {
			paragraph = strings.Join(wrap(oneLine(paragraph), min(cmp.Or(a.out.width, helpWidth), helpWidth)), "\n")
		}
		a.out.printf("%s\n\n", strings.TrimRight(paragraph, "\n"))
	}
	a.out.printf("%s\n  %s\n", bold("Usage"), usageLine(cmd))
	ungrouped := "Commands"
	if len(cmd.Groups()) > 0 {
		ungrouped = "Other"
	}
	for _, group := range append(cmd.Groups(), &cobra.Group{Title: ungrouped}) {
		listing := table{indent: 2, minimums: []int{10}}
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() && child.GroupID == group.ID {
				listing.add(plain(child.Name()), plain(child.Short))
			}
		}
		a.printSection(group.Title, listing)
	}
	if cmd.HasExample() {
		a.out.printf("\n%s\n%s\n", bold("Examples"), cmd.Example)
	}
	if cmd.HasParent() {
		a.printSection("Flags", flagTable(cmd.LocalFlags()))
	} else {
		a.printSection("Flags that go before the command's name", flagTable(cmd.LocalNonPersistentFlags()))
	}
	a.printSection("Global flags", flagTable(cmd.Root().PersistentFlags()))
}

func (a *app) printSection(title string, listing table) {
	if len(listing.rows) > 0 {
		a.out.printf("\n%s\n", bold(title))
		a.out.table(listing)
	}
}

func usageLine(cmd *cobra.Command) string {
	if !cmd.HasParent() {
		return "kitbag [flags] COMMAND"
	}
	if cmd.HasAvailableSubCommands() {
		return cmd.CommandPath() + " COMMAND"
	}
	return cmd.Parent().CommandPath() + " " + cmd.Use
}

func flagTable(flags *pflag.FlagSet) table {
	listing := table{indent: 2}
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != "help" {
			spelling, meaning := describeFlag(flag)
			listing.add(plain(spelling), plain(meaning))
		}
	})
	return listing
}

func describeFlag(flag *pflag.Flag) (spelling, meaning string) {
	placeholder, meaning := pflag.UnquoteUsage(flag)
	spelling = "--" + flag.Name
	if flag.Shorthand != "" {
		spelling = "-" + flag.Shorthand + ", " + spelling
	}
	if placeholder != "" {
		spelling += " " + placeholder
	}
	switch flag.DefValue {
	case "", "false", "0", "0s", "[]":
		return spelling, meaning
	}
	return spelling, meaning + " (default " + flag.DefValue + ")"
}
