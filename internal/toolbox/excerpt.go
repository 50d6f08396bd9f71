package toolbox

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A matching line longer than longLine is shown as the surroundings of its
// matches, since minified JSON is all one line.
const (
	longLine     = 2000
	matchContext = 200
)

// runeStart moves offset back to the start of the character that it falls in.
func runeStart(text string, offset int) int {
	offset = min(max(offset, 0), len(text))
	for offset > 0 && offset < len(text) && !utf8.RuneStart(text[offset]) {
		offset--
	}
	return offset
}

// head returns the start of text, at most limit bytes, ending with a whole line
// where that costs little.
func head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	text = text[:runeStart(text, limit)]
	if end := strings.LastIndexByte(text, '\n') + 1; end > len(text)*3/4 {
		return text[:end]
	}
	return text
}

// excerpt returns about limit bytes of text from offset on, or with a pattern the
// lines there that match it. next is where to go on, len(text) at the end, and
// always past offset.
func excerpt(text string, offset, limit int, pattern *regexp.Regexp) (part string, next int) {
	offset = runeStart(text, offset)
	if pattern != nil {
		return matchingLines(text, offset, limit, pattern)
	}
	part = head(text[offset:], max(limit, utf8.UTFMax))
	return part, offset + len(part)
}

// matchingLines starts each line with its number and its offset, as `12@345: `.
func matchingLines(text string, offset, limit int, pattern *regexp.Regexp) (lines string, next int) {
	var out strings.Builder
	number := 1 + strings.Count(text[:offset], "\n")
	for whole := range strings.Lines(text[offset:]) {
		line := strings.TrimRight(whole, "\r\n")
		for from := 0; ; {
			match := pattern.FindStringIndex(line[from:])
			if match == nil {
				break
			}
			start, end := from, len(line)
			if end-start > longLine {
				start = max(from, runeStart(line, from+match[0]-matchContext))
				end = runeStart(line, min(from+match[1]+matchContext, start+longLine))
			}
			entry := fmt.Sprintf("%d@%d: %s\n", number, offset+start, line[start:end])
			if out.Len() > 0 && out.Len()+len(entry) > limit {
				return out.String(), offset + from
			}
			out.WriteString(entry)
			if from = end; from == len(line) {
				break
			}
		}
		number++
		offset += len(whole)
	}
	return out.String(), len(text)
}
