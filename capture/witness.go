package capture

import (
	"io"
	"os/exec"
	"path/filepath"
	"syscall"
)

// witness is a running lib/verbatim-witness, which tells the signals that were sent to the whole job from those that
// were sent to this process alone. The job could instead be given a process group of its own, but it would then lose
// its terminal, and a launcher's SIGKILL and SIGSTOP.
type witness struct {
	command   *exec.Cmd
	questions io.Writer
	answers   io.Reader
}

// startWitness returns once the witness is ready. It returns nil if there can be none.
func startWitness() *witness {
	library, err := recorderLibrary()
	if err != nil {
		return nil
	}
	// The name keeps "pkill -f verbatim" from reaching it.
	command := &exec.Cmd{Path: filepath.Join(filepath.Dir(library), "verbatim-witness"), Args: []string{"signal-witness"}, Env: []string{}}
	questions, questionsErr := command.StdinPipe()
	answers, answersErr := command.StdoutPipe()
	if questionsErr != nil || answersErr != nil || command.Start() != nil {
		return nil
	}
	w := &witness{command, questions, answers}
	w.answer()
	return w
}

func (w *witness) answer() bool {
	var answer [1]byte
	_, _ = w.answers.Read(answer[:])
	return answer[0] == 1
}

// hasReached reports whether a signal that this process got has reached the job as well.
func (w *witness) hasReached(job int, received syscall.Signal) bool {
	if w == nil {
		return false
	}
	_, _ = w.questions.Write([]byte{byte(received)})
	group, _ := syscall.Getpgid(job)
	return w.answer() && group == syscall.Getpgrp()
}

func (w *witness) stop() {
	if w != nil {
		_, _ = w.command.Process.Kill(), w.command.Wait()
	}
}
