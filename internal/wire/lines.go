package wire

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
)

const (
	startBuffer  = 16 << 10
	keptBuffer   = 4 << 20  // a larger buffer is given back after use
	copiedResult = 64 << 10 // a larger result is written from where it lies
	edge         = 256      // how much of each end of a bad message is searched for its id
)

// LineReader reads newline-delimited frames of bounded size.
type LineReader struct {
	r       io.Reader
	buffer  []byte
	start   int // of the unread bytes
	scanned int // how many of them hold no newline
	err     error
	giveUp  bool // at a line past MaxMessage, instead of skipping it
}

// NewLineReader returns a reader of r's lines.
func NewLineReader(r io.Reader) *LineReader {
	return &LineReader{r: r, buffer: make([]byte, 0, startBuffer)}
}

// Next returns the next line without its line end; the caller owns it. A line
// past MaxMessage is skipped and reported as *Invalid, and reading may go on.
func (l *LineReader) Next() ([]byte, error) {
	var head []byte // set while an oversized line is being skipped
	for {
		unread := l.buffer[l.start:]
		i := bytes.IndexByte(unread[l.scanned:], '\n')
		if i >= 0 || l.err != nil && len(unread) > 0 {
			end := len(unread)
			if i >= 0 {
				end = l.scanned + i
			}
			l.start, l.scanned = min(l.start+end+1, len(l.buffer)), 0
			if head != nil || end > MaxMessage {
				return nil, Oversized(append(head, unread[:end]...))
			}
			return bytes.Clone(bytes.TrimSuffix(unread[:end], []byte("\r"))), nil
		}
		if l.err != nil {
			return nil, l.err
		}
		if len(unread) > MaxMessage && l.giveUp {
			return nil, Oversized(unread)
		}
		if len(unread) > MaxMessage || head != nil && len(unread) > edge {
			if head == nil {
				head = bytes.Clone(unread[:edge])
			}
			l.start = len(l.buffer) - edge
		}
		l.fill()
	}
}

// fill moves the unread bytes to the front and reads more behind them.
func (l *LineReader) fill() {
	unread := l.buffer[l.start:]
	switch {
	case cap(l.buffer) > keptBuffer && len(unread) < startBuffer:
		l.buffer = append(make([]byte, 0, 4*startBuffer), unread...)
	case l.start > 0:
		l.buffer = append(l.buffer[:0], unread...)
	case len(l.buffer) == cap(l.buffer):
		l.buffer = append(make([]byte, 0, min(2*len(unread), MaxMessage+startBuffer)), unread...)
	}
	l.start, l.scanned = 0, len(l.buffer)
	var n int
	n, l.err = l.r.Read(l.buffer[len(l.buffer):cap(l.buffer)])
	l.buffer = l.buffer[:len(l.buffer)+n]
}

// Oversized describes a message past MaxMessage from its two ends.
func Oversized(data []byte) *Invalid {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("data:"))) // It may be a line of an event stream.
	if len(data) > 2*edge {
		data = slices.Concat(data[:edge], data[len(data)-edge:])
	}
	head, _ := ParseObject(data[:min(len(data), edge)])
	return damaged(head, data, CodeInvalidRequest, fmt.Sprintf("message is larger than the limit of %d MB", MaxMessage>>20))
}

var frames = sync.Pool{New: func() any { return new([]byte) }}

// Write sends a message as one line, and returns how many bytes went out. It
// may write more than once, so writers must take turns.
func Write(w io.Writer, m *Message) (int, error) {
	if len(m.Result) > copiedResult && m.IsResponse() && m.Error == nil && !hasLineBreak(m.Result) {
		opening := bytes.TrimSuffix((&Message{ID: m.ID}).Append(nil), []byte("}"))
		n, err := (&net.Buffers{opening, m.Result, []byte("}\n")}).WriteTo(w)
		return int(n), err
	}
	frame := frames.Get().(*[]byte)
	*frame = append(m.Append((*frame)[:0]), '\n')
	n, err := w.Write(*frame)
	if cap(*frame) <= keptBuffer {
		frames.Put(frame)
	}
	return n, err
}

func hasLineBreak(data []byte) bool {
	return bytes.IndexByte(data, '\n') >= 0 || bytes.IndexByte(data, '\r') >= 0
}
