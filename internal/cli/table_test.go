package cli

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTablesAlignWideCharactersAndFitTheTerminal(t *testing.T) {
	var shown strings.Builder
	listing := table{header: []string{"NAME", "FROM", "RUNS"}}
	listing.add(plain("日本語"), plain("e\u0301"), plain("a command that is far too long to fit"))
	listing.add(plain("b"), plain("two\nlines"), plain("\x1b[2J"))
	(&screen{writer: &shown, width: 30}).table(listing)
	want := "" +
		"NAME    FROM       RUNS\n" +
		"日本語  e\u0301          a command …\n" +
		"b       two lines  \\x1b[2J\n"
	if shown.String() != want {
		t.Errorf("got\n%swant\n%s", &shown, want)
	}
}

func TestWrappingLosesNothingAndBreaksOnlyWhatIsTooLong(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`[a日]{1,12}`), 1, 20).Draw(t, "words")
		room := rapid.IntRange(1, 40).Draw(t, "room")
		text := strings.Join(words, " ")
		lines := wrap(text, room)
		if strings.Join(lines, " ") != text || columns(text) <= room && len(lines) > 1 {
			t.Fatalf("wrapped as %q", lines)
		}
		for _, line := range lines {
			if columns(line) > room && strings.Contains(line, " ") {
				t.Fatalf("%q is too long", line)
			}
		}
	})
}
