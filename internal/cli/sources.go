package cli

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/inventory"
	"github.com/kitbag/kitbag/internal/store"
)

func (a *app) dirs() (store.Dirs, error) {
	return store.Locate(a.env.Get)
}

// path makes a path that the user typed absolute. It starts from where kitbag
// was started, whatever -C says, as the shell's completion does.
// It expands ~, since a host starts kitbag through no shell.
func (a *app) path(typed string) string {
	if dirs, err := a.dirs(); err == nil {
		typed = config.ExpandTilde(typed, dirs.Home)
	}
	if filepath.IsAbs(typed) {
		return filepath.Clean(typed)
	}
	return filepath.Join(a.workDir, typed)
}

// dir is where to look for servers.
func (a *app) dir() (string, error) {
	dir := a.path(a.directory)
	if !filepath.IsAbs(dir) {
		return "", usageError("the working directory no longer exists").withHint("change to another, or name one with -C")
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", usageError("%s is not a directory", dir).withHint("-C takes a project's directory")
	}
	return dir, nil
}

// sources says where servers come from in this run.
func (a *app) sources() (inventory.Options, error) {
	dirs, err := a.dirs()
	if err != nil {
		return inventory.Options{}, err
	}
	dir, err := a.dir()
	if err != nil {
		return inventory.Options{}, err
	}
	options := inventory.Options{Dir: dir, Env: a.env, Dirs: dirs, TrustAll: a.widening.trust}
	for _, file := range a.widening.configFiles {
		options.ConfigFiles = append(options.ConfigFiles, a.path(file))
	}
	definition, err := a.widening.definition()
	if a.widening.namesServer() {
		options.NoDiscovery, options.Extra = true, map[string]config.Definition{adHocName: definition}
	}
	return options, err
}

// inventory reads the configs and skills as they are now. It starts nothing.
func (a *app) inventory() (*inventory.Inventory, error) {
	options, err := a.sources()
	if err != nil {
		return nil, err
	}
	return inventory.Load(options)
}

// adHocName is the name of the server that --url or --command gives.
const adHocName = "adhoc"

func (w *wideningFlags) namesServer() bool { return w.url != "" || w.command != "" }

func (w *wideningFlags) definition() (config.Definition, error) {
	d := config.Definition{Transport: config.Stdio, Command: w.command, URL: w.url}
	switch {
	case w.url != "" && w.command != "":
		return d, usageError("--url and --command each name a server").withHint("give one of them")
	case w.url == "" && len(w.headers) > 0:
		return d, usageError("--header goes with --url")
	case w.command == "" && len(w.env) > 0:
		return d, usageError("--env goes with --command")
	case w.url != "":
		d.Transport, d.Untyped = config.HTTP, true
	}
	var err error
	d.Env, d.Headers, err = envAndHeaders(w.env, w.headers)
	return d, err
}

// envAndHeaders reads the values of --env and --header.
func envAndHeaders(envPairs, headerPairs []string) (env, headers map[string]string, err error) {
	if env, err = splitPairs(envPairs, "=", "--env takes NAME=VALUE"); err != nil {
		return nil, nil, err
	}
	headers, err = splitPairs(headerPairs, ":", "--header takes 'NAME: VALUE'")
	for name, value := range headers {
		headers[name] = strings.TrimSpace(value)
	}
	return env, headers, err
}

// splitPairs does not quote a bad pair in its error, since it may be a secret.
func splitPairs(pairs []string, separator, usage string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, separator)
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, usageError("%s", usage)
		}
		values[name] = value
	}
	return values, nil
}

// shortPath writes a path from the working directory or from home, where it is below one.
func (a *app) shortPath(path string) string {
	dirs, _ := a.dirs()
	if inside, err := filepath.Rel(a.workDir, path); err == nil && filepath.IsLocal(inside) && a.workDir != dirs.Home {
		return inside
	}
	if inside, err := filepath.Rel(dirs.Home, path); err == nil && filepath.IsLocal(inside) {
		return filepath.Join("~", inside)
	}
	return path
}
