package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"sync"
)

const (
	legacy     = "2025-11-25"
	modern     = "2026-07-28"
	metaPrefix = "io.modelcontextprotocol/"
)

// frame is a message from kitbag.
type frame struct {
	line   string
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  json.RawMessage
}

func decode[T any](w *world, raw []byte) (value T) {
	w.Helper()
	if err := json.Unmarshal(raw, &value); err != nil {
		w.Fatalf("%v in %.2000q", err, raw)
	}
	return value
}

// host is a client of `kitbag serve` on stdio.
type host struct {
	*world
	cmd          *exec.Cmd
	stdin        io.WriteCloser
	stderr       lockedBuffer
	version      string
	capabilities object
	hello        frame
	exited       chan struct{}

	mu     sync.Mutex
	lastID int
	frames []frame
}

// start runs kitbag with args, and does not speak to it yet.
func (w *world) start(args ...string) *host {
	w.Helper()
	h := &host{world: w, cmd: w.command(args...), exited: make(chan struct{})}
	var err error
	h.stdin, err = h.cmd.StdinPipe()
	w.check(err)
	stdout, err := h.cmd.StdoutPipe()
	w.check(err)
	h.cmd.Stderr = &h.stderr
	w.check(h.cmd.Start())
	go func() {
		defer close(h.exited)
		for lines := bufio.NewReader(stdout); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				break
			}
			f := frame{line: line}
			if err := json.Unmarshal([]byte(line), &f); err != nil && line[0] != '[' {
				w.Errorf("stdout carries something that is not protocol: %q", line)
			}
			h.mu.Lock()
			h.frames = append(h.frames, f)
			h.mu.Unlock()
		}
		_ = h.cmd.Wait()
	}()
	w.Cleanup(func() {
		h.close()
		w.lacks(h.stderr.String(), "DATA RACE", "panic:")
	})
	return h
}

// serve starts `kitbag serve` and opens the conversation in a revision.
func (w *world) serve(version string, capabilities object, flags ...string) *host {
	w.Helper()
	h := w.start(append([]string{"serve"}, flags...)...)
	h.version, h.capabilities = version, object{}
	maps.Copy(h.capabilities, capabilities)
	if version == modern {
		h.hello = h.request("server/discover", nil)
		return h
	}
	h.hello = h.request("initialize", object{"protocolVersion": version, "capabilities": h.capabilities, "clientInfo": object{"name": "test-host", "version": "1"}})
	h.notify("notifications/initialized", nil)
	return h
}

// close ends the input, and waits until kitbag has exited.
func (h *host) close() {
	h.Helper()
	_ = h.stdin.Close()
	h.awaitExit()
}

func (h *host) awaitExit() {
	h.Helper()
	h.eventually("kitbag exits", func() bool {
		select {
		case <-h.exited:
			return true
		default:
			return false
		}
	})
}

func (h *host) line(text string) {
	h.Helper()
	_, err := io.WriteString(h.stdin, text+"\n")
	h.check(err)
}

func (h *host) notify(method string, params object) {
	h.line(encode(object{"jsonrpc": "2.0", "method": method, "params": params}))
}

// withMeta adds what a modern client says on every request.
func withMeta(params, capabilities object) object {
	meta := object{metaPrefix + "protocolVersion": modern, metaPrefix + "clientCapabilities": capabilities}
	if given, ok := params["_meta"].(object); ok {
		maps.Copy(meta, given)
	}
	all := object{}
	maps.Copy(all, params)
	all["_meta"] = meta
	return all
}

// send returns the request's id.
func (h *host) send(method string, params object) string {
	h.Helper()
	if h.version == modern {
		params = withMeta(params, h.capabilities)
	}
	h.lastID++
	h.line(encode(object{"jsonrpc": "2.0", "id": h.lastID, "method": method, "params": params}))
	return strconv.Itoa(h.lastID)
}

// take waits for the first matching frame, and removes it.
func (h *host) take(what string, match func(frame) bool) (found frame) {
	h.Helper()
	h.eventually(what, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		i := slices.IndexFunc(h.frames, match)
		if i >= 0 {
			found = h.frames[i]
			h.frames = slices.Delete(h.frames, i, i+1)
		}
		return i >= 0
	})
	return found
}

func (h *host) response(id string) frame {
	h.Helper()
	return h.take("a response to "+id, func(f frame) bool { return f.Method == "" && string(f.ID) == id })
}

func (h *host) expect(method string) frame {
	h.Helper()
	return h.take(method, func(f frame) bool { return f.Method == method })
}

// pending returns the frames that nothing has taken.
func (h *host) pending() (lines string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.frames {
		lines += f.line
	}
	return lines
}

func (h *host) answer(to frame, result string) {
	h.line(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, to.ID, result))
}

func (h *host) request(method string, params object) frame {
	h.Helper()
	return h.response(h.send(method, params))
}

func (h *host) begin(tool string, arguments object) string {
	h.Helper()
	return h.send("tools/call", object{"name": tool, "arguments": arguments})
}

func (h *host) call(tool string, arguments object) frame {
	h.Helper()
	return h.response(h.begin(tool, arguments))
}

// textOf requires a successful result, and returns its text.
func (w *world) textOf(f frame) string {
	w.Helper()
	if f.Result == nil {
		w.Fatalf("no result: %.2000s", f.line)
	}
	result := decode[struct {
		Content []struct{ Text string }
		IsError bool
	}](w, f.Result)
	if result.IsError || len(result.Content) == 0 {
		w.Fatalf("the call failed: %.2000s", f.line)
	}
	return result.Content[len(result.Content)-1].Text
}

func (h *host) text(tool string, arguments object) string {
	h.Helper()
	return h.textOf(h.call(tool, arguments))
}

// failureOf requires kitbag's own failure of a direct tool, and returns its code.
func (w *world) failureOf(f frame) string {
	w.Helper()
	w.has(f.line, `"isError":true`)
	w.lacks(string(f.Result), "structuredContent")
	return decode[struct {
		Meta map[string]struct{ Error struct{ Code string } } `json:"_meta"`
	}](w, f.Result).Meta["kitbag/error"].Error.Code
}

func (w *world) codeOf(f frame) int {
	w.Helper()
	if f.Error == nil {
		w.Fatalf("no error: %.2000s", f.line)
	}
	return decode[struct{ Code int }](w, f.Error).Code
}

func (h *host) tools() (names []string) {
	h.Helper()
	for _, tool := range decode[struct{ Tools []struct{ Name string } }](h.world, h.request("tools/list", nil).Result).Tools {
		names = append(names, tool.Name)
	}
	return names
}

// awaitTool lists until a tool is offered, as on a loaded machine a start can
// outlast the first list.
func (h *host) awaitTool(name string) []string {
	h.Helper()
	var names []string
	h.eventually(name+" is listed", func() bool {
		names = h.tools()
		return slices.Contains(names, name)
	})
	return names
}
