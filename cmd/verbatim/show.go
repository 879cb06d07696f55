package main

import (
	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
)

func init() { commands = append(commands, showCommand) }

func showCommand() *cobra.Command {
	var options analyze.ShowOptions
	command := &cobra.Command{
		Use:     "show DIR",
		Short:   "Print a trace's job, libraries and calls",
		Example: "  verbatim show run.trace\n  verbatim show run.trace --rank 1 --call MPI_Put",
		Args:    oneTrace,
		RunE: func(command *cobra.Command, arguments []string) error {
			trace, release, err := capture.Open(arguments[0])
			if err != nil {
				return err
			}
			defer release()
			return analyze.Show(command.OutOrStdout(), trace, options)
		},
	}
	command.Flags().Int64SliceVar(&options.Ranks, "rank", nil, "print only the calls of these ranks")
	command.Flags().StringSliceVar(&options.Calls, "call", nil, "print only calls with these names")
	return command
}
