package output

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// StatusLine shows progress on one line of a terminal, and writes nothing anywhere else.
type StatusLine struct {
	terminal *os.File
	started  time.Time
	// shown is the width of the text on the line.
	shown int
}

// NewStatusLine returns the status line of w, whose clock starts now.
func NewStatusLine(w io.Writer) *StatusLine {
	s := &StatusLine{started: time.Now()}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		s.terminal = file
	}
	return s
}

// IsTerminal reports whether anything is shown.
func (s *StatusLine) IsTerminal() bool { return s.terminal != nil }

// Show replaces the text of the line.
func (s *StatusLine) Show(text string) {
	if !s.IsTerminal() {
		return
	}
	line := []rune(fmt.Sprintf("%v %s", time.Since(s.started).Round(time.Second), Printable(text)))
	// A line that wraps cannot be overwritten.
	if width, _, err := term.GetSize(int(s.terminal.Fd())); err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	s.write(string(line) + strings.Repeat(" ", max(0, s.shown-len(line))))
	s.shown = len(line)
}

// Clear empties the line.
func (s *StatusLine) Clear() {
	if s.shown > 0 {
		s.write(strings.Repeat(" ", s.shown) + "\r")
		s.shown = 0
	}
}

func (s *StatusLine) write(text string) {
	_, _ = s.terminal.WriteString("\r" + text) // The run can do without its progress.
}
