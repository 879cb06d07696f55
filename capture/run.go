package capture

/*
#include <signal.h>
#include <stdbool.h>

// The Go runtime installs its handlers even over signals that were ignored, so this runs before it does.
static bool ignored_at_start[NSIG];

__attribute__((constructor)) static void note_ignored_signals(void) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        ignored_at_start[number] = sigaction(number, 0, &action) == 0 && action.sa_handler == SIG_IGN;
    }
}

static bool was_ignored(int number) { return ignored_at_start[number]; }
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

var forwardedSignals = []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGXCPU}

// ignoreAsAtStart ignores the signals that were ignored when this process began, as under nohup, so that its children
// ignore them too.
func ignoreAsAtStart() {
	for _, candidate := range append([]os.Signal{syscall.SIGPIPE, syscall.SIGXFSZ}, forwardedSignals...) {
		if C.was_ignored(C.int(candidate.(syscall.Signal))) {
			signal.Ignore(candidate)
		}
	}
}

// start starts a command as a shell would, and returns the one that runs. Unlike package exec, a shell finds a program
// through a relative folder in PATH, and runs a script that has no "#!".
func start(command *exec.Cmd) (*exec.Cmd, error) {
	if errors.Is(command.Err, exec.ErrDot) {
		command.Err = nil
	}
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := command.Start()
	if !errors.Is(err, syscall.ENOEXEC) {
		return command, err
	}
	shell := exec.Command("/bin/sh", append([]string{"-c", `exec "$0" "$@"`}, command.Args...)...)
	shell.Env, shell.Stdin, shell.Stdout, shell.Stderr = command.Env, os.Stdin, os.Stdout, os.Stderr
	return shell, shell.Start()
}

// run runs a command, and returns its exit status as a shell would. It forwards only the signals that have not reached
// the job: a second one would make a rank write two checkpoints, or mpirun quit without cleaning up.
func run(command *exec.Cmd, signals chan os.Signal) (int, error) {
	sentinel := startSentinel()
	defer sentinel.stop()
	ignoreAsAtStart()
	command, err := start(command)
	if err != nil {
		return 0, fmt.Errorf("cannot start the job: %w", err)
	}
	// The job may install a handler for a signal that it began by ignoring.
	signal.Notify(signals, forwardedSignals...)
	defer ignoreAsAtStart()
	done := make(chan error)
	go func() { done <- command.Wait() }()
	for {
		select {
		case received := <-signals:
			if !sentinel.hasReached(command.Process.Pid, received.(syscall.Signal)) {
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
