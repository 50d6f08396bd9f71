package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

const (
	// AgentToolPrefix starts the name of every direct tool.
	AgentToolPrefix = "mcp_"
	// PermissionKeyPrefix starts every key of the permissions setting.
	PermissionKeyPrefix = "mcp."
)

const (
	maxServerID   = 24
	idHashDigits  = 6
	maxToolName   = 50 // model APIs allow 64, and hosts add up to 14
	toolHashMark  = "_h"
	toolHashWidth = 8
)

// ValidServerName reports whether name can be a server id: a lower-case letter,
// then letters, digits and hyphens. Without underscores, the id can be read
// back from a tool name.
func ValidServerName(name string) bool {
	return name != "" && isLower(rune(name[0])) && !strings.ContainsFunc(name, notInID)
}

// ValidateServerName says why name, less surrounding space, cannot be a server id.
func ValidateServerName(name string) error {
	name = strings.TrimSpace(name)
	switch {
	case name == "":
		return errors.New("the server name is empty")
	case !ValidServerName(name):
		return fmt.Errorf("server name %q must be a lower-case letter followed by letters, digits and hyphens, such as %q", name, ServerID(name))
	}
	return nil
}

// ServerID returns the id of the server called name: lower case, other
// characters turned to hyphens, starting with a letter. A name that is over 24
// characters, or has nothing to keep, gets a stable suffix.
func ServerID(name string) string {
	stem := idStem(name)
	if stem == "" || len(stem) > maxServerID {
		return SuffixedServerID(name, "")
	}
	return stem
}

// SuffixedServerID returns an id for a server whose ServerID another server
// has. The suffix depends only on name and distinguisher.
func SuffixedServerID(name, distinguisher string) string {
	stem := idStem(name)
	if stem == "" {
		stem = "s"
	}
	stem = strings.TrimRight(stem[:min(len(stem), maxServerID-idHashDigits-1)], "-")
	return stem + "-" + digest(name+"\x00"+distinguisher, idHashDigits)
}

func idStem(name string) string {
	stem := strings.TrimLeft(replaceWith(strings.ToLower(name), notInID, '-'), "-")
	if stem != "" && !isLower(rune(stem[0])) {
		return "s-" + stem
	}
	return stem
}

// AgentToolName returns mcp_<server>_<remote>, in [A-Za-z0-9_-] and at most 50
// characters. A remote name that has to be changed or cut gets a hash of the
// original, so that it stays apart from its neighbours. A server that is not
// given by its id is turned into one.
func AgentToolName(server, remote string) string {
	prefix := AgentToolPrefix + ServerID(server) + "_"
	safe := replaceWith(remote, notInToolName, '_')
	// A name that only looks hashed is hashed too, or it could pose as another tool.
	if safe == remote && len(prefix)+len(safe) <= maxToolName && !looksHashed(safe) {
		return prefix + safe
	}
	room := maxToolName - len(prefix) - len(toolHashMark) - toolHashWidth
	return prefix + safe[:min(len(safe), room)] + toolHashMark + digest(remote, toolHashWidth)
}

func looksHashed(name string) bool {
	start := len(name) - toolHashWidth
	return start >= 0 && strings.HasSuffix(name[:start], toolHashMark) && strings.Trim(name[start:], "0123456789abcdef") == ""
}

// ServerFromAgentTool returns the server id in a name of the form
// mcp_<server>_<remote>.
func ServerFromAgentTool(tool string) (string, bool) {
	rest, prefixed := strings.CutPrefix(tool, AgentToolPrefix)
	server, _, separated := strings.Cut(rest, "_")
	if !prefixed || !separated || server == "" {
		return "", false
	}
	return server, true
}

// IsAgentTool reports whether name has the form of a direct tool's name.
func IsAgentTool(name string) bool {
	_, ok := ServerFromAgentTool(name)
	return ok
}

// PermissionKey returns mcp.<server>, the key of a whole server in the
// permissions setting. A tool's key adds a dot and its name.
func PermissionKey(server string) string {
	return PermissionKeyPrefix + server
}

func digest(text string, digits int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])[:digits]
}

func replaceWith(text string, unwanted func(rune) bool, replacement rune) string {
	return strings.Map(func(r rune) rune {
		if unwanted(r) {
			return replacement
		}
		return r
	}, text)
}

func isLower(r rune) bool { return 'a' <= r && r <= 'z' }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func notInID(r rune) bool { return !isLower(r) && !isDigit(r) && r != '-' }

func notInToolName(r rune) bool { return notInID(r) && r != '_' && (r < 'A' || r > 'Z') }
