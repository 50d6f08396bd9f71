package catalog_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kitbag/kitbag/catalog"
)

func TestServerID(t *testing.T) {
	for name, want := range map[string]string{
		"notes":                                "notes",
		"grep_app":                             "grep-app",
		"My Server":                            "my-server",
		"plugin:linear":                        "plugin-linear",
		"@scope/pkg":                           "scope-pkg",
		"12306-mcp":                            "s-12306-mcp",
		"exactly-twenty-four-long":             "exactly-twenty-four-long",
		"笔记":                                   "s-d28e07",
		"awslabs.aws-documentation-mcp-server": "awslabs-aws-docum-a6e003",
	} {
		if got := catalog.ServerID(name); got != want {
			t.Errorf("ServerID(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestEveryNameHasAValidID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.String().Draw(t, "name")
		plain, first, second := catalog.ServerID(name), catalog.SuffixedServerID(name, "a"), catalog.SuffixedServerID(name, "b")
		for _, id := range []string{plain, first, second} {
			if !catalog.ValidServerName(id) || len(id) > 24 || catalog.ServerID(id) != id {
				t.Fatalf("%q is not an id", id)
			}
		}
		if first == plain || first == second {
			t.Fatalf("the suffixes do not tell %q, %q and %q apart", plain, first, second)
		}
	})
}

func TestServerNameValidation(t *testing.T) {
	for _, name := range []string{"", "Notes", "grep_app", "9lives", "-a", "a.b", "é", "a\n"} {
		if catalog.ValidServerName(name) {
			t.Errorf("ValidServerName(%q) = true", name)
		}
	}
	if err := catalog.ValidateServerName(" notes-2 "); err != nil {
		t.Errorf("surrounding space is refused: %v", err)
	}
	if err := catalog.ValidateServerName(" "); err == nil {
		t.Error("a blank name is accepted")
	}
	if err := catalog.ValidateServerName("grep_app"); err == nil || !strings.Contains(err.Error(), `"grep-app"`) {
		t.Errorf("the error does not offer the id: %v", err)
	}
}

// Hosts' permission rules hold these names, so they may never change.
func TestAgentToolNamesAreStable(t *testing.T) {
	for _, c := range []struct{ server, remote, want string }{
		{"notes", "search", "mcp_notes_search"},
		{"grep_app", "searchGitHub", "mcp_grep-app_searchGitHub"},
		{"fs", "files.read", "mcp_fs_files_read_h601e4eb6"},
		{"github", "list_repository_security_advisories_for_organization", "mcp_github_list_repository_security_advi_h49dcfd2a"},
	} {
		if got := catalog.AgentToolName(c.server, c.remote); got != c.want {
			t.Errorf("AgentToolName(%q, %q) = %q, want %q", c.server, c.remote, got, c.want)
		}
	}
}

func TestToolNamesLeaveRoomForTheHostAndNeverCollide(t *testing.T) {
	legal := regexp.MustCompile(`^[A-Za-z0-9_-]{1,50}$`)
	rapid.Check(t, func(t *rapid.T) {
		id := catalog.ServerID(rapid.String().Draw(t, "server"))
		stem := rapid.StringMatching(`[a-z_./ é]{0,70}`).Draw(t, "stem")
		hashed := strings.TrimPrefix(catalog.AgentToolName(id, stem+"."), "mcp_"+id+"_")
		owners := map[string]string{}
		for _, remote := range []string{stem, stem + ".", stem + "_", stem + "/", hashed} {
			name := catalog.AgentToolName(id, remote)
			if other, taken := owners[name]; taken || !legal.MatchString(name) {
				t.Fatalf("%q is named %q, which is illegal or belongs to %q", remote, name, other)
			}
			owners[name] = remote
			if server, ok := catalog.ServerFromAgentTool(name); !ok || server != id {
				t.Fatalf("ServerFromAgentTool(%q) = %q, want %q", name, server, id)
			}
		}
	})
}

func TestOtherNamesAreNotAgentTools(t *testing.T) {
	for _, name := range []string{"", "skill_mcp", "mcp_", "mcp_notes", "mcp__search", "MCP_notes_search"} {
		if catalog.IsAgentTool(name) {
			t.Errorf("IsAgentTool(%q) = true", name)
		}
	}
	if !catalog.IsAgentTool("mcp_notes_a_b") {
		t.Error("a direct tool is not recognised")
	}
}

func TestPermissionKey(t *testing.T) {
	if got := catalog.PermissionKey("notes"); got != "mcp.notes" {
		t.Errorf("got %q", got)
	}
}
