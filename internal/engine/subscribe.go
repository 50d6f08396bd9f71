package engine

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/upstream"
	"github.com/kitbag/kitbag/internal/wire"
)

// The pause before a lost subscription is renewed grows between these bounds.
const (
	minRenewPause = 100 * time.Millisecond
	maxRenewPause = 30 * time.Second
)

type subscriber struct {
	session *Session
	uri     string
}

// Subscribe has a resource's updates sent to SessionOptions.Events until the
// returned function is called. The server is kept running meanwhile, and the
// subscription is renewed when its connection is replaced.
func (s *Session) Subscribe(ctx context.Context, server *config.Server, uri string) (func(), error) {
	lost, release, err := s.subscribe(ctx, server, uri)
	if err != nil {
		return nil, err
	}
	wanted, cancel := context.WithCancel(s.ctx)
	done := make(chan struct{})
	started := s.runtime.spawn(func() {
		defer close(done)
		for pause := minRenewPause; ; pause = min(2*pause, maxRenewPause) {
			if err == nil {
				began := time.Now()
				select {
				case <-lost:
				case <-wanted.Done():
				}
				release()
				if time.Since(began) > maxRenewPause {
					pause = minRenewPause
				}
			}
			select {
			case <-time.After(pause):
			case <-wanted.Done():
				return
			}
			if lost, release, err = s.subscribe(wanted, server, uri); err == nil {
				// It may have changed meanwhile.
				s.emit(server, "notifications/resources/updated", wire.Object{{Name: "uri", Value: wire.String(uri)}})
			}
		}
	})
	if !started {
		release()
		close(done)
	}
	return func() {
		cancel()
		<-done
	}, nil
}

func (s *Session) subscribe(ctx context.Context, server *config.Server, uri string) (lost <-chan struct{}, release func(), err error) {
	inv, server, err := s.current(server)
	if err != nil {
		return nil, nil, err
	}
	if _, err := s.decide(policyOf(inv, server, s.options.Serving), &Request{Method: "resources/subscribe"}); err != nil {
		return nil, nil, err
	}
	held, err := s.connect(ctx, inv, server, s.defaultClient(), nil)
	if err != nil {
		return nil, nil, err
	}
	conn, sub := held.Conn, &subscriber{session: s, uri: uri}
	conn.mu.Lock()
	if conn.subscribers == nil {
		conn.subscribers = map[*subscriber]struct{}{}
	}
	conn.subscribers[sub] = struct{}{}
	conn.mu.Unlock()
	leave := func() {
		conn.mu.Lock()
		delete(conn.subscribers, sub)
		conn.mu.Unlock()
		held.Release()
	}
	stop, err := conn.Subscribe(ctx, uri)
	if err != nil {
		leave()
		var failure *upstream.Failure
		if errors.As(err, &failure) {
			err = cannotComplete(server, conn.masker, "resources/subscribe", failure)
		}
		return nil, nil, err
	}
	return held.Retired(), func() {
		stop()
		leave()
	}, nil
}

// resourceUpdated tells a shared server's subscribers, or else its one session.
func (c *connection) resourceUpdated(method string, params wire.Object) {
	sessions := map[*Session]bool{}
	if c.session != nil {
		sessions[c.session] = true
	}
	c.mu.Lock()
	for sub := range c.subscribers {
		if c.session == nil && Covers(sub.uri, params.Text("uri")) {
			sessions[sub.session] = true
		}
	}
	c.mu.Unlock()
	for s := range sessions {
		s.emit(c.server, method, params)
	}
}

// Covers reports whether an update of a resource concerns a subscription, which
// takes in the resources below its own.
func Covers(subscribed, updated string) bool {
	rest, ok := strings.CutPrefix(updated, subscribed)
	return ok && (rest == "" || strings.HasSuffix(subscribed, "/") || strings.ContainsAny(rest[:1], "/#?"))
}
