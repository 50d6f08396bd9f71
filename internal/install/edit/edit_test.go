package edit

import (
	"encoding/json"
	"flag"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/kitbag/kitbag/internal/wire"
)

func init() {
	// The same edits in every run, unless the command line gives another seed.
	_ = flag.Set("rapid.seed", "1")
}

func parse(t rapid.TB, name, text string) *Document {
	t.Helper()
	d, err := Parse(name, []byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return d
}

type editCase struct {
	name, before, path, value, after string // no value: delete
}

func runEdits(t *testing.T, file string, cases []editCase) {
	savings := map[string]struct {
		lineEnd  string
		encoding encoding.Encoding
	}{
		"plain":    {"\n", encoding.Nop},
		"CRLF":     {"\r\n", encoding.Nop},
		"BOM":      {"\n", unicode.UTF8BOM},
		"UTF-16LE": {"\r\n", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)},
		"UTF-16BE": {"\n", unicode.UTF16(unicode.BigEndian, unicode.UseBOM)},
	}
	for _, c := range cases {
		for way, saving := range savings {
			if way != "plain" && !strings.Contains(c.before, "\n") {
				continue
			}
			t.Run(c.name+"/"+way, func(t *testing.T) {
				save := func(text string) string {
					saved, _ := saving.encoding.NewEncoder().String(strings.ReplaceAll(text, "\n", saving.lineEnd))
					return saved
				}
				d := parse(t, file, save(c.before))
				var err error
				if path := strings.Split(c.path, "/"); c.value == "" {
					err = d.Delete(path)
				} else {
					err = d.Set(path, wire.Raw(c.value))
				}
				if got := string(d.Bytes()); err != nil || got != save(c.after) {
					t.Errorf("got %q, %v\nwant %q", got, err, save(c.after))
				}
			})
		}
	}
}

func TestJSONEditsKeepTheRestOfTheFile(t *testing.T) {
	runEdits(t, "mcp.json", []editCase{
		{"empty file", "", "s/a", `[1]`, "{\n  \"s\": {\n    \"a\": [\n      1\n    ]\n  }\n}\n"},
		{"only a comment", "// mine", "a", `1`, "// mine\n{\n  \"a\": 1\n}\n"},
		{"tabs", "{\n\t\"s\": {}\n}", "s/a", `{"b":1}`, "{\n\t\"s\": {\n\t\t\"a\": {\n\t\t\t\"b\": 1\n\t\t}\n\t}\n}"},
		{"below a comment", "{\n    \"é\": 1 // why\n}\n", "b", `2`, "{\n    \"é\": 1, // why\n    \"b\": 2\n}\n"},
		{"commented-out entry", "{\n  // \"a\": 1\n}\n", "b", `2`, "{\n  // \"a\": 1\n  \"b\": 2\n}\n"},
		{"trailing comma", "{\n  \"a\": 1,\n}\n", "b", `2`, "{\n  \"a\": 1,\n  \"b\": 2,\n}\n"},
		{"one line", `{"s": {"a": 1}}`, "s/b", `{"c":2}`, `{"s": {"a": 1, "b": {"c":2}}}`},
		{"null parent", `{"s": null}`, "s/b", `2`, `{"s": {"b":2}}`},
		{"replace in place", "{\n  \"a\": /* x */ 1, // y\n  \"b\": 9007199254740993\n}", "a", `"z"`, "{\n  \"a\": /* x */ \"z\", // y\n  \"b\": 9007199254740993\n}"},
		{"last duplicate counts", `{"a": 1, "a": 2}`, "a", `3`, `{"a": 1, "a": 3}`},
		{"delete first", "{\n  // top\n  \"a\": {\n    \"x\": 1\n  },\n  \"b\": 2\n}", "a", "", "{\n  // top\n  \"b\": 2\n}"},
		{"delete last", "{\n  \"a\": 1, // of a\n  \"b\": 2\n}", "b", "", "{\n  \"a\": 1 // of a\n}"},
		{"delete beside a comment", "{\n  \"a\": 1, // kept\n  \"b\": 2\n}", "a", "", "{\n  // kept\n  \"b\": 2\n}"},
		{"delete only", "{\"s\": {\n  \"a\": 1,\n}}", "s/a", "", "{\"s\": {}}"},
		{"delete duplicates", `{"a": 1, "b": 2, "a": 3}`, "a", "", `{"b": 2}`},
		{"delete missing", "{ }\n", "a/b", "", "{ }\n"},
	})
}

