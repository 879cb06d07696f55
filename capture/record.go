package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Job is a command to run under the recorder. docs/recording.md explains its settings.
type Job struct {
	Dir     string
	Command []string
	Level   schema.Level
	// Append lets the job join an earlier trace in Dir.
	Append bool
	// These limit what is recorded, unless they are empty.
	Layers                []string
	Ranks, Sizes, MaxSize string
	// Scratch is a folder on each node for the journals.
	Scratch string
	// Messages receives verbatim's own messages. The job inherits this process's standard streams.
	Messages io.Writer
}

func (job Job) say(format string, arguments ...any) {
	_, _ = fmt.Fprintf(job.Messages, "verbatim: "+format+"\n", arguments...)
}

// Record runs the job, converts what it recorded, and returns its exit status. An error means that the job was not
// started, because the command line is at fault. If only recording cannot be set up, the job runs unrecorded.
func Record(job Job) (status int, err error) {
	if err := job.validate(); err != nil {
		return 0, err
	}
	dir, err := filepath.Abs(job.Dir)
	if err != nil {
		return 0, err
	}
	own := thisLaunch()
	if !job.Append && holdsEarlierTrace(dir, own) {
		return 0, fmt.Errorf("%s already holds a trace; remove it, choose another folder, or add to it with --append", job.Dir)
	}
	if own.wrapsOneRank() {
		// Without the list, the rank converts its own journal unless it dies.
		if list, err := os.CreateTemp("", "verbatim-journals-"); err == nil {
			defer func() { _ = os.Remove(list.Name()) }()
			own.journalList, _ = list.Name(), list.Close()
		}
	}
	command, setupErr := preloaded(job, dir, own)
	if setupErr == nil {
		setupErr = claim(dir, own)
	}
	if setupErr != nil {
		job.say("cannot record, and the job goes on: %v", setupErr)
		command = exec.Command(job.Command[0], job.Command[1:]...)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, forwardedSignals...)
	defer signal.Stop(signals)
	if setupErr != nil {
		return run(command, signals)
	}
	stopHeartbeat := func() {}
	if !own.wrapsOneRank() || own.rank == "0" {
		stopHeartbeat = startHeartbeat(filepath.Join(dir, claimFile))
	}
	status, err = run(command, signals)
	stopHeartbeat()
	if err != nil {
		return status, err
	}
	diedAt, hasDied := time.Now(), own.wrapsOneRank() && status > 128
	finish(job, dir, own)
	// Slurm may kill all other ranks and their guards as soon as this process ends, so give the guards time to copy
	// their rings once more.
	if hasDied && own.slurmJob != "" {
		time.Sleep(time.Until(diedAt.Add(guardCopyTime)))
	}
	return status, nil
}

// guardCopyTime is long enough for every guard to copy its ring once.
const guardCopyTime = C.JOURNAL_TAIL_SECONDS*time.Second + 300*time.Millisecond

// How long the ranks of a job may take to die after their launcher has.
const rankExitTime = 3 * time.Second

// finish converts the job's journals, and reports any that remain. It converts in a child process, so that a crash
// there cannot lose the job's exit status.
func finish(job Job, dir string, own launch) {
	arguments := []string{"collect", "--wait", rankExitTime.String()}
	pending := own.unconverted(dir)
	if own.wrapsOneRank() {
		for _, name := range pending {
			arguments = append(arguments, "--process", name)
		}
	}
	if len(pending) > 0 {
		if err := runSelf(append(arguments, dir)); err != nil {
			job.say("%v; the journals are kept, so you can try again with: verbatim collect %s", err, job.Dir)
			return
		}
	}
	left := slices.DeleteFunc(own.unconverted(dir), func(name string) bool {
		info, err := os.Stat(journalPath(dir, name))
		return err == nil && info.Size() == 0 || isConverted(dir, name)
	})
	reportsForJob := !own.wrapsOneRank() || own.rank == "0" && job.Ranks == ""
	switch {
	case !own.wrapsOneRank() && len(left) > 0:
		job.say("%d journals are still unconverted; run this where their ranks ran: verbatim collect %s", len(left), job.Dir)
	case reportsForJob && contentsOf(dir) == holdsNothing:
		job.say("nothing was recorded in this machine's %s: the job made no call that verbatim records, links its library statically, "+
			"did not get LD_PRELOAD, or ran on nodes that do not share that folder", job.Dir)
	}
}

// runSelf runs verbatim with other arguments. If that fails, the error is the first line of its stderr.
func runSelf(arguments []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	_, err = exec.Command(program, arguments...).Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) && len(exit.Stderr) > 0 {
		line, _, _ := strings.Cut(string(exit.Stderr), "\n")
		return errors.New(strings.TrimPrefix(line, "verbatim: "))
	} else if err != nil {
		return fmt.Errorf("the converter failed: %w", err)
	}
	return nil
}
