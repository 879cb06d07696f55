package stack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A machine's speed holds for this long, and refilling its caches takes a small part of it.
const turn = 100 * time.Millisecond

// InTurns runs commands one at a time, pausing each after a short turn, and returns the results and
// how long each has run. Drift in the machine's speed then falls on all alike.
func InTurns(t testing.TB, commands ...Command) ([]Result, []time.Duration) {
	t.Helper()
	_, err := os.Stat("/proc/thread-self/children") // a kernel can be built without it
	Must(t, err)
	processes, paused := make([]*Process, len(commands)), make([][]int, len(commands))
	results, ran := make([]Result, len(commands)), make([]time.Duration, len(commands))
	// A paused process would not heed the signal that ends it.
	t.Cleanup(func() { resume(slices.Concat(paused...)) })
	for left := len(commands); left > 0; {
		for i, command := range commands {
			if results[i].Command.Args != nil {
				continue
			}
			began := time.Now()
			resume(paused[i])
			if processes[i] == nil {
				processes[i] = command.Start(t)
			}
			paused[i] = nil
			if processes[i].endsWithin(t, turn) {
				results[i], left = processes[i].Wait(t), left-1
			} else {
				paused[i] = pause(processes[i].cmd.Process.Pid)
			}
			ran[i] += time.Since(began)
		}
	}
	return results, ran
}

func (p *Process) endsWithin(t testing.TB, patience time.Duration) bool {
	t.Helper()
	handle, err := unix.PidfdOpen(p.cmd.Process.Pid, 0)
	Must(t, err)
	defer func() { Must(t, unix.Close(handle)) }()
	for until := time.Now().Add(patience); ; {
		ended, err := unix.Poll([]unix.PollFd{{Fd: int32(handle), Events: unix.POLLIN}}, int(max(time.Until(until).Milliseconds(), 0)))
		if !errors.Is(err, unix.EINTR) {
			Must(t, err)
			return ended > 0
		}
	}
}

// pause stops a process and its descendants, which a launcher puts in groups of their own, and lists them.
func pause(process int) []int {
	_ = syscall.Kill(process, syscall.SIGSTOP) // it may just have ended
	paused := []int{process}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", process))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			if id, err := strconv.Atoi(child); err == nil {
				paused = append(paused, pause(id)...)
			}
		}
	}
	return paused
}

func resume(processes []int) {
	for _, process := range slices.Backward(processes) {
		_ = syscall.Kill(process, syscall.SIGCONT)
	}
}
