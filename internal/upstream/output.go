package upstream

import (
	"io"
	"strings"
	"sync"

	"github.com/kitbag/kitbag/internal/redact"
)

const (
	keptOutput  = 16 << 10
	quotedBytes = 2 << 10
	quotedLines = 20
)

// output keeps the end of what a process printed outside the protocol.
type output struct {
	log    io.Writer
	masker *redact.Masker

	mu   sync.Mutex
	kept []byte
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.log != nil {
		_, _ = o.log.Write(p)
	}
	o.kept = append(o.kept, p[max(0, len(p)-keptOutput):]...)
	if len(o.kept) > 2*keptOutput {
		o.kept = append(o.kept[:0], o.kept[len(o.kept)-keptOutput:]...)
	}
	return len(p), nil
}

// tail masks before it cuts, so that no cut leaves half a secret.
func (o *output) tail() string {
	o.mu.Lock()
	kept := string(o.kept)
	o.mu.Unlock()
	if kept == "" {
		return ""
	}
	text := strings.TrimSpace(o.masker.Text(kept))
	lines := strings.Split(text[max(0, len(text)-quotedBytes):], "\n")
	return redact.Printable(strings.Join(lines[max(0, len(lines)-quotedLines):], "\n"))
}
