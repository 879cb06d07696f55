// Command verbatim records a parallel job's communication and checks it against the specifications.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/internal/safe"
)

// The exit statuses of commands that judge a trace.
const (
	statusFinding = 1
	statusTrouble = 2
)

// exitStatus ends the command with a status and no further message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// commands has an entry from each command's file.
var commands []func() *cobra.Command

func main() {
	// Checking streams through far more memory than it keeps, so the default collects too often.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
	root := &cobra.Command{
		Use:           "verbatim",
		Short:         "Did the communication library move your bytes correctly?",
		Example:       "  verbatim record -o run.trace -- mpirun -n 2 ./app\n  verbatim check run.trace",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	err := root.Execute()
	if status := exitStatus(0); errors.As(err, &status) {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "verbatim:", safe.Line(err.Error()))
		os.Exit(statusTrouble)
	}
}

func oneTrace(command *cobra.Command, arguments []string) error {
	if len(arguments) != 1 {
		return fmt.Errorf("%s takes one trace folder: %s", command.Name(), command.UseLine())
	}
	return nil
}
