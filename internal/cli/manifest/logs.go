package manifest

import (
	"bytes"
	"fmt"
)

// The lines that `kubectl cluster-info dump` writes around a container's log start with these.
var logStart, logEnd = []byte("==== START logs for "), []byte("==== END logs for ")

// cutLogs removes the logs from the output of `kubectl cluster-info dump`, in place. It keeps their line ends, so
// that errors name the right line. A log may hold any bytes, and need not end its last line.
func cutLogs(text []byte) ([]byte, error) {
	start := indexOfLog(text)
	if start < 0 {
		return text, nil
	}
	kept := text[:0]
	for ; start >= 0; start = indexOfLog(text) {
		kept, text = append(kept, text[:start]...), text[start:]
		container, _, _ := bytes.Cut(text[len(logStart):], []byte("===="))
		closing := fmt.Appendf(nil, "%s%s====", logEnd, container)
		log, rest, found := bytes.Cut(text, closing)
		if !found {
			return nil, fmt.Errorf("line %d: a container's log starts here and has no end, so the dump was cut short", bytes.Count(kept, newline)+1)
		}
		kept, text = append(kept, bytes.Repeat(newline, bytes.Count(log, newline))...), rest
	}
	return append(kept, text...), nil
}

// indexOfLog returns the offset of the first line that starts a log, or -1.
func indexOfLog(text []byte) int {
	for from := 0; ; from += len(logStart) {
		i := bytes.Index(text[from:], logStart)
		if i < 0 {
			return -1
		}
		if from += i; from == 0 || text[from-1] == '\n' || text[from-1] == '\r' {
			return from
		}
	}
}
