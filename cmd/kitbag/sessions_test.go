package main

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/internal/testserver"
)

// serveHTTP starts a gateway on a free loopback port, and returns its URL.
func (w *world) serveHTTP() (h *host, url string) {
	h = w.start("serve", "--http", "0", "--no-auth")
	w.Cleanup(func() { w.check(h.cmd.Process.Kill()) })
	w.eventually("it listens", func() bool {
		url = regexp.MustCompile(`http://\S+/mcp`).FindString(h.stderr.String())
		return url != ""
	})
	return h, url
}

// agent is a modern HTTP client that names its session.
type agent struct {
	*world
	url, session string
}

func (a agent) send(method, tool string, header http.Header) (int, frame) {
	a.Helper()
	body := encode(object{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": withMeta(object{"name": tool}, object{})})
	request, err := http.NewRequest(method, a.url, strings.NewReader(body))
	a.check(err)
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Kitbag-Session": {a.session},
		"Mcp-Protocol-Version": {modern}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {tool},
	}
	for name, values := range header {
		request.Header[name] = values
	}
	response, err := (&http.Client{Timeout: patience}).Do(request)
	a.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	a.check(err)
	if len(text) == 0 {
		return response.StatusCode, frame{}
	}
	// An answer that took long enough comes as the last event of a stream.
	_, event, streamed := strings.Cut(string(text), "data: ")
	if streamed {
		text = []byte(event)
	}
	f := decode[frame](a.world, text)
	f.line = string(text)
	return response.StatusCode, f
}

func (a agent) text(tool string) string {
	a.Helper()
	_, f := a.send(http.MethodPost, tool, nil)
	return a.textOf(f)
}

func TestParallelAgentsAreIsolatedUnlessAServerIsShared(t *testing.T) {
	w := newWorld(t)
	server := testserver.Config{Journal: w.journal()}
	w.configure(object{"own": server.Entry(nil), "common": server.Entry(object{"shared": true})})
	_, url := w.serveHTTP()
	a, b := agent{w, url, "a"}, agent{w, url, "b"}
	equal(w, a.text("mcp_own_count")+a.text("mcp_own_count")+b.text("mcp_own_count"), "121")
	equal(w, a.text("mcp_common_count")+b.text("mcp_common_count"), "12")

	a.send(http.MethodDelete, "", nil)
	w.eventually("only that session's own server ends", func() bool { return len(server.Journal.Running()) == 2 })
	equal(w, b.text("mcp_own_count")+b.text("mcp_common_count"), "23")
}

func TestAnEndedOrUnnamedSessionPoisonsNoLaterCall(t *testing.T) {
	w := newWorld(t)
	w.one(testserver.Config{}, nil)
	_, url := w.serveHTTP()
	named, unnamed := agent{w, url, "a"}, agent{w, url, ""}
	equal(w, named.text("mcp_s_count")+unnamed.text("mcp_s_count"), "11")
	status, _ := named.send(http.MethodDelete, "", nil)
	equal(w, status, http.StatusNoContent)
	unnamed.send(http.MethodDelete, "", nil)
	equal(w, named.text("mcp_s_count")+unnamed.text("mcp_s_count"), "12")
}

func TestHeadersThatContradictTheBodyRunNothing(t *testing.T) {
	w := newWorld(t)
	journal := w.one(testserver.Config{}, nil)
	_, url := w.serveHTTP()
	for _, header := range []http.Header{{"Mcp-Name": {"mcp_s_echo"}}, {"Mcp-Name": nil}, {"Mcp-Method": {"tools/list"}}, {"Mcp-Protocol-Version": {legacy}}} {
		status, refusal := agent{w, url, ""}.send(http.MethodPost, "mcp_s_count", header)
		equal(w, status, http.StatusBadRequest)
		equal(w, w.codeOf(refusal), -32020)
	}
	equal(w, len(journal.Starts()), 0)
}
