package catalog_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kitbag/kitbag/catalog"
)

func TestGlobAgreesWithARegularExpression(t *testing.T) {
	translate := strings.NewReplacer(`\*`, `.*`, `\?`, `.`)
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*?é/\[\\]{0,5}`).Draw(t, "pattern")
		oracle := regexp.MustCompile(`(?s)^` + translate.Replace(regexp.QuoteMeta(pattern)) + `$`)
		for _, name := range rapid.SliceOfN(rapid.StringMatching(`[abéè/*\[\n]{0,5}`), 30, 30).Draw(t, "names") {
			if got := catalog.Glob(pattern, name); got != oracle.MatchString(name) {
				t.Fatalf("Glob(%q, %q) = %v", pattern, name, got)
			}
		}
	})
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		name             string
		include, exclude []string
		want             bool
	}{
		{"no filters", nil, nil, true},
		{"blank items are ignored", []string{"", " "}, []string{""}, true},
		{"by server", []string{" fs "}, nil, true},
		{"by tool", []string{"write_file"}, nil, true},
		{"by server and tool", []string{"fs.write_*"}, nil, true},
		{"by direct name", []string{"mcp_fs_write_file"}, nil, true},
		{"another server's tool", []string{"git.write_file"}, nil, false},
		{"case matters", []string{"FS"}, nil, false},
		{"a glob does not see the direct name's prefix", []string{"*_write_file"}, nil, false},
		{"exclude wins", []string{"fs.write_file"}, []string{"f?"}, false},
		{"exclude by any server's tool", nil, []string{"*.write_*"}, false},
		{"exclude of a neighbour", nil, []string{"fs.write"}, true},
	} {
		if got := catalog.Match(c.include, c.exclude, "fs", "write_file"); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestApprovalIsNeverOfferedAsATool(t *testing.T) {
	if !catalog.Denied("kitbag", "trust") || !catalog.Denied("kitbag", "token") {
		t.Error("an operation that widens access is not denied")
	}
	if catalog.Denied("kitbag", "search_tools") || catalog.Denied("notes", "add") {
		t.Error("an ordinary tool is denied")
	}
}
