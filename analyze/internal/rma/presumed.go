package rma

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// delayTolerantRules wraps the rules of a target that has presumed writes (delivery.go). Such a write may legally
// arrive late, so mismatches that a late arrival would explain are not passed on.
type delayTolerantRules struct{ Rules }

// latestMembers returns the members of the phase, and the last few before it.
func (h *History) latestMembers() []Member {
	return h.members[max(h.Phase.First-MaxLaterWrites, 0) : h.Phase.First+len(h.Phase.Members)]
}

func isPresumed(m Member) bool { return m.presumed != nil }

// presumesNothing reports whether no presumed write can affect the phase.
func (h *History) presumesNothing() bool {
	return !h.mayBeReordered && !slices.ContainsFunc(h.latestMembers(), isPresumed) && !h.hasStraggler(h.View.Bounds(), h.members[0].From)
}

// mayBeOutOfOrder reports whether a presumed write may have been overtaken, or may have landed after the snapshot that
// the range's value was taken from.
func (h *History) mayBeOutOfOrder() bool {
	members := h.latestMembers()
	for i, write := range members {
		if !isPresumed(write) {
			continue
		}
		landed := h.landedBy(write)
		for _, later := range members[i+1 : min(i+1+MaxLaterWrites, len(members))] {
			follows := write.isFencedBefore(later.Access) || later.Began.Knows(write.presumed.guaranteed) || landed <= later.From
			if !follows && !commute(write, later) {
				return true
			}
		}
	}
	return h.mayBeReordered || h.hasStraggler(h.View.Bounds(), h.members[0].From)
}

func commute(a, b Member) bool {
	areAlike := a.Effect == op.Writes|op.Atomic && b.Effect == a.Effect && a.Operator == b.Operator && a.Element() == b.Element()
	return areAlike && arith.Commutes(a.Element(), a.Operator)
}

// WrongWrite searches later snapshots for the writes, until their delivery is guaranteed or later writes may hide them.
// It reports a fault only if they are still missing once guaranteed, or if they arrived corrupted.
func (c delayTolerantRules) WrongWrite(h *History, first, due *shadow.Snapshot) {
	report := func(until op.Position, s *shadow.Snapshot) {
		h.Phase.Until, h.InFlightUntil = until, until
		c.Rules.WrongWrite(h, s, s)
	}
	if h.addsToAStore(first) {
		h.Conclude(op.Checked)
		h.Expect(h.View.Read(first), false)
		return
	}
	damaged := h.damageBefore(first)
	if h.presumesNothing() && damaged == nil {
		c.Rules.WrongWrite(h, first, due)
		return
	}
	dueAt := h.Phase.Until
	for _, writer := range h.Writers {
		if writer.Access != nil {
			dueAt = max(dueAt, h.dueAt(writer.Access))
		}
	}
	if h.mayBeOutOfOrder() {
		dueAt = op.Never
	}
	h.InFlightUntil = op.Never
	for s, tries := first, 0; s != nil && tries < shadow.MaxSkipped; s, tries = h.nextWorthReading(s, dueAt), tries+1 {
		if verdict, right := h.Shows(s); right {
			h.concludeSeen(s, verdict)
			return
		}
		if s.At > h.LaterWritesFrom() {
			h.InFlightUntil = s.At
			break
		}
		if s.At >= dueAt && damaged != nil {
			break
		}
		if s.At >= dueAt {
			report(dueAt, s)
			return
		}
		if damaged == nil && h.showsDamage(s) {
			damaged = s
		}
	}
	switch {
	case damaged != nil:
		report(damaged.At, damaged)
	// The write never arrived. Reporting that is safe for a nested call, since the finding stands only if the layer
	// above missed the write too.
	case h.LastWriter().Semantics.Nested:
		report(h.Phase.Until, first)
	case h.LaterWritesFrom() == op.Never:
		h.Conclude(op.NotPromised)
	}
}

// damageBefore returns a snapshot before due that showed the phase's write arriving corrupted, or nil. An earlier
// snapshot is better evidence, since the target had less time to store there.
func (h *History) damageBefore(due *shadow.Snapshot) *shadow.Snapshot {
	damaged := h.View.FirstChange(h.Phase.From, min(due.At-1, h.LaterWritesFrom()), MaxChangesTried/2, h.showsDamage)
	if damaged == nil || h.SeenEarly(due.At) != nil {
		return nil
	}
	return damaged
}

// nextWorthReading returns the next snapshot at which the range may have changed, is due, or may show later writes.
func (h *History) nextWorthReading(s *shadow.Snapshot, dueAt op.Position) *shadow.Snapshot {
	until := min(dueAt, min(h.LaterWritesFrom(), op.Never-1)+1)
	changed := h.View.FirstChange(s.At, until-1, 1, func(*shadow.Snapshot) bool { return true })
	return cmp.Or(changed, h.View.After(max(until, s.At+1)))
}

func (h *History) concludeSeen(s *shadow.Snapshot, verdict op.Verdict) {
	for _, m := range h.unverified {
		if isPresumed(m) {
			m.presumed.seenAt = s.At
		}
	}
	h.InFlightUntil = s.At
	h.Conclude(verdict)
}

