package gateway_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kitbag/kitbag/internal/access"
	"github.com/kitbag/kitbag/internal/gateway"
	"github.com/kitbag/kitbag/internal/testserver"
	"github.com/kitbag/kitbag/internal/wire"
)

func twoCallers(t *testing.T) (alice, bob teammate) {
	g := startTeam(t, gateway.ServerOptions{}, nil)
	return g.join("alice", access.Grant{}), g.join("bob", access.Grant{})
}

func TestAnotherCallersSessionIdOpensNothing(t *testing.T) {
	alice, bob := twoCallers(t)
	alice = alice.inSession()
	alice.call("mcp_own_count", nil).says(`"text":"1"`)

	bob.inSession()
	bob = bob.with(wire.HeaderSession, alice.header.Get(wire.HeaderSession))
	bob.call("mcp_own_count", nil).is(http.StatusNotFound, "Session not found")
	bob.at("/mcp/servers/own").call("count", nil).is(http.StatusNotFound, "Session not found")
	bob.send(http.MethodGet, "").is(http.StatusNotFound, "Session not found")
	bob.send(http.MethodDelete, "").is(http.StatusNotFound, "Session not found")
	alice.with("Authorization", "").call("mcp_own_count", nil).is(http.StatusUnauthorized, "")

	alice.call("mcp_own_count", nil).says(`"text":"2"`)
}

func TestTheSameSessionLabelKeepsCallersApart(t *testing.T) {
	alice, bob := twoCallers(t)
	for _, label := range []string{"", "work"} {
		alice, bob := alice.with("Kitbag-Session", label), bob.with("Kitbag-Session", label)
		alice.call("mcp_own_count", nil).says(`"text":"1"`)
		bob.call("mcp_own_count", nil).says(`"text":"1"`)
		bob.send(http.MethodDelete, "").all()
		alice.call("mcp_own_count", nil).says(`"text":"2"`)
	}
}

func TestAnotherCallerCannotResumeAParkedCall(t *testing.T) {
	alice, bob := twoCallers(t)
	for _, tool := range []string{"mcp_own_ask", "mcp_pooled_ask"} {
		params := members{"name": tool, "arguments": members{"method": "elicitation/create", "text": "Proceed?"}}
		parked := alice.request("tools/call", params).says("input_required").result()
		answer := func(action string) members {
			params["requestState"] = parked.Text("requestState")
			params["inputResponses"] = members{parked.Object("inputRequests")[0].Name: members{"action": action}}
			return params
		}
		bob.request("tools/call", answer("accept")).says("requestState is unknown")
		alice.request("tools/call", answer("decline")).says("decline")
	}
	if calls := alice.journal.Received("tools/call"); len(calls) != 2 {
		t.Errorf("the servers got %q", calls)
	}
}

func TestAnotherCallerCannotAnswerOrCancelALegacyCall(t *testing.T) {
	alice, bob := twoCallers(t)
	alice, bob = alice.inSession(), bob.inSession()
	asking := alice.call("mcp_pooled_ask", members{"method": "elicitation/create", "text": "Proceed?"}).await("Proceed?")
	answer := func(action string) string { return `{"jsonrpc":"2.0","id":1,"result":{"action":"` + action + `"}}` }
	for _, message := range []string{answer("accept"), `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`} {
		bob.send(http.MethodPost, message).is(http.StatusAccepted, "")
		bob.with(wire.HeaderSession, alice.header.Get(wire.HeaderSession)).send(http.MethodPost, message).is(http.StatusNotFound, "")
	}
	alice.send(http.MethodPost, answer("decline")).is(http.StatusAccepted, "")
	asking.says("decline").lacks("accept")
}

func TestAnotherCallerCannotReadAStoredResult(t *testing.T) {
	g := startTeam(t, gateway.ServerOptions{}, members{"wordy": testserver.Config{}.Entry(members{"maxOutput": 1000, "shared": true})})
	alice, bob := g.join("alice", access.Grant{}), g.join("bob", access.Grant{})
	cut := alice.call("mcp_wordy_big", members{"text": "private ", "n": 1000}).says("read_result").all()
	handle := members{"handle": regexp.MustCompile(`r-[a-z2-7]{10}`).FindString(cut)}
	bob.call("read_result", handle).says("not_found").lacks("private")
	alice.call("read_result", handle).says("private")
}

