package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Client is a program that RenderSnippet can configure.
type Client string

// The clients of RenderSnippet.
const (
	// ClientCodex gets a table for config.toml.
	ClientCodex Client = "codex"
	// ClientClaude gets a `claude mcp add` command for a POSIX shell.
	ClientClaude Client = "claude"
	// ClientCursor gets an mcp.json document.
	ClientCursor Client = "cursor"
	// ClientGeneric gets JSON that no particular client reads.
	ClientGeneric Client = "generic"
)

// SnippetOptions describe the endpoint that a snippet connects to.
type SnippetOptions struct {
	// Name is the server's id in the client. Empty uses kitbag.
	Name string
	// URL is the Streamable HTTP endpoint.
	URL string
	// TokenEnv names the variable that holds the bearer token. Empty uses KITBAG_TOKEN.
	TokenEnv string
	// Scope is project or user. Empty uses project for Cursor and user otherwise.
	Scope string
	// Approval is Codex's default_tools_approval_mode: auto, prompt, writes or
	// approve. Empty uses writes. Only Codex accepts it.
	Approval string
}

// Snippet is one client configuration, ready to paste.
type Snippet struct {
	// Client is the client that it is for.
	Client string `json:"client"`
	// Target says where it goes.
	Target string `json:"target"`
	// Snippet is the text.
	Snippet string `json:"snippet"`
	// ServerCard is the endpoint's ServerCardURL, or empty when it is not HTTP.
	ServerCard string `json:"server_card,omitempty"`
}

// RenderSnippet returns the configuration that connects client to an endpoint.
// It names the token's variable in a form that the client expands when it
// connects, so the token is never written down.
func RenderSnippet(client Client, opt SnippetOptions) (Snippet, error) {
	opt = opt.withDefaults(client)
	if err := opt.validate(client); err != nil {
		return Snippet{}, err
	}
	folder := "~/"
	if opt.Scope == "project" {
		folder = ""
	}
	snippet := Snippet{Client: string(client), ServerCard: ServerCardURLOrEmpty(opt.URL)}
	var err error
	switch client {
	case ClientCodex:
		// The URL is printable, and for such text Go's quoting is also TOML's.
		snippet.Target = folder + ".codex/config.toml"
		snippet.Snippet = fmt.Sprintf("[mcp_servers.%s]\nurl = %s\nbearer_token_env_var = %q\ndefault_tools_approval_mode = %q\n",
			opt.Name, strconv.Quote(opt.URL), opt.TokenEnv, opt.Approval)
	case ClientClaude:
		snippet.Target = "shell"
		snippet.Snippet = fmt.Sprintf("claude mcp add --transport http --scope %s %s %s --header %s\n",
			opt.Scope, opt.Name, shellQuote(opt.URL), shellQuote("Authorization: Bearer ${"+opt.TokenEnv+"}"))
	case ClientCursor:
		snippet.Target = folder + ".cursor/mcp.json"
		entry := remoteEntry{URL: opt.URL, Headers: bearer("${env:" + opt.TokenEnv + "}")}
		snippet.Snippet, err = indented(map[string]map[string]remoteEntry{"mcpServers": {opt.Name: entry}})
	case ClientGeneric:
		snippet.Target = "the client's MCP settings"
		snippet.Snippet, err = indented(remoteEntry{Transport: "streamable-http", URL: opt.URL, Headers: bearer("<" + opt.TokenEnv + ">")})
	default:
		return Snippet{}, fmt.Errorf("there is no snippet for client %q: use claude, codex, cursor or generic", client)
	}
	return snippet, err
}

func (opt SnippetOptions) withDefaults(client Client) SnippetOptions {
	scope, approval := "user", ""
	if client == ClientCursor {
		scope = "project"
	}
	if client == ClientCodex {
		approval = "writes"
	}
	return SnippetOptions{
		Name:     cmp.Or(strings.TrimSpace(opt.Name), "kitbag"),
		URL:      strings.TrimSpace(opt.URL),
		TokenEnv: cmp.Or(strings.TrimSpace(opt.TokenEnv), "KITBAG_TOKEN"),
		Scope:    cmp.Or(strings.TrimSpace(opt.Scope), scope),
		Approval: cmp.Or(strings.TrimSpace(opt.Approval), approval),
	}
}

func (opt SnippetOptions) validate(client Client) error {
	endpoint, err := url.Parse(opt.URL)
	switch {
	case err != nil || endpoint.Scheme == "" || strings.ContainsFunc(opt.URL, unprintable):
		return errors.New("a snippet needs the endpoint's URL, such as http://127.0.0.1:8080/mcp")
	case endpoint.User != nil:
		return errors.New("the URL holds credentials, which a snippet never shows: remove them and use a bearer token")
	case !validVariable(opt.TokenEnv):
		// Not quoted: the likeliest mistake is to pass the token itself.
		return errors.New("the token's variable must be a name made of letters, digits and underscores, such as KITBAG_TOKEN")
	case opt.Scope != "project" && opt.Scope != "user":
		return fmt.Errorf("scope %q must be project or user", opt.Scope)
	case client != ClientCodex && opt.Approval != "":
		return errors.New("only Codex takes an approval mode")
	case client == ClientCodex && !slices.Contains([]string{"auto", "prompt", "writes", "approve"}, opt.Approval):
		return fmt.Errorf("approval mode %q must be auto, prompt, writes or approve", opt.Approval)
	}
	return ValidateServerName(opt.Name)
}

func unprintable(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsPrint(r) }

func validVariable(name string) bool {
	return !isDigit(rune(name[0])) && !strings.ContainsFunc(name, func(r rune) bool { return r == '-' || notInToolName(r) })
}

type remoteEntry struct {
	Transport string            `json:"transport,omitempty"`
	URL       string            `json:"url"`
	Headers   map[string]string `json:"headers"`
}

func bearer(reference string) map[string]string {
	return map[string]string{"Authorization": "Bearer " + reference}
}

func indented(document any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(document)
	return text.String(), err
}

func shellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
