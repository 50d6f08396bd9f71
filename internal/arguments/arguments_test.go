package arguments

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/internal/wire"
)

const everyKind = `{"type":"object","properties":{
	"s":{"type":"string"}, "count":{"type":"integer","minimum":-5}, "ratio":{"type":"number","minimum":0.1},
	"flag":{"type":"boolean"}, "free":{}, "a.b":{"type":"integer"},
	"tags":{"type":"array","items":{"type":"string"}}, "ids":{"type":"array","items":{"type":"integer"}},
	"grid":{"type":"array","items":{"type":"array","items":{"type":"integer"}}},
	"pair":{"type":"array","prefixItems":[{"type":"string"},{"type":"integer"}]},
	"one":{"type":["string","array"],"items":{"type":"string"}},
	"maybe":{"anyOf":[{"type":"integer"},{"type":"null"}]},
	"size":{"anyOf":[{"enum":["auto"]},{"type":"integer"}]},
	"colour":{"type":"string","enum":["red","green"]},
	"owner":{"$ref":"#/$defs/person"}, "people":{"type":"array","items":{"$ref":"#/$defs/person"}},
	"limits":{"type":"object","additionalProperties":{"type":"integer"}},
	"image":{"type":"string","contentEncoding":"base64"}},
	"$defs":{"person":{"type":"object","required":["name"],"additionalProperties":false,
		"properties":{"name":{"type":"string"},"age":{"type":"integer"},"boss":{"$ref":"#/$defs/person"}}}}}`

func build(t *testing.T, schema, whole string, words ...string) (wire.Raw, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{
		"note.txt": "line one\r\nline two\n", "count.txt": "42\n", "bom.json": "\ufeff{\"s\": \"x\"}\r\n",
		"utf16.txt": "\xff\xfeh\x00\xe9\x00", "binary": "\x89PNG\xff",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	input, err := Read(whole, words, Sources{Dir: dir, Stdin: strings.NewReader(`{"count": 7}`)})
	if err != nil {
		return nil, err
	}
	return input.Build(wire.Raw(schema))
}

func TestValuesAreTypedByTheSchema(t *testing.T) {
	for words, want := range map[string]string{
		``:                                     `{}`,
		`s=123 count=123`:                      `{"s":"123","count":123}`,
		`s=null maybe=null`:                    `{"s":"null","maybe":null}`,
		`s={"a":1} owner={"name":"x"}`:         `{"s":"{\"a\":1}","owner":{"name":"x"}}`,
		`s= one=a=b`:                           `{"s":"","one":"a=b"}`,
		`count=9007199254740993`:               `{"count":9007199254740993}`,
		`count=123456789012345678901234567890`: `{"count":123456789012345678901234567890}`,
		`count=007 ratio=.50 maybe=+3`:         `{"count":7,"ratio":0.50,"maybe":3}`,
		`ratio=0.1 count=2.0`:                  `{"ratio":0.1,"count":2.0}`,
		`flag=True`:                            `{"flag":true}`,
		`flag=no`:                              `{"flag":false}`,
		`free=12`:                              `{"free":12}`,
		`free=007`:                             `{"free":"007"}`,
		`free=a free=2`:                        `{"free":["a",2]}`,
		`free:="12"`:                           `{"free":"12"}`,
		`size=auto`:                            `{"size":"auto"}`,
		`size=3`:                               `{"size":3}`,
		`tags=1`:                               `{"tags":["1"]}`,
		`tags=a,b tags=true`:                   `{"tags":["a,b","true"]}`,
		`tags=["a","b"] tags=c ids=[]`:         `{"tags":["a","b","c"],"ids":[]}`,
		`tags=[draft]`:                         `{"tags":["[draft]"]}`,
		`ids[]=1 ids[]=2`:                      `{"ids":[1,2]}`,
		`grid.0=1 grid.0=2 grid[1][0]=3`:       `{"grid":[[1,2],[3]]}`,
		`pair=1 pair=2`:                        `{"pair":["1",2]}`,
		`one=1 one=2`:                          `{"one":["1","2"]}`,
		`a.b=1`:                                `{"a.b":1}`,
		`limits.0=1 limits[x.y]=2`:             `{"limits":{"0":1,"x.y":2}}`,
		`owner.name=1 owner.boss.name=2`:       `{"owner":{"name":"1","boss":{"name":"2"}}}`,
		`people.0.name=a people[0].age=3`:      `{"people":[{"name":"a","age":3}]}`,
		`people={"name":"a"} people.1.name=b`:  `{"people":[{"name":"a"},{"name":"b"}]}`,
		`s=@note.txt count=@count.txt`:         `{"s":"line one\r\nline two\n","count":42}`,
		`s=@utf16.txt image=@binary`:           `{"s":"hé","image":"iVBOR/8="}`,
		`s=@@scope/name free=@-`:               `{"s":"@scope/name","free":{"count":7}}`,
	} {
		got, err := build(t, everyKind, "", strings.Fields(words)...)
		if err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", words, got, err, want)
			continue
		}
		if warnings, err := Check(wire.Raw(everyKind), got); err != nil || warnings != nil {
			t.Errorf("%s: refused: %v, %v", words, warnings, err)
		}
	}
}

