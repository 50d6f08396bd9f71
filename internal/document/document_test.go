package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

var parsers = map[string]func([]byte) (*Node, error){
	"json": func(text []byte) (*Node, error) { return ParseJSON(text, nil) },
	"toml": ParseTOML,
	"yaml": ParseYAML,
}

func TestFormatsGiveOneTree(t *testing.T) {
	const want = `{"a":{"command":"x","args":["-v",1.10],"big":9007199254740993,"on":true}}`
	for name, text := range map[string]string{
		"json":               "{\"a\": {\n\n\"command\": \"x\", \"args\": [\"-v\", 1.10], \"big\": 9007199254740993, \"on\": true}}",
		"json with comments": "// [\r\n{\"a\": /* { */ {\r\n\"command\": \"x\", \"args\": [\"-v\", 1.10,], \"big\": 9007199254740993, \"on\": true,},} // end",
		"toml":               "# c\n[a]\ncommand = 'x'\nargs = [\n'-v', 1.10,\n]\nbig = 9_007_199_254_740_993\non = true",
		"toml dotted":        "\r\n\r\na.command = 'x'\r\na.args = ['-v', 1.10]\r\na.big = 0x20000000000001\r\na.on = true\r\n",
		"toml inline":        "\n\na = {command = 'x', args = ['-v', 1.10], big = 9007199254740993, on = true}",
		"yaml":               "\na:\n  command: x\n  args: [-v, 1.10]\n  big: 9007199254740993\n  <<: {on: true, command: y}",
	} {
		root, err := parsers[name[:4]]([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, line := string(root.JSON()), root.Get("a", "command").Line; got != want || line != 3 {
			t.Errorf("%s: got %s with command on line %d", name, got, line)
		}
	}
}

func TestFaultsNameLineAndCauseButNoValue(t *testing.T) {
	for _, c := range []struct{ format, text, want string }{
		{"json", "{\n\"a\": 1\n\"b\": 2}", "line 3: not valid JSON (invalid character '\"' after object value (expecting ',' or '}')); a comma"},
		{"json", "{\n\"a\": hunter2}", "line 2: not valid JSON (a bare word); put it in double quotes"},
		{"json", "{\n\"a\": \"C:\\hunter2\"}", "line 2: not valid JSON (a string has a line break or a lone backslash"},
		{"json", "{\n\"a\": {", "line 2: not valid JSON (the text ends too soon"},
		{"json", "{}\n{}", "line 2: not valid JSON"},
		{"json", "/* never closed", "the text ends too soon"},
		{"json", "{\n\"a\": \"caf\xe9\"}", "line 2: not valid JSON (invalid UTF-8); save the file as UTF-8"},
		{"toml", "[a]\nb = hunter2", "line 2: not valid TOML"},
		{"toml", "[a]\nb = 1\n[a]", `line 3: "a" is already defined on line 1`},
		{"toml", "b = 1\nb = 2", `line 2: "b" is already defined on line 1`},
		{"json", "```json\n{}\n```", "remove the Markdown code fence"},
		{"json", "{\n“a”: 1}", "curly quotes"},
		{"toml", "a = 1\nb =\u00a02", "no-break spaces"},
		{"toml", "a = 1\rb = 2\r", "carriage return"},
		{"yaml", "a: 1\nb: hunter2: c", "line 2: not valid YAML"},
	} {
		_, err := parsers[c.format]([]byte(c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestLimitsAreRefusedByName(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, c := range []struct{ format, text, want string }{
		{"json", nested(1001), "1,000 levels"},
		{"json", "// \"\n[\"]]]\"," + strings.Repeat("[", 1<<20), "1,000 levels"},
		{"json", "//\n[" + strings.Repeat("0,", maxValues+1) + "]", "1,000,000 values"},
		{"toml", "a = [" + strings.Repeat("0,", maxValues+1) + "]", "1,000,000 commas"},
		{"toml", "a = " + nested(1001), "1,000 levels"},
		{"toml", "a = " + strings.Repeat("[", 1<<20), "1,000 levels"},
		{"toml", strings.Repeat("a.", 1001) + "a = 1", "1,000 levels"},
		{"yaml", nested(1001), "1,000 levels"},
		{"yaml", strings.Repeat("[", 1<<19), "1,000 levels"},
		{"yaml", "a: &a [*a]", "1,000 levels"},
		{"yaml", bomb, "1,000,000 values"},
		{"yaml", "a: &a " + strings.Repeat("x", 1<<19) + "\nb: [" + strings.Repeat("*a,", 100) + "]", "32 MB"},
		{"yaml", strings.Repeat("#", maxYAML+1), "1 MB"},
	} {
		if _, err := parsers[c.format]([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.20q: got %v, want the limit of %s", c.format, c.text, err, c.want)
		}
	}
	if _, err := ParseJSON([]byte(nested(1000)), nil); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := ParseJSON([]byte(`{"skipped":`+nested(1000)+`}`), Selection{}); err == nil {
		t.Error("a skipped value escaped the limit")
	}
}

func TestSelectionAndRepeatedKeys(t *testing.T) {
	root, err := ParseJSON([]byte("{\"a\":{\"b\":1,\"c\":[2],\n\"b\":3},\"d\":{\"b\":4}}"), Selection{"a": {"b": nil}})
	if err != nil || string(root.JSON()) != `{"a":{"b":3}}` || root.Get("a", "b").Replaces != 1 {
		t.Fatalf("got %s, %v", root.JSON(), err)
	}
}

func TestReadText(t *testing.T) {
	const text = `{"é": 1}`
	path := filepath.Join(t.TempDir(), "file")
	read := func(content string) (string, error) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ReadText(path)
		return string(got), err
	}
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\ufeff" + text, little, big} {
		if got, err := read(saved); got != text || err != nil {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
	if _, err := read(little[2:]); err == nil || !strings.Contains(err.Error(), "save it as UTF-8") {
		t.Errorf("UTF-16 with no mark: %v", err)
	}
	if err := os.Truncate(path, MaxSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadText(path); !errors.Is(err, errTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
	if _, err := ReadText(filepath.Join(path, "below")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("below a file: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{"b":null}],} // c`, "[a.b]\nc = {d = [1, 'x']}\n[[e]]\n[e.f]", "a: &x {b: 1}\nc:\n  <<: *x\n  d: [.inf, 0x1]", "a = \"\"\"\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for format, parse := range parsers {
			root, err := parse(text)
			if _, explained := errors.AsType[*Error](err); err != nil && !explained {
				t.Errorf("%s: unexplained error %v", format, err)
			}
			if err == nil && root != nil && !json.Valid(root.JSON()) {
				t.Errorf("%s: not JSON: %s", format, root.JSON())
			}
		}
	})
}
