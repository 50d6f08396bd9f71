package wire_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/kitbag/kitbag/internal/wire"
)

func megabyteOf(unit string) string { return strings.Repeat(unit, 1<<20/len(unit)) }

// BenchmarkRelay reads, validates and writes one message.
func BenchmarkRelay(b *testing.B) {
	const result = `{"jsonrpc":"2.0","id":7,"result":{"content":[{"type":"text","text":"`
	for _, sample := range []struct{ name, line string }{
		{"request", `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"echo","arguments":{"text":"hello"},"_meta":{"progressToken":1}}}`},
		{"1MB prose", result + megabyteOf("The quick brown fox. ") + `"}]}}`},
		{"1MB code", result + megabyteOf(`\tif names[i] != \"kitbag\" {\n\t\treturn nil\n\t}\n`) + `"}]}}`},
		{"1MB records", result + `"}],"structuredContent":{"rows":[` + megabyteOf(`{"id":12345,"name":"kitbag","tags":["a","b"]},`) + `{}]}}}`},
	} {
		b.Run(sample.name, func(b *testing.B) {
			line := []byte(sample.line + "\n")
			var input bytes.Reader
			lines := wire.NewLineReader(&input)
			b.SetBytes(int64(len(line)))
			b.ReportAllocs()
			for b.Loop() {
				input.Reset(line)
				data, err := lines.Next()
				if err != nil {
					b.Fatal(err)
				}
				m, invalid := wire.Parse(data)
				if invalid != nil {
					b.Fatal(invalid)
				}
				if n, _ := wire.Write(io.Discard, m); n != len(line) {
					b.Fatalf("wrote %d bytes of %d", n, len(line))
				}
			}
		})
	}
}
