//go:build unix

package store

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	pathVariable = "STORE_TEST_PATH"
	// With this set, no file can hold a whole ballast, as on a full disk.
	fullVariable = "STORE_TEST_FULL"
	ballastSize  = 256 << 10
)

type counter struct {
	Count   int
	Ballast string
}

func advance(c *counter) error {
	c.Count, c.Ballast = c.Count+1, strings.Repeat("x", ballastSize)
	return nil
}

// TestMain makes the process a writer, which prints a line after each update, if it was started as one.
func TestMain(m *testing.M) {
	path := os.Getenv(pathVariable)
	if path == "" {
		os.Exit(m.Run())
	}
	var err error
	if os.Getenv(fullVariable) != "" {
		err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: ballastSize / 2, Max: ballastSize / 2})
	}
	for i := 0; i < 1000 && err == nil; i++ {
		err = Update(context.Background(), path, 1, advance)
		fmt.Println(err)
	}
}

func writer(t *testing.T, path string, env ...string) *exec.Cmd {
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(env, pathVariable+"="+path, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func wantNoCopies(t *testing.T, path string) {
	t.Helper()
	if copies, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*.tmp")); len(copies) > 0 {
		t.Errorf("copies are left: %v", copies)
	}
}

func TestKillAtAnyMomentLeavesStateWholeAndUnlocked(t *testing.T) {
	path, random := filepath.Join(t.TempDir(), "state.json"), rand.New(rand.NewPCG(1, 2))
	for round := range 25 {
		cmd := writer(t, path)
		output, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		// The first update tells how long one takes, so that the kill falls anywhere in the next.
		started := time.Now()
		line, _ := bufio.NewReader(output).ReadString('\n')
		time.Sleep(time.Duration(random.Float64() * float64(time.Since(started))))
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // reports the kill
		if state, err := Load[counter](path, 1); line != "<nil>\n" || state.Count <= round || len(state.Ballast) != ballastSize {
			t.Fatalf("round %d: the writer said %q, and the count is %d: %v", round, line, state.Count, err)
		}
	}
	check(t, Update(t.Context(), path, 1, advance))
	wantNoCopies(t, path)
}

func TestAFullDiskLeavesStateWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	check(t, Update(t.Context(), path, 1, advance))
	before := read(t, path)
	if output, _ := writer(t, path, fullVariable+"=1").Output(); !strings.Contains(string(output), "write "+path) {
		t.Errorf("the writer said %q", output)
	}
	if read(t, path) != before {
		t.Error("the state changed")
	}
	wantNoCopies(t, path)
}

func TestStateIsPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kitbag", "state.json")
	check(t, Update(t.Context(), path, 1, increment))
	check(t, os.Chmod(path, 0o644))
	check(t, Update(t.Context(), path, 1, increment))
	for name, want := range map[string]os.FileMode{path: 0o600, path + ".lock": 0o600, filepath.Dir(path): 0o700} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is not %v: %v", name, want, err)
		}
	}
}