// showsDamage reports whether a snapshot has nearly all of a put, but also a byte that was neither there before nor
// sent. A partial arrival cannot explain that.
func (h *History) showsDamage(s *shadow.Snapshot) bool {
	const mostWrong = 8 // at most one part in this many may differ
	members := h.latestMembers()
	before := h.View.Before(members[0].From)
	if !h.LastWriter().Overwrites() || before == nil || len(h.Phase.Members) > 1 {
		return false
	}
	// These are bytes, or else the checksums of words.
	now, known := h.View.Read(s), [][]byte{h.View.Read(before), h.View.Read(h.View.Before(h.Phase.From))}
	hasBytes := now != nil && known[0] != nil && h.IsKnown()
	if !hasBytes {
		now, known = h.View.Checksums(s), [][]byte{h.View.Checksums(before), h.View.Checksums(h.View.Before(h.Phase.From))}
	}
	for _, m := range members {
		switch {
		case !m.Is(op.Writes):
		case !m.Overwrites() || m.Is(op.OwnBuffer|op.Unknown):
			return false
		case hasBytes:
			known = append(known, h.Gather(m, m.Operand()))
		default:
			known = append(known, h.checksumsIn(m, m.Send))
		}
	}
	isLacking := func(value []byte) bool { return value == nil || !hasBytes && slices.Contains(value, noChecksum) }
	if isLacking(now) || slices.ContainsFunc(known, isLacking) {
		return false
	}
	wrong, sent := 0, known[len(known)-1]
	for at := range now {
		if now[at] != sent[at] {
			wrong++
		}
	}
	// A target that polls resets its flag to all zeros or all ones.
	if hasBytes {
		known = append(known, make([]byte, len(now)), bytes.Repeat([]byte{0xff}, len(now)))
	}
	return wrong*mostWrong <= len(now) && HasForeignByte(now, known)
}

// storedFirst reports whether a snapshot at a call's entry shows that the target stored a value that fits. Timestamps
// do not tell whether that store preceded the phase, as it would if the target then told the origin through another
// channel.
func (h *History) storedFirst(until op.Position, fits func(stored []byte) bool) bool {
	return h.ByClock && h.View.FirstChange(h.Since.From, until, MaxChangesTried, func(s *shadow.Snapshot) bool {
		stored := h.View.Read(s)
		return !s.AtExit && stored != nil && fits(stored)
	}) != nil
}

// addsToAStore reports whether a snapshot has the result of applying the updates to a value that storedFirst finds.
func (h *History) addsToAStore(s *shadow.Snapshot) bool {
	got := h.View.Read(s)
	return got != nil && len(h.Fold.Terms) > 1 && h.storedFirst(s.At-1, func(stored []byte) bool {
		other := h.Fold
		other.Terms = append([][]byte{stored}, other.Terms[1:]...)
		verdict, _ := other.Judge(got)
		return verdict == arith.Right
	})
}

// excusesMismatch reports whether a late presumed write may explain what an access found. Once that is so, it stays so
// for the rest of the pass.
func (h *History) excusesMismatch() bool {
	h.mayBeReordered = !h.presumesNothing() && h.mayBeOutOfOrder()
	return h.mayBeReordered
}

func (c delayTolerantRules) WrongRead(h *History, m Member, got []byte) {
	switch {
	case m.Is(op.Writes) && h.storedFirst(h.Phase.Until, func(stored []byte) bool { return bytes.Equal(stored, got) }):
	case h.excusesMismatch():
		m.Note(op.NotPromised)
	default:
		c.Rules.WrongRead(h, m, got)
	}
}

func (c delayTolerantRules) WrongReadDigest(h *History, m Member, s *shadow.Snapshot, words Comparison) op.Verdict {
	if h.excusesMismatch() {
		return op.NotPromised
	}
	return c.Rules.WrongReadDigest(h, m, s, words)
}

func (c delayTolerantRules) WrongReadBack(h *History, m Member, words Comparison) op.Verdict {
	if h.excusesMismatch() {
		return op.NotPromised
	}
	return c.Rules.WrongReadBack(h, m, words)
}

func (c delayTolerantRules) NoLegalOrder(h *History, atomics *Atomics, result linearize.Result) op.Verdict {
	if h.excusesMismatch() {
		return op.NotPromised
	}
	return c.Rules.NoLegalOrder(h, atomics, result)
}

func (c delayTolerantRules) LateWrite(h *History) bool {
	return h.presumesNothing() && c.Rules.LateWrite(h)
}

// mayLandOn reports whether a presumed write that began before one position may land on some bytes after another.
func (t *Target) mayLandOn(bytes op.Span, before, after op.Position) bool {
	return t.hasStraggler(bytes, after) || slices.ContainsFunc(t.Log, func(a *Access) bool {
		return a.presumed != nil && a.Bounds.Overlaps(bytes) && a.From < before && t.dueAt(a) > after
	})
}

func (c delayTolerantRules) WrongTotal(run *Additions) {
	if !run.mayLandOn(run.Region.Span, run.Before.At, run.Before.At) && !run.mayLandOn(run.Region.Span, run.After.At, run.After.At) {
		c.Rules.WrongTotal(run)
	}
}

func (c delayTolerantRules) Stray(t *Target, stray Stray) {
	if !t.mayLandOn(op.Span{Start: stray.Address, End: stray.Address + 1}, stray.Seen.At, 0) {
		c.Rules.Stray(t, stray)
	}
}

func (c delayTolerantRules) CloseAccess(t *Target, a *Access) {
	if a.presumed != nil && a.Region != nil {
		t.noteStraggler(a)
	}
	c.Rules.CloseAccess(t, a)
}
