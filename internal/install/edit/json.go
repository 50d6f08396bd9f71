package edit

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/kitbag/kitbag/internal/wire"
)

type jsonText struct {
	text string
	root *hujson.Value
}

func parseJSON(text string) (syntax, error) {
	// hujson wants a newline after a last line comment.
	root, err := hujson.Parse([]byte(text + "\n"))
	if err == nil {
		return jsonText{text, &root}, nil
	}
	if !hujson.Extra(text + "\n").IsValid() {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	// Nothing but comments and space: edits start from an empty object below them.
	nl := newline(text)
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += nl
	}
	return parseJSON(text + "{}" + nl)
}

// item is a member of an object or an element of an array.
type item struct {
	key   string
	start int
	value *hujson.Value
}

func items(container *hujson.Value) []item {
	var list []item
	switch c := container.Value.(type) {
	case *hujson.Object:
		for i := range c.Members {
			member := &c.Members[i]
			list = append(list, item{member.Name.Value.(hujson.Literal).String(), member.Name.StartOffset, &member.Value})
		}
	case *hujson.Array:
		for i := range c.Elements {
			list = append(list, item{start: c.Elements[i].StartOffset, value: &c.Elements[i]})
		}
	}
	return list
}

// member returns the index of key in an object, or -1. Of duplicates the last counts, as for hosts.
func member(object *hujson.Value, key string) int {
	if object.Value.Kind() == '{' {
		for i, it := range slices.Backward(items(object)) {
			if it.key == key {
				return i
			}
		}
	}
	return -1
}

// descend follows path as far as it exists.
func (j jsonText) descend(path []string) (value *hujson.Value, depth int) {
	value = j.root
	for depth, key := range path {
		i := member(value, key)
		if i < 0 {
			return value, depth
		}
		value = items(value)[i].value
	}
	return value, len(path)
}

func (j jsonText) get(path []string) wire.Raw {
	value, depth := j.descend(path)
	if depth < len(path) {
		return nil
	}
	plain := value.Clone()
	plain.Minimize()
	return plain.Pack()
}

func (j jsonText) locate(path []string) (span, bool) {
	value, depth := j.descend(path)
	return span{value.StartOffset, value.EndOffset}, depth == len(path)
}

func (j jsonText) set(path []string, value wire.Raw) (string, error) {
	found, depth := j.descend(path)
	switch kind := found.Value.Kind(); {
	case depth == len(path) || kind == 'n':
		parent, _ := j.descend(path[:max(depth-1, 0)])
		text, err := j.render(nest(path[depth:], value), indentAt(j.text, found.StartOffset), j.isSpread(parent))
		return splice(j.text, span{found.StartOffset, found.EndOffset}, text), err
	case kind == '{':
		return j.add(found, string(wire.String(path[depth]))+": ", nest(path[depth+1:], value))
	}
	return "", notContainer(path[:depth], "an object")
}

// isSpread reports whether a container's items go on lines of their own.
func (j jsonText) isSpread(container *hujson.Value) bool {
	if len(items(container)) == 0 && container != j.root {
		return j.isSpread(j.root) || strings.Contains(j.text[container.StartOffset:container.EndOffset], "\n")
	}
	return len(items(container)) == 0 || strings.Contains(j.text[container.StartOffset:container.EndOffset], "\n")
}

func (j jsonText) indentUnit() string {
	if top := items(j.root); len(top) > 0 && startsLine(j.text, top[0].start) {
		return strings.TrimPrefix(indentAt(j.text, top[0].start), indentAt(j.text, j.root.StartOffset))
	}
	return "  "
}

func (j jsonText) render(value wire.Raw, indent string, spread bool) (string, error) {
	var out bytes.Buffer
	if !spread {
		err := json.Compact(&out, value)
		return out.String(), err
	}
	err := json.Indent(&out, value, indent, j.indentUnit())
	return strings.ReplaceAll(out.String(), "\n", newline(j.text)), err
}

