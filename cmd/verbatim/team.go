package main

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/relay"
	"github.com/verbatim-hpc/verbatim/schema"
)

// teamFlags are the flags of a check that mpirun or srun may have started as several processes.
type teamFlags struct {
	alone    bool
	library  string
	patience time.Duration
}

func (f *teamFlags) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&f.alone, "alone", false, "check the whole trace in this process, although mpirun or srun started it")
	command.Flags().StringVar(&f.library, "library", "", "the MPI library by which to split the work (default: the launcher's)")
	command.Flags().DurationVar(&f.patience, "patience", time.Minute, "give up once a process of a split check has not answered for so long")
}

// join connects this process to the others that the launcher started. team is nil if the process works alone. takesPart
// is false if MPI did not connect the processes and another one checks alone.
func (f *teamFlags) join() (team *relay.Relay, takesPart bool, err error) {
	index, count := relay.Launched()
	if count < 2 || f.alone {
		return nil, true, nil
	} else if f.patience < time.Second {
		return nil, false, errors.New("--patience must be a second or more")
	}
	team, err = relay.Start(f.library, f.patience)
	if err != nil {
		return nil, false, err
	}
	if _, joined := team.Place(); joined > 1 {
		return team, true, nil
	}
	if index == 0 {
		say("one process checks alone, because MPI did not join the processes; see srun's --mpi, or name this launcher's MPI with --library")
	}
	return nil, index == 0, team.Close()
}

// check checks a trace, in a team if there is one. One process prints the report.
func (f *teamFlags) check(flags *reportFlags, trace *schema.Trace) error {
	present := func(report *analyze.Report, err error) error {
		if report == nil || err != nil {
			return err
		}
		return flags.present(report, trace)
	}
	if index, count := relay.Launched(); count > 1 && !f.alone && flags.format == "html" {
		if index > 0 {
			return nil
		}
		say("one process checks alone, because the HTML report is not split")
		return present(flags.check(trace))
	}
	team, takesPart, err := f.join()
	if err != nil || !takesPart {
		return err
	} else if team == nil {
		return present(flags.check(trace))
	}
	// The report comes first, since the launcher may end all processes if MPI_Finalize fails. That failure must still set
	// the status: MPICH's launcher may otherwise exit with 0 despite a finding.
	err = present(withProgress(analyze.Checker{Team: team, Folders: flags.folders}, analyze.Checker.Check, trace))
	return cmp.Or(err, team.Close())
}

// withProgress runs a check, and shows a progress bar on a terminal once it has taken a second.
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
