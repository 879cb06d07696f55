package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/replay"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, shrinkCommand) }

func shrinkCommand() *cobra.Command {
	var how replay.Shrinking
	command := &cobra.Command{
		Use:   "shrink DIR -o FILE [FLAGS] [-- LAUNCHER...]",
		Short: "Cut a finding down to a C file that shows it",
		Long: "Cut a finding down to a C file that shows it. With a launcher, each subset of calls is checked by running it;\n" +
			"for a job that needs no launcher, -- alone does that. The best file so far is always on disk.\n" +
			"The exit status is 0 if the file showed the fault or says that it was not run, and 2 otherwise.",
		Example: "  verbatim shrink run.trace -o repro.c -- mpirun\n  verbatim shrink run.trace -o repro.c",
		RunE: func(command *cobra.Command, arguments []string) error {
			how.Run = command.ArgsLenAtDash() >= 0
			return withLauncher(command, arguments, &how.Options, func(ctx context.Context, trace *schema.Trace) error {
				if err := requireWritable(how.File); err != nil {
					return err
				}
				return shrink(ctx, trace, how)
			})
		},
	}
	addShrinkFlags(command, &how)
	command.Flags().StringVarP(&how.File, "output", "o", "repro.c", "the file to write")
	return command
}

// shrink keeps the best reproducer so far on disk, and describes it even if the search is interrupted.
func shrink(ctx context.Context, trace *schema.Trace, how replay.Shrinking) error {
	var written *replay.Reproducer
	how.Save = func(made *replay.Reproducer) error {
		written = made
		return os.WriteFile(how.File, []byte(made.Text), 0o666)
	}
	made, err := replay.Shrink(ctx, trace, how)
	if err == nil {
		err = how.Save(made)
		if err != nil {
			return err
		}
	}
	wasStopped := ctx.Err() != nil || errors.Is(err, replay.ErrNoReproducer)
	if written != nil && (err == nil || wasStopped) {
		printList(fmt.Sprintf("Wrote %s, of %d lines.", how.File, strings.Count(written.Text, "\n")), written.Summary)
	}
	return err
}

func addShrinkFlags(command *cobra.Command, how *replay.Shrinking) {
	addRunFlags(command, &how.Options, "how many runs a subset of calls gets to fail in (default: by how often the fault shows)")
	command.Flags().StringVar(&how.Compiler, "compiler", "", "what builds the file (default: the wrapper beside the launcher)")
	how.TimeLimit = replay.DefaultTimeLimit
	command.Flags().Var((*timeLimit)(&how.TimeLimit), "time-limit", "run subsets of the calls for so long at most, and keep the best file")
	addPathsFlag(command, &how.Paths)
}

func printList(heading string, lines []string) {
	fmt.Println(safe.Line(heading))
	for _, line := range lines {
		fmt.Println(" ", safe.Line(line))
	}
}
