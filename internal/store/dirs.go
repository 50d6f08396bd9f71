// Package store owns kitbag's folders and the way files in them are written:
// privately, atomically, under a lock and with a format version.
package store

import (
	"cmp"
	"errors"
	"path/filepath"
	"runtime"
)

// Dirs are the user's home and kitbag's own three folders.
type Dirs struct {
	Home   string
	Config string
	State  string
	Cache  string
}

// Locate finds the folders from an environment. It creates nothing.
func Locate(getenv func(string) string) (Dirs, error) {
	home := getenv("HOME")
	if runtime.GOOS == "windows" {
		home = cmp.Or(getenv("USERPROFILE"), home)
	}
	if home == "" {
		return Dirs{}, errors.New("cannot find the home directory: set HOME (USERPROFILE on Windows)")
	}
	// The XDG specification says to ignore a relative path.
	base := func(variable string, fallback ...string) string {
		if dir := getenv(variable); filepath.IsAbs(dir) {
			return dir
		}
		return filepath.Join(fallback...)
	}
	config, state, cache := filepath.Join(home, ".config"), filepath.Join(home, ".local", "state"), filepath.Join(home, ".cache")
	if runtime.GOOS == "windows" {
		config = base("APPDATA", home, "AppData", "Roaming")
		state = base("LOCALAPPDATA", home, "AppData", "Local")
		cache = filepath.Join(state, "cache")
	}
	return Dirs{
		Home:   home,
		Config: filepath.Join(base("XDG_CONFIG_HOME", config), "kitbag"),
		State:  filepath.Join(base("XDG_STATE_HOME", state), "kitbag"),
		Cache:  filepath.Join(base("XDG_CACHE_HOME", cache), "kitbag"),
	}, nil
}
