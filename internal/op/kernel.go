package op

import (
	"fmt"
	"math"
	"strconv"

	"github.com/verbatim-hpc/verbatim/schema"
)

// SharedMemory is a pinned or managed allocation, with all the atomics that kernels and host threads made on it.
type SharedMemory struct {
	Span
	Managed, Incoherent bool
	Words               map[Span][]KernelAtomic // by the word's offsets in the allocation

	// The remaining fields describe the process, up to when the memory was freed.
	Devices map[int64]Device // by handle
	Syncs   []int64          // the ticks at which the host had waited for a GPU, rising
	Gaps    []Gap            // in order of their ends
}

// Gap is a range of ticks in which the log was full, and dropped atomics that changed their words.
type Gap struct{ First, Last int64 }

// Device is a GPU. The flags say on which kinds of memory its atomics are guaranteed to be atomic with the host's.
type Device struct {
	Ordinal                             int64
	AtomicWhenPinned, AtomicWhenManaged bool
}

// Thread is a host thread, or a thread of one launch of a kernel.
type Thread struct {
	Device               int64 // the device's handle; 0 on the host
	Launch, Block, Index int64
}

// OnHost reports whether t is a host thread.
func (t Thread) OnHost() bool { return t.Device == 0 }

// Moment is a logical time. Tick is a counter of the process, which advances as a host atomic begins or ends and when
// the host has waited for a GPU. In a kernel, Count is how many atomics the device had logged.
type Moment struct{ Tick, Count int64 }

// KernelAtomic is one atomic instruction of a kernel, or of a host thread on memory that kernels use too.
type KernelAtomic struct {
	Call
	Thread
	Class schema.Class
	Size  int64
	// Found and Left are the bits of the word before and after the atomic. Expected is the compare value of a
	// compare-and-swap.
	Found, Operand, Expected, Left uint64
	// Counts is set if the atomic does arithmetic on the word, as opposed to setting the word or some of its bits.
	Counts       bool
	Began, Ended Moment
}

// Before reports whether a is known to have ended before the other began.
func (a *KernelAtomic) Before(other *KernelAtomic) bool {
	onOneDevice := !a.OnHost() && a.Device == other.Device
	return a.Ended.Tick < other.Began.Tick || onOneDevice && a.Ended.Count < other.Began.Count
}

// Overlaps reports whether the two may have been under way together.
func (a *KernelAtomic) Overlaps(other *KernelAtomic) bool {
	return !a.Before(other) && !other.Before(a)
}

func (a *KernelAtomic) signed(bits uint64) int64 {
	return int64(bits<<(64-8*a.Size)) >> (64 - 8*a.Size)
}

// Float interprets bits as a floating-point number of the atomic's size.
func (a *KernelAtomic) Float(bits uint64) float64 {
	if a.Size == 4 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// Less compares two values of the atomic's type.
func (a *KernelAtomic) Less(x, y uint64) bool {
	switch a.Class {
	case schema.ClassFloat:
		return a.Float(x) < a.Float(y)
	case schema.ClassSigned:
		return a.signed(x) < a.signed(y)
	}
	return x < y
}

// Format prints a value of the atomic's type. Large unsigned values are probably pointers, and are printed in
// hexadecimal.
func (a *KernelAtomic) Format(bits uint64) string {
	const likeAPointer = 1 << 32
	switch {
	case a.Class == schema.ClassFloat:
		return strconv.FormatFloat(a.Float(bits), 'g', -1, int(8*a.Size))
	case a.Class == schema.ClassSigned:
		return strconv.FormatInt(a.signed(bits), 10)
	case bits >= likeAPointer:
		return fmt.Sprintf("%#x", bits)
	}
	return strconv.FormatUint(bits, 10)
}

// Describe says in words what an atomic on this memory did.
func (m *SharedMemory) Describe(a *KernelAtomic) string {
	thread := fmt.Sprintf("GPU %d block %d thread %d", m.Devices[a.Device].Ordinal, a.Block, a.Index)
	if a.OnHost() {
		thread = fmt.Sprintf("host thread %d", a.Index)
	}
	return fmt.Sprintf("%s by %s found %s and left %s", a.Operation.Name, thread, a.Format(a.Found), a.Format(a.Left))
}
