package output

import "strings"

const lineWidth = 80

// Paragraph breaks text into printable lines, and indents all but the first.
func Paragraph(text string) string {
	var wrapped strings.Builder
	column := 0
	for i, word := range strings.Fields(Printable(text)) {
		switch {
		case i == 0:
		case column+1+len(word) > lineWidth:
			wrapped.WriteString("\n  ")
			column = 2
		default:
			wrapped.WriteByte(' ')
			column++
		}
		wrapped.WriteString(word)
		column += len(word)
	}
	return wrapped.String() + "\n"
}
