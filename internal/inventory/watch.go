package inventory

import (
	"context"
	"os"
	"reflect"
	"slices"
	"time"
)

// Watch polls, because most of the paths do not exist yet, many are symlinks into other folders,
// and every serve process would otherwise take one of the user's few inotify instances.
const (
	pollInterval = 400 * time.Millisecond
	// settleTime lets an editor finish a save that it makes in several steps.
	settleTime = 60 * time.Millisecond
	// clockGrain is the coarsest that file systems keep times. Within it, a second write may leave the same stamp.
	clockGrain = 2 * time.Second
)

// Watch calls changed with a new inventory whenever a config, skill or approval changes what there is.
// A file that breaks keeps its last good state, and a warning says so. Watch returns when ctx ends.
func Watch(ctx context.Context, options Options, current *Inventory, changed func(*Inventory)) {
	read := current.read
	for pause(ctx, pollInterval) {
		if !read.stamps.stale() {
			continue
		}
		if !pause(ctx, settleTime) {
			return
		}
		next, err := load(options, read)
		if err == nil {
			read = next.read
		} else {
			next = current.withWarning(err.Error() + " (the last good state stays in use)")
		}
		if !next.sameAs(current) {
			current = next
			changed(next)
		}
	}
}

func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

func (inv *Inventory) withWarning(warning string) *Inventory {
	warned := *inv
	if !slices.Contains(inv.Warnings, warning) {
		warned.Warnings = append(slices.Clone(inv.Warnings), warning)
	}
	return &warned
}

func (inv *Inventory) sameAs(other *Inventory) bool {
	return reflect.DeepEqual(inv.Servers, other.Servers) && reflect.DeepEqual(inv.Skills, other.Skills) &&
		reflect.DeepEqual(inv.Settings, other.Settings) && slices.Equal(inv.Warnings, other.Warnings)
}

// stamps holds how each path looked when it was read.
type stamps map[string]stamp

type stamp struct {
	// info is nil where there was no file.
	info os.FileInfo
	// recheck is when to read the file again although it looks the same; zero means never.
	recheck time.Time
}

func (s stamps) take(path string) {
	if _, taken := s[path]; taken {
		return
	}
	var taken stamp
	if info, err := os.Stat(path); err == nil {
		taken.info = info
		if time.Since(info.ModTime()).Abs() < clockGrain {
			taken.recheck = time.Now().Add(clockGrain)
		}
	}
	s[path] = taken
}

func (s stamps) stale() bool {
	for path, then := range s {
		now, err := os.Stat(path)
		if err != nil || then.info == nil {
			if (err != nil) != (then.info == nil) {
				return true
			}
			continue
		}
		same := os.SameFile(now, then.info) && now.Size() == then.info.Size() && now.Mode() == then.info.Mode() && now.ModTime().Equal(then.info.ModTime())
		if !same || !then.recheck.IsZero() && time.Now().After(then.recheck) {
			return true
		}
	}
	return false
}
