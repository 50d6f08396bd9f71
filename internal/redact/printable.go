package redact

import (
	"fmt"
	"strings"
	"unicode"
)

// Printable spells out the characters that could steer a terminal or reorder
// what it shows. Line breaks and tabs stay.
func Printable(s string) string {
	var out strings.Builder
	out.Grow(len(s))
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		switch {
		case r == '\n' || r == '\t':
			out.WriteRune(r)
		case unicode.IsControl(r):
			fmt.Fprintf(&out, `\x%02x`, r)
		case unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Line is Printable on one line: every run of white space becomes one space.
func Line(s string) string {
	return Printable(strings.Join(strings.Fields(s), " "))
}
