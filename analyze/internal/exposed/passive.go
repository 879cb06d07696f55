package exposed

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Discipline is what a window's owner may do with its memory while accesses to it are under way.
type Discipline int

// The disciplines. All but the first are passive: the owner takes no part, and a write that is
// complete is there for it to load.
const (
	// Epochs is MPI's.
	Epochs Discipline = iota
	// Symmetric is SHMEM's. An owner is to learn of a write through the library, though some poll a flag.
	Symmetric
	// Mapped is UCP's, which forbids nothing: owners poll, and synchronise in ways that no trace shows.
	Mapped
	// Beneath is a higher layer's memory as the UCP calls under it use it. That layer judges the program.
	Beneath
)

func (w *walk) discipline() Discipline { return w.region.window.Discipline }

// showsAllOrder reports whether a program must order its accesses in ways that a trace shows.
func (w *walk) showsAllOrder() bool { return w.discipline() < Mapped && !w.region.window.Kernels }

// Lane is one origin's accesses through one context or endpoint to one target, which a fence orders.
type Lane struct {
	Context int64
	Fences  int64 // how many preceded the access; negative if none orders it
}

// fencedBefore reports whether a fence between two accesses orders them.
func (a *Access) fencedBefore(other *Access) bool {
	return a.Process == other.Process && a.Lane.Context == other.Lane.Context && 0 <= a.Lane.Fences && a.Lane.Fences < other.Lane.Fences
}

// Cue is why an owner that has seen a word change may rely on a write.
type Cue int8

// The cues.
const (
	NoCue    Cue = iota
	Itself       // the write is to that word
	ByFence      // a fence put it before the write to that word
	BySignal     // that word is its signal
)

// Land says that the owner may rely on a write from its present position on, although the write's
// origin need not have completed it.
func (o *Owner) Land(a *Access, cue Cue, call model.Call) {
	if now := o.process.Now; a.landed == order.Never && !now.Knows(a.Completed.Point) {
		a.landed, a.until, a.cue, a.witness = now.Position, min(a.until, now.Position), cue, call
	}
}

// Over reports whether the access is sure to have taken effect by a stamp.
func (a *Access) Over(by order.Stamp) bool {
	return by.Knows(a.Completed.Point) || by.Knows(order.Point{Rank: a.Owner, Position: a.landed})
}

// Word returns what the owner last saw of a word before an access to it could land, or nil.
func (o *Owner) Word(a *Access, address, size int64) []byte {
	for _, region := range slices.Backward(o.all) {
		if address < region.start || region.end() < address+size {
			continue
		}
		word := make([]byte, size)
		if at := region.after(a.from+1) - 1; at >= 0 && region.looks[at].covers(address, address+size) && region.read(word, address, region.looks[at].at) {
			return word
		}
		break
	}
	return nil
}

// MayFlicker reports whether a word may have changed and changed back since a stamp of the owner's.
func (o *Owner) MayFlicker(window *Window, offset, size int64, since order.Stamp) bool {
	const searched = 1 << 12
	writes := 0
	for _, a := range o.accesses[max(len(o.accesses)-searched, 0):] {
		low, high := a.Target.Bounds()
		if a.Window == window && a.is(Writes) && !a.Over(since) && (a.is(Local|Opaque) || low < offset+size && offset < high) {
			writes += 1 + len(a.repeats)
		}
	}
	return writes > 1 || o.shares || o.job.Blind
}

// Share says that another process has a pointer into the owner's memory.
func (o *Owner) Share() { o.shares = true }

// Spare says that the library may write these bytes of each member's part whenever it likes.
func (w *Window) Spare(offset, length int64) {
	const listed = 64
	spared := span{offset, offset + length}
	if slices.Contains(w.spared, spared) {
		return
	}
	if len(w.spared) < listed {
		w.spared = append(w.spared, spared)
	} else {
		w.spared[0] = span{min(w.spared[0].start, spared.start), max(w.spared[0].end, spared.end)}
	}
}

// Early says that peers may write a collective's destination from an earlier position on, since
// they do not wait for its owner to make the call.
func (a *Access) Early(from order.Position) {
	low, high := a.bounds.start, a.bounds.end
	a.from = min(a.from, from)
	a.Window.Spare(low-a.region.start, high-low)
}

// swappedOperands reports whether a compare-and-swap left what it would with its operands exchanged.
func (w *walk) swappedOperands(m member, got []byte) bool {
	if m.Operator != schema.OperatorCompareSwap || w.prior == nil || w.updates() != 1 {
		return false
	}
	operand, compare := w.gather(m, m.operand), w.gather(m, m.Compare.Bytes())
	if bytes.Equal(w.prior, operand) {
		return bytes.Equal(got, compare)
	}
	return bytes.Equal(got, w.prior)
}

// unattended reports whether none of the owner's own code ran between two looks; or, if idling
// counts, none but a loop that polls the library.
func (o *Owner) unattended(region *Region, earlier, later *look, idling bool) bool {
	if region.window.Kernels {
		return false
	}
	if later.contested || region.window.Discipline == Epochs || earlier.sameCall(later.at) {
		return !later.contested && earlier.sameCall(later.at)
	}
	return !anyStint(o.stintsIn(earlier.at, later.at), func(stint Stint) bool { return !stint.Idle || !idling })
}

// Noun returns what the window's library calls it.
func (w *Window) Noun() string {
	return [...]string{Epochs: "window", Symmetric: "symmetric object", Mapped: "mapping", Beneath: "memory"}[w.Discipline]
}

// Conflicts reports whether two accesses touch the same bytes in ways that need an order.
func (a *Access) Conflicts(other *Access) bool {
	low, high := a.Target.Bounds()
	start, end := other.Target.Bounds()
	dense := low < high && start < end && a.Target.Type.Dense(a.Target.Count) && other.Target.Type.Dense(other.Target.Count)
	return dense && a.Window == other.Window && a.Owner == other.Owner && low < end && start < high &&
		(a.is(Writes) || other.is(Writes)) && (!a.is(Atomic) || !other.is(Atomic))
}