func TestAnotherCallerCannotReachATask(t *testing.T) {
	remote := httptest.NewServer(testserver.Config{Era: "legacy"}.Handler())
	t.Cleanup(remote.Close)
	g := startTeam(t, gateway.ServerOptions{}, members{"remote": members{"type": "http", "url": remote.URL + "/mcp"}})
	alice, bob := g.join("alice", access.Grant{}), g.join("bob", access.Grant{})
	for _, path := range []string{"/mcp/servers/pooled", "/mcp/servers/remote"} {
		alice, bob := alice.at(path).inSession(), bob.at(path).inSession()
		alice.call("raw", members{"result": `{"task":{"taskId":"hers"}}`}).says("hers")
		bob.call("raw", members{"result": `{"resultType":"task","taskId":"his"}`}).says("his")
		for _, method := range []string{"tasks/get", "tasks/result", "tasks/update", "tasks/cancel"} {
			bob.request(method, members{"taskId": "hers"}).says("no such task")
		}
		bob.request("tasks/get", members{"taskId": "his", "taskid": "hers"}).lacks("working")
		bob.request("tasks/list", nil).says("not listed")
		alice.request("tasks/get", members{"taskId": "hers"}).says("working")
		bob.request("tasks/get", members{"taskId": "his"}).says("working")
	}
}

func TestNotificationsReachOnlyTheCallerTheyAreFor(t *testing.T) {
	alice, bob := twoCallers(t)
	listening := bob.request("subscriptions/listen", members{"notifications": members{"toolsListChanged": true}}).await("acknowledged")
	alice, legacyBob := alice.inSession(), bob.inSession()
	hers, his := alice.send(http.MethodGet, ""), legacyBob.send(http.MethodGet, "")
	withProgress := func(m teammate, text string, steps int) *reply {
		return m.request("tools/call", members{"name": "mcp_pooled_progress", "arguments": members{"n": steps, "ms": 5, "text": text}, "_meta": members{"progressToken": 1}})
	}
	busy := withProgress(legacyBob, "his", 100000).await("notifications/progress")

	withProgress(alice, "private", 3).says("notifications/progress")
	alice.call("mcp_own_log", members{"text": "private"}).says("notifications/message")
	alice.call("mcp_pooled_log", members{"text": "private"}).says("result")
	alice.call("mcp_pooled_ask", members{"method": "elicitation/create", "text": "private"}).says("result")
	// A line that follows the answer could seem to belong to the one call still in flight.
	const afterwards = `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"private"}}` + "\n"
	alice.call("mcp_pooled_write", members{"text": `{"jsonrpc":"2.0","id":@ID@,"result":{"content":[]}}` + "\n" + strings.Repeat(afterwards, 2000)}).says("result")
	uri := members{"uri": "test://pooled/items/private"}
	alice = alice.at("/mcp/servers/pooled").with(wire.HeaderSession, "").inSession()
	updates, alone := alice.send(http.MethodGet, ""), bob.at("/mcp/servers/pooled").inSession()
	eavesdropping := alone.send(http.MethodGet, "")
	alone.call("echo", nil).says("result")
	alice.request("resources/subscribe", uri).says("result")
	alice.call("touch", uri).says("touched")
	updates.await("private")

	// Everybody hears of this, and by then of all that went before.
	alice.call("add_tool", members{"name": "last", "n": 1}).says("added")
	hers.await("list_changed")
	for _, stream := range []*reply{listening.await("list_changed"), his.await("list_changed"), eavesdropping.await("list_changed"), busy} {
		if heard := stream.soFar(); strings.Contains(heard, "private") {
			t.Errorf("the other caller heard %s", regexp.MustCompile(`.*private.*`).FindString(heard))
		}
	}
}