func TestTOMLEditsKeepTheRestOfTheFile(t *testing.T) {
	runEdits(t, "config.toml", []editCase{
		{"empty file", "", "s/a b", `{"c":"x","n":[1]}`, "[s.'a b']\nc = 'x'\nn = [1]\n"},
		{"beside its siblings", "[s.a]\nx = 1 # é\n\n# of z\n[z]\n", "s/b", `{"x":2}`, "[s.a]\nx = 1 # é\n\n[s.b]\nx = 2\n\n# of z\n[z]\n"},
		{"no last newline", "m = 1\n# end", "s/b", `{"x":2}`, "m = 1\n# end\n\n[s.b]\nx = 2"},
		{"replace a value", "[s.a]\nx = [\n  1,\n] # why\ny = 2\n", "s/a/x", `["it's"]`, "[s.a]\nx = [\"it's\"] # why\ny = 2\n"},
		{"key above a subtable", "[s.a]\n  x = 1\n[s.a.env]\nK = 'v'\n", "s/a/y", `true`, "[s.a]\n  x = 1\n  y = true\n[s.a.env]\nK = 'v'\n"},
		{"dotted keys", "[s]\na.x = 1\nb.x = 2\n", "s/a/y", `3`, "[s]\na.x = 1\na.y = 3\nb.x = 2\n"},
		{"inline table", "s = { a = { x = 1 } }\n", "s/b", `{"x":2}`, "s = { a = { x = 1 }, b = {x = 2} }\n"},
		{"header within a string", "t = '''\n[s.a]\n'''\n", "s/a", "", "t = '''\n[s.a]\n'''\n"},
		{"delete scattered tables", "m = 1\n\n[s.a]\nx = 1\n\n# of z\n[z]\n\n[s.\"a\".env]\nK = 'v'\n", "s/a", "", "m = 1\n\n# of z\n[z]\n"},
		{"delete the first table", "[s.a]\nx = 1\n\n[z]\n", "s/a", "", "[z]\n"},
		{"delete inline first", "a = { x = 1, y = 2 }\n", "a/x", "", "a = { y = 2 }\n"},
		{"delete inline last", "a = { x = 1, y = 2 }\n", "a/y", "", "a = { x = 1 }\n"},
	})
}

func largeFile(history int) string {
	return "{\r\n\t\"history\": [" + strings.Repeat(`{"typed": "something"}, `, history) + "0],\r\n\t\"s\": {\r\n\t\t\"a\": {\"x\": 1}\r\n\t},\r\n\t\"t\": {}\r\n}"
}

