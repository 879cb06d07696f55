// Package exposed judges one-sided operations by the looks that owners took at their memory.
//
// An owner's accesses are logged until nothing that is still to be read can be concurrent with
// them. The memory is then cut into strands, each touched by one set of accesses, and a strand's
// accesses into phases, each complete before the next begins. A walk over the phases keeps what the
// strand must hold, and compares it with every get, fetch and look on the way.
package exposed

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
)

// Window is a window, as all of its members share it.
type Window struct {
	Number     int64
	Ranks      []int64 // the members' ranks in the job
	Dynamic    bool
	Relaxed    bool // one origin's atomics need not take effect in order
	Discipline Discipline
	// Kernels is set if GPU kernels can make calls on it too, which no trace shows.
	Kernels  bool
	parts    map[int64]*windowPart
	spared   []span // by offset
	Findings model.WindowFindings
}

// windowPart is what one rank contributes to a window.
type windowPart struct {
	window  *Window
	unit    int64
	regions []*Region
}

// Lock is a kind of passive-target epoch.
type Lock int

// The locks.
const (
	NoLock Lock = iota
	SharedLock
	ExclusiveLock
)

// Effect is what an access does to its target.
type Effect int8

// The effects.
const (
	Writes Effect = 1 << iota
	Reads
	Atomic
	// Local marks an operation's own buffer that happens to lie in exposed memory.
	Local
	// Opaque marks an access whose bytes or extent are not known.
	Opaque
)

// Access is an operation's use of a rank's exposed memory.
type Access struct {
	// What each pass over a log needs comes first, and fills one line of the cache.
	*model.Op
	Effect Effect
	// Released is set once no call of its origin's is left to complete it, or refers to it.
	Released                 bool
	located, ripe, judged    bool
	skimmed, retired, loaded bool
	dense                    bool // it touches all of its bounds
	bounds                   span
	region                   *Region
	// It began after the owner was at from, and the owner knew at until that it was complete.
	from, until order.Position
	barrier     order.Position // the last of the whole job before it

	sinceBarrier int64 // how long after leaving that its origin began it, in nanoseconds

	Window *Window
	Owner  int64 // the target's rank in the job
	Lock   Lock
	Epoch  int64 // tells apart its origin's lock epochs
	// Completed is where it is sure to have taken effect at the target, and Completer the call there.
	Completed order.Stamp
	Completer model.Call
	// Returned is where the call that made it returned.
	Returned order.Position
	// Fetched is where its origin had its result.
	Fetched order.Point
	Stream  int64 // that it ran on, or 0
	Lane    Lane
	// Cued is set if its owner may be told of it before it is complete, by a signal or after a fence.
	Cued bool
	// Next is the first write that a fence puts after it.
	Next *Access
	// Refused is set if the library returned an error, and so was to leave the target as it was.
	Refused bool

	// At landed its owner saw, in the call witness, a word that vouches for it.
	landed  order.Position
	cue     Cue
	witness model.Call

	layout          model.Segment // at its address in the target
	number          int           // its place in the log
	serial          int           // rises along the log
	verdict         model.Verdict
	operand, result []byte
	repeats         []act        // the rest of the streak that it heads
	calls           []model.Call // where those were made
	// supersedes is set if puts before it have been thinned out. The last of those sent replaced.
	supersedes bool
	replaced   payload
}

// Begin makes it an access that has not completed, and returns it.
func (a *Access) Begin(op *model.Op, effect Effect, window *Window) *Access {
	never := order.Point{Rank: op.Process.Rank, Position: order.Never}
	*a = Access{}
	a.Op, a.Effect, a.Window, a.Completed.Point, a.Fetched = op, effect, window, never, never
	a.Returned, a.until, a.landed = order.Never, order.Never, order.Never
	return a
}

// Complete says that the access is sure to have taken effect, unless that was known earlier.
func (a *Access) Complete(at order.Stamp, call model.Call) {
	if a.Completed.Position == order.Never {
		a.Completed, a.Completer = at, call
	}
}

