package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, collectCommand) }

func collectCommand() *cobra.Command {
	var names []string
	var maxSize int64
	var patience time.Duration
	command := &cobra.Command{
		Use:     "collect DIR",
		Short:   "Convert the journals that a killed job left to Parquet",
		Example: "  verbatim collect run.trace\n  srun --ntasks-per-node=1 verbatim collect run.trace",
		Args:    oneTrace,
		RunE: func(command *cobra.Command, arguments []string) error {
			if maxSize >= 0 && len(names) == 1 {
				return capture.Trim(arguments[0], names[0], maxSize)
			}
			collection, err := capture.Collect(arguments[0], patience, names...)
			foundNothing := err == nil && collection == (capture.Collection{})
			if foundNothing && patience == 0 && len(names) == 0 {
				_, err = schema.Open(arguments[0])
			} else if foundNothing {
				_, err = os.Stat(arguments[0])
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), collection)
			return cmp.Or(err, collection.Err())
		},
	}
	command.Flags().StringArrayVar(&names, "process", nil, "convert only the journal with this name")
	command.Flags().DurationVar(&patience, "wait", 0, "wait so long for ranks that are still running")
	command.Flags().Int64Var(&maxSize, "trim", -1, "for the recorder: discard the old chapters of its journal")
	_ = command.Flags().MarkHidden("trim")
	return command
}