func TestACallersTokenNeverTravelsUpstream(t *testing.T) {
	var requests atomic.Int32
	upstream := testserver.Config{}.Handler()
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Header.Get("Authorization") != "Bearer operator" || r.Header.Get("Cookie") != "" {
			t.Errorf("the server got %v", r.Header)
		}
		upstream.ServeHTTP(w, r)
	}))
	t.Cleanup(remote.Close)
	g := startTeam(t, gateway.ServerOptions{}, members{"remote": members{"type": "http", "url": remote.URL + "/mcp", "headers": members{"Authorization": "Bearer operator"}}})
	alice := g.join("alice", access.Grant{}).with("Cookie", "a=b")
	alice.call("mcp_remote_mirror", nil).says("mirror").lacks("kitbag_")
	alice.at("/mcp/servers/remote").inSession().call("mirror", nil).says("mirror").lacks("kitbag_")
	if requests.Load() == 0 {
		t.Error("the server was not reached")
	}
}

func TestAGrantHoldsOnEveryRoute(t *testing.T) {
	g := startTeam(t, gateway.ServerOptions{}, nil)
	narrow := g.join("narrow", access.Grant{Tools: []string{"own.echo"}})
	reader := g.join("reader", access.Grant{Servers: []string{"own"}, ReadOnly: true})
	for _, m := range []teammate{narrow, reader} {
		m.call("mcp_own_echo", members{"text": "hello"}).says("hello")
		m.request("tools/list", nil).says("mcp_own_echo").lacks("mcp_own_count").lacks("pooled")
		m.call("list_servers", nil).says("own").lacks("pooled")
		m.call("search_tools", members{"query": "counts its calls"}).lacks("Counts its calls")
		m.call("mcp_own_count", nil).lacks(`"text":"1"`)
		m.call("mcp_pooled_echo", nil).says("Unknown tool")
		m.call("skill_mcp", members{"mcp_name": "pooled", "tool_name": "echo"}).says("not_found")
		m.at("/mcp/servers/own").call("count", nil).lacks(`"text":"1"`)
		m.at("/mcp/servers/own").request("custom/write", nil).says("permission_denied")
		m.at("/mcp/servers/pooled").call("echo", nil).is(http.StatusNotFound, "no server with the id")
	}
	if calls := g.journal.Received("tools/call"); len(calls) != 2 {
		t.Errorf("the servers got %q", calls)
	}

	reader.request("resources/read", members{"uri": "test://readme"}).says("contents")
	for _, m := range []teammate{narrow, narrow.at("/mcp/servers/own")} {
		m.request("resources/list", nil).lacks("readme")
		m.request("prompts/list", nil).lacks("greet")
		m.request("resources/read", members{"uri": "test://readme"}).lacks("contents")
		m.request("prompts/get", members{"name": "greet"}).lacks("greets")
		m.inSession().request("resources/subscribe", members{"uri": "test://readme"}).says("error")
	}
}

func TestADeniedServersRouteLooksLikeAMissingOnes(t *testing.T) {
	g := startTeam(t, gateway.ServerOptions{}, members{"denied": testserver.Config{}.Entry(nil)})
	g.join("alice", access.Grant{}).at("/mcp/servers/denied").call("echo", nil).is(http.StatusNotFound, "no server with the id")
}

func TestRevokingATokenEndsItsCallsStreamsAndServers(t *testing.T) {
	alice, bob := twoCallers(t)
	bob.call("mcp_own_count", nil).says(`"text":"1"`)
	alice = alice.inSession()
	stream, sleeping := alice.send(http.MethodGet, ""), alice.callLater("mcp_own_sleep", members{"ms": 600000, "text": "woke"})
	alice.until("the call runs", func() bool { return len(alice.journal.Received("tools/call")) == 2 })

	alice.must(alice.tokens.Revoke(t.Context(), "alice"))
	alice.call("mcp_own_count", nil).is(http.StatusUnauthorized, "revoked")
	stream.all()
	(<-sleeping).lacks("woke")
	alice.until("only the other caller's server runs", func() bool { return len(alice.journal.Running()) == 1 })
	bob.call("mcp_own_count", nil).says(`"text":"2"`)

	successor := alice.join("alice", access.Grant{}).with(wire.HeaderSession, alice.header.Get(wire.HeaderSession))
	successor.call("mcp_own_count", nil).is(http.StatusNotFound, "Session not found")
}
