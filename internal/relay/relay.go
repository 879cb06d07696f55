// Package relay lets the processes that mpirun or srun started exchange messages by MPI, without
// linking to one. Each has a child, lib/verbatim-relay, that takes its place in the MPI job.
package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// Launched returns this process's place among those that a launcher started, as its variables tell.
func Launched() (index, count int) {
	for _, names := range [][2]string{
		{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}, {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
	} {
		index, indexErr := strconv.Atoi(os.Getenv(names[0]))
		if count, err := strconv.Atoi(os.Getenv(names[1])); err == nil && indexErr == nil {
			return index, count
		}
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
	received     []byte
	broken       bool // an exchange has failed
}

// Start joins the MPI job. The library is the MPI to load, or empty for the launcher's own.
func Start(library string) (*Relay, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r := &Relay{child: exec.Command(filepath.Join(filepath.Dir(program), "..", "lib", "verbatim-relay"))}
	r.child.Stderr = os.Stderr
	if library != "" {
		r.child.Args = append(r.child.Args, library)
	}
	input, inputErr := r.child.StdoutPipe()
	r.pipe, err = r.child.StdinPipe()
	if err := errors.Join(inputErr, err, r.child.Start()); err != nil {
		return nil, err
	}
	r.input, r.output = bufio.NewReader(input), bufio.NewWriter(r.pipe)
	var place [2]int32
	if err := binary.Read(r.input, binary.NativeEndian, &place); err != nil {
		return nil, fmt.Errorf("MPI did not start (%w); --alone checks without it", r.Close())
	}
	r.index, r.count = int(place[0]), int(place[1])
	return r, nil
}

// Place returns this process's rank, and how many there are.
func (r *Relay) Place() (index, count int) { return r.index, r.count }

// Exchange gives each process its message, and returns what each has for this one.
func (r *Relay) Exchange(messages [][]byte) ([][]byte, error) {
	r.broken = true
	// Each has a checksum, because this may be the very MPI that is under suspicion.
	lengths := make([]uint32, r.count)
	for i, message := range messages {
		lengths[i] = uint32(crc32.Size + len(message))
	}
	err := binary.Write(r.output, binary.NativeEndian, lengths)
	for _, message := range messages {
		err = errors.Join(err, binary.Write(r.output, binary.NativeEndian, crc32.ChecksumIEEE(message)), binary.Write(r.output, binary.NativeEndian, message))
	}
	if errors.Join(err, r.output.Flush()) != nil || binary.Read(r.input, binary.NativeEndian, lengths) != nil {
		return nil, errLost
	}
	total := 0
	for _, length := range lengths {
		total += int(length)
	}
	r.received = slices.Grow(r.received[:0], total)[:total]
	if _, err := io.ReadFull(r.input, r.received); err != nil {
		return nil, errLost
	}
	incoming, rest := make([][]byte, r.count), r.received
	for i, length := range lengths {
		if length < crc32.Size || binary.NativeEndian.Uint32(rest) != crc32.ChecksumIEEE(rest[crc32.Size:length]) {
			return nil, fmt.Errorf("MPI damaged a message from process %d of this check to process %d; check without a launcher", i, r.index)
		}
		incoming[i], rest = rest[crc32.Size:length], rest[length:]
	}
	r.broken = false
	return incoming, nil
}

var errLost = errors.New("the connection to the other processes of this check is lost")

// Close leaves the MPI job, once all have called it. After a failure it leaves at once, which makes
// the launcher end the others.
func (r *Relay) Close() error {
	if r.broken {
		_ = r.child.Process.Kill()
	}
	return errors.Join(r.pipe.Close(), r.child.Wait())
}
