package cli

import (
	"io"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/kitbag/kitbag/internal/config"
)

// app is the state of one run. Commands take their streams, environment and
// directory from it, never from package os.
type app struct {
	args    []string
	env     config.Env
	workDir string // where kitbag was started, before -C
	stdin   io.Reader
	out     *screen // results
	errOut  *screen // everything else

	json      bool
	verbose   bool
	session   string
	directory string // -C, as typed
	widening  wideningFlags

	keyboard keyboard
	cleanups []func()
}

func newApp(p process) *app {
	env := config.EnvOf(p.environ)
	return &app{
		args: p.args, env: env, workDir: p.dir, stdin: p.stdin,
		out: newScreen(p.stdout, env), errOut: newScreen(p.stderr, env),
	}
}

// onClose registers work for the end of the run, whatever ended it.
func (a *app) onClose(cleanup func()) {
	a.cleanups = append(a.cleanups, cleanup)
}

func (a *app) close() {
	for _, cleanup := range slices.Backward(a.cleanups) {
		cleanup()
	}
}

// logger writes to stderr under --verbose and is silent otherwise.
func (a *app) logger() *slog.Logger {
	if !a.verbose {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(a.errOut, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// version is the module version that the Go toolchain recorded in the binary.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "0.0.0-dev"
}
