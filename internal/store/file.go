package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockPoll    = 5 * time.Millisecond
	maxSymlinks = 40
)

// WriteFile replaces a file in one step, so a crash or a full disk leaves the
// old contents. A symlink is followed, and an existing file keeps its mode.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return WriteFileIf(path, data, perm, nil)
}

// WriteFileIf is WriteFile for a file that others write without our lock: still
// is asked at the last moment, and its error calls the write off.
func WriteFileIf(path string, data []byte, perm fs.FileMode, still func() error) error {
	if info, err := os.Stat(path); err == nil {
		perm = info.Mode().Perm()
	}
	return replace(path, data, perm, 0o755, true, still)
}

// WritePrivate is WriteFile for what only the user may read.
func WritePrivate(path string, data []byte) error {
	return replace(path, data, 0o600, 0o700, true, nil)
}

// WriteCache is WritePrivate without the wait for the disk, for files whose
// loss costs nothing.
func WriteCache(path string, data []byte) error {
	return replace(path, data, 0o600, 0o700, false, nil)
}

func replace(path string, data []byte, perm, dirPerm fs.FileMode, durable bool, still func() error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("write %s: %w", path, err)
		}
	}()
	target, err := linkTarget(path)
	if err != nil {
		return err
	}
	dir := filepath.Dir(target)
	if err := os.MkdirAll(dir, dirPerm); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(target)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err == nil {
		err = temp.Chmod(perm)
	}
	if err == nil && durable {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err == nil && still != nil {
		err = still()
	}
	if err == nil {
		err = os.Rename(temp.Name(), target)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// linkTarget follows symlinks to a file that need not exist yet.
func linkTarget(path string) (string, error) {
	for range maxSymlinks {
		next, err := os.Readlink(path)
		if err != nil {
			return path, nil // Not a link.
		}
		if !filepath.IsAbs(next) {
			dir, err := filepath.EvalSymlinks(filepath.Dir(path))
			if err != nil {
				return "", err
			}
			next = filepath.Join(dir, next)
		}
		path = next
	}
	return "", errors.New("too many levels of symbolic links")
}

// Lock takes an exclusive lock that holds across goroutines and processes.
// The system releases it when its holder dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = lock.Unlock() }, nil
}
