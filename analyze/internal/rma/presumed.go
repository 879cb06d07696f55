package rma

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// cautious stands before the rules of a target that has presumed writes (promises.go). It keeps from them each mismatch
// that such a write would explain by being late, since it may be.
type cautious struct{ Rules }

// latestMembers returns the last few members up to the end of the phase, and all of that.
func (h *History) latestMembers() []Member {
	return h.members[max(h.Phase.First-MaxLaterWrites, 0) : h.Phase.First+len(h.Phase.Members)]
}

func isPresumed(m Member) bool { return m.presumed != nil }

func (h *History) presumesNothing() bool {
	return !h.isInDoubt && !slices.ContainsFunc(h.latestMembers(), isPresumed) && !h.hasStraggler(h.View.Bounds(), h.members[0].From)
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
			follows := write.isFencedBefore(later.Access) || later.Began.Knows(write.presumed.promised) || landed <= later.From
			if !follows && !commute(write, later) {
				return true
			}
		}
	}
	return h.isInDoubt || h.hasStraggler(h.View.Bounds(), h.members[0].From)
}

func commute(a, b Member) bool {
	areAlike := a.Effect == op.Writes|op.Atomic && b.Effect == a.Effect && a.Operator == b.Operator && a.Element() == b.Element()
	return areAlike && arith.Commutes(a.Element(), a.Operator)
}

// WrongWrite waits for the writes until they are due, or until others follow them.
func (c cautious) WrongWrite(h *History, first, due *shadow.Snapshot) {
	accuse := func(until op.Position, s *shadow.Snapshot) {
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
	for _, author := range h.Writers {
		if author.Access != nil {
			dueAt = max(dueAt, h.dueAt(author.Access))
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
			accuse(dueAt, s)
			return
		}
		if damaged == nil && h.showsDamage(s) {
			damaged = s
		}
	}
	switch {
	case damaged != nil:
		accuse(damaged.At, damaged)
	// It never arrived, and a finding about a nested call stands only if the layer above has missed the write too.
	case h.LastWriter().Semantics.Nested:
		accuse(h.Phase.Until, first)
	case h.LaterWritesFrom() == op.Never:
		h.Conclude(op.NotPromised)
	}
}

// damageBefore returns a snapshot that showed the phase's write as it landed, damaged; or nil. The target had had less
// time to store there than by the one that is due.
func (h *History) damageBefore(due *shadow.Snapshot) (damaged *shadow.Snapshot) {
	h.View.Changes(h.Phase.From, min(due.At-1, h.LaterWritesFrom()), MaxChangesTried/2, func(s *shadow.Snapshot) bool {
		if h.showsDamage(s) {
			damaged = s
		}
		return damaged == nil
	})
	if damaged == nil || h.SeenEarly(due.At) != nil {
		return nil
	}
	return damaged
}

// nextWorthReading returns the next snapshot at which the range may have changed, or is due, or may have other writes.
func (h *History) nextWorthReading(s *shadow.Snapshot, dueAt op.Position) *shadow.Snapshot {
	until := min(dueAt, min(h.LaterWritesFrom(), op.Never-1)+1)
	next := h.View.After(max(until, s.At+1))
	h.View.Changes(s.At, until-1, 1, func(changed *shadow.Snapshot) bool {
		next = changed
		return false
	})
	return next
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

// showsDamage reports whether a snapshot has nearly all of a put, and in the rest something that was never there nor sent.
func (h *History) showsDamage(s *shadow.Snapshot) bool {
	const mostWrong = 8 // one part in so many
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
	// A target that polls resets its flag to one of these.
	if hasBytes {
		known = append(known, make([]byte, len(now)), bytes.Repeat([]byte{0xff}, len(now)))
	}
	return wrong*mostWrong <= len(now) && HasForeignByte(now, known)
}

// storedFirst reports whether the target was seen, on entering a call, to have stored a value that fits. The clock does not
// tell whether that was before the phase, as it would be if the target then told the origin through another channel.
func (h *History) storedFirst(until op.Position, fits func(stored []byte) bool) (found bool) {
	if !h.ByClock {
		return false
	}
	h.View.Changes(h.Since.From, until, MaxChangesTried, func(s *shadow.Snapshot) bool {
		stored := h.View.Read(s)
		found = !s.AtExit && stored != nil && fits(stored)
		return !found
	})
	return found
}

// addsToAStore reports whether a snapshot has what the updates make of such a value.
func (h *History) addsToAStore(s *shadow.Snapshot) bool {
	got := h.View.Read(s)
	return got != nil && len(h.Fold.Terms) > 1 && h.storedFirst(s.At-1, func(stored []byte) bool {
		other := h.Fold
		other.Terms = append([][]byte{stored}, other.Terms[1:]...)
		verdict, _ := other.Judge(got)
		return verdict == arith.Right
	})
}

// doubts reports whether what an access found may differ from what is expected with no fault. From then on, anything may.
func (h *History) doubts() bool {
	h.isInDoubt = !h.presumesNothing() && h.mayBeOutOfOrder()
	return h.isInDoubt
}

func (c cautious) WrongRead(h *History, m Member, got []byte) {
	switch {
	case m.Is(op.Writes) && h.storedFirst(h.Phase.Until, func(stored []byte) bool { return bytes.Equal(stored, got) }):
	case h.doubts():
		m.Note(op.NotPromised)
	default:
		c.Rules.WrongRead(h, m, got)
	}
}

func (c cautious) WrongReadDigest(h *History, m Member, s *shadow.Snapshot, words Comparison) op.Verdict {
	if h.doubts() {
		return op.NotPromised
	}
	return c.Rules.WrongReadDigest(h, m, s, words)
}

func (c cautious) WrongReadBack(h *History, m Member, words Comparison) op.Verdict {
	if h.doubts() {
		return op.NotPromised
	}
	return c.Rules.WrongReadBack(h, m, words)
}

func (c cautious) NoLegalOrder(h *History, atomics *Atomics, result linearize.Result) op.Verdict {
	if h.doubts() {
		return op.NotPromised
	}
	return c.Rules.NoLegalOrder(h, atomics, result)
}

func (c cautious) LateWrite(h *History) bool { return h.presumesNothing() && c.Rules.LateWrite(h) }

// mayLandOn reports whether a presumed write that began before one position may land on some bytes after another.
func (t *Target) mayLandOn(bytes op.Span, before, after op.Position) bool {
	return t.hasStraggler(bytes, after) || slices.ContainsFunc(t.Log, func(a *Access) bool {
		return a.presumed != nil && a.Bounds.Overlaps(bytes) && a.From < before && t.dueAt(a) > after
	})
}

func (c cautious) WrongTotal(run *Additions) {
	if !run.mayLandOn(run.Region.Span, run.Before.At, run.Before.At) && !run.mayLandOn(run.Region.Span, run.After.At, run.After.At) {
		c.Rules.WrongTotal(run)
	}
}

func (c cautious) Stray(t *Target, stray Stray) {
	if !t.mayLandOn(op.Span{Start: stray.Address, End: stray.Address + 1}, stray.Seen.At, 0) {
		c.Rules.Stray(t, stray)
	}
}

func (c cautious) CloseAccess(t *Target, a *Access) {
	if a.presumed != nil && a.Region != nil {
		t.noteStraggler(a)
	}
	c.Rules.CloseAccess(t, a)
}
