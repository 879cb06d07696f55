package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
)

var reportFormats = map[string]func(*analyze.Report, io.Writer) error{
	"text": (*analyze.Report).WriteText,
	"json": (*analyze.Report).WriteJSON,
}

func init() { commands = append(commands, checkCommand) }

func checkCommand() *cobra.Command {
	var format, output string
	command := &cobra.Command{
		Use:   "check DIR",
		Short: "Check a trace against the specifications",
		Long: "Check a trace against the specifications.\n" +
			"The exit status is 0 if all is well, 1 on a finding, and 2 if the trace could not be checked.",
		Example: "  verbatim check run.trace\n  verbatim check run.trace --format json -o report.json",
		Args:    oneTrace,
		RunE: func(_ *cobra.Command, arguments []string) error {
			write := reportFormats[format]
			if write == nil {
				return fmt.Errorf("there is no format %q; use text or json", format)
			}
			trace, release, err := capture.Open(arguments[0])
			if err != nil {
				return err
			}
			defer release()
			report, err := analyze.Check(trace)
			if err != nil {
				return err
			}
			if err := writeTo(output, func(w io.Writer) error { return write(report, w) }); err != nil {
				return err
			}
			if report.Failed() {
				return exitStatus(statusFinding)
			}
			return report.Inconclusive()
		},
	}
	command.Flags().StringVar(&format, "format", "text", "text or json")
	command.Flags().StringVarP(&output, "output", "o", "", "write the report to this file")
	return command
}

func writeTo(path string, write func(io.Writer) error) error {
	if path == "" {
		return write(os.Stdout)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
