package rma

import (
	"bytes"
	"slices"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A write's completion may say only that its source is free. It is presumed to have arrived then, which puts it in a
// phase like any other, and presumed.go keeps that from accusing anyone. A later call may promise that it has arrived.

// presumption is what is known of the arrival of such a write.
type presumption struct {
	// promised is where its origin was promised that, and seenAt a snapshot that showed it after the first that could.
	promised order.Point
	seenAt   op.Position
}

// presumptions is what a target keeps for them.
type presumptions struct {
	// keyedWrites counts the writes with a key that it has logged, and countedUpTo is the number of the last access that a
	// Count has covered.
	keyedWrites int64
	countedUpTo int
	// stragglers are those that have had their verdicts, and may not have arrived by then.
	stragglers []straggler
}

type straggler struct {
	op.Span
	until op.Position
}

func (t *Target) noteKeyedWrite() {
	if t.keyedWrites == 0 {
		t.Rules = cautious{t.Rules}
	}
	t.keyedWrites++
}

// promise takes one for some writes. Only a write's own signal promises anything of a GPU's memory.
func (t *Target) promise(p *op.DeliveryGuarantee, at order.Stamp) {
	way := t.routes.of(p.Origin, p.Domain)
	if a := way.find(p.Signal); a != nil {
		a.signal(&p.Call, at.Position, p.Time)
	}
	for _, a := range way.accesses[way.indexOf(p.First):] {
		switch {
		case a.Serial > p.Last:
			return
		case !a.Is(op.Writes) || a.OnDevice:
		case p.AtTarget:
			a.signal(&p.Call, at.Position, p.Time)
		case !a.IsComplete():
			a.Completed, a.Completer, a.overAt = at, p.Call, min(a.overAt, p.Time)
		case a.presumed != nil && a.presumed.promised.Position == op.Never:
			a.presumed.promised, a.Completer = at.Point, p.Call
		}
	}
}

// count takes the reading of a counter, which tells of no write unless it has counted all.
func (t *Target) count(c *op.RemoteWriteCount, at order.Stamp) {
	if c.Writes != t.keyedWrites {
		return
	}
	for _, a := range slices.Backward(t.Log) {
		if a.number <= t.countedUpTo {
			break
		}
		if a.Key != 0 && a.Is(op.Writes) {
			a.signal(&c.Call, at.Position, c.Time)
		}
	}
	t.countedUpTo = t.added
}

// signal says that a call of the target's has shown the write to be there.
func (a *Access) signal(by *op.Call, at op.Position, when int64) {
	wasPromised := a.presumed == nil && a.Until <= at
	if a.visibleAt == op.Never && !wasPromised {
		a.NotifiedBy, a.Witness, a.overAt = order.BySignal, by, min(a.overAt, when)
		a.visibleAt = at
		a.Until = min(a.Until, at)
	}
}

// dueAt returns where the target could first rely on a write.
func (t *Target) dueAt(a *Access) op.Position {
	if a.presumed == nil {
		return a.Until
	}
	return min(a.visibleAt, t.learnedAt(a.presumed.promised))
}

// landedBy returns a position by which a presumed write was due, or was seen.
func (h *History) landedBy(m Member) op.Position {
	var seen *shadow.Snapshot
	isVerified := m.Verdict == op.Checked && !slices.ContainsFunc(h.unverified, func(other Member) bool { return other.Access == m.Access })
	if isVerified {
		seen = h.View.After(max(m.Until, m.presumed.seenAt))
	}
	if seen == nil {
		return h.dueAt(m.Access)
	}
	return min(h.dueAt(m.Access), seen.At)
}

// noteStraggler takes a presumed write that is about to be forgotten.
func (t *Target) noteStraggler(a *Access) {
	const listed = 64
	next := straggler{a.Bounds, t.dueAt(a)}
	if a.Verdict == op.Checked {
		next.until = min(next.until, t.position)
	}
	at := slices.IndexFunc(t.stragglers, func(s straggler) bool { return s.Overlaps(a.Bounds) })
	if at < 0 && len(t.stragglers) < listed {
		t.stragglers = append(t.stragglers, next)
		return
	}
	s := &t.stragglers[max(at, 0)]
	s.Start, s.End, s.until = min(s.Start, next.Start), max(s.End, next.End), max(s.until, next.until)
}

// hasStraggler reports whether a write that has had its verdict may land on some bytes after a position.
func (t *Target) hasStraggler(bytes op.Span, after op.Position) bool {
	return slices.ContainsFunc(t.stragglers, func(s straggler) bool { return s.until > after && s.Overlaps(bytes) })
}

// isAsAnnounced reports whether a snapshot has what the range held at the target's latest send that had been received.
// The clock tells only that the target has gone on since, which should not count for less than the message alone would.
func (h *History) isAsAnnounced(s *shadow.Snapshot) bool {
	heard := h.Phase.Members[0].LastReceivedSend
	atSend := h.View.Before(heard)
	wasReadAtSend := atSend != nil && atSend.At == heard
	if !h.ByClock || !wasReadAtSend || heard < h.InFlightUntil {
		return false
	}
	return bytes.Equal(h.View.Read(atSend), h.View.Read(s))
}

// addsToUnseenUpdates reports whether the phase's atomics follow a presumed one that no snapshot has shown. The target may
// be far behind, so only their total can be expected.
func (h *History) addsToUnseenUpdates() bool {
	if len(h.unverified) == 0 || h.Phase.Effects&op.Atomic == 0 {
		return false
	}
	last := h.unverified[len(h.unverified)-1]
	return last.isPresumedUpdate() && h.dueAt(last.Access) > h.Phase.From
}

func (a *Access) isPresumedUpdate() bool { return a.presumed != nil && !a.Overwrites() }

// beforePresumedUpdates moves a cut of the log to before the presumed writes that may still be on their way, and to the
// start of a run of presumed updates, whose total is judged whole.
func (t *Target) beforePresumedUpdates(cut int) int {
	if t.keyedWrites == 0 || len(t.Log) >= t.overflowAt {
		return cut
	}
	if at := slices.IndexFunc(t.Log[:cut], t.mayBeOnItsWay); at >= 0 {
		cut = at
	}
	for cut > 0 && t.Log[cut-1].isPresumedUpdate() && !t.Log[cut-1].judged {
		cut--
	}
	return cut
}

// mayBeOnItsWay reports whether a presumed write has not changed its bytes yet. It may have nothing to change, so it is
// given only some time.
func (t *Target) mayBeOnItsWay(a *Access) bool {
	const patience = 2 * int64(time.Second)
	isNeverDue := a.presumed != nil && !a.judged && t.dueAt(a) == op.Never
	if !isNeverDue {
		return false
	}
	window := t.place(a)
	if window == nil || a.Region == nil {
		return false
	}
	snapshots := a.Region.Snapshots
	before, after := a.Region.IndexAfter(a.From)-1, a.Region.IndexFrom(a.Until)
	if before < 0 || after == len(snapshots) {
		return before >= 0
	}
	latest, last := &snapshots[len(snapshots)-1], a.Bounds.End-1
	inLastBlock := op.Span{Start: max(a.Bounds.Start, last-(last-a.Region.Start)%schema.BlockSize), End: a.Bounds.End}
	return latest.Call.Time-snapshots[after].Call.Time < patience && !a.Region.Differs(inLastBlock, snapshots[before].At, latest.At)
}
