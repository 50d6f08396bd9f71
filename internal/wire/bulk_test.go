package wire

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
)

// Two parsers share the work, so they must agree on all that the faster accepts.
func FuzzBulkIsSplitLikeAnyObject(f *testing.F) {
	for _, seed := range []string{
		`{"id":7,"result":{"content":[{"type":"image","data":"@"},{}],"n":-1.5e3}}`,
		`{ "a" : [ {} , "@" ] , "a" : null , "@" : true } `,
		`{"a":"@"}{"b":1}`, `{"a":"@",}`, `{"a":"@" "b":1}`, `{"a":"@","b":01}`, `{"a":"@","b":[1,]}`, `{"a":"@","b":1.}`,
		`{"a":"@","b":-}`, `{"a":"@"`, `{"a":"@}`, `{"@"}`, `{:"@"}`, `{1:"@"}`, `{"a"::"@"}`, `{"a":"@"]`, `{"a":"@","b":nul}`,
		`{"a":"@","b":` + strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth) + `}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, pattern []byte) {
		raw := bytes.Replace(pattern, []byte("@"), bytes.Repeat([]byte("QUJD"), minBulk/4), 1)
		bulk, ok := splitBulk(raw)
		if !ok {
			return
		}
		// Leading space keeps the other parser from handing it over.
		want, err := splitObject(append([]byte(" "), raw...), (*scanner).boundedValue)
		if err != nil || !reflect.DeepEqual(bulk, want) {
			t.Errorf("%s was split into %.40q, want %.40q, %v", pattern, bulk, want, err)
		}
	})
}

func TestImageResultIsBulk(t *testing.T) {
	result := `{"content":[{"type":"image","data":"` + strings.Repeat("QUJD", minBulk) + `"}]}`
	object, ok := splitBulk(Raw(`{"jsonrpc":"2.0","id":7,"result":` + result + `}`))
	if !ok || string(object.Get("id")) != "7" || string(object.Get("result")) != result {
		t.Errorf("got %.40q, %v", object, ok)
	}
}

func TestALargeResultLeavesWholeOnOneLine(t *testing.T) {
	text := strings.Repeat("x", 2*copiedResult)
	for _, space := range []string{" ", "\n", "\r"} {
		var out bytes.Buffer
		n, err := Write(&out, &Message{ID: Raw(`"a"`), Result: Raw(`{"text":` + space + `"` + text + `"}`)})
		if want := `{"jsonrpc":"2.0","id":"a","result":{"text": "` + text + "\"}}\n"; err != nil || n != len(want) || out.String() != want {
			t.Errorf("with %q: wrote %d bytes, %.60q, %v", space, n, out.String(), err)
		}
	}
}