func TestWordsReplaceWhatArgsGave(t *testing.T) {
	for _, c := range []struct{ whole, words, want string }{
		{"{\n\"count\": 9007199254740993, \"ratio\": 1.50}", ``, `{"count":9007199254740993,"ratio":1.50}`},
		{`{"s":"a","owner":{"name":"x","age":1}}`, `owner.age=2 s=b`, `{"s":"b","owner":{"name":"x","age":2}}`},
		{`{"tags":["a"]}`, `tags=b tags=c`, `{"tags":["b","c"]}`},
		{`{"tags":["a"]}`, `tags[]=b`, `{"tags":["a","b"]}`},
		{`-`, `s=x`, `{"count":7,"s":"x"}`},
		{`@bom.json`, ``, `{"s":"x"}`},
	} {
		if got, err := build(t, everyKind, c.whole, strings.Fields(c.words)...); err != nil || string(got) != c.want {
			t.Errorf("%s %s: got %s, %v; want %s", c.whole, c.words, got, err, c.want)
		}
	}
}

func TestFaultsNameTheCauseAndTheFix(t *testing.T) {
	for _, c := range []struct{ whole, words, want string }{
		{``, `oauth`, `"oauth" is not name=value`},
		{``, `{"s":"a=b"}`, `put --args before it`},
		{``, `s=a s=b`, `s is given twice`},
		{``, `s=a s.b=c`, `s.b reaches into s`},
		{``, `owner..name=a`, `has an empty part`},
		{``, `ids.999999999=1`, `skips item 0`},
		{``, `people.name=a`, `as in people.0.name`},
		{``, `s=@scope/name`, `write s=@@scope/name`},
		{``, `s=@binary`, `not UTF-8 text`},
		{``, `s:=word`, `s:= takes JSON`},
		{``, strings.Repeat("free.", 2000) + `a=1`, `limit of 1000`},
		{`-`, `s=@-`, `stdin can be read only once`},
		{`{s: 1}`, ``, `--args is not valid JSON`},
		{`{"s":"a","s":"b"}`, ``, `duplicate`},
		{`[1]`, ``, `--args is an array, not an object`},
		{``, `count=many`, `count must be an integer, not "many"`},
		{``, `count=2.5`, `count must be an integer, not 2.5`},
		{``, `ids=1 ids=x`, `ids.1 must be an integer`},
		{``, `count=-6`, `refuses count: minimum: -6 is less than -5`},
		{``, `count=-9007199254740993`, `-9007199254740993 is less than -5`},
		{``, `colour=gren`, `one of red, green, not "gren"; did you mean green?`},
		{``, `cuont=1`, `unknown argument "cuont"; did you mean count?`},
		{``, `owner.nmae=a`, `unknown argument "owner.nmae"; did you mean name?`},
		{``, `owner.age=1`, `missing required argument: owner.name`},
	} {
		built, err := build(t, everyKind, c.whole, strings.Fields(c.words)...)
		if err == nil {
			_, err = Check(wire.Raw(everyKind), built)
		}
		if got, ok := errors.AsType[*Error](err); !ok || !strings.Contains(got.Message+"; "+got.Hint, c.want) {
			t.Errorf("%.40s %.40s: got %#v, want %s", c.whole, c.words, err, c.want)
		}
	}
}

func TestAnUndeclaredArgumentThatIsNoTypoPassesWithAWarning(t *testing.T) {
	warnings, err := Check(wire.Raw(everyKind), wire.Raw(`{"experimental":1}`))
	if err != nil || len(warnings) != 1 {
		t.Errorf("got %v, %v", warnings, err)
	}
}

