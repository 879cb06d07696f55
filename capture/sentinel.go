package capture

import (
	"io"
	"os/exec"
	"path/filepath"
	"syscall"
)

// sentinel is a running lib/verbatim-sentinel, which tells the signals that were sent to the whole job from those that
// were sent to this process alone. The job could instead be given a process group of its own, but it would then lose
// its terminal, and a launcher's SIGKILL and SIGSTOP.
type sentinel struct {
	command   *exec.Cmd
	questions io.Writer
	answers   io.Reader
}

// startSentinel returns once the sentinel is ready. It returns nil if there can be none.
func startSentinel() *sentinel {
	library, err := recorderLibrary()
	if err != nil {
		return nil
	}
	// The name keeps "pkill -f verbatim" from reaching it.
	command := &exec.Cmd{Path: filepath.Join(filepath.Dir(library), "verbatim-sentinel"), Args: []string{"signal-sentinel"}, Env: []string{}}
	questions, questionsErr := command.StdinPipe()
	answers, answersErr := command.StdoutPipe()
	if questionsErr != nil || answersErr != nil || command.Start() != nil {
		return nil
	}
	s := &sentinel{command, questions, answers}
	s.answer()
	return s
}

func (s *sentinel) answer() bool {
	var answer [1]byte
	_, _ = s.answers.Read(answer[:])
	return answer[0] == 1
}

// hasReached reports whether a signal that this process got has reached the job as well.
func (s *sentinel) hasReached(job int, received syscall.Signal) bool {
	if s == nil {
		return false
	}
	_, _ = s.questions.Write([]byte{byte(received)})
	group, _ := syscall.Getpgid(job)
	return s.answer() && group == syscall.Getpgrp()
}

func (s *sentinel) stop() {
	if s != nil {
		_, _ = s.command.Process.Kill(), s.command.Wait()
	}
}
