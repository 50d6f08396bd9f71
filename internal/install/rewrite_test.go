package install

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"
)

func TestAnotherProgramsSaveIsNotLost(t *testing.T) {
	m := newMachine(t)
	m.write("home/list", "a")
	saves := []string{"ab", "abc"}
	m.check(rewrite(m.Context(), m.path("home/list"), 0o600, func(old []byte) ([]byte, error) {
		if len(saves) > 0 {
			m.write("home/list", saves[0])
			saves = saves[1:]
		}
		return append([]byte("ours+"), old...), nil
	}))
	if got := m.read("home/list"); got != "ours+abc" {
		t.Errorf("got %q", got)
	}
}

func TestClaudeCodesLockIsRespectedUntilItIsStale(t *testing.T) {
	m := newMachine(t)
	lock := m.path("home/.claude.json.lock")
	m.check(os.Mkdir(lock, 0o700))
	write := func(ctx context.Context) error {
		return rewrite(ctx, m.path("home/.claude.json"), 0o600, func([]byte) ([]byte, error) { return []byte("{}"), nil })
	}
	ctx, cancel := context.WithTimeout(m.Context(), 5*claudeLockPoll)
	defer cancel()
	if err := write(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while it is held: %v", err)
	}
	m.check(os.Chtimes(lock, time.Time{}, time.Now().Add(-2*claudeLockLife)))
	m.check(write(m.Context()))
	if _, err := os.Stat(lock); err == nil {
		t.Error("the lock was left behind")
	}
}
