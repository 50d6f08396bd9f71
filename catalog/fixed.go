package catalog

import "strings"

// The groups of kitbag's fixed tools. Any other group is a server's id.
const (
	// GroupKitbag holds search_tools, list_servers and read_result, which only
	// tell what kitbag knows.
	GroupKitbag = "kitbag"
	// GroupSkill holds skill and skill_mcp, which reach servers.
	GroupSkill = "skill"
)

// ServerInstructions is what kitbag tells a host's model when it connects.
const ServerInstructions = "kitbag holds the user's MCP servers and starts each when it is used. " +
	"Find a tool with search_tools (an exact name gives its schema), or load a skill with skill. " +
	"Call mcp_* tools directly, and others through skill_mcp. Read before you write. " +
	"On an error, follow its hint, and retry only if retryable is true; after outcome_unknown, check whether the call took effect. " +
	"Pass page.next_cursor as cursor for more of a list, and use read_result for a cut result."

// IsListTool reports whether group.op is a list paged by limit and cursor. It
// goes by exact names: another server's tool pages as that server decides.
func IsListTool(group, op string) bool {
	return group == GroupKitbag && (op == "search_tools" || op == "list_servers")
}

// OpenWorld reports whether the tools of group may affect systems outside
// kitbag. Only GroupKitbag is closed.
func OpenWorld(group string) bool {
	return group != GroupKitbag
}

// Title returns "group: description", or the group alone.
func Title(group, description string) string {
	if description = strings.TrimSpace(description); description == "" {
		return group
	}
	return group + ": " + description
}

// OutputSchema returns the output schema of search_tools, list_servers or
// read_result, and nil for any other tool. It admits a success or an
// ErrorEnvelope, each with a trace. The schemas are terse because every
// conversation pays for them.
func OutputSchema(group, op string) map[string]any {
	var success map[string]any
	switch {
	case IsListTool(group, op):
		success = objectWith("items", map[string]any{"items": typed("array"), "page": typed("object")})
	case group == GroupKitbag && op == "read_result":
		success = objectWith("text", map[string]any{"text": typed("string"), "page": typed("object")})
	default:
		return nil
	}
	failure := typed("object")
	failure["required"] = []string{"code", "message", "retryable"}
	return map[string]any{
		"type":     "object",
		"required": []string{"trace"},
		"oneOf":    []any{success, objectWith("error", map[string]any{"error": failure})},
	}
}

func objectWith(required string, properties map[string]any) map[string]any {
	return map[string]any{"properties": properties, "required": []string{required}}
}

func typed(name string) map[string]any {
	return map[string]any{"type": name}
}
