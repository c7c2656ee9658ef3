package testcluster

import (
	"strings"
	"sync"
	"testing"

	"evenkeel.dev/evenkeel/internal/controlplane"
)

const keptLogLines = 60

// logTail keeps the latest log lines. Kubernetes has one log for a whole process, so parallel tests
// see each other's lines.
type logTail struct {
	mu    sync.Mutex
	lines []string
}

var logs = sync.OnceValue(func() *logTail {
	tail := &logTail{}
	controlplane.SetLogOutput(tail)
	return tail
})

func (l *logTail) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines[max(0, len(l.lines)+1-keptLogLines):], string(line))
	return len(line), nil
}

func (l *logTail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "")
}

// ShowLogsOnFailure holds the logs of the components back, and shows the last lines if the test fails.
func ShowLogsOnFailure(t testing.TB) {
	tail := logs()
	// The lines are taken as the test ends, before the noise of shutting down.
	atEnd := make(chan string, 1)
	go func() {
		<-t.Context().Done()
		atEnd <- tail.String()
	}()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("last log lines:\n%s", <-atEnd)
		}
	})
}
