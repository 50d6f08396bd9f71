package install

import (
	"context"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/oauth"
	"github.com/kitbag/kitbag/internal/oauth/oauthtest"
	"github.com/kitbag/kitbag/internal/testserver"
	"github.com/kitbag/kitbag/internal/wire"
)

func TestOnlyAServerThatListsItsToolsIsHandedOver(t *testing.T) {
	m := newMachine(t)
	shared := testserver.Config{Journal: testserver.Journal(filepath.Join(m.root, "journal"))}
	m.writeServers("home/.cursor/mcp.json", map[string]any{
		"good":    testserver.Config{}.Entry(nil),
		"crashes": testserver.Config{Stderr: "no database", ExitCode: 3}.Entry(nil),
		"missing": map[string]string{"command": "no-such-program"},
		"off":     testserver.Config{}.Entry(map[string]any{"disabled": true}),
		"${HOME}": testserver.Config{}.Entry(nil),
		"asks":    testserver.Config{}.Entry(map[string]any{"args": []string{"${input:key}"}}),
		"boxed":   testserver.Config{}.Entry(map[string]any{"sandboxEnabled": true}),
	})
	m.writeServers("project/.cursor/mcp.json", map[string]any{"good": shared.Entry(nil)})
	user, project := wire.Fields(m.get("home/.cursor/mcp.json", "mcpServers")), m.read("project/.cursor/mcp.json")

	report := m.install(Options{Host: "cursor", Adopt: true})
	if did(report, Adopted) != "good" || m.read("project/.cursor/mcp.json") != project || len(shared.Journal.Starts()) > 0 {
		t.Errorf("%+v", report)
	}
	reasons := map[string]string{}
	for _, failure := range report.Native {
		reasons[failure.Server] = failure.Reason
	}
	for name, want := range map[string]string{
		"crashes": "no database", "missing": "no-such-program", "off": "disabled", "${HOME}": "variable", "boxed": "sandboxEnabled", "good": "repository",
		"asks": "${input:",
	} {
		if !strings.Contains(reasons[name], want) {
			t.Errorf("%s stays because %q, want %q", name, reasons[name], want)
		}
		if now := m.get("home/.cursor/mcp.json", "mcpServers", name); name != "good" && !sameJSON(now, user.Get(name)) {
			t.Errorf("%s became %s", name, now)
		}
	}
}

func TestNothingIsAdoptedThatTheHostsKitbagCouldNotFind(t *testing.T) {
	m := newMachine(t)
	m.writeServers(m.userFile("claude-desktop"), map[string]any{"db": testserver.Config{}.Entry(nil)})
	m.sources.Env["XDG_STATE_HOME"] = m.path("elsewhere")
	if report := m.install(Options{Host: "claude-desktop", Adopt: true}); len(report.Native) != 1 {
		t.Errorf("with the state folder moved: %+v", report)
	}
	delete(m.sources.Env, "XDG_STATE_HOME")
	if report := m.install(Options{Host: "claude-desktop", Adopt: true}); did(report, Adopted) != "db" {
		t.Errorf("with the usual one: %+v", report)
	}
}

func TestAnAdoptedServerIsListedFromTheCache(t *testing.T) {
	m := newMachine(t)
	journal := testserver.Journal(filepath.Join(m.root, "journal"))
	m.writeServers("home/.claude.json", map[string]any{"db": testserver.Config{Journal: journal}.Entry(nil), "other": testserver.Config{}.Entry(nil)})
	if report := m.install(Options{Host: "claude", Adopt: true, Servers: []string{"db"}}); did(report, Adopted) != "db" {
		t.Fatalf("%+v", report)
	}
	if running := journal.Running(); len(running) > 0 {
		t.Errorf("still running: %v", running)
	}
	m.sources.Host, m.sources.Server = "claude", "db"
	runtime, err := engine.Open(engine.Options{Sources: m.sources})
	m.check(err)
	defer runtime.Close()
	session := runtime.NewSession(engine.SessionOptions{})
	server, err := session.Server("db")
	m.check(err)
	if cached, err := session.Catalog(m.Context(), server, engine.Cached); cached == nil || len(cached.Tools) == 0 {
		t.Errorf("nothing is cached: %v", err)
	}
}

