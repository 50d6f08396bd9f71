package wire

import (
	"bytes"
	"io"
	"strconv"
	"time"
)

// EventReader reads a text/event-stream. It is built on LineReader because
// resuming a stream needs the retry field, and a large event must cost no more
// than its size.
type EventReader struct {
	lines *LineReader
	// LastID and Retry tell how to resume the stream after it breaks.
	LastID string
	Retry  time.Duration
}

// NewEventReader returns a reader of r's events.
func NewEventReader(r io.Reader) *EventReader { return &EventReader{lines: NewLineReader(r)} }

// GiveUpAtLimit has an event past MaxMessage reported at once, and not at an end
// that may never come. Reading cannot go on after that.
func (e *EventReader) GiveUpAtLimit() { e.lines.giveUp = true }

// Next returns the next event that has data.
func (e *EventReader) Next() (name string, data []byte, err error) {
	id := e.LastID
	for {
		line, err := e.lines.Next()
		if err != nil {
			return "", nil, err
		}
		if len(line) == 0 {
			e.LastID = id
			if len(data) > 0 {
				return name, data, nil
			}
			name = ""
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			name = string(value)
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		case "data":
			if len(data) > 0 {
				value = append(append(data, '\n'), value...)
			}
			if data = value; len(data) > MaxMessage {
				return "", nil, Oversized(data)
			}
		}
	}
}
