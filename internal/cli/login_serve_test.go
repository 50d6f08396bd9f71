package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/kitbag/kitbag/internal/oauth/oauthtest"
	"github.com/kitbag/kitbag/internal/testserver"
	"github.com/kitbag/kitbag/internal/wire"
)

// loginBench is a user with an open server and a guarded one.
type loginBench struct {
	*testing.T
	home   string
	issuer *oauthtest.Issuer
}

// inBothEras runs a test once for each generation of host.
func inBothEras(t *testing.T, test func(b *loginBench, version string)) {
	for _, version := range []string{wire.LatestLegacy, wire.Modern} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(newLoginBench(t), version)
		})
	}
}

func newLoginBench(t *testing.T) *loginBench {
	b := &loginBench{T: t, home: t.TempDir(), issuer: oauthtest.NewIssuer(oauthtest.Behaviour{})}
	t.Cleanup(b.issuer.Close)
	start := func(h http.Handler) string {
		server := httptest.NewServer(h)
		t.Cleanup(server.Close)
		return server.URL + "/mcp"
	}
	text := fmt.Sprintf(`{"mcpServers":{"open":{"type":"http","url":%q},"notes":{"type":"http","url":%q}}}`,
		start(testserver.Config{}.Handler()), start(b.issuer.Protect(testserver.Config{}.Handler())))
	b.must(os.WriteFile(filepath.Join(b.home, "servers.json"), []byte(text), 0o600))
	return b
}

func (b *loginBench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *loginBench) kitbag(args ...string) *exec.Cmd {
	cmd := exec.Command("kitbag", append([]string{"--config", "servers.json"}, args...)...)
	cmd.Dir = b.home
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "KITBAG_CREDENTIALS=file", "BROWSER=agreeingbrowser", "GORACE=atexit_sleep_ms=0"}
	for _, name := range []string{"HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"} {
		cmd.Env = append(cmd.Env, name+"="+b.home)
	}
	return cmd
}

func (b *loginBench) run(args ...string) {
	b.Helper()
	if out, err := b.kitbag(args...).CombinedOutput(); err != nil {
		b.Fatalf("kitbag %s: %v\n%s", args, err, out)
	}
}

func (b *loginBench) connect(version string, options *mcp.ClientOptions, flags ...string) *mcp.ClientSession {
	transport := &mcp.CommandTransport{Command: b.kitbag(append([]string{"serve"}, flags...)...)}
	host, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, options).Connect(b.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	b.must(err)
	b.Cleanup(func() { host.Close() })
	return host
}

func (b *loginBench) lists(host *mcp.ClientSession, name string) bool {
	listed, err := host.ListTools(b.Context(), nil)
	b.must(err)
	return slices.ContainsFunc(listed.Tools, func(tool *mcp.Tool) bool { return tool.Name == name })
}

// expect calls a tool, and wants the text in its result or its failure.
func (b *loginBench) expect(host *mcp.ClientSession, name, arguments string, wantFailure bool, text string) {
	b.Helper()
	result, err := host.CallTool(b.Context(), &mcp.CallToolParams{Name: name, Arguments: wire.Raw(arguments)})
	b.must(err)
	if got := wire.Marshal(result); result.IsError != wantFailure || !strings.Contains(string(got), text) {
		b.Fatalf("%s gave %s, want %q", name, got, text)
	}
}

const notesCount = `{"mcp_name":"notes","tool_name":"count"}`

func TestServeIsNotBlockedByALoginAndSeesOneMadeElsewhere(t *testing.T) {
	inBothEras(t, func(b *loginBench, version string) {
		changed := make(chan struct{}, 100)
		host := b.connect(version, &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} }})
		// A loaded machine may announce a server late.
		await := func(name string, listed bool) {
			for b.lists(host, name) != listed {
				<-changed
			}
		}
		await("mcp_open_echo", true)
		b.expect(host, "mcp_open_echo", `{"text":"hi"}`, false, "hi")
		b.expect(host, "skill_mcp", notesCount, true, "kitbag login notes")
		if b.lists(host, "mcp_notes_echo") || len(b.issuer.Requests("authorize")) > 0 {
			b.Fatal("a login was made unasked")
		}

		for len(changed) > 0 {
			<-changed
		}
		b.run("login", "notes")
		<-changed
		await("mcp_notes_echo", true)
		b.expect(host, "mcp_notes_echo", `{"text":"hi"}`, false, "hi")
		b.expect(host, "mcp_notes_echo", `{"text":"write"}`, true, `"unauthenticated"`)
		b.run("login", "notes")
		b.expect(host, "mcp_notes_echo", `{"text":"write"}`, false, "write")

		b.run("logout", "notes")
		b.expect(host, "mcp_notes_echo", `{"text":"hi"}`, true, "kitbag login notes")
		await("mcp_notes_echo", false)
	})
}

func TestServeOffersALoginByURLElicitation(t *testing.T) {
	inBothEras(t, func(b *loginBench, version string) {
		var agrees atomic.Bool
		host := b.connect(version, &mcp.ClientOptions{
			Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
			ElicitationHandler: func(ctx context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				if !agrees.Load() {
					return &mcp.ElicitResult{Action: "decline"}, nil
				}
				return &mcp.ElicitResult{Action: "accept"}, oauthtest.Browse(ctx, "", req.Params.URL)
			},
		}, "--expose", "search")
		b.expect(host, "skill_mcp", notesCount, true, "declined")

		agrees.Store(true)
		b.expect(host, "skill_mcp", notesCount, false, `"text":"1"`)
		b.expect(host, "skill_mcp", `{"mcp_name":"notes","tool_name":"echo","arguments":{"text":"write"}}`, false, "write")
		if logins := len(b.issuer.Requests("authorization_code")); logins != 2 {
			b.Errorf("%d logins, want one and a step-up", logins)
		}
	})
}

func TestTwentyCallCommandsRefreshOnce(t *testing.T) {
	t.Parallel()
	b := newLoginBench(t)
	b.run("login", "notes")
	b.issuer.Expire()
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() {
			if out, err := b.kitbag("call", "notes.echo", "text=hi").CombinedOutput(); err != nil || string(out) != "hi\n" {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	calls.Wait()
	if refreshes := len(b.issuer.Requests("refresh_token")); refreshes != 1 {
		t.Errorf("%d refreshes", refreshes)
	}
}
