package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// keyboard reads lines from stdin. A read cannot be interrupted, so one that
// its caller gave up on is left pending for the next caller.
type keyboard struct {
	mu      sync.Mutex
	reader  *bufio.Reader
	pending chan typedLine
}

type typedLine struct {
	text string
	err  error
}

// stdinTerminal gives stdin's descriptor where it is a terminal.
func (a *app) stdinTerminal() (int, bool) {
	file, ok := a.stdin.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// canAsk reports whether a person is there to see a question and answer it.
func (a *app) canAsk() bool {
	_, typed := a.stdinTerminal()
	return typed && a.errOut.terminal
}

// readLine gives the next line of stdin, trimmed, or io.EOF.
func (a *app) readLine(ctx context.Context) (string, error) {
	k := &a.keyboard
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.reader == nil {
		k.reader = bufio.NewReader(a.stdin)
	}
	if k.pending == nil {
		k.pending = make(chan typedLine, 1)
		go func(lines chan<- typedLine) {
			text, err := k.reader.ReadString('\n')
			if text != "" {
				err = nil
			}
			lines <- typedLine{strings.TrimSpace(text), err}
		}(k.pending)
	}
	select {
	case line := <-k.pending:
		k.pending = nil
		return line.text, line.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// ask puts a question on stderr and reads the answer.
func (a *app) ask(ctx context.Context, question string) (string, error) {
	a.errOut.printf("%s ", bold(question))
	answer, err := a.readLine(ctx)
	if err != nil {
		a.errOut.write("\n")
	}
	return answer, err
}

// confirm asks for yes or no. Anything but yes is no.
func (a *app) confirm(ctx context.Context, question string) (bool, error) {
	answer, err := a.ask(ctx, question+" [y/N]")
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

// askSecret is ask without echo. Where stdin is no terminal it reads a line.
func (a *app) askSecret(ctx context.Context, question string) (string, error) {
	fd, typed := a.stdinTerminal()
	if !typed {
		return a.readLine(ctx)
	}
	before, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	a.errOut.printf("%s ", bold(question))
	defer a.errOut.write("\n")
	lines := make(chan typedLine, 1)
	go func() {
		secret, err := term.ReadPassword(fd)
		lines <- typedLine{strings.TrimSpace(string(secret)), err}
	}()
	select {
	case line := <-lines:
		return line.text, line.err
	case <-ctx.Done():
		return "", errors.Join(context.Cause(ctx), term.Restore(fd, before))
	}
}
