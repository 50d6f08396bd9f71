package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/store"
)

const settingsFile = "home/.config/kitbag/mcp.json"

// machine is a temporary home, and a repository called project.
type machine struct {
	testing.TB
	Options
	root string
}

// newMachine takes pairs of a path and its text.
func newMachine(tb testing.TB, files ...string) *machine {
	root := tb.TempDir()
	m := &machine{TB: tb, root: root}
	m.Dir = m.at("project")
	m.Dirs = store.Dirs{Home: m.at("home"), Config: filepath.Dir(m.at(settingsFile)), State: m.at("state"), Cache: m.at("cache")}
	m.Env = config.Env{"HOME": m.Dirs.Home, "PATH": os.Getenv("PATH"), "GEMINI_CLI_SYSTEM_SETTINGS_PATH": m.at("none")}
	m.write("project/.git/HEAD", "", "home/.profile", "")
	m.write(files...)
	return m
}

func (m *machine) at(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(m.root, name)
}

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) write(files ...string) {
	m.Helper()
	for i := 0; i < len(files); i += 2 {
		path := m.at(files[i])
		m.must(os.MkdirAll(filepath.Dir(path), 0o700))
		m.must(os.WriteFile(path, []byte(strings.ReplaceAll(files[i+1], "$PROJECT", filepath.ToSlash(m.at("project")))), 0o700))
	}
}

func (m *machine) load() *Inventory {
	m.Helper()
	inv, err := Load(m.Options)
	m.must(err)
	return inv
}

func (m *machine) find(name string) *config.Server {
	m.Helper()
	server, err := m.load().Find(name)
	m.must(err)
	return server
}

func (m *machine) approve(names ...string) {
	m.Helper()
	inv := m.load()
	selection, err := inv.Unapproved(names...)
	m.must(err)
	m.must(inv.Approve(m.Context(), selection))
}

func (m *machine) resolve(name string) (*config.Launch, config.Env) {
	m.Helper()
	launch, err := m.load().Resolve(m.Context(), m.find(name), false)
	m.must(err)
	return launch, config.EnvOf(launch.Env)
}

// expect compares every server but the built-ins, each as id:state:command.
func (m *machine) expect(want string) {
	m.Helper()
	if got := summary(m.load()); got != want {
		m.Errorf("\n got %s\nwant %s", got, want)
	}
}

func summary(inv *Inventory) string {
	var servers []string
	for _, s := range inv.Servers {
		if s.Tier != config.TierBuiltin {
			servers = append(servers, fmt.Sprintf("%s:%s:%s", s.ID, s.State, s.Command))
		}
	}
	return strings.Join(servers, " ")
}

func (m *machine) mentions(text any, wanted ...string) {
	m.Helper()
	for _, want := range wanted {
		if !strings.Contains(fmt.Sprint(text), want) {
			m.Errorf("%q is not in %v", want, text)
		}
	}
}

// servers writes a file's text from pairs of a name and an entry. An entry that is no object is a command.
func servers(pairs ...string) string {
	var members []string
	for i := 0; i < len(pairs); i += 2 {
		entry := pairs[i+1]
		if !strings.HasPrefix(entry, "{") {
			entry = fmt.Sprintf(`{"command": %q}`, entry)
		}
		members = append(members, fmt.Sprintf("%q: %s", pairs[i], entry))
	}
	return "{\"mcpServers\": {\n" + strings.Join(members, ",\n") + "}}"
}

func skillWith(server, entry string) string {
	return fmt.Sprintf("---\ndescription: d\nmcp:\n  %s: %s\n---\n", server, entry)
}
