package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/internal/config"
)

// completeServers offers the ids of the servers in force.
func (a *app) completeServers(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	found, err := a.inventory()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var offers []string
	for _, s := range found.Servers {
		if s.State != config.StateShadowed && s.State != config.StateSelf && strings.HasPrefix(s.ID, typed) {
			offers = append(offers, s.ID)
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}
