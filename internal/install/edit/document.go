// Package edit changes values in JSON (with comments) and TOML files by splicing text, so that
// everything else stays as its author saved it: comments, order, indentation, line ends and encoding.
package edit

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/kitbag/kitbag/internal/wire"
)

// A Document is one file being edited. Values go in and out as plain JSON, whatever its syntax.
// After an error it is unchanged. A copy is independent of its original.
type Document struct {
	// The file is head, text and tail. Only text is parsed: it is the value at focus, behind its line's indentation.
	head, text, tail string
	focus            []string

	syntax   syntax
	parse    func(text string) (syntax, error)
	encoding encoding.Encoding
}

// syntax is one parse of a text. Its edits return the new text.
type syntax interface {
	get(path []string) wire.Raw
	locate(path []string) (span, bool)
	set(path []string, value wire.Raw) (string, error)
	// deleteOne removes one of the places that define path; there may be several.
	deleteOne(path []string) (text string, found bool)
}

type span struct{ start, end int }

// Parse reads data as TOML if the file's name says so, and otherwise as JSON.
func Parse(name string, data []byte) (*Document, error) {
	d := &Document{parse: parseJSON, encoding: encodingOf(data)}
	if strings.EqualFold(filepath.Ext(name), ".toml") {
		d.parse = parseTOML
	}
	text, err := d.encoding.NewDecoder().Bytes(data)
	if err != nil {
		return nil, err
	}
	if err := d.reset(string(text)); err != nil {
		return nil, err
	}
	if !bytes.Equal(d.Bytes(), data) {
		return nil, errors.New("its text is not valid in its encoding; save it as UTF-8")
	}
	return d, nil
}

// encodingOf names the encoding to write back, which a decoder alone does not tell.
func encodingOf(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return encoding.Nop
}

// Bytes returns the file's content.
func (d *Document) Bytes() []byte {
	// These encoders replace what they cannot encode, so they do not fail.
	data, _ := d.encoding.NewEncoder().Bytes([]byte(d.whole()))
	return data
}

// Get returns the value at path, or nil.
func (d *Document) Get(path ...string) wire.Raw {
	path = d.reach(path, false)
	return d.syntax.get(path)
}

// Set replaces the value at path where it stands, or adds it after its siblings, with any missing parents.
func (d *Document) Set(path []string, value wire.Raw) error {
	path = d.reach(path, true)
	text, err := d.syntax.set(path, value)
	if err != nil {
		return err
	}
	return d.reset(text)
}

// Delete removes the value at path, if there is one.
func (d *Document) Delete(path []string) error {
	path = d.reach(path, true)
	edited := *d
	for {
		text, found := edited.syntax.deleteOne(path)
		if !found {
			*d = edited
			return nil
		}
		if err := edited.reset(text); err != nil {
			return err
		}
	}
}

// Excerpt returns the text that defines path, or "" unless that is one unbroken stretch.
func (d *Document) Excerpt(path []string) string {
	path = d.reach(path, false)
	at, ok := d.syntax.locate(path)
	if !ok {
		return ""
	}
	return d.text[at.start:at.end]
}

// Restore puts an earlier Excerpt of path in place of the present one.
func (d *Document) Restore(path []string, excerpt string) error {
	inner := d.reach(path, true)
	at, ok := d.syntax.locate(inner)
	if !ok {
		return fmt.Errorf("%s is not defined in one place", strings.Join(path, "."))
	}
	return d.reset(splice(d.text, at, excerpt))
}

// focusSize is the most JSON that is parsed again after each edit, where a smaller object holds the edit.
// Claude Code keeps its servers beside megabytes of history.
const focusSize = 64 << 10

// reach moves the focus so that it takes in path, and returns the rest of the path from there.
func (d *Document) reach(path []string, toChange bool) []string {
	holder := path
	if toChange {
		holder = path[:len(path)-1]
	}
	if !hasPrefix(holder, d.focus) {
		whole := d.whole()
		d.focus, d.head, d.tail = nil, "", ""
		_ = d.reset(whole) // A valid value within a valid file.
	}
	if j, isJSON := d.syntax.(jsonText); isJSON && d.focus == nil && len(d.text) > focusSize {
		for depth := 1; depth <= len(holder); depth++ {
			value, found := j.descend(holder[:depth])
			// An empty object would not show how the file is laid out.
			if found == depth && value.EndOffset-value.StartOffset <= focusSize && len(items(value)) > 0 {
				d.focus, d.head, d.tail = slices.Clone(holder[:depth]), d.text[:value.StartOffset], d.text[value.EndOffset:]
				_ = d.reset(indentAt(d.text, value.StartOffset) + d.text[value.StartOffset:value.EndOffset]) // It has parsed before.
				break
			}
		}
	}
	return path[len(d.focus):]
}

func (d *Document) whole() string {
	if d.focus == nil {
		return d.text
	}
	return d.head + strings.TrimLeft(d.text, blanks) + d.tail
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func (d *Document) reset(text string) error {
	parsed, err := d.parse(text)
	if err != nil {
		return err
	}
	d.text, d.syntax = text, parsed
	return nil
}

func splice(text string, at span, with string) string {
	return text[:at.start] + with + text[at.end:]
}

func insert(text string, at int, with string) string {
	return splice(text, span{at, at}, with)
}

const (
	blanks     = " \t"
	whitespace = " \t\r\n"
)

// newline returns the line end that text uses.
func newline(text string) string {
	if first, _, found := strings.Cut(text, "\n"); found && strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

func lineStart(text string, at int) int {
	return strings.LastIndexByte(text[:at], '\n') + 1
}

// lineEnd returns where the content of the line ends, before its line end.
func lineEnd(text string, at int) int {
	rest, _, _ := strings.Cut(text[at:], "\n")
	return at + len(strings.TrimSuffix(rest, "\r"))
}

func indentAt(text string, at int) string {
	start := lineStart(text, at)
	return text[start:skip(text, start, blanks)]
}

func startsLine(text string, at int) bool {
	return skipBack(text, at, blanks) == lineStart(text, at)
}

func skip(text string, at int, set string) int {
	return len(text) - len(strings.TrimLeft(text[at:], set))
}

func skipBack(text string, at int, set string) int {
	return len(strings.TrimRight(text[:at], set))
}

// backOverNewline returns the end of the previous line's content, given the start of a line.
func backOverNewline(text string, at int) int {
	return len(strings.TrimSuffix(strings.TrimSuffix(text[:at], "\n"), "\r"))
}

// cutItem removes an item of a bracketed list, and the space that set it apart.
func cutItem(text string, item span, first bool) string {
	after := skip(text, item.end, blanks)
	switch leads := startsLine(text, item.start); {
	case leads && after == lineEnd(text, item.end):
		item.start = backOverNewline(text, lineStart(text, item.start))
	case leads || first:
		item.end = after
	default:
		item.start = skipBack(text, item.start, blanks)
	}
	return splice(text, item, "")
}

// nest wraps value in one object for each key.
func nest(keys []string, value wire.Raw) wire.Raw {
	for _, key := range slices.Backward(keys) {
		value = slices.Concat([]byte("{"), wire.String(key), []byte(":"), value, []byte("}"))
	}
	return value
}

func notContainer(path []string, want string) error {
	if len(path) == 0 {
		return fmt.Errorf("the top level is not %s", want)
	}
	return fmt.Errorf("%q is not %s", strings.Join(path, "."), want)
}
