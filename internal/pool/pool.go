// Package pool keeps connections by key: dialled on first use, once for all who
// wait, closed when idle, and replaced with backoff when they die.
package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	firstDelay = 100 * time.Millisecond
	maxDelay   = 10 * time.Second
	// A caller waits out a delay up to this long, and is refused during a longer one.
	patience = time.Second
)

// ErrClosed is returned for a connection that was closed while being dialled.
var ErrClosed = errors.New("the connection was closed")

// Conn is what the pool holds.
type Conn interface {
	// Alive reports whether it may be handed out.
	Alive() bool
	// Done is closed when it has ended by itself.
	Done() <-chan struct{}
	// Proven reports whether it has done useful work, which forgives earlier failures.
	Proven() bool
	Close()
}

// BackoffError refuses a key that keeps failing.
type BackoffError struct {
	Last error // nil when the last connection died after its dial
	Wait time.Duration
}

func (e *BackoffError) Error() string {
	text := fmt.Sprintf("it keeps failing, and will not be tried again for %v", e.Wait.Round(firstDelay))
	if e.Last != nil {
		text += ": " + e.Last.Error()
	}
	return text
}

func (e *BackoffError) Unwrap() error { return e.Last }

// Pool is safe for concurrent use. Dials and closes run outside its lock.
type Pool[K comparable, C Conn] struct {
	// Forgive names dial errors that start no backoff. It may be nil.
	Forgive func(error) bool

	mu     sync.Mutex // guards slots, closed, and every slot's and entry's fields
	slots  map[K]*slot[C]
	closed bool
}

// slot is one key's current connection and its history.
type slot[C Conn] struct {
	current  *entry[C]
	open     map[*entry[C]]struct{} // current, and those that are draining or closing
	failures int
	retryAt  time.Time
	last     error
}

type entry[C Conn] struct {
	slot    *slot[C]
	dialled chan struct{} // closed when conn or err is set
	conn    C
	err     error
	live    bool
	users   int
	idle    time.Duration
	timer   *time.Timer
	retired chan struct{}      // closed when it is no longer current
	stop    context.CancelFunc // closes it now
	closing bool
	gone    chan struct{}
}

// Lease is the use of a connection, which is not evicted meanwhile.
type Lease[C Conn] struct {
	Conn  C
	mu    *sync.Mutex
	entry *entry[C]
}

// Acquire returns the key's connection, dialling it if need be. The dial
// outlives ctx, as others may be waiting. An idle of 0 never evicts.
func (p *Pool[K, C]) Acquire(ctx context.Context, key K, idle time.Duration, dial func(context.Context) (C, error)) (Lease[C], error) {
	p.mu.Lock()
	e, err := p.entryFor(key, idle, dial)
	if err != nil {
		p.mu.Unlock()
		return Lease[C]{}, err
	}
	e.users++
	p.mu.Unlock()
	lease := Lease[C]{mu: &p.mu, entry: e}
	select {
	case <-e.dialled:
		lease.Conn, err = e.conn, e.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		lease.Release()
		return Lease[C]{}, err
	}
	return lease, nil
}

func (p *Pool[K, C]) entryFor(key K, idle time.Duration, dial func(context.Context) (C, error)) (*entry[C], error) {
	if p.closed {
		return nil, ErrClosed
	}
	s := p.slots[key]
	if s == nil {
		s = &slot[C]{open: map[*entry[C]]struct{}{}}
		if p.slots == nil {
			p.slots = map[K]*slot[C]{}
		}
		p.slots[key] = s
	}
	if e := s.current; e != nil && e.live && !e.conn.Alive() {
		e.died()
	}
	if s.current != nil {
		return s.current, nil
	}
	wait := time.Until(s.retryAt)
	if wait > patience {
		return nil, &BackoffError{Last: s.last, Wait: wait}
	}
	// A predecessor may hold a port or a lock until it is gone.
	var before []chan struct{}
	for old := range s.open {
		if old.closing {
			before = append(before, old.gone)
		}
	}
	life, stop := context.WithCancel(context.Background())
	e := &entry[C]{slot: s, idle: idle, stop: stop, dialled: make(chan struct{}), retired: make(chan struct{}), gone: make(chan struct{})}
	s.current, s.open[e] = e, struct{}{}
	go p.run(life, e, func() (none C, err error) {
		for _, gone := range before {
			<-gone
		}
		select {
		case <-time.After(wait):
			return dial(life)
		case <-life.Done():
			return none, ErrClosed
		}
	})
	return e, nil
}

