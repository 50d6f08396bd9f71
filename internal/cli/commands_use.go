package cli

import "github.com/spf13/cobra"

func (a *app) useCommands() []*cobra.Command {
	return []*cobra.Command{
		a.listCommand(), a.toolsCommand(), a.searchCommand(), a.callCommand(),
		a.surveyCommand("resources", "Show resources and resource templates", (*survey).resources), a.readCommand(),
		a.surveyCommand("prompts", "Show prompts and their arguments", (*survey).prompts), a.promptCommand(),
		a.skillsCommand(), a.skillCommand(), a.sessionCommand(),
	}
}

func (a *app) diagnosisCommands() []*cobra.Command {
	return []*cobra.Command{a.doctorCommand(), a.logsCommand()}
}
