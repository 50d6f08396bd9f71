package edit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/kitbag/kitbag/internal/wire"
)

type tomlText struct {
	text       string
	values     map[string]any
	statements []statement // in the order of the text; an inline table precedes its pairs
}

// A statement is a table header or a key-value pair.
type statement struct {
	span
	path        []string
	base        int // how much of path the enclosing table gives
	header      bool
	valueStart  int
	inlineTable bool // the value is one
	nested      bool // the pair is inside an inline table
}

func parseTOML(text string) (syntax, error) {
	t := &tomlText{text: text}
	if err := toml.Unmarshal([]byte(text), &t.values); err != nil {
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := located.Position()
			return nil, fmt.Errorf("line %d, column %d: %s", line, column, strings.TrimPrefix(err.Error(), "toml: "))
		}
		return nil, err
	}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	var table []string
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			t.addPair(node, table, false)
			continue
		}
		var keyEnd int
		table, keyEnd = keyOf(node)
		line := span{skip(text, lineStart(text, keyEnd), blanks), lineEnd(text, keyEnd)}
		t.statements = append(t.statements, statement{span: line, path: table, header: true})
	}
	return t, parser.Error()
}

func keyOf(node *unstable.Node) (key []string, end int) {
	for parts := node.Key(); parts.Next(); {
		key = append(key, string(parts.Node().Data))
		end = int(parts.Node().Raw.Offset + parts.Node().Raw.Length)
	}
	return key, end
}

func (t *tomlText) addPair(node *unstable.Node, table []string, nested bool) {
	key, keyEnd := keyOf(node)
	pair := statement{
		span:        span{int(node.Raw.Offset), int(node.Raw.Offset + node.Raw.Length)},
		path:        slices.Concat(table, key),
		base:        len(table),
		valueStart:  skip(t.text, keyEnd, blanks+"="),
		inlineTable: node.Value().Kind == unstable.InlineTable,
		nested:      nested,
	}
	t.statements = append(t.statements, pair)
	if pair.inlineTable {
		for children := node.Value().Children(); children.Next(); {
			t.addPair(children.Node(), pair.path, true)
		}
	}
}

func (s statement) under(path []string) bool {
	return hasPrefix(s.path, path)
}

// last returns the last statement that matches.
func (t *tomlText) last(match func(statement) bool) (statement, bool) {
	for _, s := range slices.Backward(t.statements) {
		if match(s) {
			return s, true
		}
	}
	return statement{}, false
}

func (t *tomlText) get(path []string) wire.Raw {
	var value any = t.values
	for _, key := range path {
		table, _ := value.(map[string]any)
		if value = table[key]; value == nil {
			return nil
		}
	}
	raw, err := json.Marshal(value)
	if err != nil {
		return wire.Raw("null") // inf and nan, which JSON lacks
	}
	return raw
}

// run returns the first unbroken series of statements under path, and whether that is all of them.
func (t *tomlText) run(path []string) (series []statement, all bool) {
	under := func(s statement) bool { return s.under(path) }
	from := slices.IndexFunc(t.statements, under)
	if from < 0 {
		return nil, false
	}
	to := from
	for to < len(t.statements) && under(t.statements[to]) {
		to++
	}
	return t.statements[from:to], !slices.ContainsFunc(t.statements[to:], under)
}

func (t *tomlText) extent(series []statement) span {
	at := series[0].span
	for _, s := range series {
		at.end = max(at.end, s.end)
	}
	if !series[0].nested {
		at.end = lineEnd(t.text, at.end)
	}
	return at
}

func (t *tomlText) locate(path []string) (span, bool) {
	series, all := t.run(path)
	if !all {
		return span{}, false
	}
	return t.extent(series), true
}

func (t *tomlText) deleteOne(path []string) (string, bool) {
	series, _ := t.run(path)
	if series == nil {
		return "", false
	}
	at := t.extent(series)
	if series[0].nested {
		return t.cutNested(at), true
	}
	at.start = lineStart(t.text, at.start)
	if at.start == 0 {
		return strings.TrimLeft(t.text[at.end:], "\r\n"), true
	}
	at.start = backOverNewline(t.text, at.start)
	if series[0].header && at.start == lineStart(t.text, at.start) {
		at.start = backOverNewline(t.text, at.start) // the blank line above a table goes with it
	}
	return splice(t.text, at, ""), true
}

