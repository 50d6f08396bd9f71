// Package cli is kitbag's command line: commands, output and exit codes.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
)

// process is all that one run takes from the operating system.
type process struct {
	args           []string
	environ        []string
	dir            string
	stdin          io.Reader
	stdout, stderr io.Writer
}

// Main runs the command line of this process and returns its exit code.
func Main() int {
	ctx, stop := untilSignalled()
	defer stop()
	// A deleted working directory is reported by the commands that need one.
	dir, _ := os.Getwd()
	return run(ctx, process{
		args: os.Args[1:], environ: os.Environ(), dir: dir,
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr,
	})
}

func run(ctx context.Context, p process) int {
	a := newApp(p)
	defer a.close()
	root := a.rootCommand()
	root.SetArgs(append([]string{}, p.args...)) // never nil, or cobra reads os.Args
	if err := root.ExecuteContext(ctx); err != nil {
		// Cobra calls no FlagErrorFunc for a flag that it meets on its way to the command.
		if errors.As(err, new(*pflag.NotExistError)) {
			err = flagError(root, err)
		}
		return a.report(ctx, err)
	}
	if err := a.out.failed.Load(); err != nil {
		return a.report(ctx, usageError("cannot write the output: %v", *err))
	}
	return exitDone
}

// signalError is the cause of a context that a signal ended.
type signalError struct{ signal syscall.Signal }

func (e *signalError) Error() string { return "stopped by signal: " + e.signal.String() }

func (e *signalError) exitCode() int { return 128 + int(e.signal) }

// untilSignalled returns a context that Ctrl-C, TERM or HUP ends. A second
// signal has its usual effect, and the watchdog then stops the servers.
func untilSignalled() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		defer signal.Stop(signals)
		select {
		case received := <-signals:
			number, _ := received.(syscall.Signal)
			cancel(&signalError{number})
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
