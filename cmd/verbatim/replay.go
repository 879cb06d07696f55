package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/replay"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, replayCommand) }

func replayCommand() *cobra.Command {
	var request replay.Request
	command := &cobra.Command{
		Use:   "replay DIR [FLAGS] [-- LAUNCHER...]",
		Short: "Make a trace's calls again, without the application",
		Long: "Make a trace's calls again, without the application, and check them. \"-n RANKS\" is appended to the launcher.\n" +
			"The exit status is 0 if all is well, 1 on a finding, and 2 if the trace could not be replayed.",
		Example: "  verbatim replay run.trace -- mpirun\n  verbatim replay run.trace --repeat 10 --vary UCX_TLS=sm,tcp -- srun -N 2",
		RunE: func(command *cobra.Command, arguments []string) error {
			return withLauncher(command, arguments, &request.Options, func(ctx context.Context, trace *schema.Trace) error {
				failed, err := replay.Replay(ctx, trace, request, os.Stdout)
				if failed {
					return exitStatus(statusFinding)
				}
				return err
			})
		},
	}
	addRunFlags(command, &request.Options, "how many times to run")
	flags := command.Flags()
	flags.StringVar(&request.Vary, "vary", "", "run with each value of a setting, such as UCX_TLS=sm,tcp")
	flags.BoolVar(&request.SkipUnmodelled, "skip-unmodelled", false, "leave out the calls that are recorded by name only")
	flags.StringVar((*string)(&request.Level), "data", "", "how much the replay records of itself: auto, full or digest")
	flags.StringVarP(&request.Keep, "output", "o", "", "keep the replay's own trace in this folder")
	return command
}

// addRunFlags adds the flags of every command that may replay a trace. repeat is the help text of --repeat.
func addRunFlags(command *cobra.Command, options *replay.Options, repeat string) {
	command.DisableFlagsInUseLine, command.ValidArgsFunction = true, completeFolders
	flags := command.Flags()
	flags.IntVar(&options.Repeat, "repeat", 0, repeat)
	flags.IntVar(&options.Finding, "finding", 0, "the finding to take, counting from 1 as check prints them")
	flags.StringVar(&options.Memory, "memory", "", "put the buffers in host, cuda or hip memory")
	flags.StringArrayVar(&options.Libraries, "library", nil, "load this library, rather than the one that belongs to the launcher")
	flags.StringVar(&options.Scratch, "scratch", "", "a folder that every node can see (default: the current one)")
	flags.StringArrayVar(&options.Folders, "files", nil, "compare the job's MPI-IO with the files in this `FOLDER`, as check does")
	options.Timeout = time.Minute
	flags.Var((*timeLimit)(&options.Timeout), "timeout", "end a run once no rank has moved for so long, such as 90 or 5m")
	completeWith(command, "memory", "host", "cuda", "hip")
}

// timeLimit is a duration, in seconds unless it has a unit.
type timeLimit time.Duration

func (t *timeLimit) String() string { return time.Duration(*t).String() }
func (t *timeLimit) Type() string   { return "duration" }
func (t *timeLimit) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if err != nil {
		duration, err = time.ParseDuration(text + "s")
	}
	*t = timeLimit(duration)
	return err
}

// withLauncher opens the trace that is named before "--", takes the arguments after it as the launcher, and calls use
// with a context that signals cancel.
func withLauncher(command *cobra.Command, arguments []string, options *replay.Options, use func(context.Context, *schema.Trace) error) (err error) {
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		arguments, options.Launcher = arguments[:dash], arguments[dash:]
	}
	if len(arguments) != 1 {
		return fmt.Errorf("%s takes one trace folder, and a launcher after --: %s", command.Name(), command.UseLine())
	}
	options.Verbatim, err = os.Executable()
	if err != nil {
		return err
	}
	options.Progress = os.Stderr
	trace, release, err := capture.Open(arguments[0])
	if err != nil {
		return err
	}
	defer release()
	ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	err = use(ctx, trace)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
