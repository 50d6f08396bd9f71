package cli

import "github.com/spf13/cobra"

func (a *app) diagnosisCommands() []*cobra.Command {
	return nil
}
