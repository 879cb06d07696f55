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

// In some APIs, a write's completion says only that its source buffer is free. Such a write is presumed to have arrived
// then, so that it fits into a phase like any other, and presumed.go keeps a wrong presumption from causing a finding.
// A later call may guarantee that the write has arrived.

// presumption is what is known about the arrival of a presumed write.
type presumption struct {
	// guaranteed is the origin's call that guarantees the arrival; its position is Never until there is one. seenAt is
	// the snapshot that showed the write, if it arrived later than presumed.
	guaranteed order.Point
	seenAt     op.Position
}

// presumptions is a target's state for presumed writes.
type presumptions struct {
	// keyedWrites counts the logged writes that name their memory by a key. countedUpTo is the number of the last
	// access that an op.RemoteWriteCount has covered.
	keyedWrites int64
	countedUpTo int
	// stragglers are the presumed writes that have been judged, but may not have arrived by then.
	stragglers []straggler
}

// straggler is bytes on which a judged write may arrive as late as until.
type straggler struct {
	op.Span
	until op.Position
}

func (t *Target) noteKeyedWrite() {
	if t.keyedWrites == 0 {
		t.Rules = delayTolerantRules{t.Rules}
	}
	t.keyedWrites++
}

// guaranteeDelivery records that some writes have arrived. In GPU memory, only a write's own signal guarantees that.
func (t *Target) guaranteeDelivery(p *op.DeliveryGuarantee, at order.Stamp) {
	queue := t.queues.of(p.Origin, p.Domain)
	if a := queue.find(p.Signal); a != nil {
		a.markArrived(&p.Call, at.Position, p.Time)
	}
	for _, a := range queue.accesses[queue.indexOf(p.First):] {
		switch {
		case a.Serial > p.Last:
			return
		case !a.Is(op.Writes) || a.OnDevice:
		case p.AtTarget:
			a.markArrived(&p.Call, at.Position, p.Time)
		case !a.IsComplete():
			a.Completed, a.Completer, a.overAt = at, p.Call, min(a.overAt, p.Time)
		case a.presumed != nil && a.presumed.guaranteed.Position == op.Never:
			a.presumed.guaranteed, a.Completer = at.Point, p.Call
		}
	}
}

// countWrites processes the target's reading of a counter of remote writes. A count identifies no single write, so it
// guarantees something only if it includes them all.
func (t *Target) countWrites(c *op.RemoteWriteCount, at order.Stamp) {
	if c.Writes != t.keyedWrites {
		return
	}
	for _, a := range slices.Backward(t.Log) {
		if a.number <= t.countedUpTo {
			break
		}
		if a.Key != 0 && a.Is(op.Writes) {
			a.markArrived(&c.Call, at.Position, c.Time)
		}
	}
	t.countedUpTo = t.added
}

// markArrived records that a call of the target's has shown the write to have arrived.
func (a *Access) markArrived(by *op.Call, at op.Position, when int64) {
	wasGuaranteed := a.presumed == nil && a.Until <= at
	if a.visibleAt == op.Never && !wasGuaranteed {
		a.NotifiedBy, a.Witness, a.overAt = order.BySignal, by, min(a.overAt, when)
		a.visibleAt = at
		a.Until = min(a.Until, at)
	}
}

// dueAt returns the first position at which the target could rely on a write, or Never.
func (t *Target) dueAt(a *Access) op.Position {
	if a.presumed == nil {
		return a.Until
	}
	return min(a.visibleAt, t.learnedAt(a.presumed.guaranteed))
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

// noteStraggler remembers a presumed write that is about to leave the log. Beyond a limit, spans are merged, which only
// excuses more.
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

// isUnchangedSinceSend reports whether a snapshot shows the same bytes as the one at the target's latest send that had
// been received when the phase began. Timestamps add only that the target has run on since then, which should not make
// the value less sure than the message alone would.
func (h *History) isUnchangedSinceSend(s *shadow.Snapshot) bool {
	sentAt := h.Phase.Members[0].LastReceivedSend
	atSend := h.View.Before(sentAt)
	wasReadAtSend := atSend != nil && atSend.At == sentAt
	if !h.ByClock || !wasReadAtSend || sentAt < h.InFlightUntil {
		return false
	}
	return bytes.Equal(h.View.Read(atSend), h.View.Read(s))
}

// addsToUnseenUpdates reports whether the phase's atomics follow a presumed update that no snapshot has shown. The
// target may be far behind, so only their total can be expected.
func (h *History) addsToUnseenUpdates() bool {
	if len(h.unverified) == 0 || h.Phase.Effects&op.Atomic == 0 {
		return false
	}
	last := h.unverified[len(h.unverified)-1]
	return last.isPresumedUpdate() && h.dueAt(last.Access) > h.Phase.From
}

func (a *Access) isPresumedUpdate() bool { return a.presumed != nil && !a.Overwrites() }

// beforePresumedUpdates moves a cut of the log back before the presumed writes that may still be in flight. It also
// avoids splitting a run of presumed updates, whose total is judged as a whole.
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

// mayBeOnItsWay reports whether a presumed write has not changed its last block yet. It may write what is there
// already, so it is waited for only for a limited time.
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
