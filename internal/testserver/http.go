package testserver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// Handler serves streamable HTTP at /mcp and the legacy SSE transport at /sse.
type Handler struct {
	config    Config
	stateless *server

	mu       sync.Mutex
	sessions map[string]*httpSession
}

type httpSession struct {
	*server
	outbox chan []byte
	ended  chan struct{}
}

// Handler returns the server as an http.Handler. Its crash tool would end the test.
func (c Config) Handler() *Handler {
	return &Handler{config: c, stateless: newServer(c, nil), sessions: map[string]*httpSession{}}
}

// Forget drops every session, as a restart would.
func (h *Handler) Forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions {
		close(s.ended)
	}
	clear(h.sessions)
}

// Sessions counts the open sessions.
func (h *Handler) Sessions() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.sessions)
}

func (h *Handler) open() (string, *httpSession) {
	id, s := rand.Text(), &httpSession{outbox: make(chan []byte, 1024), ended: make(chan struct{})}
	s.server = newServer(h.config, func(line []byte) { s.outbox <- line })
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sessions[id] = s
	return id, s
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var m message
	_ = json.Unmarshal(body, &m)
	id := r.Header.Get("Mcp-Session-Id") + r.URL.Query().Get("session")
	h.mu.Lock()
	s := h.sessions[id]
	if r.Method == http.MethodDelete {
		delete(h.sessions, id)
	}
	h.mu.Unlock()
	switch route := r.Method + " " + r.URL.Path; {
	case id != "" && s == nil:
		http.Error(w, "unknown session", http.StatusNotFound)
	case route == "GET /sse":
		id, s = h.open()
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: /messages?session=%s\n\n", id)
		s.stream(w, r)
	case route == "POST /messages":
		if work := s.receive(context.Background(), body, s.broadcast); work != nil {
			go work()
		}
		w.WriteHeader(http.StatusAccepted)
	case route == "GET /mcp" && s != nil:
		s.stream(w, r)
	case route == "DELETE /mcp":
	case route != "POST /mcp":
		http.Error(w, "wrong method", http.StatusMethodNotAllowed)
	case s != nil:
		s.post(w, r, body, false)
	case m.Method == "initialize" && h.config.Era != "modern":
		id, s = h.open()
		w.Header().Set("Mcp-Session-Id", id)
		s.post(w, r, body, false)
	case h.config.Era == "legacy" || r.Header.Get("Mcp-Method") != m.Method:
		h.config.Journal.add("recv", string(body))
		http.Error(w, "bad request", http.StatusBadRequest)
	default:
		h.stateless.post(w, r, body, true)
	}
}

func writeEvent(w http.ResponseWriter, line []byte) {
	fmt.Fprintf(w, "event: message\ndata: %s\n\n", line)
	_ = http.NewResponseController(w).Flush()
}

func (s *httpSession) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	_ = http.NewResponseController(w).Flush()
	for {
		select {
		case line := <-s.outbox:
			writeEvent(w, line)
		case <-s.ended:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func (s *server) post(w http.ResponseWriter, r *http.Request, body []byte, cancelOnClose bool) {
	lines, done := make(chan []byte), make(chan struct{})
	ctx, cancel := context.WithCancel(context.Background())
	work := s.receive(ctx, body, func(line []byte) {
		select {
		case lines <- line:
		case <-r.Context().Done():
		}
	})
	if work == nil {
		cancel()
		w.WriteHeader(http.StatusAccepted)
		return
	}
	go func() {
		defer close(done)
		defer cancel()
		work()
	}()
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		select {
		case line := <-lines:
			writeEvent(w, line)
		case <-done:
			return
		case <-r.Context().Done():
			if cancelOnClose {
				s.Journal.add("recv", `{"method":"closed"}`)
				cancel()
			}
			return
		}
	}
}
