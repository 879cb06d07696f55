package main

import (
	"cmp"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/relay"
	"github.com/verbatim-hpc/verbatim/schema"
)

// teamFlags are those of a check that mpirun or srun may have started several times.
type teamFlags struct {
	alone   bool
	library string
}

func (f *teamFlags) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&f.alone, "alone", false, "check the whole trace in this process, although mpirun or srun started it")
	command.Flags().StringVar(&f.library, "library", "", "the MPI library by which to split the work (default: the launcher's)")
}

// check returns no report to a process that is to leave the printing to another.
func (f *teamFlags) check(flags *reportFlags, trace *schema.Trace) (*analyze.Report, error) {
	index, count := relay.Launched()
	if count < 2 || f.alone {
		return flags.check(trace)
	}
	alone := func(reason string) (*analyze.Report, error) {
		if index > 0 {
			return nil, nil
		}
		say("one process checks alone, because " + reason)
		return flags.check(trace)
	}
	if flags.format == "html" {
		return alone("the HTML report is not split")
	}
	team, err := relay.Start(f.library)
	if err != nil {
		return nil, err
	}
	if _, joined := team.Place(); joined == 1 {
		if err := team.Close(); err != nil {
			return nil, err
		}
		return alone("MPI did not join the processes; see srun's --mpi, or name this launcher's MPI with --library")
	}
	report, err := withProgress(analyze.Checker{Team: team, Folders: flags.folders}, analyze.Checker.Check, trace)
	return report, cmp.Or(err, team.Close())
}

// withProgress shows a bar on a terminal, once a check has taken a second.
func withProgress(checker analyze.Checker, check func(analyze.Checker, *schema.Trace) (*analyze.Report, error), trace *schema.Trace) (*analyze.Report, error) {
	var bar *progressbar.ProgressBar
	if began := time.Now(); term.IsTerminal(int(os.Stderr.Fd())) {
		checker.Progress = func(done, total int64) {
			if bar == nil && time.Since(began) < time.Second {
				return
			} else if bar == nil {
				bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription("checking"),
					progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
			}
			_ = bar.Set64(done)
		}
	}
	report, err := check(checker, trace)
	if bar != nil {
		_ = bar.Finish()
	}
	return report, err
}
