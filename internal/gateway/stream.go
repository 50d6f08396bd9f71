package gateway

import (
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/kitbag/kitbag/internal/wire"
)

const (
	// Silence is broken this often, so that proxies keep a stream open and a
	// vanished host is noticed.
	keepAlive = 15 * time.Second
	// A host must take each piece of this size within that time.
	writeChunk   = 256 << 10
	writeTimeout = 15 * time.Second
	// Notifications for a host that is this far behind are dropped.
	maxBacklog = 4 << 20
)

// stream is the response to one HTTP request: plain JSON, unless something
// precedes the answer. Senders only queue, so a slow host holds up no server.
type stream struct {
	w      http.ResponseWriter
	timer  *time.Timer
	broken chan struct{} // closed when a write has failed

	mu       sync.Mutex // guards the fields below
	idle     sync.Cond
	backlog  []byte
	writing  bool // a goroutine is working off the backlog
	started  bool // the response is an event stream
	finished bool
}

func newStream(w http.ResponseWriter) *stream {
	s := &stream{w: w, broken: make(chan struct{})}
	s.idle.L = &s.mu
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(keepAlive, s.ping)
	return s
}

func (s *stream) ping() {
	s.queue(true, func(out []byte) []byte {
		s.timer.Reset(keepAlive)
		return append(out, ":\n\n"...)
	})
}

func (s *stream) send(m *wire.Message) bool {
	return s.queue(!m.IsRequest(), func(out []byte) []byte { return appendEvent(out, m.Append) })
}

func appendEvent(out []byte, data func([]byte) []byte) []byte {
	return append(data(append(out, "event: message\ndata: "...)), "\n\n"...)
}

func (s *stream) queue(droppable bool, add func([]byte) []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished || len(s.backlog) > maxBacklog {
		return !s.finished && droppable
	}
	s.backlog = add(s.backlog)
	if !s.started {
		s.started = true
		header := s.w.Header()
		header.Set("Content-Type", "text/event-stream")
		header.Set("Cache-Control", "no-cache")
		header.Set("X-Accel-Buffering", "no")
	}
	if !s.writing {
		s.writing = true
		go s.flush()
	}
	return true
}

func (s *stream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		data := s.backlog
		s.backlog = nil
		s.mu.Unlock()
		err := write(s.w, data)
		if err == nil {
			err = http.NewResponseController(s.w).Flush()
		}
		// Over HTTP/2 a deadline would end even a quiet stream.
		_ = http.NewResponseController(s.w).SetWriteDeadline(time.Time{})
		s.mu.Lock()
		if err != nil {
			s.finished, s.backlog = true, nil
			close(s.broken)
		}
	}
	s.writing = false
	s.idle.Broadcast()
}

// write sends data for as long as the host keeps taking it.
func write(w http.ResponseWriter, data []byte) error {
	for len(data) > 0 {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
		n, err := w.Write(data[:min(len(data), writeChunk)])
		if err != nil {
			return err
		}
		if n == 0 {
			return io.ErrShortWrite
		}
		data = data[n:]
	}
	return nil
}

// lose takes no more messages for a host that has gone, so that their senders
// try another way.
func (s *stream) lose() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished = true
}

// finish sends the answer, if there is one, and lets go of the response.
func (s *stream) finish(status int, answer []byte) {
	s.mu.Lock()
	s.finished = true
	s.timer.Stop()
	for s.writing {
		s.idle.Wait()
	}
	s.mu.Unlock()
	switch {
	case s.started && answer != nil:
		_ = write(s.w, appendEvent(nil, func(out []byte) []byte { return append(out, answer...) }))
	case s.started:
	case answer == nil:
		s.w.WriteHeader(http.StatusAccepted)
	default:
		writeJSON(s.w, status, answer)
	}
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "5")
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_ = write(w, body)
}

// standalone is the outlet of a legacy HTTP session: its GET stream, when open.
// A host opens that only after its handshake and may lose it at any time, so a
// little is kept for it meanwhile.
type standalone struct {
	mu      sync.Mutex
	current *stream
	replace func() // ends the current stream's request
	waiting []*wire.Message
	size    int
}

const maxWaiting = 64 << 10

func (o *standalone) send(m *wire.Message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current != nil && o.current.send(m) {
		return true
	}
	size := len(m.Append(nil))
	// A log line is not worth the room, and a request must not wait for a stream that may never come.
	if m.Method == "notifications/message" || m.IsRequest() || o.size+size > maxWaiting {
		return false
	}
	o.waiting, o.size = append(o.waiting, m), o.size+size
	return true
}

// attach makes s the stream, in place of any earlier one, until detach is called.
func (o *standalone) attach(s *stream, end func()) (detach func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.current != nil {
		o.replace()
	}
	o.current, o.replace = s, end
	s.ping()
	for _, m := range o.waiting {
		s.send(m)
	}
	o.waiting, o.size = nil, 0
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.current == s {
			o.current = nil
		}
	}
}
