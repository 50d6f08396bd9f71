package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/scanner"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
)

// Selection names the members of an object that are wanted. A nil Selection wants all of a value.
type Selection map[string]Selection

// ParseJSON reads JSON that may have comments and trailing commas. It checks all of the text,
// but builds only what is wanted. Text with no value in it gives nil.
func ParseJSON(text []byte, wanted Selection) (*Node, error) {
	root, err := parseStandard(text, wanted)
	if _, overLimit := errors.AsType[*Error](err); err == nil || overLimit {
		return root, err
	}
	// hujson recurses without a bound, and builds the whole tree.
	if empty, err := measure(text); empty || err != nil {
		return nil, err
	}
	// The added line break ends a comment on the last line.
	standard, err := hujson.Standardize(slices.Concat(text, []byte("\n")))
	if err != nil {
		return nil, explainJSON(text, err)
	}
	root, err = parseStandard(standard, wanted)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		lines := lineCounter{text: standard}
		return nil, syntaxError("JSON", text, lines.at(int(syntax.ByteOffset)), syntax.Err.Error(), "save the file as UTF-8")
	}
	return root, err
}

// measure applies the limits to text that may have comments.
func measure(text []byte) (empty bool, err error) {
	var tokens scanner.Scanner
	tokens.Init(bytes.NewReader(text))
	tokens.Mode = scanner.ScanStrings | scanner.ScanComments | scanner.SkipComments
	tokens.Error = func(*scanner.Scanner, string) {} // The parser says it better.
	empty = true
	depth, values := 0, 0
	for token := tokens.Scan(); token != scanner.EOF && err == nil; token = tokens.Scan() {
		empty = false
		switch token {
		case '{', '[':
			depth++
			values++
		case '}', ']':
			depth--
		case ',':
			values++
		}
		err = checkLimits(tokens.Line, depth, values)
	}
	return empty && tokens.ErrorCount == 0, err
}

// explainJSON words hujson's error, which quotes whole literals, and those may be secrets.
func explainJSON(text []byte, err error) error {
	var line, column int
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column) // Zero stands for unknown.
	cause, fix := errors.Unwrap(err).Error(), "look for a stray comma or bracket, and use double quotes"
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		line--
		cause, fix = "the text ends too soon", "add the missing bracket or quote"
	case strings.HasPrefix(cause, `invalid literal: "`):
		cause, fix = "a string has a line break or a lone backslash in it", `close the quote, and write \\ for a backslash`
	case strings.HasPrefix(cause, "invalid literal"):
		cause, fix = "a bare word", "put it in double quotes"
	case strings.Contains(cause, "expecting ','"):
		fix = "a comma is probably missing before it"
	}
	return syntaxError("JSON", text, line, cause, fix)
}

type jsonReader struct {
	builder
	decoder *jsontext.Decoder
	lines   lineCounter
}

func parseStandard(text []byte, wanted Selection) (*Node, error) {
	r := jsonReader{
		decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)),
		lines:   lineCounter{text: text},
	}
	root, err := r.value(wanted)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text[r.decoder.InputOffset():])) > 0 {
		return nil, errors.New("text follows the value")
	}
	return root, nil
}

func (r *jsonReader) line() int {
	return r.lines.at(int(r.decoder.InputOffset()))
}

func (r *jsonReader) value(wanted Selection) (*Node, error) {
	token, err := r.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	node, err := r.newNode(r.line(), r.decoder.StackDepth())
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		node.Kind = Object
		err = r.object(node, wanted)
	case '[':
		node.Kind = List
		err = r.items(node)
	case '"':
		node.Kind, node.Text = String, token.String()
	case '0':
		node.Kind, node.Text = Number, token.String()
	case 't', 'f':
		node.Kind, node.Text = Bool, token.String()
	}
	return node, err
}

func (r *jsonReader) items(list *Node) error {
	for r.decoder.PeekKind() != ']' {
		item, err := r.value(nil)
		if err != nil {
			return err
		}
		list.Children = append(list.Children, item)
	}
	_, err := r.decoder.ReadToken()
	return err
}

func (r *jsonReader) object(object *Node, wanted Selection) error {
	for {
		token, err := r.decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		name := token.String()
		within, selected := wanted[name]
		if wanted != nil && !selected {
			if err := r.skip(); err != nil {
				return err
			}
			continue
		}
		line := r.line()
		member, err := r.value(within)
		if err != nil {
			return err
		}
		member.Line = line
		r.put(object, name, member)
	}
}

func (r *jsonReader) skip() error {
	for start := r.decoder.StackDepth(); ; {
		_, err := r.decoder.ReadToken()
		depth := r.decoder.StackDepth()
		if err != nil || depth == start {
			return err
		}
		if depth > maxDepth {
			return checkLimits(r.line(), depth, 0)
		}
	}
}
