package report

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const lineWidth = 80

// topology shortens the keys that everybody knows.
func topology(key string) string {
	switch key {
	case "kubernetes.io/hostname":
		return "host"
	case "topology.kubernetes.io/zone":
		return "zone"
	case "topology.kubernetes.io/region":
		return "region"
	}
	return key
}

type amount struct {
	n    int
	what string
}

// amounts lists those that are not zero: "3 bound, 1 pending".
func amounts(all ...amount) string {
	var parts []string
	for _, a := range all {
		if a.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", a.n, a.what))
		}
	}
	return strings.Join(parts, ", ")
}

func paragraphs(texts []string) string {
	return strings.Join(each(texts, func(text string) string { return wrap(Printable(text)) }), "")
}

// wrap breaks text into lines, and indents all but the first.
func wrap(text string) string {
	var wrapped strings.Builder
	column := 0
	for i, word := range strings.Fields(text) {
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

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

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
