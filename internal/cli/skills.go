package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/skill"
)

type listedSkill struct {
	Name        string       `json:"name"`
	Description string       `json:"description"`
	Scope       config.Scope `json:"scope"`
	Source      string       `json:"source"`
	State       config.State `json:"state"`
	Servers     []string     `json:"servers"`
}

// listedSkillOf gives no text of an unapproved skill, since an agent may be reading.
func listedSkillOf(s *skill.Skill) listedSkill {
	listed := listedSkill{Name: s.Name, Scope: s.Scope, Source: s.Source, State: config.StateUntrusted, Servers: []string{}}
	if s.Trusted {
		listed.State, listed.Description = config.StateReady, s.Description
	}
	for _, server := range s.Servers {
		listed.Servers = append(listed.Servers, server.ID)
	}
	return listed
}

func (a *app) skillsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "skills",
		Short:   "Show the skills found, and the servers that they bring",
		Example: "  kitbag skills",
		Args:    takes(0, 0),
		RunE:    func(*cobra.Command, []string) error { return a.skills() },
	}
}

func (a *app) skills() error {
	found, err := a.inventory()
	if err != nil {
		return err
	}
	skills, next := []listedSkill{}, "`kitbag skill NAME` shows a skill's instructions and tools"
	listing := table{header: []string{"SKILL", "STATE", "SERVERS", "DESCRIPTION"}, whole: 2}
	for _, s := range found.Skills {
		listed := listedSkillOf(s)
		skills = append(skills, listed)
		listing.add(plain(listed.Name), stateSpan(listed.State), plain(strings.Join(listed.Servers, ", ")), plain(listed.Description))
		if !s.Trusted {
			next = "`kitbag trust` shows what would run, and asks for your approval"
		}
	}
	if a.json {
		return a.printJSON(map[string][]listedSkill{"skills": skills})
	}
	if len(skills) == 0 {
		a.nothing("skills")
		return nil
	}
	a.out.table(listing)
	a.suggest("%s", next)
	return nil
}

func (a *app) skillCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "skill NAME",
		Short:             "Show a skill's instructions, and its servers' tools",
		Long:              "Show what an agent gets from the skill tool: the skill's instructions, then its\nservers' tools, resources and prompts.",
		Example:           "  kitbag skill release-notes",
		Args:              takes(1, 1),
		ValidArgsFunction: onlyFirst(a.completeSkills),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.skill(cmd.Context(), args[0]) },
	}
}

func (a *app) skill(ctx context.Context, name string) error {
	_, session, err := a.ownSession()
	if err != nil {
		return err
	}
	found, err := session.Inventory().FindSkill(name)
	if err != nil {
		return err
	}
	done := a.waitingFor("its servers")
	text, err := session.Skill(ctx, found.Name)
	if done(); err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			listedSkill
			Text string `json:"text"`
		}{listedSkillOf(found), text})
	}
	a.out.printf("%s\n", strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"))
	return nil
}
