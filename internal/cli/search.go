package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/internal/engine"
)

// How long search waits for servers that were never listed.
const searchPatience = 30 * time.Second

func (a *app) searchCommand() *cobra.Command {
	query := engine.Query{Wait: searchPatience}
	cmd := &cobra.Command{
		Use:   "search QUERY",
		Short: "Find tools by what they do",
		Long: `Find tools by their names, descriptions and parameters. Built-in servers and
skills' servers that were never listed are found by their descriptions.`,
		Example: "  kitbag search create an issue\n  kitbag search screenshot --server browser --limit 3",
		Args:    takes(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			query.Text = strings.Join(args, " ")
			return a.search(cmd.Context(), query)
		},
	}
	cmd.Flags().IntVar(&query.Limit, "limit", 10, "show at most `N` results")
	cmd.Flags().StringVar(&query.Server, "server", "", "search only this `SERVER`")
	cmd.Flags().Var((*timeLimit)(&query.Wait), "timeout", "wait this `TIME` for servers that were never listed")
	return cmd
}

func (a *app) search(ctx context.Context, query engine.Query) error {
	if query.Limit < 1 {
		return usageError("--limit must be at least 1")
	}
	_, session, err := a.ownSession()
	if err != nil {
		return err
	}
	done := a.waitingFor("servers that were never listed")
	found, err := session.Search(ctx, query)
	if done(); err != nil {
		return err
	}
	for _, unlisted := range found.Unlisted {
		a.warn("%s", unlisted)
	}
	if a.json {
		return a.printJSON(map[string][]engine.Hit{"items": found.Hits})
	}
	for _, hit := range found.Hits {
		switch {
		case hit.Tool != "":
			a.printSignature(hit.Server, hit.Signature, hit.Description)
		case hit.Server != "":
			a.out.printf("%s %s\n", bold(hit.Server), dim(a.withInvocation("(not listed yet: `kitbag tools "+hit.Server+"`)")))
			a.printSummary(hit.Description)
		default:
			a.out.printf("%s %s\n", bold(oneLine(hit.Skill)), dim("(a skill)"))
			a.printSummary(hit.Description)
		}
	}
	if len(found.Hits) == 0 {
		a.nothing("tools match")
	} else if best := found.Hits[0]; best.Tool != "" {
		a.suggest("`kitbag tools %s` shows a tool in full, with an example call", shellWords([]string{best.Server + "." + best.Tool}))
	}
	return nil
}
