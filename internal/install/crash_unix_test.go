//go:build unix

package install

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

	"github.com/kitbag/kitbag/internal/config"
)

const (
	rootVariable = "INSTALL_TEST_ROOT"
	jobVariable  = "INSTALL_TEST_JOB"
	// fileLimit is more than the records take, and less than the host's file in the test of a failing write.
	fileLimit = 64 << 10
)

func init() { childMains = append(childMains, runJob) }

// runJob installs and uninstalls for ever, or does one of them while no large file can be written.
func runJob() {
	job := os.Getenv(jobVariable)
	if job == "" {
		return
	}
	exitOn := func(_ *Report, err error) {
		if err != nil {
			fmt.Println(err)
			os.Exit(2)
		}
	}
	ctx, opt := context.Background(), withSources(Options{Host: "gemini", Adopt: true}, sourcesIn(os.Getenv(rootVariable)))
	for job == "loop" {
		exitOn(Install(ctx, opt))
		exitOn(Uninstall(ctx, opt))
		fmt.Println("done once")
	}
	exitOn(nil, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: fileLimit, Max: fileLimit}))
	if job == "install" {
		exitOn(Install(ctx, opt))
	} else {
		exitOn(Uninstall(ctx, opt))
	}
	os.Exit(0)
}

func (m *machine) job(name string) *exec.Cmd {
	self, err := os.Executable()
	m.check(err)
	cmd := exec.Command(self)
	cmd.Env = append(m.sources.Env.List(), rootVariable+"="+m.root, jobVariable+"="+name)
	return cmd
}

func TestKillAtAnyMomentLeavesFilesAndRecordsWhole(t *testing.T) {
	m := newMachine(t)
	file := m.userFile("gemini")
	m.write(file, hostFiles["gemini"][0])
	before, random := m.read(file), rand.New(rand.NewPCG(1, 2))
	for range 15 {
		cmd := m.job("loop")
		output, err := cmd.StdoutPipe()
		m.check(err)
		m.check(cmd.Start())
		// The first round tells how long one takes, so that the kill falls anywhere in the next.
		started := time.Now()
		line, _ := bufio.NewReader(output).ReadString('\n')
		time.Sleep(time.Duration(random.Float64() * float64(time.Since(started))))
		_ = cmd.Process.Kill() // If it has ended already, line says why.
		if err := cmd.Wait(); line != "done once\n" {
			t.Fatalf("%s%v", line, err)
		}

		if s := m.server("my db"); s.Command == "/opt/kitbag" || s.Env == nil {
			t.Fatalf("the definition is lost:\n%s", m.read(file))
		}
		m.uninstall(Options{Host: "gemini"})
		if m.read(file) != before {
			t.Fatalf("got\n%s\nwant\n%s", m.read(file), before)
		}
		m.wantNoRecords()
	}
}

func TestAFailingWriteChangesNothing(t *testing.T) {
	m := newMachine(t)
	m.write(m.userFile("gemini"), hostFiles["gemini"][0]+"// "+strings.Repeat("x", fileLimit))
	fails := func(job string) {
		t.Helper()
		before := m.tree()
		if output, err := m.job(job).Output(); err == nil || !strings.Contains(string(output), "settings.json") {
			t.Errorf("%s: %v, %s", job, err, output)
		}
		m.wantTree(before)
	}
	original := m.tree()
	fails("install")
	m.wantNoRecords()

	m.install(Options{Host: "gemini"})
	fails("install") // this time at the stub
	if adoptions, err := config.Adoptions(m.sources.Dirs); len(adoptions) > 0 || err != nil {
		t.Errorf("adopted all the same: %v, %v", adoptions, err)
	}

	m.install(Options{Host: "gemini", Adopt: true})
	fails("uninstall")
	m.uninstall(Options{Host: "gemini"})
	m.wantTree(original)
}

func TestEditsKeepSymlinksAndPermissions(t *testing.T) {
	m := newMachine(t)
	m.write("dotfiles/claude.json", "{}")
	m.check(os.Chmod(m.path("dotfiles/claude.json"), 0o640))
	m.check(os.Symlink(filepath.Join("..", "dotfiles", "claude.json"), m.path("home/.claude.json")))
	m.check(os.MkdirAll(m.path("home/.cursor"), 0o700))
	m.check(os.Symlink(m.path("dotfiles/not-yet.json"), m.path("home/.cursor/mcp.json")))
	before := m.tree()

	m.install(Options{Host: "claude"})
	m.install(Options{Host: "cursor"})
	if info, err := os.Stat(m.path("dotfiles/claude.json")); err != nil || info.Mode() != 0o640 || m.get("dotfiles/claude.json", "mcpServers", "kitbag") == nil {
		t.Errorf("the link's target was not edited as it is:%s", m.tree())
	}
	m.uninstall(Options{Host: "claude"})
	m.uninstall(Options{Host: "cursor"})
	m.wantTree(before)

	m.check(os.Chmod(m.path("dotfiles/claude.json"), 0o444))
	_, err := m.tryInstall(Options{Host: "claude"})
	m.wantError(err, "read-only")
	m.wantNoRecords()
}
