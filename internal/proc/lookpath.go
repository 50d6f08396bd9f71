package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// NotFoundError reports that a command names no program.
type NotFoundError struct {
	Command string
	// Path is the PATH that was searched or, where Command is itself a path,
	// the file that it came to.
	Path string
}

func (e *NotFoundError) Error() string {
	if isPath(e.Command) {
		return fmt.Sprintf("command %.1000q not found: there is no file %.1000q", e.Command, e.Path)
	}
	return fmt.Sprintf("command %.1000q not found in PATH %q", e.Command, e.Path)
}

// LookPath gives the absolute path of the program that command names for a
// child with that environment and working directory. Relative entries of PATH
// are skipped: through them a repository could supply a user's `npx`.
func LookPath(command string, env []string, dir string) (string, error) {
	return system{windows: runtime.GOOS == "windows", env: env}.lookPath(command, dir)
}

// system holds the lookup rules as data, so that Windows' are tested anywhere.
type system struct {
	windows bool
	env     []string
}

func (s system) lookPath(command, dir string) (string, error) {
	places, searched, err := s.places(command, dir)
	if err != nil {
		return "", err
	}
	var refused error
	for _, place := range places {
		for _, file := range s.spellings(place) {
			switch info, err := os.Stat(file); {
			case err != nil || info.IsDir():
			case s.windows || info.Mode()&0o111 != 0:
				return file, nil
			case refused == nil:
				refused = fmt.Errorf("%q is not executable; run chmod +x on it, or make its interpreter the command", file)
			}
		}
	}
	if refused != nil {
		return "", refused
	}
	return "", &NotFoundError{Command: command, Path: searched}
}

func (s system) places(command, dir string) (places []string, searched string, err error) {
	if isPath(command) {
		if !filepath.IsAbs(command) {
			command, err = filepath.Abs(filepath.Join(dir, command))
		}
		return []string{command}, command, err
	}
	searched = s.variable("PATH")
	if searched == "" && !s.windows {
		searched = "/usr/local/bin:/usr/bin:/bin"
	}
	for _, entry := range filepath.SplitList(searched) {
		if filepath.IsAbs(entry) {
			places = append(places, filepath.Join(entry, command))
		}
	}
	return places, searched, nil
}

// spellings lists the files that may hold a program. On Windows the bare name
// does not count: beside npx.cmd lies npx, a script for Unix shells.
func (s system) spellings(file string) []string {
	if !s.windows {
		return []string{file}
	}
	// PATHEXT also lists .js and .vbs, which only the desktop knows how to open.
	runnable := []string{".com", ".exe", ".bat", ".cmd"}
	if slices.Contains(runnable, strings.ToLower(filepath.Ext(file))) {
		return []string{file}
	}
	extensions := runnable
	if list := s.variable("PATHEXT"); list != "" {
		extensions = strings.Split(strings.ToLower(list), ";")
	}
	var files []string
	for _, extension := range extensions {
		if slices.Contains(runnable, extension) {
			files = append(files, file+extension)
		}
	}
	return files
}

// variable takes the last of several settings, as the child will.
func (s system) variable(name string) string {
	for _, entry := range slices.Backward(s.env) {
		key, value, _ := strings.Cut(entry, "=")
		if key == name || s.windows && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

func isPath(command string) bool {
	return strings.ContainsAny(command, "/"+string(filepath.Separator))
}
