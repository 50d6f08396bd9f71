package pool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type conn struct {
	done           chan struct{}
	closed, proven atomic.Bool
}

func (c *conn) Alive() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

func (c *conn) Done() <-chan struct{} { return c.done }
func (c *conn) Proven() bool          { return c.proven.Load() }

func (c *conn) Close() {
	time.Sleep(time.Second)
	c.closed.Store(true)
}

// fixture dials in a second, or fails with err.
type fixture struct {
	Pool[string, *conn]
	t     *testing.T
	dials atomic.Int32
	err   error
}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t}
		defer f.Close()
		test(t, f)
	})
}

func (f *fixture) acquire(ctx context.Context) (Lease[*conn], error) {
	return f.Acquire(ctx, "key", time.Minute, func(ctx context.Context) (*conn, error) {
		f.dials.Add(1)
		select {
		case <-time.After(time.Second):
			return &conn{done: make(chan struct{})}, f.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
}

func (f *fixture) must() Lease[*conn] {
	lease, err := f.acquire(f.t.Context())
	if err != nil {
		f.t.Error(err)
	}
	return lease
}

func TestWaitersShareADialThatOutlivesTheFirst(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := f.acquire(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the impatient caller got %v", err)
		}
		var group sync.WaitGroup
		for range 10 {
			group.Go(func() { f.must().Release() })
		}
		group.Wait()
		if f.dials.Load() != 1 {
			t.Errorf("%d dials", f.dials.Load())
		}
	})
}

func TestOnlyAnUnusedConnectionIsEvicted(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.must().Release()
		lease := f.must()
		time.Sleep(time.Hour)
		lease.Release()
		time.Sleep(59 * time.Second)
		if lease.Conn.closed.Load() {
			t.Fatal("closed while in use, or before its time")
		}
		time.Sleep(3 * time.Second)
		if !lease.Conn.closed.Load() {
			t.Fatal("still open")
		}
		kept := f.must()
		kept.Keep()
		kept.Release()
		time.Sleep(time.Hour)
		if kept.Conn.closed.Load() {
			t.Error("a kept connection was evicted")
		}
	})
}

func TestADeadConnectionIsGoneBeforeItsReplacementStarts(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		first := f.must()
		first.Release()
		close(first.Conn.done)
		began := time.Now()
		if second := f.must(); second.Conn == first.Conn || time.Since(began) != 2*time.Second {
			t.Errorf("replaced after %v", time.Since(began))
		}
	})
}

func TestARetiredConnectionFinishesItsCalls(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		old := f.must()
		f.Retire(func(string) bool { return true })
		<-old.Retired()
		if f.must().Conn == old.Conn || old.Conn.closed.Load() {
			t.Fatal("it was handed out again, or closed in use")
		}
		old.Release()
		time.Sleep(2 * time.Second)
		if !old.Conn.closed.Load() {
			t.Error("it stayed open")
		}
	})
}

func TestFailuresBackOffUnlessForgiven(t *testing.T) {
	for _, forgiven := range []bool{false, true} {
		run(t, func(t *testing.T, f *fixture) {
			f.err, f.Forgive = errors.New("refused"), func(error) bool { return forgiven }
			for range 20 {
				if _, err := f.acquire(t.Context()); !errors.Is(err, f.err) {
					t.Fatalf("got %v", err)
				}
			}
			if want := map[bool]int32{false: 6, true: 20}[forgiven]; f.dials.Load() != want {
				t.Errorf("%d dials, want %d", f.dials.Load(), want)
			}
			f.err = nil
			time.Sleep(maxDelay)
			f.must().Release()
		})
	}
}

func TestCloseEndsADialAndRefusesMore(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		time.AfterFunc(time.Millisecond, f.Close)
		for range 2 {
			if _, err := f.acquire(t.Context()); !errors.Is(err, ErrClosed) {
				t.Errorf("got %v", err)
			}
		}
	})
}
