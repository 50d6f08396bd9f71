package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/term"

	"github.com/kitbag/kitbag/internal/config"
	"github.com/kitbag/kitbag/internal/redact"
)

// screen is stdout or stderr. Write passes bytes as they are; every other
// method makes control sequences in its arguments visible.
type screen struct {
	writer   io.Writer
	terminal bool
	colour   bool
	width    int // in columns; 0 where lines may be of any length

	mu     sync.Mutex // guards the writer and status
	status bool       // a status line is showing

	// failed holds the first write's error. It is read without mu, which a blocked write may hold for good.
	failed atomic.Pointer[error]
}

func newScreen(w io.Writer, env config.Env) *screen {
	s := &screen{writer: w}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		s.terminal = true
		s.colour = env.Get("NO_COLOR") == "" && env.Get("TERM") != "dumb" && enableColour(file)
		s.width, _, _ = term.GetSize(int(file.Fd()))
	}
	return s
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseStatus()
	n, err := s.writer.Write(p)
	if err != nil {
		s.failed.CompareAndSwap(nil, new(err))
	}
	return n, err
}

// write leaves a failure in s.failed, which the end of the run reports.
func (s *screen) write(text string) {
	_, _ = io.WriteString(s, text)
}

// showStatus shows one line on a terminal until the next write replaces it.
func (s *screen) showStatus(text string) {
	if !s.terminal || s.width == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseStatus()
	if text != "" {
		_, _ = io.WriteString(s.writer, s.paint(dim(clip(redact.Line(text), s.width-1))))
		s.status = true
	}
}

func (s *screen) eraseStatus() {
	if s.status {
		_, _ = io.WriteString(s.writer, "\r"+strings.Repeat(" ", s.width-1)+"\r")
		s.status = false
	}
}

// span is text with the style that it has on a colour terminal.
type span struct{ text, style string }

func plain(text string) span  { return span{text, ""} }
func bold(text string) span   { return span{text, "1"} }
func dim(text string) span    { return span{text, "2"} }
func red(text string) span    { return span{text, "31"} }
func green(text string) span  { return span{text, "32"} }
func yellow(text string) span { return span{text, "33"} }

func (p span) String() string { return p.text }

func (s *screen) paint(p span) string {
	if !s.colour || p.style == "" || p.text == "" {
		return p.text
	}
	return "\x1b[" + p.style + "m" + p.text + "\x1b[0m"
}

// printf is fmt.Printf for untrusted arguments. A span gets its style.
func (s *screen) printf(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = printable{s, arg}
	}
	s.write(fmt.Sprintf(format, safe...))
}

type printable struct {
	screen *screen
	value  any
}

func (p printable) Format(state fmt.State, verb rune) {
	styled, _ := p.value.(span)
	styled.text = redact.Printable(fmt.Sprintf(fmt.FormatString(state, verb), p.value))
	_, _ = io.WriteString(state, p.screen.paint(styled))
}

// paragraph prints text after a label, wrapped to the terminal and aligned
// under its own first line.
func (s *screen) paragraph(label span, text string) {
	label.text = redact.Printable(label.text)
	indent := columns(label.text)
	lines := wrap(strings.TrimRight(redact.Printable(text), "\n"), s.room(indent))
	var b strings.Builder
	b.WriteString(s.paint(label) + lines[0] + "\n")
	for _, line := range lines[1:] {
		b.WriteString(strings.TrimRight(strings.Repeat(" ", indent)+line, " ") + "\n")
	}
	s.write(b.String())
}

// room is how many columns are left after an indent; 0 is no limit.
func (s *screen) room(indent int) int {
	if s.width == 0 {
		return 0
	}
	return max(s.width-indent, narrowestColumn)
}

// printJSON prints a command's --json result.
func (a *app) printJSON(value any) error {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("encoding the result: %w", err)
	}
	a.out.write(escapeControls(b.String()))
	return nil
}

// escapeControls escapes the characters that JSON allows bare in a string but
// a terminal acts on. The JSON value stays the same.
func escapeControls(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r >= 0x7f && r <= 0x9f || r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069 {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
