package catalog_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/kitbag/kitbag/catalog"
)

// awkwardURL has every character that means something to a shell, TOML or JSON.
const awkwardURL = "http://127.0.0.1:8080/mcp?a='b'&c=\"d\";$(echo e)`echo f`\\g é𝄞<*>"

func render(t *testing.T, client catalog.Client, opt catalog.SnippetOptions) catalog.Snippet {
	t.Helper()
	snippet, err := catalog.RenderSnippet(client, opt)
	if err != nil {
		t.Fatal(err)
	}
	return snippet
}

func TestClaudeSnippetReachesClaudeUnexpanded(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the snippet is for a POSIX shell")
	}
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "claude"), []byte("#!/bin/sh\nprintf '%s\\n' \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", render(t, catalog.ClientClaude, catalog.SnippetOptions{URL: awkwardURL}).Snippet)
	shell.Env = []string{"PATH=" + bin, "KITBAG_TOKEN=the-real-token"}
	out, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	want := []string{"mcp", "add", "--transport", "http", "--scope", "user", "kitbag", awkwardURL, "--header", "Authorization: Bearer ${KITBAG_TOKEN}", ""}
	if got := strings.Split(string(out), "\n"); !slices.Equal(got, want) {
		t.Errorf("claude got %q\nwant %q", got, want)
	}
}

func TestFileSnippetsParseToWhatWasAskedFor(t *testing.T) {
	type object = map[string]any
	for _, c := range []struct {
		client catalog.Client
		parse  func([]byte, any) error
		target string
		want   object
	}{
		{catalog.ClientCodex, toml.Unmarshal, "~/.codex/config.toml", object{"mcp_servers": object{"work": object{
			"url": awkwardURL, "bearer_token_env_var": "TOKEN", "default_tools_approval_mode": "writes"}}}},
		{catalog.ClientCursor, json.Unmarshal, ".cursor/mcp.json", object{"mcpServers": object{"work": object{
			"url": awkwardURL, "headers": object{"Authorization": "Bearer ${env:TOKEN}"}}}}},
		{catalog.ClientGeneric, json.Unmarshal, "the client's MCP settings", object{
			"transport": "streamable-http", "url": awkwardURL, "headers": object{"Authorization": "Bearer <TOKEN>"}}},
	} {
		snippet := render(t, c.client, catalog.SnippetOptions{Name: "work", URL: awkwardURL, TokenEnv: "TOKEN"})
		var got object
		if err := c.parse([]byte(snippet.Snippet), &got); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: %v\n%s", c.client, err, snippet.Snippet)
		}
		if snippet.Target != c.target || snippet.ServerCard != "http://127.0.0.1:8080/mcp/server-card" {
			t.Errorf("%s: target %q, card %q", c.client, snippet.Target, snippet.ServerCard)
		}
	}
}

func TestSnippetRefusals(t *testing.T) {
	const endpoint = "http://localhost/mcp"
	for _, c := range []struct {
		client catalog.Client
		opt    catalog.SnippetOptions
		want   string
	}{
		{"emacs", catalog.SnippetOptions{URL: endpoint}, "no snippet for client"},
		{catalog.ClientClaude, catalog.SnippetOptions{}, "needs the endpoint's URL"},
		{catalog.ClientClaude, catalog.SnippetOptions{URL: "--help"}, "needs the endpoint's URL"},
		{catalog.ClientCodex, catalog.SnippetOptions{URL: endpoint + "#\x1b[2J"}, "needs the endpoint's URL"},
		{catalog.ClientCursor, catalog.SnippetOptions{URL: "http://me:hunter2@localhost/mcp"}, "holds credentials"},
		{catalog.ClientClaude, catalog.SnippetOptions{URL: endpoint, TokenEnv: "sk-hunter2"}, "token's variable"},
		{catalog.ClientClaude, catalog.SnippetOptions{URL: endpoint, Name: "a; b"}, "server name"},
		{catalog.ClientClaude, catalog.SnippetOptions{URL: endpoint, Scope: "global"}, "scope"},
		{catalog.ClientClaude, catalog.SnippetOptions{URL: endpoint, Approval: "writes"}, "only Codex"},
		{catalog.ClientCodex, catalog.SnippetOptions{URL: endpoint, Approval: "never"}, "approval mode"},
	} {
		_, err := catalog.RenderSnippet(c.client, c.opt)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s %+v: got %v, want %q", c.client, c.opt, err, c.want)
		}
	}
}
