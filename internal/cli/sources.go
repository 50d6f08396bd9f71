package cli

import (
	"os"
	"path/filepath"

	"github.com/kitbag/kitbag/internal/store"
)

func (a *app) dirs() (store.Dirs, error) {
	return store.Locate(a.env.Get)
}

// path makes a path that the user typed absolute. It starts from where kitbag
// was started, whatever -C says, as the shell's completion does.
func (a *app) path(typed string) string {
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
