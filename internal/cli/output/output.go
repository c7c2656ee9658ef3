// Package output has what the commands share in writing their results. Names and messages may come
// from a file that no API server has validated, so they are escaped for terminals and shells.
package output

import (
	"encoding/json"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// UnmetError is the error of a command that did its work, and found what it was told to fail on.
type UnmetError string

func (e UnmetError) Error() string { return string(e) }

// Printable escapes the characters that a terminal would act on instead of showing.
func Printable(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

var plainWord = regexp.MustCompile(`^[\w./:,+-][\w./:,+=-]*$`)

// Shell joins words into a command for a POSIX shell, and quotes those that need it.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Kubectl returns the shell command that runs kubectl with args.
func Kubectl(args ...string) string { return "kubectl " + Shell(args...) }

// Table returns rows as printable text in aligned columns. No row may be longer than the first.
func Table(rows [][]string) string {
	var aligned, trimmed strings.Builder
	writer := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		// A short row is padded, because tabwriter would align the rows after it afresh.
		cells := make([]string, len(rows[0]))
		for i, cell := range row {
			cells[i] = Printable(cell)
		}
		_, _ = io.WriteString(writer, strings.Join(cells, "\t")+"\n") // Writing to a Builder cannot fail.
	}
	_ = writer.Flush()
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// JSON encodes an API type or a plain value, which cannot fail.
func JSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// WriteJSON writes a report as indented JSON.
func WriteJSON[T any](w io.Writer, report T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
