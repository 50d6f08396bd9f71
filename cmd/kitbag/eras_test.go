package main

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/internal/testserver"
)

// pair is a host's revision, and a server's with its transport.
type pair struct{ host, server, transport string }

func eachPair(t *testing.T, test func(*world, pair)) {
	t.Parallel()
	for _, host := range []string{legacy, modern} {
		for _, p := range []pair{{host, legacy, "stdio"}, {host, modern, "stdio"}, {host, legacy, "http"}, {host, modern, "http"}, {host, legacy, "sse"}} {
			t.Run(fmt.Sprintf("host %s, server %s over %s", p.host, p.server, p.transport), func(t *testing.T) { test(newWorld(t), p) })
		}
	}
}

func (w *world) listen(config testserver.Config) (*testserver.Handler, *httptest.Server) {
	handler := config.Handler()
	server := httptest.NewServer(handler)
	w.Cleanup(server.Close)
	return handler, server
}

// configure makes the pair's server the only one, named s.
func (p pair) configure(w *world, config testserver.Config) testserver.Journal {
	config.Era = map[string]string{legacy: "legacy", modern: "modern"}[p.server]
	if p.transport == "stdio" {
		return w.one(config, nil)
	}
	config.Journal = w.journal()
	_, server := w.listen(config)
	w.configure(object{"s": object{"type": p.transport, "url": server.URL + map[string]string{"http": "/mcp", "sse": "/sse"}[p.transport]}})
	return config.Journal
}

type inputRequired struct {
	ResultType    string
	RequestState  string
	InputRequests map[string]json.RawMessage
}

// only returns the one question's key and text.
func (r inputRequired) only(w *world) (key, question string) {
	w.Helper()
	equal(w, r.ResultType, "input_required")
	equal(w, len(r.InputRequests), 1)
	for key, raw := range r.InputRequests {
		return key, string(raw)
	}
	return "", ""
}

func retry(params object, asked inputRequired, key, answer string) object {
	return object{"name": params["name"], "arguments": params["arguments"], "requestState": asked.RequestState, "inputResponses": object{key: json.RawMessage(answer)}}
}

var answersAll = object{"elicitation": object{}, "sampling": object{}, "roots": object{}}

func TestElicitationSamplingAndRootsReachTheHost(t *testing.T) {
	const answer = `{"action":"accept","content":{"n":9007199254740993},"x-new":1}`
	eachPair(t, func(w *world, p pair) {
		journal := p.configure(w, testserver.Config{})
		h := w.serve(p.host, answersAll)
		methods := []string{"elicitation/create", "sampling/createMessage", "roots/list"}
		for _, method := range methods {
			params := object{"name": "mcp_s_ask", "arguments": object{"method": method, "text": "which one?"}}
			id := h.send("tools/call", params)
			if p.host == legacy {
				question := h.expect(method)
				w.has(question.line, "which one?")
				h.answer(question, answer)
			} else {
				asked := decode[inputRequired](w, h.response(id).Result)
				key, question := asked.only(w)
				w.has(question, method, "which one?")
				id = h.send("tools/call", retry(params, asked, key, answer))
			}
			equal(w, w.textOf(h.response(id)), answer)
		}
		if p.server == legacy {
			equal(w, len(journal.Received("tools/call")), len(methods))
		}
	})
}

func TestAParkedCallIsResumedOnceAndNeverRunAgain(t *testing.T) {
	w := newWorld(t)
	journal := w.one(testserver.Config{Era: "legacy"}, nil)
	h := w.serve(modern, answersAll)
	params := object{"name": "mcp_s_ask", "arguments": object{"method": "elicitation/create"}}
	asked := decode[inputRequired](w, h.request("tools/call", params).Result)
	key, _ := asked.only(w)

	equal(w, w.codeOf(h.request("tools/call", retry(object{"name": "mcp_s_count"}, asked, key, `{}`))), -32602)
	equal(w, w.codeOf(h.request("tools/call", retry(params, inputRequired{RequestState: "from another process"}, key, `{}`))), -32602)
	again := decode[inputRequired](w, h.request("tools/call", retry(params, asked, "another key", `{}`)).Result)
	repeated, _ := again.only(w)
	equal(w, repeated, key)
	equal(w, w.codeOf(h.request("tools/call", retry(params, asked, key, `{}`))), -32602)

	equal(w, w.textOf(h.request("tools/call", retry(params, again, key, `{"action":"decline"}`))), `{"action":"decline"}`)
	equal(w, w.codeOf(h.request("tools/call", retry(params, again, key, `{}`))), -32602)
	equal(w, len(journal.Received("tools/call")), 1)
}