// cutNested removes pairs from an inline table, with one comma.
func (t *tomlText) cutNested(at span) string {
	if after := skip(t.text, at.end, whitespace); t.text[after] == ',' {
		return cutItem(t.text, span{at.start, after + 1}, true)
	}
	text := cutItem(t.text, at, false)
	if before := skipBack(t.text, at.start, blanks); t.text[before-1] == ',' {
		text = splice(text, span{before - 1, before}, "")
	}
	return text
}

func (t *tomlText) set(path []string, value wire.Raw) (string, error) {
	inline, err := tomlValue(value)
	if err != nil {
		return "", err
	}
	// The innermost pair whose value is, or must hold, the new one.
	holder, held := t.last(func(s statement) bool { return !s.header && hasPrefix(path, s.path) })
	switch {
	case held && len(holder.path) == len(path):
		return splice(t.text, span{holder.valueStart, holder.end}, inline), nil
	case held && !holder.inlineTable:
		return "", notContainer(holder.path, "a table")
	}
	if text, found := t.deleteOne(path); found {
		rest, err := parseTOML(text)
		if err != nil {
			return "", err
		}
		return rest.set(path, value)
	}
	if held {
		return t.addNested(holder, tomlKey(path[len(holder.path):])+" = "+inline), nil
	}
	if value[0] == '{' {
		return t.addTable(path, value)
	}

	parent := path[:len(path)-1]
	sibling, found := t.last(func(s statement) bool {
		if s.header {
			return slices.Equal(s.path, parent)
		}
		return !s.nested && s.base <= len(parent) && s.under(parent)
	})
	base := sibling.base
	switch {
	case sibling.header:
		base = len(parent)
	case !found && len(parent) == 0:
		return tomlKey(path) + " = " + inline + newline(t.text) + t.text, nil
	case !found:
		return t.addTable(parent, nest(path[len(parent):], value))
	}
	line := newline(t.text) + indentAt(t.text, sibling.start) + tomlKey(path[base:]) + " = " + inline
	return insert(t.text, lineEnd(t.text, sibling.end), line), nil
}

func (t *tomlText) addNested(table statement, pair string) string {
	last, found := t.last(func(s statement) bool { return s.nested && s.base == len(table.path) && s.under(table.path) })
	if !found {
		return insert(t.text, table.valueStart+1, pair)
	}
	return insert(t.text, last.end, ", "+pair)
}

// addTable writes a new table below the last one of its parent, or else at the end.
func (t *tomlText) addTable(path []string, value wire.Raw) (string, error) {
	members, err := wire.ParseObject(value)
	if err != nil {
		return "", err
	}
	nl := newline(t.text)
	table := "[" + tomlKey(path) + "]"
	for _, member := range members {
		inline, err := tomlValue(member.Value)
		if err != nil {
			return "", err
		}
		table += nl + tomlKey([]string{member.Name}) + " = " + inline
	}
	at := skipBack(t.text, len(t.text), "\r\n")
	if at == 0 {
		return t.text + table + nl, nil
	}
	parent := path[:len(path)-1]
	if header, found := t.last(func(s statement) bool { return s.header && s.under(parent) }); found {
		last, _ := t.last(func(s statement) bool { return !s.nested && s.under(header.path) })
		at = lineEnd(t.text, last.end)
	}
	return insert(t.text, at, nl+nl+table), nil
}

// tomlValue renders a JSON value on one line.
func tomlValue(value wire.Raw) (string, error) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		return "", err
	}
	if decoded == nil {
		return "", errors.New("TOML has no null")
	}
	var out strings.Builder
	err := toml.NewEncoder(&out).SetTablesInline(true).SetMarshalJSONNumbers(true).Encode(map[string]any{"v": decoded})
	return strings.TrimSuffix(strings.TrimPrefix(out.String(), "v = "), "\n"), err
}

func tomlKey(path []string) string {
	parts := make([]string, len(path))
	for i, key := range path {
		pair, _ := toml.Marshal(map[string]int{key: 0}) // any string is a valid key
		parts[i] = strings.TrimSuffix(string(pair), " = 0\n")
	}
	return strings.Join(parts, ".")
}
