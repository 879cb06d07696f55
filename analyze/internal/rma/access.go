package rma

import (
	"math"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Access is an operation's use of a rank's exposed memory. Its Op has no buffers until the origin's Finish step
// arrives.
type Access struct {
	*op.Op
	*op.Remote
	Effect op.Effect
	// Ready is set while the access is being judged. The other logged accesses serve only as context then.
	Ready bool
	// MayBeNotified is set if the target may learn of the access before it is complete: by a signal, or by a write after a
	// fence.
	MayBeNotified bool
	// IsClearOfStores is set for a write whose target has not stored to the region, during it or for long before
	// (scattered.go).
	IsClearOfStores bool
	// Mismatch describes how the bytes differ, for the warning given if a local store may explain that. It may be
	// empty.
	Mismatch string
	// NotifiedBy is why the target may rely on the write from the call Witness on.
	NotifiedBy order.Notification

	// finished is set once the origin has supplied the buffers, located once Region is final, judged once the verdict
	// is final, and loaded while operand and result are cached.
	finished, located, judged, loaded bool
	// shown is set if the snapshot at a wait of the target's showed all of the write's bytes.
	shown bool

	// Region is nil if it is not known which memory the access touches. Layout and Bounds are in the target's
	// addresses.
	Region *shadow.Region
	Layout op.Segment
	Bounds op.Span
	// From and Until are positions of the target's. The access began after From, and at Until the target knew that it
	// was complete.
	From, Until op.Position

	Began order.Stamp
	// Completed is where the access is sure to have taken effect at the target, and Completer is the call there.
	Completed order.Stamp
	Completer op.Call
	// Fetched is the origin's position at which it had the result.
	Fetched op.Position
	// visibleAt is the target's wait that showed the write to have arrived. waitedAt is a wait that saw only one word
	// of it, and that confirmWait has yet to examine.
	visibleAt, waitedAt op.Position
	Witness             *op.Call
	// Next is the origin's first write that a fence orders after this access.
	Next *Access
	// Carried is set if this access stands for others that an overflow has dropped.
	Carried *Carried

	presumed *presumption // nil unless the write's completion did not guarantee its arrival
	damage   *Damage      // nil unless a finding about its bytes is still to be made
	// These hold what the write was to leave in the target: its bytes, and the total of each block by number. They are
	// saved only if the next write may arrive before a snapshot shows this one (consecutive_epochs.go, additions.go).
	expected       *expectedBytes
	expectedTotals map[int64]*runningTotal

	// overAt is the time, by the job's clock, at which the access was complete or was seen to have arrived.
	overAt          int64
	number          int // rises along the log
	operand, result []byte
	// checkedResult counts the bytes of the result that have passed, whatever the verdict on what the access wrote.
	checkedResult int64
}

func newAccess(o *op.Op, remote *op.Remote, began order.Stamp) *Access {
	return &Access{Op: o, Remote: remote, Effect: remote.Effect, MayBeNotified: remote.MayBeNotified, Began: began, From: began.Of(remote.Rank),
		Completed: order.Stamp{Point: order.Point{Rank: began.Rank, Position: op.Never}},
		Until:     op.Never, Fetched: op.Never, visibleAt: op.Never, waitedAt: op.Never, overAt: math.MaxInt64}
}

// Is reports whether the access has any of the effects.
func (a *Access) Is(effects op.Effect) bool { return a.Effect&effects != 0 }

// MarkUnknown records that the access's effect is not known, and why.
func (a *Access) MarkUnknown(verdict op.Verdict) {
	a.Effect |= op.Unknown
	a.Op.Note(verdict)
}

// Note records the verdict on one range of the access. It does nothing if the access is only context.
func (a *Access) Note(verdict op.Verdict) {
	if a.Ready {
		a.Op.Note(verdict)
	}
}

// Overwrites reports whether the access stores its operand regardless of the old value, as a put or a swap does.
func (a *Access) Overwrites() bool {
	return a.Is(op.Writes) && a.Carried == nil && (a.Operator == schema.OperatorNone || a.Operator == schema.OperatorReplace)
}

// Element returns the basic type of the target datatype, or nil if that mixes several.
func (a *Access) Element() *datatype.Element { return a.Layout.Type.Uniform }

// IsComplete reports whether a call is known to have completed it.
func (a *Access) IsComplete() bool { return a.Completed.Position != op.Never }

// hasArrived reports whether a call has completed the access, or the target has seen it. A program whose targets wait
// for each put need never complete them.
func (a *Access) hasArrived() bool { return a.IsComplete() || a.visibleAt != op.Never }

// IsOver reports whether the access is sure to have taken effect by a stamp.
func (a *Access) IsOver(by order.Stamp) bool {
	return by.Knows(a.Completed.Point) || by.Knows(order.Point{Rank: a.Rank, Position: a.visibleAt})
}

// IsFetched reports whether the origin is sure to have had the result by a stamp.
func (a *Access) IsFetched(by order.Stamp) bool {
	return by.Knows(order.Point{Rank: a.Began.Rank, Position: a.Fetched})
}

// Precedes reports whether the access is sure to take effect before the other.
func (a *Access) Precedes(other *Access) bool {
	return a.IsOver(other.Began) || a.isFencedBefore(other) || a.Is(op.Atomic) && other.Is(op.Atomic) && a.IsFetched(other.Began)
}

func (a *Access) isFencedBefore(other *Access) bool {
	return a.Process == other.Process && a.Domain == other.Domain && 0 <= a.Fences && a.Fences < other.Fences
}

// SharesOrigin reports whether one rank made both accesses, on the same window.
func (a *Access) SharesOrigin(other *Access) bool {
	return a.Process == other.Process && a.Window.Scope == other.Window.Scope
}

// IsOrderedBefore reports whether the standard orders two accesses of one origin even if neither is complete: by a
// fence, or by accumulate ordering.
func (a *Access) IsOrderedBefore(later *Access) bool {
	areAtomics := a.Is(op.Atomic) && later.Is(op.Atomic) && !a.Window.Relaxed
	return a.isFencedBefore(later) || areAtomics && a.SharesOrigin(later) && !a.Unordered && !later.Unordered
}

// IsInProgramOrder reports whether one thread of control made the access and then the other.
func (a *Access) IsInProgramOrder(later *Access) bool {
	areRemote := !a.Is(op.OwnBuffer) && !later.Is(op.OwnBuffer)
	return areRemote && a.SharesOrigin(later) && !a.Unordered && !later.Unordered && a.Stream == later.Stream
}

// hasSamePlace reports whether two accesses touch the same bytes in the same order.
func (a *Access) hasSamePlace(other *Access) bool {
	return a.Bounds == other.Bounds && (a.Layout == other.Layout || a.Layout.IsDense() && other.Layout.IsDense())
}

// PutsSameBytes reports whether two puts leave the same bytes whichever comes last, and whether that is known.
func (a *Access) PutsSameBytes(other *Access) (same, known bool) {
	if a.Effect != op.Writes || other.Effect != op.Writes || !a.hasSamePlace(other) {
		return false, true
	}
	if !a.hasDigest() || !other.hasDigest() {
		return false, false
	}
	return a.Send.Payload().Digest == other.Send.Payload().Digest, true
}

func (a *Access) hasDigest() bool { return a.Send != nil && a.Send.Payload() != nil }

// hasReliableSource reports whether it is known what the access sent, if only by a digest.
func (a *Access) hasReliableSource() bool { return a.Send != nil && a.sourceTrouble() == op.Checked }

// isKnownPut reports whether the access overwrites its target, and it is known with what.
func (a *Access) isKnownPut() bool {
	return a.Overwrites() && !a.Is(op.OwnBuffer|op.Unknown) && a.hasReliableSource()
}

// Operand returns the bytes that the access sent, or nil if they were not recorded or cannot be relied on.
func (a *Access) Operand() []byte {
	a.load()
	return a.operand
}

// Result returns the bytes that the access fetched, or nil if they were not recorded or cannot be relied on.
func (a *Access) Result() []byte {
	a.load()
	return a.result
}

func (a *Access) load() {
	if a.loaded || a.Is(op.OwnBuffer|op.Unknown) || a.Carried != nil {
		return
	}
	a.loaded = true
	if a.Refused {
		a.operand = make([]byte, a.Target.Size()) // a refused access must change nothing, like an addition of zero
		return
	}
	if a.hasReliableSource() {
		a.operand = a.Send.Bytes()
	}
	if a.Recv != nil && !a.Recv.Shared {
		a.result = a.Recv.Bytes()
	}
}

func (a *Access) unload() { a.operand, a.result, a.loaded = nil, nil, false }

// sourceTrouble returns why it is not known what the access sent, or Checked.
func (a *Access) sourceTrouble() op.Verdict {
	for _, source := range [...]*op.Buffer{a.Send, a.Compare} {
		switch {
		case source == nil:
		case source.Shared:
			return op.SharedBuffer
		case source.Altered() != nil:
			return op.Erroneous
		case source.Missing(0) != op.Checked:
			return source.Missing(0)
		}
	}
	return op.Checked
}

// whyNoBytes returns the reason why the operand or the result is not available.
func (a *Access) whyNoBytes() op.Verdict {
	switch {
	case a.Recv != nil && a.Recv.Shared:
		return op.SharedBuffer
	case a.Recv != nil && a.Recv.Missing(0) != op.Checked:
		return a.Recv.Missing(0)
	}
	return a.sourceTrouble().Worse(op.NoBytes)
}
