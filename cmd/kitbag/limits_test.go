package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/internal/testserver"
)

// Patience is the cap on time here. Where it can be, the input is larger than
// the cap on memory, so that reading all of it would fail the test.
const (
	mb           = 1 << 20
	messageLimit = "limit of 64 MB"
	messageCap   = 400 * mb
	smallCap     = 100 * mb
)

// stayedUnder checks kitbag's peak memory, where the system tells it and the
// race detector does not multiply it.
func (h *host) stayedUnder(limit int) {
	h.Helper()
	build, _ := debug.ReadBuildInfo()
	if runtime.GOOS != "linux" || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", h.cmd.Process.Pid))
	h.check(err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kb int
	_, err = fmt.Sscan(line, &kb)
	h.check(err)
	if h.Logf("peak memory: %d MB", kb>>10); kb<<10 > limit {
		h.Errorf("that is more than %d MB", limit/mb)
	}
}

// filler is text without end.
type filler struct{}

var fill = bytes.Repeat([]byte("x"), 64<<10)

func (filler) Read(p []byte) (int, error) { return copy(p, fill), nil }

func padded(before string, size int64, after string) io.Reader {
	return io.MultiReader(strings.NewReader(before), io.LimitReader(filler{}, size), strings.NewReader(after))
}

func oversizedCall() io.Reader {
	return padded(`{"jsonrpc":"2.0","id":"big","method":"tools/call","params":{"name":"mcp_s_echo","arguments":{"text":"`, messageCap, "\"}}}\n")
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestAFilePastALimitIsRefusedAndHarmsNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		path, text string
		size       int64
		limit      string
	}{
		"large config": {".mcp.json", "{}", 1 << 30, "limit of 32 MB"},
		"large skill":  {".claude/skills/big/SKILL.md", "---\nname: big\n---\n", 1 << 30, "limit of 32 MB"},
		"deep config":  {".mcp.json", `{"mcpServers":` + nested(mb) + `}`, 0, "limit of 1,000"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.one(testserver.Config{}, nil)
			path := filepath.Join(w.project, c.path)
			if w.write(path, c.text); c.size > 0 {
				w.check(os.Truncate(path, c.size))
			}
			h := w.serve(legacy, nil)
			equal(w, h.text("mcp_s_echo", object{"text": "usable"}), "usable")
			h.stayedUnder(smallCap)
			w.has(w.run(0, "list", "--json"), c.limit, filepath.Base(path))
		})
	}
}

func TestAHostsMessagePastALimitIsRefusedOverStdio(t *testing.T) {
	w := newWorld(t)
	journal := w.one(testserver.Config{}, nil)
	h := w.serve(legacy, nil)
	w.has(string(h.call("mcp_s_echo", object{"text": json.RawMessage(nested(998))}).Error), "limit of 1000")
	_, err := io.Copy(h.stdin, oversizedCall())
	w.check(err)
	w.has(string(h.response(`"big"`).Error), messageLimit)
	equal(w, len(journal.Starts()), 0)
	w.has(h.text("mcp_s_mirror", object{"deepest": json.RawMessage(nested(997))}), nested(997))
	h.stayedUnder(messageCap)
}

