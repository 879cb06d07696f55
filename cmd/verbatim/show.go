package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, showCommand) }

func showCommand() *cobra.Command {
	var options analyze.ShowOptions
	var finding int
	command := &cobra.Command{
		Use:   "show DIR",
		Short: "Print a trace's job, libraries, calls and buffers",
		Example: "  verbatim show run.trace\n" +
			"  verbatim show run.trace --rank 0,1 --call 'MPI_Win_*' --from 20ms --to 1.5s\n" +
			"  verbatim show run.trace --finding 1 --buffers\n" +
			"  verbatim show run.trace --rank 0 --call MPI_Put --buffers --as uint8_t",
		Args:              oneTrace,
		ValidArgsFunction: completeFolders,
		RunE: func(command *cobra.Command, arguments []string) error {
			trace, release, err := openTrace(arguments[0])
			if err != nil {
				return err
			}
			defer release()
			if command.Flags().Changed("finding") {
				options.Finding, err = nthFinding(trace, finding)
				if err != nil {
					return err
				}
			}
			options.Buffers = options.Buffers || options.As != "" || command.Flags().Changed("elements")
			return analyze.Show(standardOutput{}, trace, options)
		},
	}
	flags := command.Flags()
	flags.Int64SliceVar(&options.Ranks, "rank", nil, "print only the calls of these ranks")
	flags.StringSliceVar(&options.Calls, "call", nil, "print only calls with these names, which may have wildcards")
	flags.Int64SliceVar(&options.Seqs, "seq", nil, "print only the calls with these numbers")
	flags.DurationVar(&options.From, "from", 0, "print only calls from this long after the job's start, such as 1.5s")
	flags.DurationVar(&options.To, "to", 0, "print only calls up to this long after the job's start")
	flags.IntVar(&finding, "finding", 0, "print only this finding and its calls, counting from 1 as check lists them")
	flags.BoolVar(&options.Buffers, "buffers", false, "print what was recorded of the calls' buffers, in their own types")
	flags.IntVar(&options.Elements, "elements", 64, "print at most this many elements of each buffer, or all if 0")
	flags.StringVar(&options.As, "as", "", "print buffers as byte, float, double, or int8_t to uint64_t")
	return command
}

func nthFinding(trace *schema.Trace, number int) (*analyze.Finding, error) {
	report, err := analyze.Check(trace)
	if err != nil {
		return nil, err
	}
	if number < 1 || number > len(report.Findings) {
		return nil, fmt.Errorf("there is no finding %d: they count from 1, and %s has %d", number, trace.Dir, len(report.Findings))
	}
	return &report.Findings[number-1], nil
}