// CompleteAtFence is Complete for a fence, whose entry is all that the other ranks learn of.
func (a *Access) CompleteAtFence(entry order.Stamp, exit order.Position, call model.Call) {
	if a.Completed.Position == order.Never && (a.is(Local) || a.Owner == a.Process.Rank) {
		a.until = min(a.until, exit)
	}
	a.Complete(entry, call)
}

// Spoil says that it is not known what the access did.
func (a *Access) Spoil(verdict model.Verdict) {
	a.Effect, a.verdict = a.Effect|Opaque, a.verdict.Worse(verdict)
}

func (a *Access) is(effect Effect) bool { return a.Effect&effect != 0 }

// lay says which of the owner's bytes it touches.
func (a *Access) lay(layout model.Segment) {
	a.layout, a.dense = layout, layout.Type != nil && layout.Type.Dense(layout.Count)
	a.bounds.start, a.bounds.end = layout.Bounds()
}

func (a *Access) isPutOrGet() bool { return a.Effect == Writes || a.Effect == Reads }

func (a *Access) mayBeAnywhere() bool { return !a.located && a.region == nil }

func (a *Access) waits() bool { return !a.judged }

// due reports whether it is to get its verdict in this settling.
func (a *Access) due() bool { return a.ripe && !a.is(Local) }

// overwrites reports whether it leaves its operand, whatever it finds.
func (a *Access) overwrites() bool {
	act := a.act()
	return act.overwrites() && len(a.repeats) == 0
}

func (a *Access) element() *datatype.Element { return a.layout.Type.Uniform }

// note records a verdict on one strand of it. Accesses that are not ripe are only context.
func (a *Access) note(verdict model.Verdict) {
	if a.ripe || a.region == nil {
		a.verdict = a.verdict.Worse(verdict)
	}
}

// before reports whether the access is sure to have taken effect before the other began.
func (a *Access) before(other *Access) bool {
	return a.Over(other.Began) || a.fencedBefore(other) || a.is(Atomic) && other.is(Atomic) && other.Began.Knows(a.Fetched)
}

// inLine reports whether the standard orders two accesses of one origin, although neither is complete.
func (a *Access) inLine(other *Access) bool {
	return a.fencedBefore(other) || a.Process == other.Process && a.Window == other.Window && a.is(Atomic) && other.is(Atomic) &&
		!a.Window.Relaxed && !a.Overlap && !other.Overlap
}

// load fetches the bytes that it sent and got. Either stays nil if it cannot be relied on.
func (a *Access) load() {
	if a.loaded || a.is(Local|Opaque) {
		return
	}
	if a.loaded = true; a.Refused {
		a.operand = make([]byte, a.Target.Size()) // it stands for an addition of zero
		return
	}
	if a.Send != nil && a.sourceTrouble() == model.Checked {
		a.operand = a.Send.Bytes()
	}
	if a.Recv != nil && !a.Recv.Shared {
		a.result = a.Recv.Bytes()
	}
}

// sourceTrouble returns why it is not known what the access sent, or Checked.
func (a *Access) sourceTrouble() model.Verdict {
	for _, source := range []*model.Buffer{a.Send, a.Compare} {
		switch {
		case source == nil:
		case source.Shared:
			return model.SharedBuffer
		case source.Altered() != nil:
			return model.Erroneous
		case source.Missing(0) != model.Checked:
			return source.Missing(0)
		}
	}
	return model.Checked
}

// unloaded returns why the access's bytes are not at hand.
func (a *Access) unloaded() model.Verdict {
	if a.Recv != nil && a.Recv.Shared {
		return model.SharedBuffer
	} else if a.Recv != nil && a.Recv.Missing(0) != model.Checked {
		return a.Recv.Missing(0)
	}
	return a.sourceTrouble().Worse(model.NoBytes)
}
