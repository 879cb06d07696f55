package main

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/schema"
)

// exiting is locked for good by the goroutine that ends the process. After a signal, the command thus cannot report
// the removed temporary files as damage to the trace.
var exiting sync.Mutex

// openTrace is capture.Open for a command that a signal ends at once. The signal first removes the trace's temporary
// files, since those can be as large as the trace.
func openTrace(dir string) (trace *schema.Trace, release func(), err error) {
	handlingSignals.Do(cleanUpOnInterrupt)
	return capture.Open(dir)
}

var handlingSignals sync.Once

func cleanUpOnInterrupt() {
	// With a handler, a write to a closed pipe returns an error, for standardOutput to act on.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	received := make(chan os.Signal, 1)
	signal.Notify(received, slices.DeleteFunc([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}, signal.Ignored)...)
	go func() {
		number := (<-received).(syscall.Signal)
		signal.Stop(received)
		exiting.Lock()
		capture.ReleaseAll()
		_ = syscall.Kill(os.Getpid(), number)
	}()
}

// standardOutput cleans up and ends the process once its reader has gone, as in "verbatim show DIR | head".
type standardOutput struct{}

func (standardOutput) Write(data []byte) (int, error) {
	written, err := os.Stdout.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		capture.ReleaseAll()
		os.Exit(128 + int(syscall.SIGPIPE))
	}
	return written, err
}
