package catalog

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Glob reports whether pattern matches the whole of name. A * matches any run
// of characters, a ? matches one, and everything else matches itself, case
// included. No pattern is malformed, so a filter never fails open.
func Glob(pattern, name string) bool {
	p, n := 0, 0
	afterStar, starEnd := -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			afterStar, starEnd = p, n
		case p < len(pattern) && pattern[p] == '?':
			p++
			n += runeWidth(name[n:])
		case p < len(pattern) && pattern[p] == name[n]:
			p++
			n++
		case afterStar >= 0:
			starEnd += runeWidth(name[starEnd:])
			p, n = afterStar, starEnd
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

func runeWidth(text string) int {
	_, width := utf8.DecodeRuneInString(text)
	return width
}

// Match reports whether the tool toolName of the server group survives include
// and exclude. An empty include list admits everything, and exclude wins.
//
// An item is a Glob, trimmed, and blank items are ignored. It hits when it
// matches the group, the tool's name, <group>.<toolName> (if it has a dot) or
// the tool's direct name (if it starts with mcp_).
//
// An endpoint that offers tools must apply Denied as well.
func Match(include, exclude []string, group, toolName string) bool {
	hits := func(item string) bool { return filterHits(strings.TrimSpace(item), group, toolName) }
	if slices.ContainsFunc(exclude, hits) {
		return false
	}
	restricted := slices.ContainsFunc(include, func(item string) bool { return strings.TrimSpace(item) != "" })
	return !restricted || slices.ContainsFunc(include, hits)
}

func filterHits(item, group, toolName string) bool {
	if item == "" {
		return false
	}
	return Glob(item, group) || Glob(item, toolName) ||
		strings.Contains(item, ".") && Glob(item, group+"."+toolName) ||
		strings.HasPrefix(item, AgentToolPrefix) && Glob(item, AgentToolName(group, toolName))
}

// Denied reports whether capability.operation may never be offered as a tool,
// whatever the settings say. These are kitbag's own operations that widen what
// may run or who may connect, which only a person may perform.
func Denied(capability, operation string) bool {
	if capability != GroupKitbag {
		return false
	}
	switch operation {
	case "trust", "add", "enable", "install", "token":
		return true
	}
	return false
}
