package gateway

import (
	"net/http"
	"strconv"

	"github.com/kitbag/kitbag/internal/engine"
	"github.com/kitbag/kitbag/internal/wire"
)

// checkModern requires the _meta of a modern request, and headers that agree
// with its body: a proxy may have judged the request by them.
func checkModern(header http.Header, m *wire.Message) *wire.Error {
	meta := m.Params.Object("_meta")
	version := meta.Text(wire.MetaVersion)
	if version == "" {
		return missingMeta(wire.MetaVersion)
	}
	if header.Get(wire.HeaderVersion) != version {
		return mismatch(wire.HeaderVersion)
	}
	if version != wire.Modern {
		return unsupportedVersion(version)
	}
	if _, err := modernClient(meta); err != nil {
		return err
	}
	if values := header.Values(wire.HeaderMethod); len(values) != 1 || values[0] != m.Method {
		return mismatch(wire.HeaderMethod)
	}
	if name, named := wire.Target(m.Method, m.Params); named && !repeats(header, wire.HeaderName, name, false) {
		return mismatch(wire.HeaderName)
	}
	return nil
}

// mirrorCheck compares the Mcp-Param headers with a call's arguments.
func mirrorCheck(header http.Header, params wire.Object) func(*engine.Tool) error {
	return func(tool *engine.Tool) error {
		for _, mirror := range tool.Mirrors {
			value, present := mirror.Value(params.Get("arguments"))
			if present && !repeats(header, mirror.Header, value, mirror.Integer) || !present && header.Values(mirror.Header) != nil {
				return mismatch(mirror.Header)
			}
		}
		return nil
	}
}

func repeats(header http.Header, name, want string, numeric bool) bool {
	values := header.Values(name)
	if len(values) != 1 {
		return false
	}
	got, err := wire.DecodeHeader(values[0])
	if err == nil && got != want && numeric {
		number, err := strconv.ParseFloat(got, 64)
		return err == nil && strconv.FormatFloat(number, 'f', -1, 64) == want
	}
	return err == nil && got == want
}

func mismatch(header string) *wire.Error {
	return wire.Errorf(wire.CodeHeaderMismatch, "Header mismatch: %s is missing, malformed, or differs from the body", header)
}
