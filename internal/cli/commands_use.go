package cli

import "github.com/spf13/cobra"

func (a *app) useCommands() []*cobra.Command {
	return []*cobra.Command{
		a.listCommand(), a.toolsCommand(), a.searchCommand(), a.callCommand(),
		a.resourcesCommand(), a.readCommand(), a.promptsCommand(), a.promptCommand(),
		a.skillsCommand(), a.skillCommand(), a.sessionCommand(),
	}
}

func (a *app) diagnosisCommands() []*cobra.Command {
	return []*cobra.Command{a.doctorCommand(), a.logsCommand()}
}
