package relay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An exchange is an all-to-all that must time out if a process is stopped, but not if one is only busy. So it is made
// of rounds, in each of which every process sends its state to all. A busy process takes part in a round now and then
// from another goroutine, as a keep-alive. The exchange is over once all have sent their messages.

// A frame starts with a checksum, because this may be the very MPI that is under suspicion. One of these states
// follows.
const (
	isBusy     byte = iota // the sender has not begun the exchange
	hasMessage             // the sender's message follows
	hasSent                // the sender has sent its message, and waits for the others'

	frameHeader = crc32.Size + 1
)

var errLost = errors.New("the connection to the other processes of this check is lost")

// Exchange sends messages[i] to process i, and returns the message from each process. Those are valid until the next
// call.
func (r *Relay) Exchange(messages [][]byte) ([][]byte, error) { return r.exchange(messages, false) }

func (r *Relay) exchange(messages [][]byte, isLast bool) ([][]byte, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.exchanges, r.isClosed = r.exchanges+1, isLast
	r.spareBuffer = r.messageBuffer
	r.round(hasMessage, messages)
	for r.err == nil && r.arrived < r.count {
		r.round(hasSent, nil)
	}
	incoming := r.incoming
	r.incoming, r.arrived = make([][]byte, r.count), 0
	if r.err != nil {
		return nil, r.err
	}
	return incoming, nil
}

// keepAlive takes part in a round whenever no exchange has begun for a while, until the relay is closed.
func (r *Relay) keepAlive() {
	for seen := -1; ; {
		time.Sleep(r.patience / 4)
		r.mutex.Lock()
		if r.exchanges == seen && !r.isClosed {
			r.round(isBusy, nil)
		}
		isOver := r.err != nil || r.isClosed
		seen = r.exchanges
		r.mutex.Unlock()
		if isOver {
			return
		}
	}
}

// watch kills the child if a round takes longer than the patience. It counts its own wake-ups instead of reading a
// clock, since a clock also advances while the whole job is suspended.
func (r *Relay) watch() {
	const ticks = 8
	for seen, stalled := int64(0), 0; stalled < ticks; stalled++ {
		time.Sleep(r.patience / ticks)
		if now := r.roundCounter.Load(); now != seen || now%2 == 0 {
			seen, stalled = now, -1
		}
	}
	r.hasStalled.Store(true)
	_ = r.child.Process.Kill()
}

// round sends a frame to every process, and receives one from each. The caller holds the mutex.
func (r *Relay) round(state byte, messages [][]byte) {
	if r.err != nil {
		return
	}
	r.roundCounter.Add(1)
	defer r.roundCounter.Add(1)
	r.err = r.send(state, messages)
	if r.err == nil {
		r.err = r.receive(state)
	}
	if r.err != nil && r.hasStalled.Load() {
		r.err = fmt.Errorf("a process of this check has not answered for %s", r.patience)
	}
}

func checksumOf(state byte, message []byte) uint32 {
	return crc32.Update(uint32(state), crc32.IEEETable, message)
}

func (r *Relay) send(state byte, messages [][]byte) error {
	if messages == nil {
		messages = make([][]byte, r.count)
	}
	var lengths, header []byte
	r.writer.Reset(io.NewOffsetWriter(r.outbox, 0))
	for _, message := range messages {
		lengths = binary.NativeEndian.AppendUint32(lengths, uint32(frameHeader+len(message)))
		header = append(binary.NativeEndian.AppendUint32(header[:0], checksumOf(state, message)), state)
		// A bufio.Writer keeps its first error for Flush.
		_, _ = r.writer.Write(header)
		_, _ = r.writer.Write(message)
	}
	if err := r.writer.Flush(); err != nil {
		return err
	}
	if _, err := r.output.Write(lengths); err != nil {
		return errLost
	}
	return nil
}

// awaitAnswer waits a moment for the child, without telling the Go scheduler. Whenever a program has been idle, the
// runtime's monitor thread wakes some fifty times, which costs more than a short exchange. The read that follows waits
// for longer, and reports any error.
func (r *Relay) awaitAnswer() {
	const moment = 10 * time.Millisecond
	input, timeout := unix.PollFd{Fd: int32(r.input.Fd()), Events: unix.POLLIN}, unix.NsecToTimespec(moment.Nanoseconds())
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&input)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
}

func (r *Relay) receive(state byte) error {
	r.awaitAnswer()
	lengths, total := make([]uint32, r.count), 0
	if binary.Read(r.input, binary.NativeEndian, lengths) != nil {
		return errLost
	}
	for _, length := range lengths {
		total += int(length)
	}
	// The messages of the last exchange are in use until the next begins, whose first round reuses their buffer.
	rest := slices.Grow(r.spareBuffer[:0], total)[:total]
	r.spareBuffer = nil
	if state == hasMessage {
		r.messageBuffer = rest
	}
	if _, err := r.inbox.ReadAt(rest, 0); err != nil {
		return err
	}
	for i, length := range lengths {
		frame := slices.Clip(rest[:length])
		if length < frameHeader || binary.NativeEndian.Uint32(frame) != checksumOf(frame[crc32.Size], frame[frameHeader:]) {
			return fmt.Errorf("MPI damaged a message from process %d of this check to process %d; check without a launcher", i, r.index)
		}
		if frame[crc32.Size] == hasMessage {
			r.incoming[i], r.arrived = frame[frameHeader:], r.arrived+1
		}
		rest = rest[length:]
	}
	return nil
}
