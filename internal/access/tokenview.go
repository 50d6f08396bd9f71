package access

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"
)

// coarsestClock is the resolution of file times on the worst file systems.
const coarsestClock = 2 * time.Second

// tokenView is the token file as it is now. Looking at the file on each request
// costs one stat, and unlike a watcher it works on shared and mounted volumes.
type tokenView struct {
	file TokenFile

	mu     sync.Mutex
	seen   fs.FileInfo
	redoAt time.Time // when a change that left the same size and time can no longer follow
	byHash map[string]identity
}

// current returns the identities by the hashes of their secrets, to be read only.
func (v *tokenView) current() (map[string]identity, error) {
	info, err := os.Stat(string(v.file))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	unchanged := v.seen != nil && os.SameFile(v.seen, info) && v.seen.ModTime().Equal(info.ModTime()) && v.seen.Size() == info.Size()
	if unchanged && (v.redoAt.IsZero() || now.Before(v.redoAt)) {
		return v.byHash, nil
	}
	tokens, err := v.file.List()
	if err != nil {
		return nil, err
	}
	v.seen, v.redoAt, v.byHash = info, time.Time{}, make(map[string]identity, len(tokens))
	if !unchanged {
		v.redoAt = now.Add(coarsestClock)
	}
	for _, t := range tokens {
		v.byHash[t.SHA256] = identity{id: t.CallerID(), grant: t.Grant, expires: t.Expires, tokenHash: t.SHA256}
	}
	return v.byHash, nil
}

func (v *tokenView) identify(secret string) (identity, *refusal) {
	tokens, err := v.current()
	if err != nil {
		return identity{}, cannotCheck("the token file cannot be read", err)
	}
	// The lookup's timing tells of the hash only, which does not lead to a secret.
	who, ok := tokens[digest(secret)]
	switch {
	case !ok:
		return identity{}, invalidToken("the token is unknown or was revoked; ask the operator for a new one", nil)
	case who.expired():
		return identity{}, invalidToken("the token has expired; ask the operator for a new one", nil)
	}
	return who, nil
}
