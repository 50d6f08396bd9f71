//go:build unix

package cli

import (
	"bufio"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/kitbag/kitbag/internal/testserver"
	"github.com/kitbag/kitbag/internal/wire"
)

// operatorHome is a home folder whose mcp.json has the server "demo".
type operatorHome struct {
	*testing.T
	dir string
}

func newOperatorHome(t *testing.T) operatorHome {
	t.Parallel()
	h := operatorHome{t, t.TempDir()}
	h.write("mcp.json", wire.Marshal(map[string]any{"mcpServers": map[string]any{
		"demo": map[string]any{"command": "testserver", "env": testserver.Config{}.Env()},
	}}))
	return h
}

func (h operatorHome) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h operatorHome) write(name string, data []byte) {
	h.must(os.WriteFile(filepath.Join(h.dir, name), data, 0o600))
}

func (h operatorHome) kitbag(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.Context(), "kitbag", append([]string{"--config", "mcp.json"}, args...)...)
	cmd.Dir, cmd.Env = h.dir, []string{"HOME=" + h.dir, "PATH=" + os.Getenv("PATH"), "KITBAG_CREDENTIALS=file", "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func (h operatorHome) expectAudit(caller, tool string) {
	h.Helper()
	text, err := os.ReadFile(filepath.Join(h.dir, "audit.jsonl"))
	h.must(err)
	entry := wire.Fields(text)
	if !strings.HasPrefix(entry.Text("caller"), caller) || entry.Text("server") != "demo" || entry.Text("tool") != tool ||
		entry.Text("outcome") != "ok" || entry.Text("request_id") == "" || entry.Has("arguments") {
		h.Errorf("the audit log is %s", text)
	}
}

// certify writes a certificate for loopback, and returns a client that trusts it.
func (h operatorHome) certify() *http.Client {
	donor := httptest.NewUnstartedServer(nil)
	donor.EnableHTTP2 = true
	donor.StartTLS()
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	h.must(err)
	h.write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	h.write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	return donor.Client()
}

func TestGatewayServesTLSWithATokenAndDrainsOnSIGTERM(t *testing.T) {
	h := newOperatorHome(t)
	trusting := h.certify()
	serve := h.kitbag("serve", "--http", "0", "--metrics", "0", "--tls-cert", "cert.pem", "--tls-key", "key.pem", "--audit-log", "audit.jsonl", "--log-format", "json")
	stderr, err := serve.StderrPipe()
	h.must(err)
	h.must(serve.Start())
	urls := map[string]string{}
	for lines := bufio.NewScanner(stderr); urls["serving"] == ""; {
		var line struct{ Msg, URL string }
		if !lines.Scan() || json.Unmarshal(lines.Bytes(), &line) != nil {
			t.Fatalf("the log has %q", lines.Text())
		}
		urls[line.Msg] = line.URL
	}

	secret, err := h.kitbag("token", "create", "alice").Output() // after the start
	h.must(err)
	bearer := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: strings.TrimSpace(string(secret))})
	transport := &mcp.StreamableClientTransport{Endpoint: urls["serving"], HTTPClient: &http.Client{Transport: &oauth2.Transport{Source: bearer, Base: trusting.Transport}}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	h.must(err)
	defer session.Close()
	answered := make(chan error, 1)
	go func() {
		_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "mcp_demo_sleep", Arguments: map[string]int{"ms": 1500}})
		answered <- err
	}()

	for metrics := ""; !strings.Contains(metrics, "\nkitbag_requests_in_flight 1\n") && len(answered) == 0; {
		response, err := http.Get(urls["serving metrics"])
		h.must(err)
		body, _ := io.ReadAll(response.Body)
		h.must(response.Body.Close())
		if metrics = string(body); !strings.Contains(metrics, "\nkitbag_sessions 1\n") {
			t.Fatal(metrics)
		}
		time.Sleep(20 * time.Millisecond)
	}
	h.must(serve.Process.Signal(syscall.SIGTERM))
	h.must(<-answered)
	h.must(serve.Wait())
	h.expectAudit("token:alice:", "sleep")
}

func TestScopesMayBeTypedWithSpaces(t *testing.T) {
	h := newOperatorHome(t)
	provider := &oidctest.Server{}
	issuer := httptest.NewUnstartedServer(provider)
	provider.SetIssuer("http://" + issuer.Listener.Addr().String())
	issuer.Start()
	defer issuer.Close()
	serve := h.kitbag("serve", "--http", "0", "--log-format", "json", "--oidc-issuer", issuer.URL, "--oidc-scope", "mcp team, ops")
	stderr, err := serve.StderrPipe()
	h.must(err)
	h.must(serve.Start())
	var serving struct{ Address string }
	h.must(json.NewDecoder(stderr).Decode(&serving))
	response, err := http.Get("http://" + serving.Address + "/.well-known/oauth-protected-resource")
	h.must(err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), `["mcp","team","ops"]`) {
		t.Errorf("%s", body)
	}
	h.must(serve.Process.Signal(syscall.SIGTERM))
	h.must(serve.Wait())
}

func TestAuditLogAlsoWorksOverStdio(t *testing.T) {
	h := newOperatorHome(t)
	transport := &mcp.CommandTransport{Command: h.kitbag("serve", "--audit-log", "audit.jsonl")}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	h.must(err)
	defer session.Close()
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "mcp_demo_echo", Arguments: map[string]string{"text": "private"}})
	h.must(err)
	h.expectAudit("local", "echo")
}