func TestALargeFileIsEditedAsASmallOneIs(t *testing.T) {
	edited := func(history int) string {
		d := parse(t, "x.json", largeFile(history))
		for _, err := range []error{
			d.Set([]string{"s", "b"}, wire.Raw(`{"y":[2]}`)),
			d.Restore([]string{"s", "a"}, d.Excerpt([]string{"s", "b"})),
			d.Set([]string{"t", "c"}, d.Get("s", "a")),
			d.Delete([]string{"s", "a"}),
			d.Append([]string{"t", "c", "y"}, "z"),
			d.Delete([]string{"t", "c", "nothing"}),
			d.Set([]string{"u"}, d.Get("t")),
			d.Delete([]string{"t"}),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		return strings.ReplaceAll(string(d.Bytes()), `{"typed": "something"}, `, "")
	}
	if large, small := edited(focusSize/10), edited(0); large != small {
		t.Errorf("got\n%s\nwant\n%s", large, small)
	}
}

func BenchmarkHundredEditsInTenMegabytes(b *testing.B) {
	text := largeFile(10 << 20 / 24)
	for b.Loop() {
		d := parse(b, "x.json", text)
		for i := range 100 {
			if err := d.Set([]string{"s", "a", "x"}, wire.Marshal(i)); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func TestListsKeepTheirComments(t *testing.T) {
	const before = "{\"off\": [\n  \"a\", // slow\n  \"b\" // costly\n]}"
	d := parse(t, "x.json", before)
	if err := d.Append([]string{"off"}, "c"); err != nil {
		t.Fatal(err)
	}
	if got, want := string(d.Bytes()), "{\"off\": [\n  \"a\", // slow\n  \"b\", // costly\n  \"c\"\n]}"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := d.DeleteElements([]string{"off"}, func(s string) bool { return s == "c" }); err != nil || string(d.Bytes()) != before {
		t.Errorf("got %q, %v", d.Bytes(), err)
	}
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"a.json", "{\n\"a\" 1}", "line 2"},
		{"a.json", "[]", "the top level is not an object"},
		{"a.json", `{"s": []}`, `"s" is not an object`},
		{"a.json", "\xef\xbb\xbf{\"a\": \"\xff\"}", "save it as UTF-8"},
		{"a.toml", "a = 1\na = 2", "line 2"},
		{"a.toml", "s = 1", `"s" is not a table`},
	} {
		d, err := Parse(c.file, []byte(c.text))
		if err == nil {
			err = d.Set([]string{"s", "a"}, wire.Raw(`{}`))
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}

// Random edits to awkwardly written files must do to the file what they do to a map.
func TestEditsAgreeWithAModel(t *testing.T) {
	samples := [][2]string{
		{"a.json", ""},
		{"a.json", "// c\n{ // c\n \"a\": {\"b\": {\"c\": 1 /* c */ , \"d e\": 2,}, // c\n \"c\": {// c\n}} // c\n , \"b\": { \"a\": {} } } // c"},
		{"a.json", "{\r\n\t\"a\": {\r\n\t\t\"b\": {\"c\": 1} // c\r\n\t}\r\n}"},
		{"a.toml", ""},
		{"a.toml", "# c\nc.a.b = 1\nb = { a = { c = 1 }, b.c = 2, b.a = 3 } # c\n[a.b] # c\nc = '''\n[x]'''\n[z]\n[a.'d e']\n\n[a.b.a]\nc = [\n1, # c\n]"},
		{"a.toml", "[a]\r\n  b.c = 1\r\n  c = {}\r\n  b.a = 2\r\n[[z]]\r\n[[z]]\r\n"},
	}
	keys := rapid.SampledFrom([]string{"a", "b", "c", "d e"})
	rapid.Check(t, func(t *rapid.T) {
		sample := rapid.SampledFrom(samples).Draw(t, "sample")
		d := parse(t, sample[0], sample[1])
		model := contents(t, d)
		for range 12 {
			path := rapid.SliceOfN(keys, 1, 3).Draw(t, "path")
			parent, ok := modelParent(model, path)
			if !ok {
				continue
			}
			before, last := string(d.Bytes()), path[len(path)-1]
			var err error
			switch text := rapid.String().Draw(t, "text"); rapid.IntRange(0, 2).Draw(t, "edit") {
			case 0:
				delete(parent, last)
				err = d.Delete(path)
			case 1:
				parent[last] = []any{text}
				err = d.Set(path, wire.Marshal(parent[last]))
			case 2:
				parent[last] = map[string]any{"a": map[string]any{text: true}}
				err = d.Set(path, wire.Marshal(parent[last]))
			}
			if err != nil {
				t.Fatalf("%v at %q in\n%s", err, path, before)
			}
			if got := contents(t, parse(t, sample[0], string(d.Bytes()))); !reflect.DeepEqual(got, prune(model)) {
				t.Fatalf("edit at %q turned\n%s\ninto\n%s\nwant %v", path, before, d.Bytes(), model)
			}
		}
	})
}

func contents(t *rapid.T, d *Document) map[string]any {
	values := map[string]any{}
	if raw := d.Get(); string(raw) != "null" {
		if err := json.Unmarshal(raw, &values); err != nil {
			t.Fatal(err)
		}
	}
	return prune(values)
}

// prune drops empty tables, which TOML forgets with their last key.
func prune(table map[string]any) map[string]any {
	for _, key := range slices.Collect(maps.Keys(table)) {
		if child, ok := table[key].(map[string]any); ok && len(prune(child)) == 0 {
			delete(table, key)
		}
	}
	return table
}

func modelParent(table map[string]any, path []string) (map[string]any, bool) {
	for _, key := range path[:len(path)-1] {
		if table[key] == nil {
			table[key] = map[string]any{}
		}
		child, ok := table[key].(map[string]any)
		if !ok {
			return nil, false
		}
		table = child
	}
	return table, true
}
