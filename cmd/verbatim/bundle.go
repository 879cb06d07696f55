package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/replay"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, bundleCommand) }

func bundleCommand() *cobra.Command {
	var how replay.Bundling
	var path string
	command := &cobra.Command{
		Use:   "bundle DIR -o FILE [FLAGS] [-- LAUNCHER...]",
		Short: "Pack a reproducer, a small trace and a bug report for a vendor",
		Long: "Pack a reproducer, a small trace and a bug report for a vendor. Payloads, paths and arguments are left out.\n" +
			"With a launcher, the reproducer is shrunk by running it, and its failure rate is measured.\n" +
			"What an earlier shrink of the trace found is used again.",
		Example: "  verbatim bundle run.trace -o report.tar.gz -- mpirun",
		RunE: func(command *cobra.Command, arguments []string) error {
			how.Run = command.ArgsLenAtDash() >= 0
			return withLauncher(command, arguments, &how.Options, func(ctx context.Context, trace *schema.Trace) error {
				partial, err := private.Create(path + ".partial")
				if err != nil {
					return err
				}
				defer func() { _ = os.Remove(partial.Name()) }()
				contents, err := replay.Bundle(ctx, trace, how, partial)
				err = errors.Join(err, partial.Close())
				if err != nil {
					return err
				}
				if err := os.Rename(partial.Name(), path); err != nil {
					return err
				}
				printList("Wrote "+path+". It includes:", contents)
				return nil
			})
		},
	}
	addShrinkFlags(command, &how.Shrinking)
	flags := command.Flags()
	flags.StringVarP(&path, "output", "o", "report.tar.gz", "the file to write")
	flags.BoolVar(&how.Payloads, "payloads", false, "include the recorded bytes")
	return command
}
