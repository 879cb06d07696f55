package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/internal/follow"
	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/internal/relay"
)

// followFlags are the flags of "check --follow".
type followFlags struct {
	follow    bool
	onFinding string
	linger    time.Duration
	team      *teamFlags
}

func (f *followFlags) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&f.follow, "follow", false, "check while the job runs, and let it discard what has been checked")
	command.Flags().StringVar(&f.onFinding, "on-finding", "", "with --follow, run this shell command at the first error, such as 'scancel 1234'")
	command.Flags().DurationVar(&f.linger, "linger", 10*time.Second, "with --follow, wait so long for another step once all have ended")
}

func (f *followFlags) wanted() bool { return f.follow || f.onFinding != "" }

// Followers that hold a batch allocation wait no longer than this for the first sign of a job.
const startLimit = 2 * time.Minute

func (f *followFlags) run(ctx context.Context, dir string, flags *reportFlags) error {
	if !f.follow {
		return errors.New("--on-finding needs --follow")
	} else if flags.format == "html" {
		return errors.New("--follow prints text or json; for html, check the trace once the job has ended")
	}
	// The first interrupt asks for the report so far. A second is not caught, and ends the process.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	var onFinding *exec.Cmd
	options := follow.Options{Linger: f.linger, Ignore: flags.ignored, Strict: flags.strict, Locates: flags.format == "json", Say: say}
	options.Found = func(finding analyze.Finding, trace string) {
		say(fmt.Sprintf("%s: %s, at %s on rank %d (%s, cause: %s); see %s", finding.Rule, finding.Message, finding.Site, finding.Rank, finding.Severity, finding.Cause, trace))
		if finding.IsError() && f.onFinding != "" && onFinding == nil {
			onFinding = f.startOnFinding(trace)
		}
	}
	report, err := followWith(ctx, dir, f.team, options)
	if report != nil {
		err = flags.write(func(w io.Writer) error {
			if flags.format == "json" {
				return report.WriteJSON(w)
			}
			return report.WriteText(w)
		})
		err = cmp.Or(err, statusOf(report))
	}
	if onFinding != nil {
		if err := onFinding.Wait(); err != nil {
			say("the --on-finding command failed: " + err.Error())
		}
	}
	return err
}

// A launcher ends all followers when one fails, so the others wait this long for the first to print its report.
const reportTime = 3 * time.Second

// followWith joins the team, if there is one, and follows the jobs in a folder. Only the process that is to print the
// report gets one.
func followWith(ctx context.Context, dir string, flags *teamFlags, options follow.Options) (*analyze.Report, error) {
	// Open the folder first: the job may be starting at this very moment, and MPI takes a while to join the followers.
	if err := private.MakeFolder(dir); err != nil {
		return nil, fmt.Errorf("no job can be recorded in %s: %w", dir, err)
	}
	folder := capture.Follow(dir)
	if _, count := relay.Launched(); count > 1 || os.Getenv("SLURM_JOB_ID") != "" {
		options.StartLimit = startLimit
	}
	team, takesPart, err := flags.join()
	if err != nil || !takesPart {
		return nil, err
	} else if team == nil {
		return follow.Check(ctx, folder, options)
	}
	options.Team = team
	report, err := follow.Check(ctx, folder, options)
	// The report is valid even if other members have failed since, and its status then takes the place of this error.
	err = cmp.Or(err, team.Close())
	if index, _ := team.Place(); index > 0 && err != nil {
		time.Sleep(reportTime)
	}
	return report, err
}

// startOnFinding starts the --on-finding command. It does not wait for it, since the command may wait for the job, and
// the job for the followers.
func (f *followFlags) startOnFinding(trace string) *exec.Cmd {
	command := exec.Command("/bin/sh", "-c", f.onFinding)
	command.Env = append(os.Environ(), "VERBATIM_FINDING="+trace)
	command.Stdout = os.Stderr
	command.Stderr = os.Stderr
	_ = command.Start() // Wait reports it
	return command
}
