// Package relay lets the processes that mpirun or srun started exchange messages by MPI, without linking to an MPI
// library. Each starts a child, lib/verbatim-relay, which joins the MPI job in its place and shares two files in
// memory with it. Pipes carry only the lengths of the messages in those files.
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

// Launched returns this process's index among those that a launcher started, and their number, from the launcher's
// environment variables. Without a launcher it returns 0 and 1.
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
	// PALS need not say how many processes there are. Assume several, and let MPI tell the number.
	if index, err := strconv.Atoi(os.Getenv("PALS_RANKID")); err == nil {
		return index, max(index+1, 2)
	}
	return 0, 1
}

// Relay is this process's connection to the others.
type Relay struct {
	child *exec.Cmd
	// output and input are the pipes to and from the child.
	output        io.WriteCloser
	input         *os.File
	outbox, inbox *os.File
	writer        *bufio.Writer // for the outbox
	index, count  int
	patience      time.Duration
	// roundCounter is incremented before and after each round, so it is odd while one is under way.
	roundCounter atomic.Int64
	hasStalled   atomic.Bool

	mutex                      sync.Mutex // guards the pipes, the files, and the fields below
	exchanges                  int
	incoming                   [][]byte
	spareBuffer, messageBuffer []byte // for the frames of a round
	arrived                    int
	err                        error
	isClosed                   bool
}

var processStart = time.Now()

// Start joins the MPI job. library is the MPI library to load, or empty for the launcher's own. Joining, like an
// exchange, fails once some process has not answered for as long as patience.
func Start(library string, patience time.Duration) (*Relay, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// The child inherits these under their own numbers. Cmd.ExtraFiles could replace a descriptor of the launcher's.
	outbox, outboxErr := unix.MemfdCreate("outbox", 0)
	inbox, inboxErr := unix.MemfdCreate("inbox", 0)
	if err := errors.Join(outboxErr, inboxErr); err != nil {
		return nil, fmt.Errorf("no memory can be shared with the relay: %w", err)
	}
	r := &Relay{outbox: os.NewFile(uintptr(outbox), "outbox"), inbox: os.NewFile(uintptr(inbox), "inbox"), writer: bufio.NewWriter(nil), patience: patience}
	r.child = exec.Command(filepath.Join(filepath.Dir(program), "..", "lib", "verbatim-relay"), strconv.Itoa(outbox), strconv.Itoa(inbox))
	// Cray's MPI aborts if it is to support GPUs and the program has not been linked for that.
	r.child.Env, r.child.Stderr = append(os.Environ(), "MPICH_GPU_SUPPORT_ENABLED=0"), os.Stderr
	// The child ignores the launcher's signals, and could wait in MPI_Init for ever once this process has gone.
	r.child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if library != "" {
		r.child.Args = append(r.child.Args, library)
	}
	input, inputErr := r.child.StdoutPipe()
	output, outputErr := r.child.StdinPipe()
	err = errors.Join(inputErr, outputErr, r.child.Start())
	if err != nil {
		return nil, err
	}
	r.input, r.output = input.(*os.File), output
	// No other child, such as the command of --on-finding, is to inherit them.
	unix.CloseOnExec(outbox)
	unix.CloseOnExec(inbox)
	// MPI_Init waits for every process of the launch, and some may never run a check. The others open the trace first,
	// as this process has, so they get that time as well.
	limit := patience + time.Since(processStart)
	timer := time.AfterFunc(limit, func() { _ = r.child.Process.Kill() })
	var place [2]int32
	err = binary.Read(r.input, binary.NativeEndian, &place)
	if !timer.Stop() {
		_ = r.Close()
		return nil, fmt.Errorf("the launcher's other processes did not join this check in %s; --alone checks without them", limit.Round(time.Second))
	} else if err != nil {
		return nil, fmt.Errorf("MPI did not start (%w); --alone checks without it", r.Close())
	}
	r.index, r.count = int(place[0]), int(place[1])
	r.incoming = make([][]byte, r.count)
	go r.keepAlive()
	go r.watch()
	return r, nil
}

// Place returns this process's rank, and how many there are.
func (r *Relay) Place() (index, count int) { return r.index, r.count }

// Close leaves the MPI job, once all processes have called it. After a failure it leaves at once, which makes the
// launcher end the others.
func (r *Relay) Close() error {
	// One more exchange keeps a process from leaving while a busy one begins a keep-alive round.
	if r.count > 0 {
		_, _ = r.exchange(nil, true)
	}
	if r.err != nil {
		_ = r.child.Process.Kill()
	}
	r.roundCounter.Add(1)
	defer r.roundCounter.Add(1)
	return errors.Join(r.output.Close(), r.child.Wait(), r.outbox.Close(), r.inbox.Close())
}
