package capture

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Job is a command to run under the recorder.
type Job struct {
	Dir   string
	Level schema.Level
	// Layers limits recording to some of mpi, ucp, shmem and device.
	Layers  []string
	Command []string
	// Messages gets what verbatim itself has to say. The job keeps this process's own streams.
	Messages io.Writer
}

// How long the ranks of a job may take to die after their launcher has.
const dyingTime = 3 * time.Second

// Record runs the job, converts what it recorded, and returns its exit status. An error means that
// the job was not started.
func Record(job Job) (status int, err error) {
	if !slices.Contains([]schema.Level{schema.LevelAuto, schema.LevelFull, schema.LevelDigest, schema.LevelNone}, job.Level) {
		return 0, fmt.Errorf("there is no data level %q; use auto, full, digest or none", job.Level)
	}
	for _, layer := range job.Layers {
		if !slices.Contains([]string{"mpi", "ucp", "shmem", "device"}, layer) {
			return 0, fmt.Errorf("there is no layer %q; list some of mpi,ucp,shmem,device", layer)
		}
	}
	dir, err := filepath.Abs(job.Dir)
	if err != nil {
		return 0, err
	}
	rank := launcherRank()
	if holdsEarlierTrace(dir, rank) {
		return 0, fmt.Errorf("%s already holds a trace; remove it or choose another folder", job.Dir)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return 0, fmt.Errorf("cannot create the trace folder: %w", err)
	}
	command, err := preloaded(job, dir)
	if err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, caughtSignals()...)
	defer signal.Stop(signals)
	if status, err = run(command, signals); err != nil {
		return 0, err
	}
	finish(job, dir, rank)
	return status, nil
}

// holdsEarlierTrace allows for the other ranks of this job, when each has its own "record".
func holdsEarlierTrace(dir, rank string) bool {
	if converted, _ := schema.ProcessNames(dir); len(converted) > 0 {
		return true
	}
	if rank != "" && rank != "0" {
		return false
	}
	names, _ := journalNames(dir)
	return slices.ContainsFunc(names, func(name string) bool {
		// Our own ranks write no more than a header until all of them, this one too, have started.
		info, err := os.Stat(journalPath(dir, name))
		return rank == "" || err == nil && info.Size() > 64
	})
}

// caughtSignals leaves out those that were ignored, as under nohup, so that the job inherits that.
func caughtSignals() []os.Signal {
	all := []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}
	return slices.DeleteFunc(all, signal.Ignored)
}

func run(command *exec.Cmd, signals <-chan os.Signal) (int, error) {
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Start(); err != nil {
		return 0, fmt.Errorf("cannot start the job: %w", err)
	}
	done := make(chan error)
	go func() { done <- command.Wait() }()
	for {
		select {
		case received := <-signals:
			if !terminalSent(received) {
				_ = command.Process.Signal(received)
			}
		case err := <-done:
			if exit := (*exec.ExitError)(nil); err != nil && !errors.As(err, &exit) {
				return 0, err
			}
			if status := command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return command.ProcessState.ExitCode(), nil
		}
	}
}

// terminalSent reports whether the job has had the signal already. A second interrupt makes
// mpirun quit without cleaning up.
func terminalSent(received os.Signal) bool {
	group, err := unix.IoctlGetInt(int(os.Stdin.Fd()), unix.TIOCGPGRP)
	return (received == syscall.SIGINT || received == syscall.SIGQUIT) && err == nil && group == syscall.Getpgrp()
}

func finish(job Job, dir, rank string) {
	patience := dyingTime
	if rank != "" {
		patience = 0
	}
	collection, err := collect(dir, nil, patience)
	say := func(format string, arguments ...any) {
		_, _ = fmt.Fprintf(job.Messages, "verbatim: "+format+"\n", arguments...)
	}
	journals, _ := journalNames(dir)
	converted, _ := schema.ProcessNames(dir)
	switch {
	case err != nil:
		say("%v; the journals are kept, so you can try again with: verbatim collect %s", err, job.Dir)
	case rank == "" && collection.Running+collection.Elsewhere > 0:
		say("%d journals are still unconverted; run this where their ranks ran: verbatim collect %s",
			collection.Running+collection.Elsewhere, job.Dir)
	case len(journals)+len(converted) == 0 && (rank == "" || rank == "0"):
		say("nothing was recorded: the job made no MPI, UCP or SHMEM call, links its library statically, or did not get LD_PRELOAD")
	}
}