func TestAHostIsNotAskedWhatItDidNotDeclare(t *testing.T) {
	for _, version := range []string{legacy, modern} {
		t.Run(version, func(t *testing.T) {
			w := newWorld(t)
			w.one(testserver.Config{Era: "legacy"}, nil)
			h := w.serve(version, object{"roots": object{}})
			w.has(h.text("mcp_s_ask", object{"method": "sampling/createMessage"}), "-32601")
			equal(w, h.text("mcp_s_ask", object{"method": "ping"}), "{}")
			equal(w, h.pending(), "")
		})
	}
}

func TestAListedToolCanBeCalledAfterTheHostDeclaresMore(t *testing.T) {
	w := newWorld(t)
	w.one(testserver.Config{Era: "legacy"}, nil)
	h := w.serve(modern, object{})
	h.text("mcp_s_add_tool", object{"name": "fresh", "n": 1})
	h.awaitTool("mcp_s_fresh")

	h.capabilities = answersAll
	equal(w, h.text("mcp_s_fresh", object{"text": "works"}), "works")
	asked := h.request("tools/call", object{"name": "mcp_s_ask", "arguments": object{"method": "elicitation/create"}})
	equal(w, decode[inputRequired](w, asked.Result).ResultType, "input_required")
}

func TestProgressReachesItsOwnCall(t *testing.T) {
	eachPair(t, func(w *world, p pair) {
		p.configure(w, testserver.Config{})
		h := w.serve(p.host, nil)
		tokens := []string{`"a"`, `9007199254740993`}
		var ids []string
		for _, token := range tokens {
			ids = append(ids, h.send("tools/call", object{"name": "mcp_s_progress", "arguments": object{"n": 3, "ms": 5, "text": token}, "_meta": object{"progressToken": json.RawMessage(token)}}))
		}
		for _, id := range ids {
			w.textOf(h.response(id))
		}
		equal(w, strings.Count(h.pending(), "notifications/progress"), 6)
		for range 6 {
			progress := decode[struct {
				ProgressToken json.RawMessage
				Message       string
			}](w, h.expect("notifications/progress").Params)
			equal(w, string(progress.ProgressToken), progress.Message)
		}
	})
}

func TestCancellationReachesTheServer(t *testing.T) {
	eachPair(t, func(w *world, p pair) {
		journal := p.configure(w, testserver.Config{})
		h := w.serve(p.host, nil)
		id := h.begin("mcp_s_sleep", object{"ms": 60000})
		w.eventually("the call arrives", func() bool { return len(journal.Received("tools/call")) == 1 })
		h.notify("notifications/cancelled", object{"requestId": json.RawMessage(id)})
		if p.server == modern && p.transport == "http" {
			w.eventually("its stream is closed", func() bool { return len(journal.Received("closed")) > 0 })
		} else {
			sent := decode[frame](w, []byte(journal.Received("tools/call")[0])).ID
			w.eventually("it is cancelled", func() bool {
				return strings.Contains(strings.Join(journal.Received("notifications/cancelled"), ""), `"requestId":`+string(sent)+"}")
			})
		}
		equal(w, h.text("mcp_s_echo", object{"text": "next"}), "next")
		equal(w, h.pending(), "")
	})
}

func TestLogsFollowTheHostsLevel(t *testing.T) {
	eachPair(t, func(w *world, p pair) {
		p.configure(w, testserver.Config{})
		h := w.serve(p.host, nil)
		for _, level := range []string{"debug", "error"} {
			params := object{"name": "mcp_s_log", "arguments": object{"text": "at " + level}}
			if p.host == legacy {
				equal(w, string(h.request("logging/setLevel", object{"level": level}).Result), "{}")
			} else {
				params["_meta"] = object{metaPrefix + "logLevel": level}
			}
			w.textOf(h.request("tools/call", params))
		}
		w.has(h.expect("notifications/message").line, "at debug")
		if p.host == modern {
			h.text("mcp_s_log", object{"text": "unasked"})
		}
		equal(w, h.pending(), "")
	})
}

// watch has list changes and updates of the given resources sent to the host.
func (h *host) watch(uris ...string) (id string) {
	h.Helper()
	if h.version == modern {
		id = h.send("subscriptions/listen", object{"notifications": object{"toolsListChanged": true, "resourceSubscriptions": uris}})
		h.has(h.expect("notifications/subscriptions/acknowledged").line, append(uris, `subscriptionId":`+id)...)
		return id
	}
	for _, uri := range uris {
		equal(h.world, string(h.request("resources/subscribe", object{"uri": uri}).Result), "{}")
	}
	return ""
}