func TestAStubKeepsTheHostsSettingsAndNoSecret(t *testing.T) {
	m := newMachine(t)
	remote := httptest.NewServer(testserver.Config{}.Handler())
	defer remote.Close()
	m.sources.Env["WEB_TOKEN"] = "value-of-the-token"
	m.write("home/.codex/config.toml", `[mcp_servers.web] # mine
url = "`+remote.URL+`/mcp"
bearer_token_env_var = "WEB_TOKEN"
http_headers = { X-Key = "literal-key" }
disabled_tools = ["crash"] # too risky

[mcp_servers.web.tools.echo]
approval_mode = "approve"
`)
	m.install(Options{Host: "codex", Adopt: true})
	want := `[mcp_servers.web] # mine
disabled_tools = ["crash"] # too risky
command = '/opt/kitbag'
args = ['serve', '--server', 'web', '--host', 'codex']
env_vars = ['KITBAG_CREDENTIALS', 'WEB_TOKEN']

[mcp_servers.web.tools.echo]
approval_mode = "approve"

[mcp_servers.kitbag]
command = '/opt/kitbag'
args = ['serve', '--host', 'codex']
env_vars = ['KITBAG_CREDENTIALS']
`
	if got := m.read("home/.codex/config.toml"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if strings.Contains(m.read(recordsPath(m.sources.Dirs)), "value-of-the-token") {
		t.Error("the record holds a variable's value")
	}
}

func (m *machine) writeProtectedServer() {
	issuer := oauthtest.NewIssuer(oauthtest.Behaviour{})
	m.Cleanup(issuer.Close)
	remote := httptest.NewServer(issuer.Protect(testserver.Config{}.Handler()))
	m.Cleanup(remote.Close)
	m.writeServers("home/.claude.json", map[string]any{"web": map[string]string{"type": "http", "url": remote.URL + "/mcp"}})
}

func TestALoginIsOfferedBeforeAdoption(t *testing.T) {
	m := newMachine(t)
	m.writeProtectedServer()

	if report := m.install(Options{Host: "claude", Adopt: true}); len(report.Native) != 1 || !strings.Contains(report.Native[0].Reason, "login") {
		t.Errorf("with nobody to ask: %+v", report)
	}
	logIn := func(ctx context.Context, logins *oauth.Manager, need *oauth.LoginRequiredError) (bool, error) {
		return true, logins.Authorize(ctx, need, oauthtest.Browse)
	}
	if report := m.install(Options{Host: "claude", Adopt: true, OfferLogin: logIn}); did(report, Adopted) != "web" || len(report.Listed) != 1 {
		t.Errorf("after a login: %+v", report)
	}
}

func TestAnEntryThatChangesWhileItIsTriedOutStays(t *testing.T) {
	m := newMachine(t)
	m.writeProtectedServer()
	editThenLogIn := func(ctx context.Context, logins *oauth.Manager, need *oauth.LoginRequiredError) (bool, error) {
		m.replace("home/.claude.json", `"type":"http"`, `"type":"sse"`)
		return true, logins.Authorize(ctx, need, oauthtest.Browse)
	}
	report := m.install(Options{Host: "claude", Adopt: true, OfferLogin: editThenLogIn})
	if len(report.Native) != 1 || !strings.Contains(report.Native[0].Reason, "changed") {
		t.Errorf("%+v", report)
	}
	m.wantJSON(m.get("home/.claude.json", "mcpServers", "web", "type"), `"sse"`)
}

const codexWithDB = "[mcp_servers.db]\ncommand = SERVER\nenv = {MARK = '{}'}\ndisabled_tools = ['echo']\n"

func TestAnAdoptedServerFollowsTheOptionsInItsStub(t *testing.T) {
	m := newMachine(t)
	m.write("home/.codex/config.toml", codexWithDB)
	m.install(Options{Host: "codex", Adopt: true})
	m.replace("home/.codex/config.toml", "disabled_tools = ['echo']", "disabled_tools = ['drop']\ntool_timeout_sec = 7")
	if db := m.server("db"); !db.Adopted || strings.Join(db.ExcludeTools, ",") != "drop" || db.Timeout == nil || db.Timeout.Seconds() != 7 {
		t.Errorf("got %+v", db)
	}
}

func TestUninstallKeepsVariablesThatTheUserPutInAStub(t *testing.T) {
	m := newMachine(t)
	m.sources.Env["XDG_CACHE_HOME"] = m.path("cache")
	m.write("home/.codex/config.toml", codexWithDB)
	m.install(Options{Host: "codex", Adopt: true})
	m.replace("home/.codex/config.toml", "['echo']", "['echo']\nenv = {PATH = '/mine'}")
	m.save("home/.codex/config.toml", strings.ReplaceAll(m.read("home/.codex/config.toml"), "env_vars = [", "env_vars = ['MINE', "))
	m.uninstall(Options{Host: "codex"})
	m.wantJSON(m.get("home/.codex/config.toml", "mcp_servers"),
		`{"db": {"command": SERVER, "env": {"MARK": "{}", "PATH": "/mine"}, "env_vars": ["MINE"], "disabled_tools": ["echo"]}}`)
}

func TestUninstallKeepsTheDefinitionOfAStubThatIsCommentedOut(t *testing.T) {
	m := newMachine(t)
	const file = "home/.codex/config.toml"
	m.write(file, codexWithDB)
	m.install(Options{Host: "codex", Adopt: true})
	m.save(file, "#"+strings.ReplaceAll(m.read(file), "\n", "\n#"))
	if report := m.uninstall(Options{Host: "codex"}); !strings.Contains(strings.Join(report.Notes, ""), "keeps its definition") {
		t.Errorf("%+v", report)
	}
	m.save(file, strings.ReplaceAll(m.read(file), "#", ""))
	m.uninstall(Options{Host: "codex"})
	m.wantJSON(m.get(file, "mcp_servers"), `{"db": {"command": SERVER, "env": {"MARK": "{}"}, "disabled_tools": ["echo"]}}`)
	m.wantNoRecords()
}