func TestAHostsMessagePastALimitIsRefusedOverHTTP(t *testing.T) {
	w := newWorld(t)
	w.configure(object{})
	h, url := w.serveHTTP()
	post := func(body io.Reader) string {
		response, err := (&http.Client{Timeout: patience}).Post(url, "application/json", body)
		w.check(err)
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return response.Status + string(text)
	}
	w.has(post(oversizedCall()), "413", messageLimit)
	w.has(post(strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":`+nested(mb)+`}}`)), "400", "limit of 1000")
	h.stayedUnder(messageCap)
}

func TestAServersAnswerPastALimitFailsOnlyItsCall(t *testing.T) {
	for _, transport := range []string{"stdio", "http", "sse"} {
		t.Run(transport, func(t *testing.T) {
			w := newWorld(t)
			w.one(testserver.Config{}, nil)
			if transport != "stdio" {
				server := httptest.NewServer(testserver.Config{}.Handler())
				w.Cleanup(server.Close)
				w.configure(object{"s": object{"type": transport, "url": server.URL + map[string]string{"http": "/mcp", "sse": "/sse"}[transport]}})
			}
			h := w.serve(legacy, nil)
			deep := h.call("mcp_s_raw", object{"result": `{"content":` + nested(999) + `}`})
			w.has(deep.line, "provider_error", "limit of 1000")
			large := h.call("mcp_s_big", object{"text": strings.Repeat("x", 1<<10), "n": 64 << 10})
			w.has(large.line, "provider_error", messageLimit)
			equal(w, h.text("mcp_s_echo", object{"text": "usable"}), "usable")
			h.stayedUnder(messageCap)
		})
	}
}

func TestAnAnswerWithoutEndIsRefusedAtTheLimit(t *testing.T) {
	for mediaType, opening := range map[string]string{"application/json": "", "text/event-stream": "data: "} {
		t.Run(mediaType, func(t *testing.T) {
			w := newWorld(t)
			w.interceptCalls(func(rw http.ResponseWriter, _ frame) {
				rw.Header().Set("Content-Type", mediaType)
				_, _ = io.Copy(rw, padded(opening+`{"jsonrpc":"2.0","result":{"text":"`, 1<<60, ""))
			})
			h := w.serve(legacy, nil)
			w.has(h.call("mcp_s_echo", nil).line, "provider_error", messageLimit)
			h.stayedUnder(messageCap)
		})
	}
}

func TestALineWithoutEndEndsItsServer(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("its server is cat")
	}
	w := newWorld(t)
	w.configure(object{"s": object{"command": "/bin/cat", "args": []string{"/dev/zero"}, "startupTimeout": 0, "protocolVersion": legacy}})
	w.has(w.run(3, "tools", "s"), messageLimit)
}

func TestAListWithoutEndIsCutAtTheLimitOfTools(t *testing.T) {
	w := newWorld(t)
	w.front(nil, func(rw http.ResponseWriter, r *http.Request, behind http.Handler) {
		request := peek(r)
		if request.Method != "tools/list" {
			behind.ServeHTTP(rw, r)
			return
		}
		tools := make([]object, 3000)
		for i := range tools {
			tools[i] = object{"name": fmt.Sprintf("t%s_%d", request.ID, i), "inputSchema": object{"type": "object"}}
		}
		fmt.Fprint(rw, encode(object{"jsonrpc": "2.0", "id": request.ID, "result": object{"tools": tools, "nextCursor": string(request.ID)}}))
	})
	w.has(w.run(0, "tools", "s"), "limit of 10000")
	h := w.serve(legacy, nil)
	equal(w, strings.Count(strings.Join(h.tools(), " "), "mcp_s_"), 10_000)
	h.stayedUnder(smallCap)
}

func TestTheProcessPastTheLimitIsNotStarted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("its servers are shells")
	}
	const limit = 256
	w, servers := newWorld(t), object{}
	for i := range limit + 1 {
		// These never answer, so each call holds its process.
		servers["s"+strconv.Itoa(i)] = object{"command": "/bin/sh", "args": []string{"-c", "while read -r line; do :; done"}}
	}
	w.configure(servers)
	h := w.serve(legacy, nil)
	for name := range servers {
		h.begin("mcp_"+name+"_echo", nil)
	}
	refusal := h.take("a refusal", func(f frame) bool { return f.ID != nil })
	w.has(refusal.line, "rate_limited", "limit of 256 live processes", "KITBAG_MAX_PROCESSES")
	h.request("ping", nil)
	equal(w, h.pending(), "")
	h.stayedUnder(smallCap)
}
