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

	"github.com/spf13/cobra"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/follow"
)

// followFlags are those of "check --follow".
type followFlags struct {
	follow    bool
	onFinding string
	team      *teamFlags
}

func (f *followFlags) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&f.follow, "follow", false, "check while the job runs, and let it discard what has been checked")
	command.Flags().StringVar(&f.onFinding, "on-finding", "", "with --follow, run this shell command at the first error, such as 'scancel 1234'")
}

func (f *followFlags) wanted() bool { return f.follow || f.onFinding != "" }

func (f *followFlags) run(ctx context.Context, dir string, flags *reportFlags) error {
	if !f.follow {
		return errors.New("--on-finding needs --follow")
	} else if flags.format == "html" {
		return errors.New("--follow prints text or json; for html, check the trace once the job has ended")
	}
	// The first interrupt asks for the report so far, and a second is not caught.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	var reaction *exec.Cmd
	report, err := follow.Check(ctx, dir, follow.Options{Ignore: flags.ignored, Found: func(finding analyze.Finding, trace string) {
		say(fmt.Sprintf("%s: %s, at %s on rank %d (%s, cause: %s); see %s", finding.Rule, finding.Message, finding.Site, finding.Rank, finding.Severity, finding.Cause, trace))
		if finding.IsError() && f.onFinding != "" && reaction == nil {
			reaction = f.react(trace)
		}
	}})
	if reaction != nil {
		if err := reaction.Wait(); err != nil {
			say("the --on-finding command failed: " + err.Error())
		}
	}
	if err != nil {
		return err
	}
	report.Strict = flags.strict
	err = flags.write(func(w io.Writer) error {
		if flags.format == "json" {
			return report.WriteJSON(w)
		}
		return report.WriteText(w)
	})
	return cmp.Or(err, statusOf(report))
}

// react does not wait, since the command may wait for the job, and the job for us.
func (f *followFlags) react(trace string) *exec.Cmd {
	command := exec.Command("/bin/sh", "-c", f.onFinding)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), "VERBATIM_FINDING="+trace), os.Stderr, os.Stderr
	_ = command.Start() // Wait reports it
	return command
}
