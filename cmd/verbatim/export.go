package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/analyze/export"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, exportCommand) }

var exporters = map[string]func(io.Writer, *schema.Trace) error{"pprof": export.Pprof, "perfetto": export.Perfetto, "arrow": export.Arrow}

func exportCommand() *cobra.Command {
	var out output
	command := &cobra.Command{
		Use:   "export DIR --format FORMAT -o FILE",
		Short: "Write a trace for pprof, Perfetto, pandas or Polars",
		Long: "Write a trace for another tool.\n\n" +
			"  pprof     bytes, time, calls and findings by call site, for go tool pprof\n" +
			"  perfetto  a timeline with message arrows and findings, for Perfetto's viewer\n" +
			"  arrow     a row for each call, for pandas.read_feather and polars.read_ipc",
		Example: "  verbatim export run.trace --format pprof -o run.pprof\n" +
			"  verbatim export run.trace --format perfetto -o run.json\n" +
			"  verbatim export run.trace --format arrow -o run.arrow",
		DisableFlagsInUseLine: true,
		Args:                  oneTrace,
		ValidArgsFunction:     completeFolders,
		RunE: func(command *cobra.Command, arguments []string) error {
			if out.format == "" || out.path == "" {
				return errors.New("export needs a format and a file: " + command.UseLine())
			}
			if err := out.validate(); err != nil {
				return err
			}
			trace, release, err := openTrace(arguments[0])
			if err != nil {
				return err
			}
			defer release()
			return out.write(func(w io.Writer) error { return exporters[out.format](w, trace) })
		},
	}
	out.addFlags(command, "", "pprof", "perfetto", "arrow")
	return command
}
