package rma

import (
	"math"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Access is an operation's use of a rank's exposed memory. The operation has no buffers until its origin has finished it.
type Access struct {
	*op.Op
	*op.Remote
	Effect op.Effect
	// Ready is set while it is being judged. Other accesses are only context then.
	Ready bool
	// Announced is set if the target may be told of it before it is complete.
	Announced bool
	// IsClearOfStores is set for a write whose target has not stored to the region, then or for long before (scattered.go).
	IsClearOfStores bool
	// Mismatch says how its bytes differ, where a store of the target's may explain that. It is empty if that is not known.
	Mismatch string
	// NotifiedBy is why its target may rely on it since the call Witness.
	NotifiedBy order.Notification

	finished, located, judged, loaded bool
	// shown is set if the snapshot of a wait had all of its bytes.
	shown bool

	// Region is nil if it is not known which memory it touches. Layout is at its address there.
	Region *shadow.Region
	Layout op.Segment
	Bounds op.Span
	// It began after the target was at From, and the target knew at Until that it was complete.
	From, Until op.Position

	Began order.Stamp
	// Completed is where it is sure to have taken effect at the target, and Completer the call there.
	Completed order.Stamp
	Completer op.Call
	// Fetched is where its origin had its result.
	Fetched op.Position
	// visibleAt is the wait of the target's that showed it to have arrived, and waitedAt one that saw a part of it.
	visibleAt, waitedAt op.Position
	Witness             *op.Call
	// Next is the first write that a fence puts after it.
	Next *Access
	// Carried is set if it stands for accesses that have been dropped.
	Carried *Carried

	presumed *presumption // nil if its completion promised that it had arrived
	damage   *Damage      // nil unless a finding about its bytes is still to be made
	// If the next write may land before its snapshot, these have what it was to leave in the target: its bytes, and the total
	// of each block by number.
	expected       *expectedBytes
	expectedTotals map[int64]*runningTotal

	// overAt is when it was complete, or was seen to have arrived, by the job's clock.
	overAt          int64
	number          int // rises along the log
	operand, result []byte
	// checkedResult counts the bytes of its result that have passed, whatever the verdict on what it wrote.
	checkedResult int64
}

func newAccess(o *op.Op, remote *op.Remote, began order.Stamp) *Access {
	return &Access{Op: o, Remote: remote, Effect: remote.Effect, Announced: remote.Announced, Began: began, From: began.Of(remote.Rank),
		Completed: order.Stamp{Point: order.Point{Rank: began.Rank, Position: op.Never}},
		Until:     op.Never, Fetched: op.Never, visibleAt: op.Never, waitedAt: op.Never, overAt: math.MaxInt64}
}

// Is reports whether it has any of the effects.
func (a *Access) Is(effects op.Effect) bool { return a.Effect&effects != 0 }

// MarkUnknown says that it is not known what the access did.
func (a *Access) MarkUnknown(verdict op.Verdict) {
	a.Effect |= op.Unknown
	a.Op.Note(verdict)
}

// Note records a verdict on one range of it, unless it is only context.
func (a *Access) Note(verdict op.Verdict) {
	if a.Ready {
		a.Op.Note(verdict)
	}
}

// Overwrites reports whether it leaves its operand, whatever it finds.
func (a *Access) Overwrites() bool {
	return a.Is(op.Writes) && a.Carried == nil && (a.Operator == schema.OperatorNone || a.Operator == schema.OperatorReplace)
}

// Element returns what its target consists of, or nil if that is not one kind.
func (a *Access) Element() *datatype.Element { return a.Layout.Type.Uniform }

// IsComplete reports whether a call is known to have completed it.
func (a *Access) IsComplete() bool { return a.Completed.Position != op.Never }

// hasArrived reports whether a call has completed it, or its target has seen it. A program that waits for its puts need
// never complete them.
func (a *Access) hasArrived() bool { return a.IsComplete() || a.visibleAt != op.Never }

// IsOver reports whether it is sure to have taken effect by a stamp.
func (a *Access) IsOver(by order.Stamp) bool {
	return by.Knows(a.Completed.Point) || by.Knows(order.Point{Rank: a.Rank, Position: a.visibleAt})
}

// IsFetched reports whether its origin is sure to have had its result by a stamp.
func (a *Access) IsFetched(by order.Stamp) bool {
	return by.Knows(order.Point{Rank: a.Began.Rank, Position: a.Fetched})
}

// Precedes reports whether it is sure to have taken effect before the other began.
func (a *Access) Precedes(other *Access) bool {
	return a.IsOver(other.Began) || a.isFencedBefore(other) || a.Is(op.Atomic) && other.Is(op.Atomic) && a.IsFetched(other.Began)
}

func (a *Access) isFencedBefore(other *Access) bool {
	return a.Process == other.Process && a.Domain == other.Domain && 0 <= a.Fences && a.Fences < other.Fences
}

// SharesOrigin reports whether one rank made both on one window.
func (a *Access) SharesOrigin(other *Access) bool {
	return a.Process == other.Process && a.Window.Scope == other.Window.Scope
}

// IsOrderedBefore reports whether the standard orders two accesses of one origin, although neither is complete.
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

// PutsSameBytes reports whether two puts leave the same, whichever wins; and whether that is known.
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

// Operand returns the bytes that it sent, or nil if they cannot be relied on.
func (a *Access) Operand() []byte {
	a.load()
	return a.operand
}

// Result is the same for the bytes that it got.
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
		a.operand = make([]byte, a.Target.Size()) // it stands for an addition of zero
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

// whyNoBytes returns why its bytes are not at hand.
func (a *Access) whyNoBytes() op.Verdict {
	switch {
	case a.Recv != nil && a.Recv.Shared:
		return op.SharedBuffer
	case a.Recv != nil && a.Recv.Missing(0) != op.Checked:
		return a.Recv.Missing(0)
	}
	return a.sourceTrouble().Worse(op.NoBytes)
}
