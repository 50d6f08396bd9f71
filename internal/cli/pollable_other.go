//go:build !linux

package cli

import "io"

// pollable leaves the input as it is: macOS does not report the end of a named
// pipe to a poller, and Windows cannot poll an inherited one.
func pollable(in io.Reader, _ ...io.Writer) (reader io.Reader, restore func()) {
	return in, func() {}
}
