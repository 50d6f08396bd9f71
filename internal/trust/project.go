package trust

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/kitbag/kitbag/internal/document"
)

// Project is the repository, or else the one folder, that a session works in.
type Project struct {
	Root string
	// Folders run from the working directory up to Root. There are none in the home directory.
	Folders []string
	// Subject is what the project's approvals are bound to. Worktrees of one repository share it.
	Subject string
}

// Locate finds the project of a directory. It runs no git, which a repository's own config could subvert.
func Locate(dir, home string) Project {
	homeInfo, _ := os.Stat(home) // Nothing is the same file as a missing one.
	var folders []string
	for folder := dir; ; folder = filepath.Dir(folder) {
		if info, err := os.Stat(folder); err != nil || os.SameFile(info, homeInfo) {
			break
		}
		folders = append(folders, folder)
		if _, err := os.Lstat(filepath.Join(folder, ".git")); err == nil {
			return Project{folder, folders, subject(folder)}
		}
		if folder == filepath.Dir(folder) {
			break
		}
	}
	return Project{dir, folders[:min(len(folders), 1)], subject(dir)}
}

// subject gives the place of the repository's git directory, whether or not there is one yet.
func subject(root string) string {
	own := filepath.Join(realPath(root), ".git")
	// Anybody can ship a .git file that points at an approved repository. Only that repository can point back.
	gitDir := pointsAt(own, "gitdir:")
	if gitDir == "" {
		return own
	}
	gitDir = realPath(gitDir)
	back := pointsAt(filepath.Join(gitDir, "gitdir"), "")
	if back == "" || filepath.Join(realPath(filepath.Dir(back)), filepath.Base(back)) != own || filepath.Base(filepath.Dir(gitDir)) != "worktrees" {
		return own
	}
	return filepath.Dir(filepath.Dir(gitDir))
}

// pointsAt returns the path that a file of git's holds after prefix, or "".
func pointsAt(file, prefix string) string {
	text, err := document.ReadText(file)
	target, ok := strings.CutPrefix(string(text), prefix)
	if err != nil || !ok {
		return ""
	}
	if target = strings.TrimSpace(target); !filepath.IsAbs(target) {
		return filepath.Join(filepath.Dir(file), target)
	}
	return filepath.Clean(target)
}

func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}
