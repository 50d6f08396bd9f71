package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kitbag/kitbag/internal/testserver"
)

func TestAnOldServerSurvivesTheProbeAndIsRemembered(t *testing.T) {
	for probe, starts := range map[string]int{"refuse": 1, "ignore": 1, "exit": 2} {
		t.Run(probe, func(t *testing.T) {
			w := newWorld(t)
			journal := w.one(testserver.Config{Era: "legacy", Probe: probe}, nil)
			for run := range 2 {
				h := w.serve(modern, nil)
				equal(w, h.text("mcp_s_echo", object{"text": "old"}), "old")
				h.close()
				equal(w, len(journal.Received("server/discover")), 1)
				equal(w, len(journal.Starts()), starts+run)
			}
		})
	}
}

func TestASlowStarterIsNotTakenForAnOldServer(t *testing.T) {
	for _, era := range []string{"", "modern"} {
		t.Run("era "+era, func(t *testing.T) {
			w := newWorld(t)
			w.one(testserver.Config{Era: era, StartDelay: 2300 * time.Millisecond}, nil)
			first := w.serve(modern, nil)
			equal(w, first.text("mcp_s_echo", object{"text": "slow"}), "slow")
			first.close()
			w.has(w.serve(modern, nil).text("mcp_s_mirror", nil), metaPrefix+"protocolVersion")
		})
	}
}

func TestAPinnedRevisionIsTheOnlyOneOffered(t *testing.T) {
	w := newWorld(t)
	journal := w.one(testserver.Config{}, object{"protocolVersion": "2025-03-26"})
	w.serve(modern, nil).text("mcp_s_pid", nil)
	equal(w, len(journal.Received("server/discover")), 0)
	w.has(journal.Received("initialize")[0], "2025-03-26")
}

func TestARemoteServerIsReachedOverTheTransportItHas(t *testing.T) {
	for name, entry := range map[string]struct{ kind, path string }{
		"untyped SSE": {"", "/sse"}, "untyped HTTP": {"", "/mcp"}, "HTTP called SSE": {"sse", "/mcp"},
	} {
		for _, version := range []string{legacy, modern} {
			t.Run(name+" "+version, func(t *testing.T) {
				w := newWorld(t)
				_, server := w.listen(testserver.Config{Era: "legacy"})
				definition := object{"url": server.URL + entry.path}
				if entry.kind != "" {
					definition["type"] = entry.kind
				}
				w.configure(object{"s": definition})
				equal(w, w.serve(version, nil).text("mcp_s_echo", object{"text": "there"}), "there")
			})
		}
	}
}

// front puts a handler of the test's own before a legacy HTTP server named s.
func (w *world) front(options object, handle func(rw http.ResponseWriter, r *http.Request, behind http.Handler)) (*testserver.Handler, testserver.Journal) {
	config := testserver.Config{Era: "legacy", Journal: w.journal()}
	behind := config.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { handle(rw, r, behind) }))
	w.Cleanup(server.Close)
	entry := object{"type": "http", "url": server.URL + "/mcp"}
	for name, value := range options {
		entry[name] = value
	}
	w.configure(object{"s": entry})
	return behind, config.Journal
}

func TestAnExpiredSessionHealsAndTheCallRunsOnce(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			w := newWorld(t)
			var current, expired atomic.Value
			_, journal := w.front(nil, func(rw http.ResponseWriter, r *http.Request, behind http.Handler) {
				id := r.Header.Get("Mcp-Session-Id")
				if current.Store(id); expired.Load() == id {
					http.Error(rw, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No valid session ID"}}`, status)
					return
				}
				behind.ServeHTTP(rw, r)
			})
			h := w.serve(legacy, nil)
			equal(w, h.text("mcp_s_count", nil), "1")
			expired.Store(current.Load())
			ids := []string{h.begin("mcp_s_echo", object{"text": "a"}), h.begin("mcp_s_echo", object{"text": "b"})}
			equal(w, w.textOf(h.response(ids[0]))+w.textOf(h.response(ids[1])), "ab")
			equal(w, len(journal.Received("tools/call")), 3)
			equal(w, len(journal.Received("initialize")), 2)
		})
	}
}

func TestACallWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	for name, lose := range map[string]func(http.ResponseWriter){
		"connection cut": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"stream ends":    func(rw http.ResponseWriter) { rw.Header().Set("Content-Type", "text/event-stream") },
		"502":            func(rw http.ResponseWriter) { rw.WriteHeader(http.StatusBadGateway) },
		"503":            func(rw http.ResponseWriter) { rw.WriteHeader(http.StatusServiceUnavailable) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var failing atomic.Bool
			_, journal := w.front(nil, func(rw http.ResponseWriter, r *http.Request, behind http.Handler) {
				if r.Method == http.MethodPost && failing.Load() {
					behind.ServeHTTP(httptest.NewRecorder(), r)
					lose(rw)
					return
				}
				behind.ServeHTTP(rw, r)
			})
			h := w.serve(legacy, nil)
			h.text("mcp_s_count", nil)
			failing.Store(true)
			equal(w, w.failureOf(h.call("mcp_s_count", nil)), "outcome_unknown")
			equal(w, len(journal.Received("tools/call")), 2)
			failing.Store(false)
			equal(w, h.text("mcp_s_echo", object{"text": "healed"}), "healed")
		})
	}
}

func TestABrokenResponseStreamIsResumed(t *testing.T) {
	w := newWorld(t)
	var breaking atomic.Bool
	rest := make(chan string, 1)
	_, journal := w.front(nil, func(rw http.ResponseWriter, r *http.Request, behind http.Handler) {
		rw.Header().Set("Content-Type", "text/event-stream")
		switch {
		case r.Header.Get("Last-Event-ID") == "7":
			_, _ = rw.Write([]byte(<-rest))
		case r.Method == http.MethodPost && breaking.Load():
			recorder := httptest.NewRecorder()
			behind.ServeHTTP(recorder, r)
			rest <- recorder.Body.String()
			_, _ = rw.Write([]byte("id: 7\nretry: 10\ndata:\n\n"))
		default:
			behind.ServeHTTP(rw, r)
		}
	})
	h := w.serve(legacy, nil)
	h.text("mcp_s_count", nil)
	breaking.Store(true)
	equal(w, h.text("mcp_s_count", nil), "2")
	equal(w, len(journal.Received("tools/call")), 2)
}

func TestASubscriptionOutlivesItsConnection(t *testing.T) {
	for _, transport := range []string{"stdio", "http", "sse"} {
		t.Run(transport, func(t *testing.T) {
			w := newWorld(t)
			config := testserver.Config{Era: "legacy", Journal: w.journal()}
			handler, server := w.listen(config)
			w.configure(object{"s": map[string]object{"stdio": config.Entry(nil), "http": {"url": server.URL + "/mcp"}, "sse": {"type": "sse", "url": server.URL + "/sse"}}[transport]})
			h := w.serve(legacy, nil)
			h.awaitTool("mcp_s_echo")
			h.watch("test://readme")
			if handler.Forget(); transport == "stdio" {
				h.call("mcp_s_crash", nil)
			}
			h.expect("notifications/resources/updated")
			equal(w, len(config.Journal.Received("resources/subscribe")), 2)
			h.text("mcp_s_touch", object{"uri": "test://readme"})
			h.expect("notifications/resources/updated")
			h.request("resources/unsubscribe", object{"uri": "test://readme"})
			equal(w, len(config.Journal.Received("resources/unsubscribe")), 1)
		})
	}
}

func TestHeadersGoToTheirServerAloneAndItsSessionIsEnded(t *testing.T) {
	w := newWorld(t)
	const secret = "s3cr3t-value-of-the-token"
	w.env = append(w.env, "MY_TOKEN="+secret)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect to another origin was followed") }))
	defer elsewhere.Close()
	var mode atomic.Value
	behind, _ := w.front(object{"headers": object{"Authorization": "Bearer ${MY_TOKEN}"}}, func(rw http.ResponseWriter, r *http.Request, behind http.Handler) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+secret:
			t.Errorf("%s came with %q", r.Method, r.Header.Get("Authorization"))
		case mode.Load() == "redirect":
			http.Redirect(rw, r, elsewhere.URL, http.StatusTemporaryRedirect)
		case mode.Load() == "forbid":
			http.Error(rw, secret+" may not", http.StatusForbidden)
		default:
			behind.ServeHTTP(rw, r)
		}
	})
	h := w.serve(legacy, nil)
	h.text("mcp_s_count", nil)
	mode.Store("redirect")
	w.has(h.call("mcp_s_count", nil).line, "redirects to")
	mode.Store("forbid")
	refusal := h.call("mcp_s_count", nil)
	equal(w, w.failureOf(refusal), "permission_denied")
	mode.Store("")
	equal(w, behind.Sessions(), 1)
	h.close()
	equal(w, behind.Sessions(), 0)
	equal(w, strings.Contains(refusal.line+h.stderr.String()+w.stored(), secret), false)
}

func TestAProxyThatRefusesIsNamed(t *testing.T) {
	w := newWorld(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(http.StatusProxyAuthRequired) }))
	defer proxy.Close()
	w.env = append(w.env, "HTTPS_PROXY="+proxy.URL)
	w.configure(object{"s": object{"type": "http", "url": "https://server.invalid/mcp"}})
	w.has(w.run(3, "doctor", "s"), "proxy", "407")
}
