package engine

import (
	"slices"
	"strings"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/inventory"
)

// verdict is what policy says of a use. A greater one is stricter.
type verdict int

const (
	allow verdict = iota
	ask
	deny
)

// policy is the user's settings as they bear on one server.
type policy struct {
	inv     *inventory.Inventory
	server  *config.Server
	serving bool
}

func policyOf(inv *inventory.Inventory, server *config.Server, serving bool) policy {
	return policy{inv: inv, server: server, serving: serving}
}

// Served reports whether the user's settings let serve offer any of a server.
func Served(inv *inventory.Inventory, server *config.Server) bool {
	return policyOf(inv, server, true).showsServer()
}

// names are the spellings under which a rule may mean the server.
func (p policy) names() []string {
	return slices.Compact([]string{p.server.ID, p.server.Name, p.server.Label(), catalog.ServerID(p.server.Name)})
}

// open reports whether no rule can tell this server's tools apart.
func (p policy) open() bool {
	settings := &p.inv.Settings
	return len(settings.Include)+len(settings.Exclude)+len(settings.Deny)+len(settings.Permissions)+
		len(p.server.IncludeTools)+len(p.server.ExcludeTools) == 0
}

func (p policy) namesServer(pattern string) bool {
	return slices.ContainsFunc(p.names(), func(name string) bool { return catalog.Glob(strings.TrimSpace(pattern), name) })
}

// coversServer reports whether a pattern takes in the whole server.
func (p policy) coversServer(pattern string) bool {
	return p.namesServer(strings.TrimSuffix(strings.TrimSpace(pattern), ".*"))
}

// mayNameTool reports whether a pattern could match some tool of the server.
func (p policy) mayNameTool(pattern string) bool {
	pattern = strings.TrimSpace(pattern)
	for i, r := range pattern {
		if r == '.' && p.namesServer(pattern[:i]) {
			return true
		}
	}
	if id, ok := catalog.ServerFromAgentTool(pattern); ok && p.namesServer(id) {
		return true
	}
	// What begins with another server's name is meant for that server.
	group, _, _ := strings.Cut(pattern, ".")
	return pattern != "" && !slices.ContainsFunc(p.inv.Servers, func(other *config.Server) bool { return other.ID == group || other.Name == group })
}

func (p policy) hides(patterns []string, tool string) bool {
	return len(patterns) > 0 && slices.ContainsFunc(p.names(), func(name string) bool { return !catalog.Match(nil, patterns, name, tool) })
}

// showsServer reports whether any of the server could be permitted.
func (p policy) showsServer() bool {
	if p.open() {
		return true
	}
	settings := &p.inv.Settings
	if slices.ContainsFunc(settings.Exclude, p.coversServer) || p.serving && slices.ContainsFunc(settings.Deny, p.coversServer) {
		return false
	}
	if !p.included() && !slices.ContainsFunc(settings.Include, p.mayNameTool) {
		return false
	}
	if p.permission("") != deny {
		return true
	}
	for key, value := range settings.Permissions {
		pattern := strings.TrimPrefix(key, catalog.PermissionKeyPrefix)
		if parseVerdict(value) != deny && !p.namesServer(pattern) && strings.Contains(pattern, ".") && p.mayNameTool(pattern) {
			return true
		}
	}
	return false
}

// included reports whether the include list, if there is one, takes in the whole server.
func (p policy) included() bool {
	include := p.inv.Settings.Include
	return catalog.Match(include, nil, p.server.ID, "") || slices.ContainsFunc(include, p.coversServer)
}

// rest is the verdict on what is not a tool: resources, prompts and completion.
func (p policy) rest() verdict {
	if p.open() {
		return allow
	}
	if !p.included() {
		return deny
	}
	return p.permission("")
}

// tool is the verdict on one tool, by its name alone.
func (p policy) tool(name string) verdict {
	if p.serving && catalog.Denied(p.server.ID, name) {
		return deny
	}
	if p.open() {
		return allow
	}
	settings := &p.inv.Settings
	matches := func(pattern string) bool { return catalog.Glob(pattern, name) }
	switch {
	case len(p.server.IncludeTools) > 0 && !slices.ContainsFunc(p.server.IncludeTools, matches),
		slices.ContainsFunc(p.server.ExcludeTools, matches),
		p.hides(settings.Exclude, name),
		p.serving && p.hides(settings.Deny, name),
		!slices.ContainsFunc(p.names(), func(server string) bool { return catalog.Match(settings.Include, nil, server, name) }):
		return deny
	}
	return p.permission(name)
}

// permission applies the most specific rule: a tool's before its server's, a
// name before a glob, and of equals the strictest.
func (p policy) permission(tool string) verdict {
	best, bestRank := allow, 0
	for key, value := range p.inv.Settings.Permissions {
		rank := 0
		for _, name := range p.names() {
			if serverKey := catalog.PermissionKey(name); catalog.Glob(key, serverKey) {
				rank = max(rank, 1)
			} else if tool != "" && catalog.Glob(key, serverKey+"."+tool) {
				rank = max(rank, 3)
			}
		}
		if rank > 0 && !strings.ContainsAny(key, "*?") {
			rank++
		}
		if v := parseVerdict(value); rank > bestRank || rank > 0 && rank == bestRank && v > best {
			best, bestRank = v, rank
		}
	}
	return best
}

// parseVerdict reads a misspelt value as the strictest.
func parseVerdict(value string) verdict {
	switch value {
	case "allow":
		return allow
	case "ask":
		return ask
	}
	return deny
}
