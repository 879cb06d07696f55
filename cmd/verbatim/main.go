// Command verbatim records a parallel job's communication and checks it against the specifications.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/internal/relay"
	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/schema"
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
	tuneGC()
	root := &cobra.Command{
		Use:                "verbatim",
		Short:              "Did the communication library move your bytes correctly?",
		Example:            "  verbatim record -o run.trace -- mpirun -n 2 ./app\n  verbatim check run.trace",
		Version:            version(),
		SilenceUsage:       true,
		SilenceErrors:      true,
		DisableSuggestions: true, // they take several lines, and an error is one
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	addExamples(root)
	err := root.Execute()
	exiting.Lock()
	if err == nil {
		return
	}
	status := exitStatus(statusTrouble)
	if !errors.As(err, &status) {
		say(err.Error())
	}
	if ours, isBug := errors.AsType[*bug.Error](err); isBug {
		_, _ = os.Stderr.Write(ours.Stack)
	}
	if status != 0 {
		relay.DrainOutput()
	}
	os.Exit(int(status))
}

// say prints a message to standard error. It escapes any control characters, which may have come from a trace.
func say(message string) { fmt.Fprintln(os.Stderr, "verbatim:", safe.Line(message)) }

const release = "0.1.0"

// version returns the release and the trace format, and the commit if the build was made in a Git clone.
func version() string {
	build, _ := debug.ReadBuildInfo()
	details := fmt.Sprintf("trace format %d, %s", schema.FormatVersion, build.GoVersion)
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			details += fmt.Sprintf(", commit %.12s", setting.Value)
		}
	}
	return release + " (" + details + ")"
}

// addExamples gives examples to cobra's built-in commands.
func addExamples(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for path, example := range map[string]string{
		"help":                  "verbatim help check",
		"completion":            "source <(verbatim completion bash)",
		"completion bash":       "source <(verbatim completion bash)",
		"completion zsh":        "source <(verbatim completion zsh)",
		"completion fish":       "verbatim completion fish | source",
		"completion powershell": "verbatim completion powershell | Out-String | Invoke-Expression",
	} {
		command, _, err := root.Find(strings.Fields(path))
		cobra.CheckErr(err)
		command.Example = "  " + example
	}
}

func oneTrace(command *cobra.Command, arguments []string) error {
	if len(arguments) != 1 {
		return fmt.Errorf("%s takes one trace folder: %s", command.Name(), command.UseLine())
	}
	return nil
}
