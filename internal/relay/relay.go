// Package relay lets the processes that mpirun or srun started exchange messages by MPI, without
// linking to one. Each has a child, lib/verbatim-relay, that takes its place in the MPI job.
package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Launched returns this process's place among those that a launcher started, as its variables tell.
func Launched() (index, count int) {
	for _, names := range [][2]string{
		{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}, {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
		{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
	} {
		index, indexErr := strconv.Atoi(os.Getenv(names[0]))
		if count, err := strconv.Atoi(os.Getenv(names[1])); err == nil && indexErr == nil {
			return index, count
		}
	}
	// PALS need not say how many there are, and MPI then tells.
	if index, err := strconv.Atoi(os.Getenv("PALS_RANKID")); err == nil {
		return index, max(index+1, 2)
	}
	return 0, 1
}

// Relay is this process's connection to the others.
type Relay struct {
	child        *exec.Cmd
	pipe         io.WriteCloser
	input        *bufio.Reader
	output       *bufio.Writer
	index, count int
	patience     time.Duration
	// steps is odd while a round is under way.
	steps      atomic.Int64
	hasStalled atomic.Bool

	busy       sync.Mutex // guards the pipes, and the rest
	exchanges  int
	incoming   [][]byte
	room, used []byte // for the frames of a round
	arrived    int
	err        error
	isClosed   bool
}

// Start joins the MPI job. The library is the MPI to load, or empty for the launcher's own. An exchange fails once a
// process has given no sign of life for the time of patience.
func Start(library string, patience time.Duration) (*Relay, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r := &Relay{child: exec.Command(filepath.Join(filepath.Dir(program), "..", "lib", "verbatim-relay")), patience: patience}
	// Cray's MPI aborts if it is to support GPUs and the program has not been linked for that.
	r.child.Env, r.child.Stderr = append(os.Environ(), "MPICH_GPU_SUPPORT_ENABLED=0"), os.Stderr
	if library != "" {
		r.child.Args = append(r.child.Args, library)
	}
	input, inputErr := r.child.StdoutPipe()
	r.pipe, err = r.child.StdinPipe()
	if err := errors.Join(inputErr, err, r.child.Start()); err != nil {
		return nil, err
	}
	widen(input)
	widen(r.pipe)
	r.input, r.output = bufio.NewReader(input), bufio.NewWriter(r.pipe)
	var place [2]int32
	if err := binary.Read(r.input, binary.NativeEndian, &place); err != nil {
		return nil, fmt.Errorf("MPI did not start (%w); --alone checks without it", r.Close())
	}
	r.index, r.count = int(place[0]), int(place[1])
	r.incoming = make([][]byte, r.count)
	go r.keepAlive()
	go r.watch()
	return r, nil
}

// widen lets a pipe take a round's messages at once, if it may. Each time that one is full, both ends are woken.
func widen(pipe io.Closer) {
	const size = 256 << 10
	if file, isFile := pipe.(syscall.Conn); isFile {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(descriptor uintptr) { _, _ = unix.FcntlInt(descriptor, unix.F_SETPIPE_SZ, size) })
		}
	}
}

// Place returns this process's rank, and how many there are.
func (r *Relay) Place() (index, count int) { return r.index, r.count }

// Close leaves the MPI job, once all have called it. After a failure it leaves at once, which makes
// the launcher end the others.
func (r *Relay) Close() error {
	// One more exchange keeps a process from leaving while a busy one begins a round.
	if r.count > 0 {
		_, _ = r.exchange(nil, true)
	}
	if r.err != nil {
		_ = r.child.Process.Kill()
	}
	r.steps.Add(1)
	defer r.steps.Add(1)
	return errors.Join(r.pipe.Close(), r.child.Wait())
}
