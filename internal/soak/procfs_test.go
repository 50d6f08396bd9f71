//go:build linux

package soak

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/kitbag/kitbag/internal/testserver"
)

func openDescriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(entries)
}

// children returns our own processes: servers, watchdogs and zombies.
func children() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && isChild(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func isChild(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", os.Getpid()))
}

// stdioServer returns the first of pids that is one of our stdio servers, or
// nil. The handle is taken before the check, so it cannot be a stranger's.
func stdioServer(pids []int) *os.Process {
	for _, pid := range pids {
		process, err := os.FindProcess(pid)
		if err != nil {
			continue
		}
		if isChild(pid) && isStdioServer(pid) {
			return process
		}
		_ = process.Release()
	}
	return nil
}

func isStdioServer(pid int) bool {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return bytes.Contains(environment, []byte(testserver.Variable+"="))
}

func atMost(got, limit int) error {
	if got > limit {
		return fmt.Errorf("%d too many", got-limit)
	}
	return nil
}