func TestWhatCannotBeJudgedIsLeftToTheServer(t *testing.T) {
	remote := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a remote $ref was fetched")
	}))
	defer remote.Close()
	for rule, value := range map[string]string{
		`{"$ref":"` + remote.URL + `/schema.json"}`:           `1`,
		`{"$ref":"#/properties/v"}`:                           `1`,
		`{"$ref":"#/$defs/absent"}`:                           `1`,
		`{"minimum":0,"exclusiveMinimum":true}`:               `1`,
		`{"type":"string","pattern":"^(?!x)"}`:                `"a"`,
		`{"type":"number","multipleOf":0.01}`:                 `19.99`,
		`{"maximum":9007199254740993}`:                        `9007199254740993`,
		`{"enum":[9007199254740993]}`:                         `9007199254740993`,
		`{"type":"array","uniqueItems":true}`:                 `[9007199254740992,9007199254740993]`,
		`{"required":["a"],"properties":{"a":{"default":1}}}`: `{}`,
		`{"type":"object","required":true,"items":7}`:         `{}`,
	} {
		if _, err := Check(wire.Raw(`{"properties":{"v":`+rule+`}}`), wire.Raw(`{"v":`+value+`}`)); err != nil {
			t.Errorf("%s refused %s: %v", rule, value, err)
		}
	}
}

func TestAPatternWeCannotCompileLeavesTheOtherRulesInForce(t *testing.T) {
	schema := `{"$schema":"https://json-schema.org/draft/2019-09/schema","properties":{"v":{"pattern":"^(?!x)","maxLength":1}}}`
	if _, err := Check(wire.Raw(schema), wire.Raw(`{"v":"abc"}`)); err == nil {
		t.Error("maxLength was not checked")
	}
}

func TestTheExampleOfEveryParameterIsAValidCall(t *testing.T) {
	schema := wire.Fields(wire.Raw(everyKind))
	for _, property := range schema.Object("properties") {
		requiring := schema.With("required", wire.Marshal([]string{property.Name})).Raw()
		words := Example(requiring)
		built, err := build(t, string(requiring), "", words...)
		if err == nil {
			_, err = Check(requiring, built)
		}
		if err != nil {
			t.Errorf("%s: %v: %v", property.Name, words, err)
		}
	}
}

func TestParametersIncludeNestedKeys(t *testing.T) {
	var described []string
	for _, p := range Parameters(wire.Raw(everyKind)) {
		described = append(described, p.Key+" "+p.Type)
	}
	for _, want := range []string{"tags string[]", "maybe integer|null", "free any", "owner.boss.age integer", "people.0.name string"} {
		if !slices.Contains(described, want) {
			t.Errorf("%q is not among %q", want, described)
		}
	}
}

func FuzzBuild(f *testing.F) {
	for _, words := range []string{"s=1 count=+07", "people[0].boss.name=a people[]={}", "grid=[1] grid=[[2]]", "[=1 ]:=2 .=", "free.a=1 free=2"} {
		f.Add(everyKind, `{"owner":{"name":"x"},"tags":["a"]}`, words)
	}
	f.Add(`{"properties":{"a":{"$ref":"#"}},"anyOf":[{"$ref":"#"}],"required":["a"]}`, "", "a.a.a=1")
	f.Fuzz(func(t *testing.T, schema, whole, words string) {
		if strings.Contains(whole+words, "@") || !json.Valid([]byte(schema)) {
			t.Skip("reads a file, or is no schema that a server could send")
		}
		Parameters(wire.Raw(schema))
		Example(wire.Raw(schema))
		input, err := Read(whole, strings.Fields(words), Sources{})
		if err != nil {
			return
		}
		built, err := input.Build(wire.Raw(schema))
		if err != nil {
			return
		}
		if _, err := parseJSON(string(built)); err != nil || built[0] != '{' {
			t.Fatalf("built %s: %v", built, err)
		}
		if _, err := Check(wire.Raw(schema), built); err != nil && err.Error() == "" {
			t.Fatal("a refusal with no reason")
		}
	})
}

func TestArgumentsPastTheLimitOfAMessageAreRefused(t *testing.T) {
	for name, test := range map[string]struct{ stdin, want string }{
		"as read": {strings.Repeat("a", wire.MaxMessage+1), "stdin is over the limit of 64 MB"},
		"as JSON": {strings.Repeat("\x01", wire.MaxMessage/6+1), "as JSON the arguments are over the limit of 64 MB"},
	} {
		input, err := Read("", []string{"s=@-"}, Sources{Stdin: strings.NewReader(test.stdin)})
		if err == nil {
			_, err = input.Build(wire.Raw(everyKind))
		}
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
