package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomJSON writes a value in any of the ways that JSON allows.
func randomJSON(r *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	space := func() string { return pick("", "", " ", "\t ") }
	text := func() string {
		var parts strings.Builder
		for range r.IntN(5) {
			parts.WriteString(pick("a", "name", "id", "é", "日本", "😀", `\"`, `\\`, `\/`, `\n`, `\u0000`, `\u00e9`, `\ud83d\ude00`, `\ud800`, "\xff", "<&>", "{[", "]}", "\u2028"))
		}
		return `"` + parts.String() + `"`
	}
	kind := r.IntN(6)
	if depth == 0 {
		kind = r.IntN(3)
	}
	switch kind {
	case 0:
		return text()
	case 1:
		return pick("null", "true", "false", "0", "-0", "1.10", "1E400", "1e-7", "9007199254740993", "-123456789012345678901234567890.000")
	case 2:
		return fmt.Sprint(r.Uint64())
	}
	items := make([]string, r.IntN(4))
	for i := range items {
		if items[i] = space() + randomJSON(r, depth-1) + space(); kind > 3 {
			items[i] = space() + text() + space() + ":" + items[i]
		}
	}
	if kind > 3 {
		return "{" + strings.Join(items, ",") + space() + "}"
	}
	return "[" + strings.Join(items, ",") + space() + "]"
}

func TestAnyPayloadComesOutAsItWentIn(t *testing.T) {
	r := rand.New(rand.NewPCG(2026, 728))
	for range 3000 {
		payload := randomJSON(r, 4)
		for _, form := range []string{
			`{"jsonrpc":"2.0","id":ID,"method":"tools/call","params":{"name":NAME,"arguments":%[1]s,"x\u002dnew":%[1]s}}`,
			`{"jsonrpc":"2.0","id":ID,"result":%s}`,
			`{"jsonrpc":"2.0","id":ID,"error":{"x-new":%[1]s,"code":-1,"message":"caf\u00e9","data":%[1]s}}`,
		} {
			in := fmt.Sprintf(strings.NewReplacer("ID", `"theirs"`, "NAME", `"mcp_a_b"`).Replace(form), payload)
			want := fmt.Sprintf(strings.NewReplacer("ID", `7`, "NAME", `"b"`).Replace(form), payload)
			m, invalid := Parse([]byte(in))
			if invalid != nil {
				t.Fatalf("%s: %v", in, invalid)
			}
			if m.ID = Number(7); m.IsRequest() {
				m.Params = m.Params.With("name", String("b"))
			}
			if got := string(m.Append(nil)); got != want {
				t.Fatalf("got  %s\nwant %s", got, want)
			}
		}
	}
}

func TestAnIndentedMessageLeavesOnOneLine(t *testing.T) {
	m, invalid := Parse([]byte("{\r\n\"jsonrpc\": \"2.0\", \"id\": 1, \"result\": {\r\n\"a\": \"x\\n\"\n}\n}\n"))
	if invalid != nil {
		t.Fatal(invalid)
	}
	if got, want := string(m.Append(nil)), `{"jsonrpc":"2.0","id":1,"result":{  "a": "x\n" }}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func nested(depth int) string {
	return `{"jsonrpc":"2.0","id":1,"result":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
}

func TestBadInputSaysWhomToTell(t *testing.T) {
	if _, invalid := Parse([]byte(nested(MaxDepth))); invalid != nil {
		t.Errorf("a message at the depth limit: %v", invalid)
	}
	for input, want := range map[string]Invalid{
		``:                            {Code: CodeParse},
		`"text"`:                      {Code: CodeInvalidRequest},
		`{"id":3} {}`:                 {Code: CodeParse, ID: Raw("3")},
		`{"id":3,"error":"log line"}`: {Code: CodeInvalidRequest, ID: Raw("3")},
		`{"result":[NaN],"jsonrpc":"2.0","id":4}`:                                        {Code: CodeParse, ID: Raw("4"), Response: true},
		`{"jsonrpc":"2.0","id":"a","ID":"b","method":"m"}`:                               {Code: CodeInvalidRequest, ID: Raw(`"a"`)},
		`{"jsonrpc":"2.0","id":1,"method":"m","params":{"arguments":1,"argumentſ":2}}`:   {Code: CodeInvalidRequest, ID: Raw("1")},
		`{"jsonrpc":"2.0","id":1,"method":"m","params":{"ref":{"name":"a","name":"b"}}}`: {Code: CodeInvalidRequest, ID: Raw("1")},
		nested(MaxDepth + 1): {Code: CodeInvalidRequest, ID: Raw("1"), Response: true},
	} {
		_, got := Parse([]byte(input))
		if got == nil || got.Code != want.Code || got.Response != want.Response || !bytes.Equal(got.ID, want.ID) {
			t.Errorf("Parse(%.80q) = %#v, want %#v", input, got, want)
		}
	}
}

// FuzzParse holds the parser against encoding/json, which ignores the case of
// keys: whatever is accepted, both must route it alike, before and after a splice.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":9007199254740993},"_meta":{"progressToken":"t"}}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"n\u0061me":"a","Name":"b"}}`,
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":null}`,
		"{\n\"result\":{\"a\":\"\\ud800\"},\r\n\"jsonrpc\":\"2.0\",\"id\":\"x\"}",
		`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"m","data":[1]}}`,
		`{"jsonrpc":"2.0","id":1,"error":"text"}`, `[{"jsonrpc":"2.0"}]`, `{"jsonrpc":"2.0","id":1,"result":`, nested(MaxDepth + 1),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, invalid := Parse(data)
		if invalid != nil {
			if reply := invalid.Reply().Append(nil); !json.Valid(reply) {
				t.Fatalf("the reply is not JSON: %s", reply)
			}
			return
		}
		out := m.Append(nil)
		if !json.Valid(data) || !json.Valid(out) || bytes.ContainsAny(out, "\r\n") {
			t.Fatalf("accepted %q and wrote %q", data, out)
		}
		var theirs struct {
			Method string
			Params struct{ Name json.RawMessage }
		}
		if err := json.Unmarshal(out, &theirs); err != nil {
			t.Fatal(err)
		}
		if name := m.Params.Get("name"); theirs.Method != string([]rune(m.Method)) || len(name) > 0 && name[0] == '"' && !bytes.Equal(theirs.Params.Name, name) {
			t.Fatalf("%q is routed as %q %s here, and as %+v there", out, m.Method, name, theirs)
		}
		again, invalid := Parse(out)
		if invalid != nil || !bytes.Equal(again.Append(nil), out) {
			t.Fatalf("%q does not survive a second pass: %v", out, invalid)
		}
	})
}
