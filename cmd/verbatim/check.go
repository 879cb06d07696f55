package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { commands = append(commands, checkCommand) }

func checkCommand() *cobra.Command {
	var flags reportFlags
	var team teamFlags
	following := followFlags{team: &team}
	command := &cobra.Command{
		Use:   "check DIR",
		Short: "Check a trace against the specifications",
		Long: "Check a trace against the specifications.\n" +
			"The exit status is 0 if all is well, 1 on an error, and 2 if too little of the trace could be checked.",
		Example: "  verbatim check run.trace\n" +
			"  verbatim check run.trace --format html -o report.html\n" +
			"  verbatim check run.trace --files checkpoints\n" +
			"  mpirun -n 8 verbatim check run.trace\n" +
			"  verbatim check run.trace --ignore race --ignore offset-loss@halo.c:42",
		Args:              oneTrace,
		ValidArgsFunction: completeFolders,
		RunE: func(command *cobra.Command, arguments []string) error {
			if err := flags.validate(); err != nil {
				return err
			}
			if err := requireFolders(flags.folders); err != nil {
				return err
			}
			if following.wanted() && len(flags.folders) > 0 {
				return errors.New("--files is for a job that has ended, so it does not go with --follow")
			}
			if following.wanted() {
				return following.run(command.Context(), arguments[0], &flags)
			}
			trace, release, err := openTrace(arguments[0])
			if err != nil {
				return err
			}
			defer release()
			return team.check(&flags, trace)
		},
	}
	flags.addFlags(command)
	command.Flags().StringArrayVar(&flags.folders, "files", nil, "compare the job's MPI-IO with the files in this `FOLDER`; no other file is read")
	following.addFlags(command)
	team.addFlags(command)
	return command
}

func requireFolders(names []string) error {
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return fmt.Errorf("--files: %w", err)
		} else if !info.IsDir() {
			return fmt.Errorf("--files takes the folder that holds the job's files, and %s is not one", name)
		}
	}
	return nil
}

// reportFlags are the flags of every command that prints a report.
type reportFlags struct {
	output
	ignored, folders []string
	paths, strict    bool
}

func (f *reportFlags) addFlags(command *cobra.Command) {
	f.output.addFlags(command, "text", "text", "json", "html")
	command.Flags().StringArrayVar(&f.ignored, "ignore", nil, "leave out known findings: a RULE, a SITE, a file or function, or RULE@SITE")
	command.Flags().BoolVar(&f.strict, "strict", false, "exit with 1 on a warning too")
	addPathsFlag(command, &f.paths)
}

func (f *reportFlags) check(trace *schema.Trace) (*analyze.Report, error) {
	if f.format == "html" {
		return withProgress(analyze.Checker{Folders: f.folders}, analyze.Checker.Survey, trace)
	}
	return withProgress(analyze.Checker{Folders: f.folders}, analyze.Checker.Check, trace)
}

// present prints a report, and returns the error that sets the command's exit status.
func (f *reportFlags) present(report *analyze.Report, trace *schema.Trace) error {
	for _, pattern := range report.Ignore(f.ignored) {
		say("--ignore " + pattern + " matches no finding")
	}
	report.Strict = f.strict
	report.Advise(trace, f.folders...)
	err := f.write(func(w io.Writer) error {
		switch f.format {
		case "html":
			if f.paths {
				return report.WriteHTMLWithPaths(w, trace)
			}
			return report.WriteHTML(w, trace)
		case "json":
			if err := report.Locate(trace); err != nil {
				return err
			}
			return report.WriteJSON(w)
		}
		return report.WriteText(w)
	})
	return cmp.Or(err, statusOf(report))
}

// statusOf returns the exit status for a report that has been printed.
func statusOf(report *analyze.Report) error {
	if report.Failed() {
		return exitStatus(statusFinding)
	} else if err := report.Inconclusive(); err != nil {
		return fmt.Errorf("inconclusive: %w", err)
	}
	return nil
}
