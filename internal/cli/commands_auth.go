package cli

import "github.com/spf13/cobra"

func (a *app) authCommands() []*cobra.Command {
	return nil
}
