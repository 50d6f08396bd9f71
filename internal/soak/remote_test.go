//go:build linux

package soak

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/kitbag/kitbag/internal/testserver"
)

const remoteVariable = "SOAK_REMOTE"

// remoteMain turns the process into an HTTP server if it was started as one. It
// serves the socket that it inherits, until its input ends.
func remoteMain() {
	var config testserver.Config
	if json.Unmarshal([]byte(os.Getenv(remoteVariable)), &config) != nil {
		return
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		panic(err)
	}
	go func() { panic(http.Serve(listener, config.Handler())) }()
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// remote is an HTTP server's process, behind a relay whose connections can be cut.
type remote struct {
	t           *testing.T
	config      testserver.Config
	front, back net.Listener
	socket      *os.File // of back, which outlives each process
	wires       wires
	relays      sync.WaitGroup
	cmd         *exec.Cmd
}

func startRemote(t *testing.T, config testserver.Config) *remote {
	r := &remote{t: t, config: config, front: listen(t), back: listen(t)}
	var err error
	r.socket, err = r.back.(*net.TCPListener).File()
	check(t, err)
	r.start()
	r.relays.Go(func() {
		for {
			client, err := r.front.Accept()
			if err != nil {
				return
			}
			r.relays.Go(func() { r.relay(r.wires.add(client)) })
		}
	})
	return r
}

func (r *remote) start() {
	r.cmd = exec.Command(r.config.Command())
	r.cmd.Env, r.cmd.ExtraFiles, r.cmd.Stderr = []string{remoteVariable + "=" + string(encode(r.config))}, []*os.File{r.socket}, os.Stderr
	_, err := r.cmd.StdinPipe()
	check(r.t, err)
	check(r.t, r.cmd.Start())
}

func (r *remote) kill() {
	_ = r.cmd.Process.Kill()
	_ = r.cmd.Wait() // reports the kill
}

func (r *remote) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", r.back.Addr().String())
	if err != nil {
		return
	}
	r.relays.Go(func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	})
	_, _ = io.Copy(client, struct{ io.Reader }{server}) // A splice would keep pipes in a pool.
}

func (r *remote) close() {
	r.front.Close()
	r.kill()
	r.back.Close()
	r.socket.Close()
	r.wires.cut()
	r.relays.Wait()
}

// wires are open connections that can be cut all at once.
type wires struct{ open sync.Map }

type wire struct {
	net.Conn
	of *wires
}

func (w *wires) add(conn net.Conn) net.Conn {
	w.open.Store(conn, nil)
	return wire{conn, w}
}

func (w wire) Close() error {
	w.of.open.Delete(w.Conn)
	return w.Conn.Close()
}

func (w *wires) cut() {
	for conn := range w.open.Range {
		wire{conn.(net.Conn), w}.Close()
	}
}
