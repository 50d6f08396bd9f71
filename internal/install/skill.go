package install

import (
	"context"
	_ "embed" // for the skill's text
	"fmt"
	"path/filepath"
	"slices"
)

//go:embed skill/SKILL.md
var skillText []byte

const skillLabel = "the kitbag skill"

// skillFiles says where the skill goes: in the host's own folder, or with no host in the two folders
// of which every host reads one.
func (in *installer) skillFiles() ([]string, error) {
	if !in.Skill {
		return nil, nil
	}
	claude, _ := findHost("claude")
	var folders []string
	switch {
	case in.host == nil && in.project != "":
		folders = []string{filepath.Join(in.project, ".agents", "skills"), filepath.Join(in.project, claude.projectSkills)}
	case in.host == nil:
		folders = []string{filepath.Join(in.places.Dirs.Home, ".agents", "skills"), in.userSkills(claude)}
	case in.host.projectSkills == "":
		return nil, fmt.Errorf("%s has no shell to run kitbag's commands in; leave out --skill", in.host.dialect().Title)
	case in.project != "":
		folders = []string{filepath.Join(in.project, in.host.projectSkills)}
	default:
		folders = []string{in.userSkills(in.host)}
	}
	for i, folder := range folders {
		folders[i] = filepath.Join(folder, "kitbag", "SKILL.md")
	}
	return folders, nil
}

// userSkills is the skill folder beside one of the host's user files, or else its folder in the home directory.
func (in *installer) userSkills(h *host) string {
	for _, file := range h.dialect().UserFiles(in.places) {
		if folder := filepath.Join(filepath.Dir(file), "skills"); slices.Contains(in.places.UserSkillFolders(), folder) {
			return folder
		}
	}
	return filepath.Join(in.places.Dirs.Home, h.projectSkills)
}

func (in *installer) writeSkill(ctx context.Context, file string) error {
	saved, err := loadRecord(in.places.Dirs, record{Host: in.Host, Path: file, Project: in.project})
	if err != nil {
		return err
	}
	var action Action
	err = in.rewrite(ctx, saved, func(old []byte) ([]byte, error) {
		switch {
		case same(old, skillText):
			action = Unchanged
			return old, nil
		case old == nil:
			action = Added
		case digest(old) == saved.Skill:
			action = Updated
		default:
			return nil, fmt.Errorf("%s is not as kitbag wrote it; move it aside to get kitbag's skill", file)
		}
		if in.DryRun {
			return old, nil
		}
		written := saved
		written.Skill = digest(skillText)
		written.noteFolders()
		return skillText, written.save(ctx, in.places.Dirs)
	})
	if err == nil {
		in.report.add(action, skillLabel, file)
	}
	return err
}

func (in *installer) removeSkill(ctx context.Context, r record) error {
	var found []byte
	err := in.rewrite(ctx, r, func(old []byte) ([]byte, error) {
		if found = old; digest(old) == r.Skill {
			return nil, nil
		}
		return old, nil
	})
	switch {
	case err != nil:
		return err
	case digest(found) == r.Skill:
		in.report.add(Removed, skillLabel, r.Path)
	case found != nil:
		in.report.note("%s has been edited, so it stays.", r.Path)
	}
	if in.DryRun {
		return nil
	}
	return r.emptied().save(ctx, in.places.Dirs)
}
