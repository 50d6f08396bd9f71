package catalog_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/wire"
)

func TestIsSelfMCP(t *testing.T) {
	machine, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		url, listen, apiPath string
		want                 bool
	}{
		{"http://127.0.0.1:8080/mcp", "127.0.0.1:8080", "", true},
		{"HTTP://LocalHost.:8080/mcp/?x=1", "127.0.0.1:8080", "", true},
		{"http://[::1]:8080/mcp", ":8080", "", true},
		{"http://[::ffff:127.0.0.1]:08080//mcp", ":8080", "", true},
		{"http://0.0.0.0:8080/mcp", ":8080", "", true},
		{"http://host.docker.internal:8080/api/mcp", ":8080", "/api/", true},
		{"https://gateway.example/mcp", "gateway.example:443", "", true},
		{"http://" + machine + "/mcp", "[::]:80", "", true},
		{"http://localhost:8081/mcp", ":8080", "", false},
		{"http://localhost:8080/other/mcp", ":8080", "/api", false},
		{"http://localhost.example:8080/mcp", ":8080", "", false},
		{"ws://localhost:8080/mcp", ":8080", "", false},
		{"http://localhost/mcp", "", "", false},
		{"http://%zz", ":80", "", false},
	} {
		if got := catalog.IsSelfMCP(c.url, c.listen, c.apiPath); got != c.want {
			t.Errorf("IsSelfMCP(%q, %q, %q) = %v", c.url, c.listen, c.apiPath, got)
		}
	}
}

func TestServerCardShowsNoCredentials(t *testing.T) {
	const endpoint = "https://me:hunter2@gateway.example/a%2Fb/mcp/?key=hunter2#hunter2"
	card, err := catalog.NewServerCard(endpoint, "1.2.3")
	if err != nil {
		t.Fatal(err)
	}
	document := encode(t, card)
	for _, want := range []string{
		`{"$schema":"` + catalog.ServerCardSchema + `","name":"io.github.kitbag/kitbag","version":"1.2.3"`,
		`"remotes":[{"type":"streamable-http","url":"https://gateway.example/a%2Fb/mcp","supportedProtocolVersions":["2026-07-28",`,
	} {
		if !strings.Contains(document, want) {
			t.Errorf("%s lacks %s", document, want)
		}
	}
	if versions := card.Remotes[0].SupportedProtocolVersions; !slices.Equal(versions, wire.Versions()) {
		t.Errorf("the card lists %v, and kitbag speaks %v", versions, wire.Versions())
	}
	if len(card.Description) > 100 {
		t.Error("a card's description may have at most 100 characters")
	}
	if got := catalog.ServerCardURLOrEmpty(endpoint); got != "https://gateway.example/a%2Fb/mcp/server-card" {
		t.Errorf("the card is at %q", got)
	}
}

func TestServerCardRefusals(t *testing.T) {
	for _, endpoint := range []string{"", "stdio", "ftp://me:hunter2@host/mcp", "http:///mcp"} {
		_, err := catalog.NewServerCard(endpoint, "1")
		if err == nil || strings.Contains(err.Error(), "hunter2") || catalog.ServerCardURLOrEmpty(endpoint) != "" {
			t.Errorf("endpoint %q: %v", endpoint, err)
		}
	}
	for _, version := range []string{" ", "1 beta", strings.Repeat("9", 256)} {
		if _, err := catalog.NewServerCard("http://localhost/mcp", version); err == nil {
			t.Errorf("version %q is accepted", version)
		}
	}
}