// run is the whole life of one connection.
func (p *Pool[K, C]) run(life context.Context, e *entry[C], dial func() (C, error)) {
	defer close(e.gone)
	conn, err := dial()
	p.mu.Lock()
	e.conn, e.err, e.live = conn, err, err == nil
	if life.Err() != nil {
		e.err = ErrClosed
	} else if err != nil && (p.Forgive == nil || !p.Forgive(err)) {
		e.slot.fail(err)
	}
	if e.err != nil {
		e.shut()
	} else if e.users == 0 {
		e.rest(&p.mu)
	}
	close(e.dialled)
	p.mu.Unlock()
	if err == nil {
		select {
		case <-life.Done():
		case <-conn.Done():
			p.mu.Lock()
			e.died()
			e.shut()
			p.mu.Unlock()
		}
		conn.Close()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(e.slot.open, e)
}

func (s *slot[C]) fail(err error) {
	s.failures++
	s.last = err
	if s.failures > 1 {
		s.retryAt = time.Now().Add(min(firstDelay<<min(s.failures-2, 10), maxDelay))
	}
}

func (e *entry[C]) died() {
	if e.slot.current == e && !e.conn.Proven() {
		e.slot.fail(nil)
	}
	e.retire()
}

// retire stops handing the entry out; it closes when its last user leaves.
func (e *entry[C]) retire() {
	if e.slot.current == e {
		if e.live && e.conn.Proven() {
			e.slot.failures = 0
		}
		e.slot.current = nil
		close(e.retired)
	}
	if e.users == 0 {
		e.closeNow()
	}
}

func (e *entry[C]) shut() {
	e.retire()
	e.closeNow()
}

func (e *entry[C]) closeNow() {
	if e.timer != nil {
		e.timer.Stop()
	}
	e.closing = true
	e.stop()
}

// rest starts the idle clock.
func (e *entry[C]) rest(mu *sync.Mutex) {
	switch {
	case e.idle == 0 || !e.live:
	case e.timer != nil:
		e.timer.Reset(e.idle)
	default:
		e.timer = time.AfterFunc(e.idle, func() {
			mu.Lock()
			defer mu.Unlock()
			if e.users == 0 && e.idle != 0 {
				e.retire()
			}
		})
	}
}

// Release ends the lease.
func (l Lease[C]) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entry
	if e.users--; e.users > 0 {
		return
	}
	if e.slot.current == e {
		e.rest(l.mu)
	} else {
		e.closeNow()
	}
}

// Keep exempts the connection from idle eviction.
func (l Lease[C]) Keep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entry.idle = 0
}

// Retired is closed when the connection has died or been replaced. A long-lived
// user should then let go.
func (l Lease[C]) Retired() <-chan struct{} { return l.entry.retired }

// Peek returns the key's connection if it is open, without counting as use.
// dialling is true when one is on its way.
func (p *Pool[K, C]) Peek(key K) (conn C, open, dialling bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.slots[key]; s != nil && s.current != nil {
		e := s.current
		return e.conn, e.live && e.conn.Alive(), !e.live
	}
	return conn, false, false
}

// Retire stops handing out the matching connections and forgets their failures.
// Each closes when its calls in flight are done.
func (p *Pool[K, C]) Retire(match func(K) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, s := range p.slots {
		if match(key) {
			s.failures, s.retryAt = 0, time.Time{}
			if s.current != nil {
				s.current.retire()
			}
			if len(s.open) == 0 {
				delete(p.slots, key)
			}
		}
	}
}

// Drop closes the matching connections at once and waits until they are gone.
func (p *Pool[K, C]) Drop(match func(K) bool) {
	p.mu.Lock()
	var pending []chan struct{}
	for key, s := range p.slots {
		if match(key) {
			for e := range s.open {
				e.shut()
				pending = append(pending, e.gone)
			}
		}
	}
	p.mu.Unlock()
	for _, gone := range pending {
		<-gone
	}
	// Slots stay until now so that a concurrent Close waits for them too.
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, s := range p.slots {
		if match(key) && len(s.open) == 0 {
			delete(p.slots, key)
		}
	}
}

// Close drops every connection and refuses new ones.
func (p *Pool[K, C]) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Drop(func(K) bool { return true })
}
