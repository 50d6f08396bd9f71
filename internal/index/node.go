package index

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kitbag/kitbag/internal/wire"
)

// A node is a JSON value that can be edited and written back with its members
// in order and its numbers as they were spelled. Reading from a nil node, or
// from one of the wrong kind, finds nothing.
type node struct {
	kind     jsontext.Kind
	scalar   string // a string's content, or another scalar's spelling
	members  []member
	byName   map[string]*node // only in large objects, where a scan would be slow
	elements []*node
}

type member struct {
	name  string
	value *node
}

const largeObject = 16

func parseNode(raw []byte, options ...jsontext.Options) (*node, error) {
	return readNode(jsontext.NewDecoder(bytes.NewBuffer(raw), options...))
}

// lenientNode is for describing a tool, where what cannot be read is just left out.
func lenientNode(raw []byte) *node {
	parsed, _ := parseNode(raw, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return parsed
}

func readNode(decoder *jsontext.Decoder) (*node, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	n := &node{kind: token.Kind()}
	if n.kind != '{' && n.kind != '[' {
		n.scalar = token.String()
		return n, nil
	}
	for next := decoder.PeekKind(); next != '}' && next != ']'; next = decoder.PeekKind() {
		var name string
		if n.kind == '{' {
			if token, err = decoder.ReadToken(); err != nil {
				return nil, err
			}
			name = token.String()
		}
		child, err := readNode(decoder)
		if err != nil {
			return nil, err
		}
		if n.kind == '{' {
			n.set(name, child)
		} else {
			n.elements = append(n.elements, child)
		}
	}
	_, err = decoder.ReadToken()
	return n, err
}

func newObject() *node { return &node{kind: '{'} }

func newArray(elements ...*node) *node { return &node{kind: '[', elements: elements} }

func newString(text string) *node { return &node{kind: '"', scalar: text} }

func (n *node) is(kind jsontext.Kind) bool { return n != nil && n.kind == kind }

func (n *node) isBool() bool { return n.is('t') || n.is('f') }

func (n *node) text() string {
	if !n.is('"') {
		return ""
	}
	return n.scalar
}

func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.elements
}

func (n *node) get(name string) *node {
	if n == nil {
		return nil
	}
	if n.byName != nil {
		return n.byName[name]
	}
	if i := n.position(name); i >= 0 {
		return n.members[i].value
	}
	return nil
}

func (n *node) position(name string) int {
	return slices.IndexFunc(n.members, func(m member) bool { return m.name == name })
}

func (n *node) all() iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) {
		for i := 0; n != nil && i < len(n.members); i++ {
			if !yield(n.members[i].name, n.members[i].value) {
				return
			}
		}
	}
}

func (n *node) set(name string, value *node) *node {
	if n.get(name) == nil {
		n.members = append(n.members, member{name, value})
	} else {
		n.members[n.position(name)].value = value
	}
	if n.byName != nil {
		n.byName[name] = value
	} else if len(n.members) > largeObject {
		n.byName = maps.Collect(n.all())
	}
	return n
}

// take removes a member and returns it.
func (n *node) take(name string) *node {
	value := n.get(name)
	if value != nil {
		i := n.position(name)
		n.members = slices.Delete(n.members, i, i+1)
		delete(n.byName, name)
	}
	return value
}

func (n *node) raw() wire.Raw { return n.appendTo(nil) }

func (n *node) appendTo(out []byte) []byte {
	switch n.kind {
	case '"':
		return append(out, wire.String(n.scalar)...)
	case '{':
		out = append(out, '{')
		for i, m := range n.members {
			if i > 0 {
				out = append(out, ',')
			}
			out = m.value.appendTo(append(append(out, wire.String(m.name)...), ':'))
		}
		return append(out, '}')
	case '[':
		out = append(out, '[')
		for i, element := range n.elements {
			if i > 0 {
				out = append(out, ',')
			}
			out = element.appendTo(out)
		}
		return append(out, ']')
	}
	return append(out, n.scalar...)
}
