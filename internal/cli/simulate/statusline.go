package simulate

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"evenkeel.dev/evenkeel/internal/cli/output"
)

// statusLine shows progress on one line of a terminal, and writes nothing anywhere else.
type statusLine struct {
	terminal *os.File
	started  time.Time
	// shown is the width of the text on the line.
	shown int
}

func newStatusLine(w io.Writer) *statusLine {
	s := &statusLine{started: time.Now()}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		s.terminal = file
	}
	return s
}

func (s *statusLine) isTerminal() bool { return s.terminal != nil }

func (s *statusLine) show(text string) {
	if !s.isTerminal() {
		return
	}
	line := []rune(fmt.Sprintf("%v %s", time.Since(s.started).Round(time.Second), output.Printable(text)))
	// A line that wraps cannot be overwritten.
	if width, _, err := term.GetSize(int(s.terminal.Fd())); err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	s.write(string(line) + strings.Repeat(" ", max(0, s.shown-len(line))))
	s.shown = len(line)
}

func (s *statusLine) clear() {
	if s.shown > 0 {
		s.write(strings.Repeat(" ", s.shown) + "\r")
		s.shown = 0
	}
}

func (s *statusLine) write(text string) {
	_, _ = s.terminal.WriteString("\r" + text) // The run can do without its progress.
}
