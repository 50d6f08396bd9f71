package gateway_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/gateway"
	"github.com/kitbag/kitbag/internal/inventory"
	"github.com/kitbag/kitbag/internal/testserver"
	"github.com/kitbag/kitbag/internal/wire"
)

// BenchmarkStdioCall makes a call through the gateway and the engine to a real
// process. The time includes that server's; allocations and profiles do not.
func BenchmarkStdioCall(b *testing.B) {
	const modernMeta = `,"_meta":{"` + wire.MetaVersion + `":"` + wire.Modern + `","` + wire.MetaClientInfo + `":{"name":"bench","version":"1"},"` + wire.MetaCapabilities + `":{}}`
	for _, host := range []struct{ era, meta string }{{"legacy", ""}, {"modern", modernMeta}} {
		for _, serverEra := range []string{"legacy", "modern"} {
			b.Run(host.era+" host, "+serverEra+" server", func(b *testing.B) {
				requests, answers := serveForBenchmark(b, testserver.Config{Era: serverEra})
				if host.meta == "" {
					fmt.Fprintln(requests, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`)
					answers.Scan()
				}
				request := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"mcp_one_echo","arguments":{"text":"marco"}` + host.meta + "}}\n")
				call := func() {
					if _, err := requests.Write(request); err != nil || !answers.Scan() || !bytes.Contains(answers.Bytes(), []byte("marco")) {
						b.Fatalf("got %s, %v", answers.Bytes(), err)
					}
				}
				call() // It starts the server.
				b.ReportAllocs()
				for b.Loop() {
					call()
				}
			})
		}
	}
}

func serveForBenchmark(b *testing.B, server testserver.Config) (requests io.Writer, answers *bufio.Scanner) {
	home := b.TempDir()
	file := filepath.Join(home, "mcp.json")
	if err := os.WriteFile(file, fmt.Appendf(nil, `{"mcpServers":{"one":%s}}`, wire.Marshal(server.Entry(nil))), 0o600); err != nil {
		b.Fatal(err)
	}
	env := config.Env{"HOME": home, "USERPROFILE": home, "KITBAG_CREDENTIALS": "file"}
	runtime, err := engine.Open(engine.Options{Sources: inventory.Options{Dir: home, Env: env, ConfigFiles: []string{file}, Serving: true}})
	if err != nil {
		b.Fatal(err)
	}
	in, hostOut := io.Pipe()
	hostIn, out := io.Pipe()
	ended := make(chan error)
	go func() { ended <- gateway.New(runtime, gateway.Options{}).ServeStdio(b.Context(), in, out) }()
	b.Cleanup(func() {
		hostOut.Close()
		hostIn.Close()
		if err := <-ended; err != nil {
			b.Error(err)
		}
		runtime.Close()
	})
	return hostOut, bufio.NewScanner(hostIn)
}
