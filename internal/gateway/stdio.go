package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/kitbag/kitbag/catalog"
	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/wire"
)

// After the end of input, requests in flight get this long to be answered, so
// that a script can pipe its requests in.
const lastAnswersWait = 2 * time.Second

// stdio is the one session on a pair of streams.
type stdio struct {
	*session
	requests *crew
	// lanes holds, for each server, a channel that is closed when its latest call
	// has gone out. Calls reach a server in the order in which the host sent them.
	lanes map[string]chan struct{}

	writing sync.Mutex
	out     io.Writer
}

// ServeStdio serves one host until its input ends or ctx does, and returns when
// the session's servers are gone. A read that is blocked then ends when the
// caller closes in.
func (g *Gateway) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	c := &stdio{out: out, lanes: map[string]chan struct{}{}}
	c.session = g.newSession(g.options.Server, c, engine.SessionOptions{})
	c.requests = newCrew(c.ctx.Done())
	defer c.close()
	ended := make(chan error, 1)
	go func() {
		err := c.read(in)
		g.Drain()
		limit := time.AfterFunc(lastAnswersWait, c.cancel)
		defer limit.Stop()
		c.requests.wait()
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-c.ctx.Done():
	case <-ctx.Done():
	}
	return nil
}

// send gives up when the session ends. Its callers are what closing waits for,
// and a write to a host that has stopped reading cannot be interrupted.
func (c *stdio) send(m *wire.Message) bool {
	if c.ctx.Err() != nil {
		return false
	}
	written := make(chan bool, 1)
	go func() { written <- c.write(m) }()
	select {
	case ok := <-written:
		return ok
	case <-c.ctx.Done():
		return false
	}
}

func (c *stdio) write(m *wire.Message) bool {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := wire.Write(c.out, m)
	if err != nil {
		c.cancel() // The host is gone.
	}
	return err == nil
}

func (c *stdio) read(in io.Reader) error {
	for lines := wire.NewLineReader(in); c.ctx.Err() == nil; {
		line, err := lines.Next()
		var invalid *wire.Invalid
		switch {
		case errors.As(err, &invalid):
			c.reply(c.rejected(invalid))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		default:
			c.receive(bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))))
		}
	}
	return nil
}

func (c *stdio) reply(m *wire.Message) {
	if m != nil {
		c.write(m)
	}
}

func (c *stdio) receive(line []byte) {
	if len(line) == 0 {
		return
	}
	if batch := wire.SplitBatch(line); batch != nil {
		c.requests.run(func() {
			if responses := c.respondAll(c.ctx, batch, c); responses != nil {
				c.writing.Lock()
				defer c.writing.Unlock()
				_, _ = c.out.Write(append(responses, '\n'))
			}
		})
		return
	}
	m, invalid := wire.Parse(line)
	switch {
	case invalid != nil:
		c.reply(c.rejected(invalid))
	case !m.IsRequest():
		c.notice(m)
	default:
		c.start(m)
	}
}

func (c *stdio) start(m *wire.Message) {
	ctx, done, refusal := c.track(c.ctx, m.ID)
	if refusal != nil {
		c.send(&wire.Message{ID: m.ID, Error: refusal})
		return
	}
	r := &request{Message: m, out: c}
	switch m.Method {
	case "tools/call":
		r.turn, r.sent = c.queue(m.Params)
	case "initialize":
		c.open(m.Params)
		c.findProject()
	}
	serve := func() {
		response := c.respond(ctx, r)
		if r.sent != nil {
			r.sent()
		}
		done()
		c.reply(response)
	}
	// The merged handshake waits for nothing, and its answer should come first.
	if m.Method == "initialize" && c.only == "" {
		serve()
	} else {
		c.requests.run(serve)
	}
}

// queue puts a call in its server's lane.
func (c *stdio) queue(params wire.Object) (turn chan struct{}, sent func()) {
	lane := c.only
	if name := params.Text("name"); lane == "" && name == "skill_mcp" {
		lane = params.Object("arguments").Text("mcp_name")
	} else if lane == "" {
		lane, _ = catalog.ServerFromAgentTool(name)
	}
	if lane == "" {
		return nil, nil
	}
	turn, mine := c.lanes[lane], make(chan struct{})
	c.lanes[lane] = mine
	return turn, sync.OnceFunc(func() {
		if turn != nil {
			select {
			case <-turn:
			default:
				// This call left the lane early, and the next must not overtake the one before.
				go func() { <-turn; close(mine) }()
				return
			}
		}
		close(mine)
	})
}

func (c *stdio) findProject() {
	if !c.gateway.options.FollowRoots || !c.legacyClient().Answers("roots/list") || c.settled != nil {
		return
	}
	c.mu.Lock()
	c.settled = make(chan struct{})
	c.mu.Unlock()
	c.spawn(c.followRoots)
}
