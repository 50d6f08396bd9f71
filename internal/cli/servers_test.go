package cli

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kitbag/kitbag/internal/testserver"
)

func init() {
	scriptCommands["server"] = serverCommand
	scriptCommands["running"] = runningCommand
	scriptCommands["listen"] = listenCommand
}

func journalOf(ts *testscript.TestScript, name string) testserver.Journal {
	return testserver.Journal(filepath.Join(ts.Getenv("WORK"), name+".log"))
}

// serverCommand is `server [-project] NAME [BEHAVIOUR [OPTIONS]]`. It puts a stdio
// test server in the settings file, or the project's .mcp.json. BEHAVIOUR is a
// testserver.Config as JSON, or a file of it; the journal is $WORK/NAME.log.
func serverCommand(ts *testscript.TestScript, _ bool, args []string) {
	path := filepath.Join(ts.Getenv("XDG_CONFIG_HOME"), "kitbag", "mcp.json")
	if args[0] == "-project" {
		path, args = ts.MkAbs(".mcp.json"), args[1:]
	}
	args = append(args, "{}", "{}")
	entry := map[string]any{"command": "testserver"}
	behaviour := testserver.Config{Journal: journalOf(ts, args[0])}
	if args[1][0] != '{' {
		args[1] = ts.ReadFile(args[1])
	}
	ts.Check(json.Unmarshal([]byte(args[1]), &behaviour))
	ts.Check(json.Unmarshal([]byte(args[2]), &entry))
	entry["env"] = behaviour.Env()

	settings := map[string]any{}
	if old, err := os.ReadFile(path); err == nil {
		ts.Check(json.Unmarshal(old, &settings))
	}
	servers, ok := settings["mcpServers"].(map[string]any)
	if !ok {
		servers = map[string]any{}
	}
	servers[args[0]], settings["mcpServers"] = entry, servers
	text, err := json.Marshal(settings)
	ts.Check(err)
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o700))
	ts.Check(os.WriteFile(path, text, 0o600))
}

// runningCommand is `[!] running NAME`: whether a process of that server is alive now.
func runningCommand(ts *testscript.TestScript, negated bool, args []string) {
	if alive := journalOf(ts, args[0]).Running(); (len(alive) > 0) == negated {
		ts.Fatalf("the running processes of %s are %v", args[0], alive)
	}
}

// listenCommand is `listen VARIABLE mcp|tls|closed|unauthorized`. It sets the
// variable to the address of such a server on loopback.
func listenCommand(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewUnstartedServer(testserver.Config{Journal: journalOf(ts, args[0])}.Handler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	switch args[1] {
	case "unauthorized":
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		})
		server.Start()
	case "tls":
		server.StartTLS()
	default:
		server.Start()
	}
	ts.Setenv(args[0], server.URL)
	ts.Defer(server.Close)
	if args[1] == "closed" {
		server.Close()
	}
}