func TestListChangesAndUpdatesReachTheHost(t *testing.T) {
	eachPair(t, func(w *world, p pair) {
		p.configure(w, testserver.Config{})
		h := w.serve(p.host, nil)
		h.awaitTool("mcp_s_echo")
		id := h.watch("test://readme")
		h.text("mcp_s_add_tool", object{"name": "fresh", "n": 1})
		changed := h.expect("notifications/tools/list_changed")
		h.awaitTool("mcp_s_fresh")
		equal(w, h.text("mcp_s_fresh", object{"text": "works"}), "works")

		h.text("mcp_s_touch", object{"uri": "test://readme"})
		updated := h.expect("notifications/resources/updated")
		w.has(updated.line, "test://readme")
		if p.host == modern {
			w.has(changed.line, `subscriptionId":`+id+"}")
			w.has(updated.line, `subscriptionId":`+id+"}")
		} else {
			w.lacks(changed.line+updated.line, "subscriptionId")
		}
	})
}

func TestResultsAndErrorsAreFramedForTheHostsEra(t *testing.T) {
	eachPair(t, func(w *world, p pair) {
		journal := p.configure(w, testserver.Config{})
		h := w.serve(p.host, nil)
		h.awaitTool("mcp_s_echo")
		read := h.request("resources/read", object{"uri": "test://readme"}).line
		list := h.request("tools/list", nil).line
		switch {
		case p.host == legacy:
			w.lacks(read+list, "resultType", "ttlMs", "cacheScope")
		case p.server == modern:
			w.has(read, `"ttlMs":60000`, `"cacheScope":"public"`)
		default:
			w.has(read, `"resultType":"complete"`, `"ttlMs":0`, `"cacheScope":"private"`)
		}
		if p.host == modern {
			w.has(list, `"resultType":"complete"`, `"ttlMs":0`, `"cacheScope":"private"`)
		}
		equal(w, strings.Contains(journal.Received("resources/read")[0], metaPrefix+"protocolVersion"), p.server == modern)
		equal(w, w.codeOf(h.request("resources/read", object{"uri": "test:///items/missing"})), map[string]int{legacy: -32002, modern: -32602}[p.host])
		equal(w, w.codeOf(h.call("mcp_s_nothing", nil)), -32602)
		equal(w, w.codeOf(h.call("nothing", nil)), -32602)
		equal(w, w.codeOf(h.request("no/such", nil)), -32601)
	})
}

func TestALegacyHostGetsStructuredContentAsAnObject(t *testing.T) {
	w := newWorld(t)
	w.one(testserver.Config{Era: "modern", Tools: []json.RawMessage{json.RawMessage(`{"name":"numbers","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}}`)}}, nil)
	h := w.serve(legacy, nil, "--server", "s")
	w.has(h.request("tools/list", nil).line, `"outputSchema":{"type":"object","properties":{"result":{"type":"array"}},"required":["result"]}`)
	equal(w, string(h.call("raw", object{"result": `{"resultType":"complete","content":[],"structuredContent":[1]}`}).Result), `{"content":[],"structuredContent":{"result":[1]}}`)
}

func TestEveryRevisionIsSpokenOnBothSides(t *testing.T) {
	for _, version := range []string{"2024-11-05", "2025-03-26", "2025-06-18", legacy, modern} {
		t.Run(version, func(t *testing.T) {
			w := newWorld(t)
			journal := w.one(testserver.Config{}, nil)
			h := w.serve(version, nil)
			w.has(h.hello.line, version)
			equal(w, h.text("mcp_s_echo", object{"text": "hi"}), "hi")
			w.has(strings.Join(append(journal.Received("initialize"), journal.Received("tools/call")...), ""), `rotocolVersion":"`+version)
			equal(w, len(journal.Received("initialize")) == 0, version == modern)
		})
	}
}

func TestUnknownRevisions(t *testing.T) {
	w := newWorld(t)
	h := w.serve("1999-01-01", nil)
	w.has(h.hello.line, `"protocolVersion":"`+legacy)
	refusal := h.request("tools/list", object{"_meta": object{metaPrefix + "protocolVersion": "2099-01-01", metaPrefix + "clientCapabilities": object{}}})
	equal(w, w.codeOf(refusal), -32022)
	w.has(refusal.line, modern, `"requested":"2099-01-01"`)
}

func TestBatchesBelongToOneRevision(t *testing.T) {
	w := newWorld(t)
	w.one(testserver.Config{}, nil)
	const batch = `[{"jsonrpc":"2.0","id":"a","method":"ping"},{"jsonrpc":"2.0","method":"notifications/x"},{"jsonrpc":"2.0","id":"b","method":"tools/call","params":{"name":"mcp_s_echo","arguments":{"text":"batched"}}}]`
	h := w.serve("2025-03-26", nil)
	h.line(batch)
	answers := decode[[]frame](w, []byte(h.take("the batch's answer", func(f frame) bool { return f.line[0] == '[' }).line))
	equal(w, len(answers), 2)
	equal(w, w.textOf(answers[1]), "batched")
	h = w.serve(legacy, nil)
	h.line(batch)
	equal(w, w.codeOf(h.response("null")), -32600)
}
