package cli

import (
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// blockingSockets are what a Node host gives its server as stdin.
func blockingSockets(t *testing.T) (ours, theirs *os.File) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs = os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
	t.Cleanup(func() {
		ours.Close()
		theirs.Close()
	})
	return ours, theirs
}

func blocks(t *testing.T, file *os.File) bool {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if err != nil {
		t.Fatal(err)
	}
	return flags&unix.O_NONBLOCK == 0
}

func TestServeLeavesItsInputBlockingAsItFoundIt(t *testing.T) {
	stdin, host := blockingSockets(t)
	in, restore := pollable(stdin, io.Discard)
	if blocks(t, stdin) {
		t.Error("the input is not polled")
	}
	go func() {
		_, _ = host.WriteString("request")
		host.Close()
	}()
	if got, err := io.ReadAll(in); string(got) != "request" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
	if restore(); !blocks(t, stdin) {
		t.Error("the input was left non-blocking")
	}
}

func TestASocketThatIsAlsoTheOutputKeepsBlocking(t *testing.T) {
	socket, _ := blockingSockets(t)
	_, restore := pollable(socket, socket)
	defer restore()
	if !blocks(t, socket) {
		t.Error("a large answer would fail with EAGAIN")
	}
}
