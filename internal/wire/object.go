// Package wire is the JSON-RPC envelope, its framing, and what differs between
// the protocol's eras. Payloads stay bytes: they are validated once and spliced.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Raw is one JSON value as it was written. It is never changed in place.
type Raw = json.RawMessage

// Member is one name and value of an Object.
type Member struct {
	Name  string
	Value Raw
	key   Raw // the name as it was written
}

// Object is a JSON object split one level deep, in its written order. Its
// methods return a changed copy, so it can be shared.
type Object []Member

var (
	errNotObject = errors.New("not a JSON object")
	errTooDeep   = errors.New("nested too deeply")
)

type scanner struct {
	jsontext.Decoder
	input bytes.Buffer
}

var (
	scanners = sync.Pool{New: func() any { return new(scanner) }}
	// What a payload may hold is for its two ends to decide.
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// scan returns a decoder that reads data in place.
func scan(data []byte) *scanner {
	s := scanners.Get().(*scanner)
	s.input = *bytes.NewBuffer(data)
	s.Reset(&s.input, lenient...)
	return s
}

func (s *scanner) release() {
	s.input = bytes.Buffer{}
	s.Reset(&s.input)
	scanners.Put(s)
}

// value returns the next value as a part of data.
func (s *scanner) value(data []byte) (Raw, error) {
	value, err := s.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(s.InputOffset())
	return data[end-len(value) : end : end], nil
}

// boundedValue is value for input that may be nested past MaxDepth. Only reading
// token by token shows the depth.
func (s *scanner) boundedValue(data []byte) (Raw, error) {
	if kind := s.PeekKind(); kind != '{' && kind != '[' {
		return s.value(data)
	}
	outside := s.StackDepth()
	_, err := s.ReadToken()
	start := int(s.InputOffset()) - 1
	for err == nil && s.StackDepth() > outside {
		if s.StackDepth() > MaxDepth {
			return nil, errTooDeep
		}
		_, err = s.ReadToken()
	}
	if err != nil {
		return nil, err
	}
	end := int(s.InputOffset())
	return data[start:end:end], nil
}

// finish reads the closing bracket and requires that nothing follows.
func (s *scanner) finish() error {
	if _, err := s.ReadToken(); err != nil {
		return err
	}
	if _, err := s.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("unexpected text after the JSON value")
	}
	return nil
}

// ParseObject validates and splits an object. No input is an empty object.
// With an error come the members that were read before it.
func ParseObject(raw Raw) (Object, error) { return splitObject(raw, (*scanner).value) }

func splitObject(raw Raw, readValue func(*scanner, []byte) (Raw, error)) (Object, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	if object, ok := splitBulk(raw); ok {
		return object, nil
	}
	s := scan(raw)
	defer s.release()
	token, err := s.ReadToken()
	if err != nil {
		return nil, err
	}
	if token.Kind() != '{' {
		return nil, errNotObject
	}
	object := make(Object, 0, 4)
	for s.PeekKind() != '}' {
		key, err := s.value(raw)
		if err != nil {
			return object, err
		}
		value, err := readValue(s, raw)
		if err != nil {
			return object, err
		}
		object = append(object, Member{Name: Text(key), Value: value, key: key})
	}
	return object, s.finish()
}

// ParseArray validates and splits an array.
func ParseArray(raw Raw) ([]Raw, error) {
	s := scan(raw)
	defer s.release()
	if token, err := s.ReadToken(); err != nil || token.Kind() != '[' {
		return nil, errors.New("not a JSON array")
	}
	var items []Raw
	for s.PeekKind() != ']' {
		item, err := s.value(raw)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, s.finish()
}

// Fields is ParseObject for valid JSON that may be of another type, which
// counts as an empty object.
func Fields(raw Raw) Object {
	object, _ := ParseObject(raw)
	return object
}

// Get returns a member's value, or nil. Of duplicates the last wins, as it does
// in the peers' decoders.
func (o Object) Get(name string) Raw {
	for i := len(o) - 1; i >= 0; i-- {
		if o[i].Name == name {
			return o[i].Value
		}
	}
	return nil
}

// Has reports whether a member is present and not null.
func (o Object) Has(name string) bool {
	value := o.Get(name)
	return value != nil && string(value) != "null"
}

// Text returns a string member, or "".
func (o Object) Text(name string) string { return Text(o.Get(name)) }

// True reports whether a member is true.
func (o Object) True(name string) bool { return string(o.Get(name)) == "true" }

// Object returns a member that is itself an object, or an empty one.
func (o Object) Object(name string) Object { return Fields(o.Get(name)) }

// Array returns the items of a member that is an array, or none.
func (o Object) Array(name string) []Raw {
	items, _ := ParseArray(o.Get(name))
	return items
}

// With returns the object with a member set, in its old place if it had one.
// A nil value removes the member.
func (o Object) With(name string, value Raw) Object {
	if value == nil {
		return o.Without(name)
	}
	changed := append(make(Object, 0, len(o)+1), o...)
	found := false
	for i := range changed {
		if changed[i].Name == name {
			changed[i], found = Member{Name: name, Value: value}, true
		}
	}
	if found {
		return changed
	}
	return append(changed, Member{Name: name, Value: value})
}

// Without returns the object less the named members.
func (o Object) Without(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return slices.Contains(names, m.Name) })
}

// Raw joins the object again.
func (o Object) Raw() Raw {
	size := 2
	for _, m := range o {
		size += len(m.Name) + len(m.Value) + 4
	}
	return o.append(make(Raw, 0, size))
}

func (o Object) append(out []byte) []byte {
	out = append(out, '{')
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		if m.key != nil {
			out = append(out, m.key...)
		} else {
			out, _ = jsontext.AppendQuote(out, m.Name)
		}
		out = append(append(out, ':'), m.Value...)
	}
	return append(out, '}')
}

// unambiguous fails when a name occurs twice, or a routing name occurs in two
// spellings: decoders disagree on which counts, and some ignore case.
func (o Object) unambiguous(routing []string) error {
	seen := make(map[string]struct{}, 8)
	for _, m := range o {
		name := m.Name
		if i := slices.IndexFunc(routing, func(r string) bool { return strings.EqualFold(r, name) }); i >= 0 {
			name = routing[i]
		}
		if _, twice := seen[name]; twice {
			return fmt.Errorf("duplicate key %.64q", name)
		}
		seen[name] = struct{}{}
	}
	return nil
}

// Text decodes a JSON string. Any other value gives "".
func Text(raw Raw) string {
	if len(raw) < 2 || raw[0] != '"' {
		return ""
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // A lone surrogate becomes U+FFFD.
	return string(text)
}

// String encodes a JSON string.
func String(s string) Raw {
	out, _ := jsontext.AppendQuote(make([]byte, 0, len(s)+2), s) // Invalid UTF-8 becomes U+FFFD.
	return out
}

// Array joins values into an array.
func Array(items []Raw) Raw {
	size := 2
	for _, item := range items {
		size += len(item) + 1
	}
	out := append(make(Raw, 0, size), '[')
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

// Marshal encodes a value that kitbag originates. It panics on a type that has
// no JSON form, which is a bug in the caller.
func Marshal[T any](value T) Raw {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// Mentions reports whether a word occurs in a value as written. It spares large
// payloads a second parse when what is sought is absent.
func Mentions(raw Raw, word string) bool { return bytes.Contains(raw, []byte(word)) }
