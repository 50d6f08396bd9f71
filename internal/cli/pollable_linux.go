package cli

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// pollable returns a reader of a pipe or socket that waits in the runtime's
// poller, so that a request is served by the thread that read it. Any other
// input is returned as it is. Other processes may share the blocking mode, so
// restore puts it back.
func pollable(in io.Reader, outputs ...io.Writer) (reader io.Reader, restore func()) {
	file, ok := in.(*os.File)
	if !ok || !isOwnStream(file, outputs) {
		return in, func() {}
	}
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_NONBLOCK != 0 {
		return in, func() {}
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return in, func() {}
	}
	_ = unix.SetNonblock(fd, true) // Without it the copy is only slower.
	polled := os.NewFile(uintptr(fd), file.Name())
	return polled, func() {
		polled.Close()
		_ = unix.SetNonblock(int(file.Fd()), false)
	}
}

// isOwnStream reports whether file is a pipe or a socket that no output shares.
// Under inetd or socat one socket is both, and its writes must go on blocking.
func isOwnStream(file *os.File, outputs []io.Writer) bool {
	info, err := file.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return false
	}
	for _, output := range outputs {
		if other, ok := output.(*os.File); ok {
			if otherInfo, err := other.Stat(); err == nil && os.SameFile(info, otherInfo) {
				return false
			}
		}
	}
	return true
}
