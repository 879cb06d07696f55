package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, diffCommand) }

func diffCommand() *cobra.Command {
	var out output
	command := &cobra.Command{
		Use:   "diff GOOD BAD",
		Short: "Find the first operation where two runs part, and how their software differs",
		Long: "Find the first operation, in causal order, whose data differs between two runs of one program,\n" +
			"say whether the library or the program made the difference, and list how their software differs.\n" +
			"The exit status is 0 if they moved the same data, 1 if not, and 2 if they could not be compared.",
		Example:           "  verbatim diff good.trace bad.trace\n  verbatim diff good.trace bad.trace --format json",
		ValidArgsFunction: completeFolders,
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) != 2 {
				return errors.New("diff takes two trace folders: " + command.UseLine())
			}
			if err := out.validate(); err != nil {
				return err
			}
			var traces [2]*schema.Trace
			for i, dir := range arguments {
				trace, release, err := openTrace(dir)
				if err != nil {
					return err
				}
				defer release()
				traces[i] = trace
			}
			comparison, err := analyze.Diff(traces[0], traces[1])
			if err != nil {
				return err
			}
			write := comparison.WriteText
			if out.format == "json" {
				write = comparison.WriteJSON
			}
			if err := out.write(write); err != nil {
				return err
			}
			if comparison.First != nil {
				return exitStatus(statusFinding)
			}
			return comparison.Inconclusive()
		},
	}
	out.addFlags(command, "text", "text", "json")
	return command
}
