package cli

import "github.com/spf13/cobra"

func (a *app) useCommands() []*cobra.Command {
	return []*cobra.Command{a.listCommand()}
}