// add appends an item to a container, below any comments that end it.
func (j jsonText) add(container *hujson.Value, label string, value wire.Raw) (string, error) {
	list, spread, nl := items(container), j.isSpread(container), newline(j.text)
	outer := indentAt(j.text, container.StartOffset)
	indent := outer + j.indentUnit()
	if len(list) > 0 && startsLine(j.text, list[len(list)-1].start) {
		indent = indentAt(j.text, list[len(list)-1].start)
	}
	rendered, err := j.render(value, indent, spread)
	if err != nil {
		return "", err
	}
	closing := container.EndOffset - 1
	at := skipBack(j.text, closing, whitespace)
	added := label + rendered
	if spread {
		added = nl + indent + added
	}
	if len(list) == 0 {
		if spread {
			added += nl + outer
		}
		return splice(j.text, span{at, closing}, added), nil
	}
	if !spread {
		added = " " + added
	}
	last := list[len(list)-1].value
	if hasTrailingComma(last) {
		return insert(j.text, at, added+","), nil
	}
	return insert(insert(j.text, at, added), last.EndOffset, ","), nil
}

func hasTrailingComma(last *hujson.Value) bool { return last.AfterExtra != nil }

func commaAfter(value *hujson.Value) span {
	at := value.EndOffset + len(value.AfterExtra)
	return span{at, at + 1}
}

func (j jsonText) deleteOne(path []string) (string, bool) {
	if _, depth := j.descend(path); depth < len(path) {
		return "", false
	}
	parent, _ := j.descend(path[:len(path)-1])
	return j.cut(parent, member(parent, path[len(path)-1])), true
}

// cut removes a container's item i and one comma. Comments around the item stay.
func (j jsonText) cut(container *hujson.Value, i int) string {
	list, text := items(container), j.text
	gone := span{list[i].start, list[i].value.EndOffset}
	ownComma := i < len(list)-1 || hasTrailingComma(list[i].value)
	if ownComma {
		text = splice(text, commaAfter(list[i].value), "")
	}
	text = cutItem(text, gone, i == 0)
	if !ownComma && i > 0 {
		text = splice(text, commaAfter(list[i-1].value), "")
	}
	inside := container.StartOffset + 1
	if closing := skip(text, inside, whitespace); text[closing] == '}' || text[closing] == ']' {
		text = splice(text, span{inside, closing}, "")
	}
	return text
}

// Append adds a string to the JSON array at path, which it creates if need be.
func (d *Document) Append(path []string, element string) error {
	j, array, err := d.array(path)
	if err != nil {
		return err
	}
	if array == nil {
		return d.Set(path, wire.Marshal([]string{element}))
	}
	text, err := j.add(array, "", wire.String(element))
	if err != nil {
		return err
	}
	return d.reset(text)
}

// DeleteElements removes the strings that match from the JSON array at path.
func (d *Document) DeleteElements(path []string, match func(string) bool) error {
	for {
		j, array, err := d.array(path)
		if array == nil {
			return err
		}
		i := slices.IndexFunc(items(array), func(it item) bool {
			return it.value.Value.Kind() == '"' && match(it.value.Value.(hujson.Literal).String())
		})
		if i < 0 {
			return nil
		}
		if err := d.reset(j.cut(array, i)); err != nil {
			return err
		}
	}
}

// array returns the array at path, or nil if that is missing or null.
func (d *Document) array(path []string) (jsonText, *hujson.Value, error) {
	inner := d.reach(path, false)
	j, ok := d.syntax.(jsonText)
	if !ok {
		return j, nil, errors.New("lists can be edited only in JSON files")
	}
	value, depth := j.descend(inner)
	switch kind := value.Value.Kind(); {
	case depth < len(inner) || kind == 'n':
		return j, nil, nil
	case kind != '[':
		return j, nil, notContainer(path, "a list")
	}
	return j, value, nil
}
