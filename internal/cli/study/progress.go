package study

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"evenkeel.dev/evenkeel/internal/cli/output"
)

// A terminal's one line is rewritten often. A log gets a line now and then, and so none from a short run.
const (
	terminalPeriod = 250 * time.Millisecond
	logPeriod      = 10 * time.Second
)

// progress shows the latest text that it was given.
type progress struct {
	text    atomic.Pointer[string]
	done    chan struct{}
	showing sync.WaitGroup
}

func newProgress(w io.Writer) *progress {
	p, line, started := &progress{done: make(chan struct{})}, output.NewStatusLine(w), time.Now()
	period, write := terminalPeriod, line.Show
	if !line.IsTerminal() {
		period, write = logPeriod, func(text string) {
			_, _ = fmt.Fprintln(w, time.Since(started).Round(time.Second), output.Printable(text)) // The run can do without its progress.
		}
	}
	p.showing.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		defer line.Clear()
		for {
			select {
			case <-p.done:
				return
			case <-ticker.C:
				if text := p.text.Load(); text != nil {
					write(*text)
				}
			}
		}
	})
	return p
}

func (p *progress) show(text string) { p.text.Store(&text) }

func (p *progress) stop() {
	close(p.done)
	p.showing.Wait()
}
