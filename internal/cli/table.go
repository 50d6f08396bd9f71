package cli

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/kitbag/kitbag/internal/redact"
)

const (
	columnGap       = 2
	narrowestColumn = 12
)

// table is rows of aligned cells. On a terminal that is too narrow, a table
// with a header clips its widest columns; one without wraps its last column.
type table struct {
	header   []string
	rows     [][]span
	indent   int
	whole    int   // how many of the first columns are never clipped; at least one
	minimums []int // widths below which the first columns are not set
}

func (t *table) add(cells ...span) {
	t.rows = append(t.rows, cells)
}

func (s *screen) table(t table) {
	rows := t.printableRows()
	widths := t.fit(rows, s.width)
	var b strings.Builder
	for _, row := range rows {
		line, column := strings.Repeat(" ", t.indent), t.indent
		for i, cell := range row {
			if t.header == nil && i == len(widths)-1 {
				cell.text = strings.Join(wrap(cell.text, s.room(column)), "\n"+strings.Repeat(" ", column))
			} else {
				cell.text = clip(cell.text, widths[i])
			}
			line += s.paint(cell) + strings.Repeat(" ", max(widths[i]-columns(cell.text), 0)+columnGap)
			column += widths[i] + columnGap
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	s.write(b.String())
}

func (t *table) printableRows() [][]span {
	var rows [][]span
	if t.header != nil {
		var header []span
		for _, title := range t.header {
			header = append(header, dim(title))
		}
		rows = append(rows, header)
	}
	for _, row := range t.rows {
		row = slices.Clone(row)
		for i := range row {
			row[i].text = oneLine(row[i].text)
		}
		rows = append(rows, row)
	}
	return rows
}

// fit gives each column's width. The first columns hold the names that other
// commands take, so they are not narrowed.
func (t *table) fit(rows [][]span, room int) []int {
	widths := slices.Clone(t.minimums)
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columns(cell.text))
		}
	}
	whole := max(t.whole, 1)
	if room == 0 || t.header == nil || len(widths) <= whole {
		return widths
	}
	excess := t.indent + columnGap*(len(widths)-1) - room
	for i := range widths {
		widths[i] = min(widths[i], room)
		excess += widths[i]
	}
	for rest := widths[whole:]; excess > 0 && slices.Max(rest) > narrowestColumn/2; excess-- {
		rest[slices.Index(rest, slices.Max(rest))]--
	}
	return widths
}

// oneLine makes untrusted text safe for a cell or a heading.
func oneLine(text string) string {
	return redact.Line(text)
}

// columns is how wide text is on a terminal.
func columns(text string) int {
	total := 0
	for _, r := range text {
		total += runeColumns(r)
	}
	return total
}

func runeColumns(r rune) int {
	if r < unicode.MaxASCII {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// clip shortens text to a width, ending it with an ellipsis; 0 is no limit.
func clip(text string, room int) string {
	if room <= 0 || columns(text) <= room {
		return text
	}
	used := 0
	for i, r := range text {
		if used += runeColumns(r); used > room-1 {
			return text[:i] + "…"
		}
	}
	return text
}

// wrap breaks text into lines of a width, at spaces; 0 is no limit. A path, a
// URL or a `command` is never broken, so that it can be copied.
func wrap(text string, room int) []string {
	var lines []string
	for paragraph := range strings.SplitSeq(text, "\n") {
		start, used, quoted, gap := 0, 0, false, -1
		for i, r := range paragraph {
			if r == '`' {
				quoted = !quoted
			}
			if r == ' ' && !quoted && i > start {
				gap = i
			}
			if used += runeColumns(r); room > 0 && used > room && gap > start {
				lines = append(lines, paragraph[start:gap])
				start = gap + 1
				used = columns(paragraph[start:max(start, i)])
				if i >= start {
					used += runeColumns(r)
				}
			}
		}
		lines = append(lines, paragraph[start:])
	}
	return lines
}
