package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kitbag/kitbag/internal/wire"
)

const (
	listen       = "subscriptions/listen"
	acknowledged = "notifications/subscriptions/acknowledged"
	// How long the first request waits for a notification stream to open.
	streamWait = 300 * time.Millisecond
	maxPause   = 30 * time.Second
)

// backoff spaces out attempts to reopen a stream that keeps ending.
type backoff struct{ least, next time.Duration }

func (b *backoff) wait(ctx context.Context, began time.Time) bool {
	if time.Since(began) > maxPause {
		b.next = 0
	}
	b.next = min(max(2*b.next, resumeDelay), maxPause)
	return sleep(ctx, max(b.next, b.least))
}

// Watch opens the stream on which the server's list changes arrive, where its
// transport or era needs one, and keeps it open.
func (c *Conn) Watch(ctx context.Context) {
	ready := make(chan struct{})
	opened := sync.OnceFunc(func() { close(ready) })
	link, isHTTP := c.link.(*httpLink)
	switch hello := c.Hello(); {
	case hello.IsModern():
		var filter wire.Object
		for _, kind := range []string{"tools", "prompts", "resources"} {
			if wire.Fields(hello.Capabilities).Object(kind).True("listChanged") {
				filter = filter.With(kind+"ListChanged", wire.Raw("true"))
			}
		}
		if filter == nil {
			return
		}
		c.spawn(func() {
			defer opened()
			_ = c.keepListening(c.ctx, filter, opened)
		})
	case isHTTP:
		c.spawn(func() { link.listen(opened) })
	default:
		return
	}
	select {
	case <-ready:
	case <-ctx.Done():
	case <-time.After(streamWait):
	}
}

// keepListening holds a modern subscription until ctx ends or the server refuses it.
func (c *Conn) keepListening(ctx context.Context, filter wire.Object, opened func()) error {
	client := c.options.Client
	client.LogLevel = ""
	params := withClient(wire.Object{{Name: "notifications", Value: filter.Raw()}}, &client)
	req := Request{Method: listen, Client: &client, onAcknowledged: opened}
	for pause := (backoff{}); ; req.onAcknowledged = func() { opened(); c.missedChanges() } {
		began, attempt := time.Now(), req
		_, err := c.exchange(ctx, &attempt, params)
		if errors.As(err, new(*wire.Error)) || !pause.wait(ctx, began) {
			return err
		}
	}
}

// missedChanges stands in for what the server said while its stream was down.
func (c *Conn) missedChanges() {
	for _, kind := range []string{"tools", "prompts", "resources"} {
		c.options.Event("notifications/"+kind+"/list_changed", nil)
	}
}

// expireSession ends a connection whose server has forgotten it. Calls in flight
// first get their own refusals, which prove that they may be sent again.
func (c *Conn) expireSession(cause error) {
	c.retired.Store(true)
	for inFlight := 1; inFlight > 0 && sleep(c.ctx, resumeDelay); {
		c.mu.Lock()
		inFlight = len(c.calls)
		c.mu.Unlock()
	}
	c.fail(fmt.Errorf("its session expired: %w", cause))
}

// subscription is one resource's updates, for as many callers as want them.
type subscription struct {
	users int
	held  context.Context
	stop  context.CancelFunc
}

// Subscribe has updates of a resource sent to Options.Event until the returned
// function is called.
func (c *Conn) Subscribe(ctx context.Context, uri string) (unsubscribe func(), err error) {
	c.mu.Lock()
	sub := c.subscriptions[uri]
	first := sub == nil
	if first {
		sub = &subscription{}
		sub.held, sub.stop = context.WithCancel(c.ctx)
		c.subscriptions[uri] = sub
	}
	sub.users++
	c.mu.Unlock()
	release := func() (last bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if sub.users--; sub.users == 0 {
			delete(c.subscriptions, uri)
			sub.stop()
		}
		return sub.users == 0
	}
	params, modern := wire.Object{{Name: "uri", Value: wire.String(uri)}}, c.Hello().IsModern()
	if !modern {
		_, err = c.aside(ctx, "resources/subscribe", params, asideTimeout)
	} else if first {
		err = c.listenFor(ctx, sub.held, uri)
	}
	if err != nil {
		release()
		return nil, err
	}
	return func() {
		if release() && !modern {
			_, _ = c.aside(c.ctx, "resources/unsubscribe", params, cancelWait)
		}
	}, nil
}

// listenFor returns once a modern server has acknowledged or refused a
// subscription, which lasts as long as held.
func (c *Conn) listenFor(ctx, held context.Context, uri string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, asideTimeout, &TimeoutError{Method: listen, After: asideTimeout})
	defer cancel()
	outcome := make(chan error, 2)
	filter := wire.Object{{Name: "resourceSubscriptions", Value: wire.Marshal([]string{uri})}}
	if !c.spawn(func() { outcome <- c.keepListening(held, filter, sync.OnceFunc(func() { outcome <- nil })) }) {
		return c.gone(false)
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return c.interrupted(ctx, true)
	}
}
