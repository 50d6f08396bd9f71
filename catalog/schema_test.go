package catalog_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/catalog"
)

func encode(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSchemaFromFields(t *testing.T) {
	schema := catalog.SchemaFromFields([]catalog.Field{
		{Name: "id", Type: "int64", Description: "d", Required: true},
		{Name: "ratio", Type: "float64", Description: "d"},
		{Name: "grid", Type: "[][]bool", Description: "d"},
		{Name: "labels", Type: "map[string]string", Description: "d"},
		{Name: "when", Type: "time.Time", Description: "d"},
		{Type: "string", Required: true},
	})
	want := `{"properties":{` +
		`"grid":{"description":"d","items":{"items":{"type":"boolean"},"type":"array"},"type":"array"},` +
		`"id":{"description":"d","type":"integer"},"labels":{"description":"d","type":"object"},` +
		`"ratio":{"description":"d","type":"number"},"when":{"description":"d","type":"string"}},` +
		`"required":["id"],"type":"object"}`
	if got := encode(t, schema); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if err := catalog.ValidateInputSchema(schema); err != nil {
		t.Error(err)
	}
}

func TestValidateInputSchema(t *testing.T) {
	with := func(property string) string { return `{"type":"object","properties":{"p":` + property + `}}` }
	for text, want := range map[string]string{
		`{"type":"object"}`:                                                          "",
		with(`{"type":"array","description":"d"}`):                                   "",
		with(`{"type":"array","description":"d","items":{"type":"string"}}`):         "",
		`{"type":"object","properties":{"not":{"type":"object","description":"d"}}}`: "",
		`null`:                               "type must be",
		`{"type":"array"}`:                   "type must be",
		`{"type":"object","$schema":"x"}`:    "$schema is not allowed",
		`{"type":"object","required":["a"]}`: "required names a",
		with(`{"type":"string"}`):            "inputSchema.p: a description",
		with(`true`):                         "inputSchema.p: type",
		with(`{"type":["string","null"],"description":"d"}`):                                 "inputSchema.p: type",
		with(`{"type":"string","description":"d","enum":[]}`):                                "enum",
		with(`{"type":"string","description":"d","anyOf":[{}]}`):                             "anyOf is not allowed",
		with(`{"type":"string","description":"d","pattern":"("}`):                            "pattern",
		with(`{"type":"array","description":"d","items":{}}`):                                "inputSchema.p.items: type",
		with(`{"type":"object","description":"d","additionalProperties":{"$ref":"#"}}`):      "$ref is not allowed",
		with(`{"type":"array","description":"d","items":` + with(`{"type":"string"}`) + `}`): "inputSchema.p.items.p: a description",
	} {
		var schema map[string]any
		if err := json.Unmarshal([]byte(text), &schema); err != nil {
			t.Fatal(err)
		}
		err := catalog.ValidateInputSchema(schema)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestOutputSchemaAdmitsSuccessOrFailure(t *testing.T) {
	schema := catalog.OutputSchema("kitbag", "list_servers")
	failure := `"error":{"code":"timeout","message":"m","retryable":true}`
	for instance, valid := range map[string]bool{
		`{"items":[],"trace":{}}`:                 true,
		`{"items":[],"error":"text","trace":{}}`:  true,
		`{` + failure + `,"trace":{}}`:            true,
		`{"items":[]}`:                            false,
		`{"items":3,"trace":{}}`:                  false,
		`{"error":{"code":"x"},"trace":{}}`:       false,
		`{"items":[],` + failure + `,"trace":{}}`: false,
	} {
		if err := catalog.ValidateOutput(schema, json.RawMessage(instance)); (err == nil) != valid {
			t.Errorf("%s: got %v", instance, err)
		}
	}
	if schema["type"] != "object" {
		t.Error("clients of the older revisions need an object at the root")
	}
	if catalog.OutputSchema("skill", "skill_mcp") != nil || catalog.OutputSchema("notes", "list_servers") != nil {
		t.Error("a tool that relays a server's result has an output schema")
	}
}

func TestValidateOutputTakesStructsAndFetchesNothing(t *testing.T) {
	type result struct {
		Count int `json:"count"`
	}
	if err := catalog.ValidateOutput(json.RawMessage(`{"properties":{"count":{"type":"integer"}},"required":["count"]}`), result{3}); err != nil {
		t.Error(err)
	}
	for _, schema := range []any{nil, json.RawMessage(`{"$ref":"http://127.0.0.1:1/schema.json"}`)} {
		if err := catalog.ValidateOutput(schema, result{3}); err == nil {
			t.Errorf("schema %s is accepted", schema)
		}
	}
}

func TestAttachTrace(t *testing.T) {
	trace := map[string]any{"request_id": "r"}
	original := map[string]any{"id": int64(9007199254740993), "trace": "old"}
	for _, c := range []struct {
		result any
		wrap   bool
		want   string
	}{
		{nil, false, `{"trace":{"request_id":"r"}}`},
		{original, true, `{"id":9007199254740993,"trace":{"request_id":"r"}}`},
		{[]int{1}, true, `{"items":[1],"trace":{"request_id":"r"}}`},
		{[]int(nil), true, `{"items":[],"trace":{"request_id":"r"}}`},
		{[]int{1}, false, ""},
		{"text", true, ""},
		{func() {}, false, ""},
	} {
		got, err := catalog.AttachTrace(c.result, trace, c.wrap)
		if (err != nil) != (c.want == "") || err == nil && encode(t, got) != c.want {
			t.Errorf("%T: got %v, %v; want %s", c.result, got, err, c.want)
		}
	}
	if original["trace"] != "old" {
		t.Error("the caller's map was changed")
	}
}

func TestErrorEnvelope(t *testing.T) {
	got := encode(t, catalog.ErrorEnvelope(map[string]any{"code": catalog.CodeTimeout}, nil))
	if want := `{"error":{"code":"timeout"},"trace":{}}`; got != want {
		t.Errorf("got %s", got)
	}
	if !catalog.CodeUnavailable.Retryable() || catalog.CodeOutcomeUnknown.Retryable() {
		t.Error("only a request that was not processed may be retried")
	}
}

func TestFixedToolRules(t *testing.T) {
	if !catalog.IsListTool("kitbag", "search_tools") || catalog.IsListTool("kitbag", "read_result") || catalog.IsListTool("music", "play_playlist") {
		t.Error("IsListTool does not go by exact names")
	}
	if catalog.OpenWorld("kitbag") || !catalog.OpenWorld("skill") || !catalog.OpenWorld("notes") {
		t.Error("only kitbag's own group is closed")
	}
	if got := catalog.Title("notes", " Search ") + "|" + catalog.Title("notes", ""); got != "notes: Search|notes" {
		t.Errorf("titles are %q", got)
	}
	if len(catalog.ServerInstructions) > 512 {
		t.Errorf("the instructions take %d bytes, more than 512", len(catalog.ServerInstructions))
	}
}
