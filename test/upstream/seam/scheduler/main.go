package scheduler

import (
	"flag"
	"fmt"
	"os"
	"runtime/pprof"
	"testing"
	"time"

	"evenkeel.dev/evenkeel/pkg/plugins"
)

var evenkeel = flag.Bool("evenkeel", false, "test Evenkeel, and not the stock scheduler")

// exitTimeout cuts short upstream's check for leaked goroutines, which is busy for 10 minutes if there is one.
const exitTimeout = time.Minute

// IsEvenkeel reports whether this process tests Evenkeel.
func IsEvenkeel() bool { return *evenkeel }

// Main runs the tests and returns their exit status. The flags must have been parsed.
func Main(m *testing.M) int {
	if IsEvenkeel() {
		plugins.InstallDefaults()
	}
	status := m.Run()
	if err := noteVictims(); err != nil {
		fmt.Println("Cannot read the metrics:", err)
		status = 1
	}
	time.AfterFunc(exitTimeout, func() {
		fmt.Println("Goroutines have outlived the tests:")
		_ = pprof.Lookup("goroutine").WriteTo(os.Stdout, 1)
		os.Exit(3)
	})
	return status
}
