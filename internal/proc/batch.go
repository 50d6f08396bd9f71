package proc

import (
	"fmt"
	"strings"
	"unicode"
)

// batchCommandLine is the command line on which cmd.exe runs a .cmd or .bat
// file with args as plain text. cmd.exe has rules of its own: under the usual
// quoting, an argument such as `"&calc` would run a program. The file is not
// confined to Windows, so that it is tested anywhere.
func batchCommandLine(script string, args []string) (string, error) {
	words := []string{batchQuote(script)}
	for i, arg := range args {
		if strings.ContainsAny(arg, "\r\n\x00") {
			return "", fmt.Errorf("argument %d holds a line break or NUL, which cannot be passed to the batch file %q; pass it through env", i+1, script)
		}
		if arg == "" || strings.ContainsFunc(arg, needsBatchQuotes) {
			arg = batchQuote(arg)
		}
		words = append(words, arg)
	}
	// /d skips AutoRun commands, /v:OFF keeps ! literal, /e:ON allows the escape for %.
	return `cmd.exe /d /e:ON /v:OFF /s /c "` + strings.Join(words, " ") + `"`, nil
}

func needsBatchQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@+", r)
}

func batchQuote(arg string) string {
	var out strings.Builder
	out.WriteByte('"')
	backslashes := 0 // the program halves those that stand before a quote
	for _, r := range arg {
		switch r {
		case '"':
			// Doubled, because cmd.exe would take \" as the end of the quotes.
			out.WriteString(strings.Repeat(`\`, backslashes) + `""`)
		case '%':
			// An empty substring of %cd% after each % keeps %NAME% from forming.
			out.WriteString(`%%cd:~,%`)
		default:
			out.WriteRune(r)
		}
		if backslashes++; r != '\\' {
			backslashes = 0
		}
	}
	return out.String() + strings.Repeat(`\`, backslashes) + `"`
}
