package gateway_test

import (
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kitbag/kitbag/internal/access"
	"github.com/kitbag/kitbag/internal/gateway"
	"github.com/kitbag/kitbag/internal/testserver"
)

func TestACallThatItsSessionsEndCutsShortHasAnUnknownOutcome(t *testing.T) {
	g := startTeam(t, gateway.ServerOptions{}, nil)
	ann := g.join("ann", access.Grant{}).with("Kitbag-Session", "work")
	call := ann.callLater("mcp_pooled_sleep", members{"ms": 60_000})
	g.until("the call runs", func() bool { return len(g.journal.Received("tools/call")) == 1 })
	ann.send(http.MethodDelete, "").is(http.StatusNoContent, "")
	if answer := (<-call).all(); !strings.Contains(answer, "outcome_unknown") {
		t.Errorf("got %s", answer)
	}
}

func TestAQuestionOfACallWhoseConnectionIsLostComesOnTheHostsOwnStream(t *testing.T) {
	journal := testserver.Journal(filepath.Join(t.TempDir(), "journal"))
	g := startTeam(t, gateway.ServerOptions{}, members{"slow": testserver.Config{Era: "legacy", Journal: journal, StartDelay: 2 * time.Second}.Entry(nil)})
	ann := g.join("ann", access.Grant{}).inSession()
	stream := ann.send(http.MethodGet, "")
	ann, body := ann.frame("tools/call", members{"name": "mcp_slow_ask", "arguments": members{"method": "elicitation/create", "text": "still there?"}})
	call, err := http.NewRequest(http.MethodPost, g.origin+ann.path, strings.NewReader(body))
	g.must(err)
	call.Header = ann.with("Content-Type", "application/json").header
	conn, err := net.Dial("tcp", call.Host)
	g.must(err)
	g.must(call.Write(conn))
	g.until("the server starts", func() bool { return len(journal.Starts()) == 1 })
	g.must(conn.Close())
	stream.await("still there?")
}
