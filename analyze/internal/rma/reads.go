package rma

import (
	"bytes"
	"cmp"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// MaxChangesTried bounds how many changed snapshots are searched for a value that explains a mismatch.
const MaxChangesTried = 16

// checkRead compares what a get or a fetch returned with what is expected.
func (h *History) checkRead(m Member) {
	if m.Recv == nil {
		return
	}
	if m.Recv.Shared {
		m.Note(h.checkSharedRead(m))
		return
	}
	got := h.Gather(m, m.Result())
	if got == nil || !h.IsKnown() {
		h.noteRead(m, h.checkReadWithoutBytes(m))
		if m.Is(op.Writes) && got != nil {
			h.Conclude(op.Overwritten)
			h.Expect(got, true)
		}
		return
	}
	right := h.Fits(got)
	switch {
	case right:
		h.MayShowLaterWrite = false
		h.noteRead(m, op.Checked)
		h.noteIntactRead(m)
		h.Conclude(op.Checked)
	case h.targetHeld(m):
	case len(h.omittedWrites) > 0:
		m.Note(op.TooManyAccesses)
	default:
		h.Rules.WrongRead(h, m, got)
		h.noteMismatch(m)
	}
	// Go on from the fetched value if an atomic is about to update it, or if it settles which of several values the
	// range holds.
	narrowsTheValue := right && (len(h.Fold.Terms) > 1 || h.Allows != nil)
	if m.Is(op.Writes) && !m.Faulted || narrowsTheValue {
		h.Conclude(op.Overwritten)
		h.Expect(got, true)
	} else if m.Is(op.Writes) {
		h.Sure = false
	}
}

func (h *History) noteRead(m Member, verdict op.Verdict) {
	m.Note(verdict)
	if verdict == op.Checked && m.Ready {
		m.checkedResult += h.Size
	}
}

// checkSharedRead checks a result whose buffer had another writer. It can pass, but a mismatch proves nothing about the
// library.
func (h *History) checkSharedRead(m Member) op.Verdict {
	switch got := h.Gather(m, m.Recv.Bytes()); {
	case got == nil || !h.IsKnown():
		return op.SharedBuffer
	case h.Fits(got):
		return op.Checked
	case m.Recv.Superseded:
		return op.Overwritten
	case !h.Sure:
		return op.NoSnapshot
	}
	return op.SharedMismatch
}

// OnlyReads reports whether no write can arrive during the phase.
func (h *History) OnlyReads() bool {
	return h.Phase.Effects&op.Writes == 0 && h.InFlightUntil <= h.Phase.From
}

// readProgress is how far an origin's reads of a range have been matched with snapshots.
type readProgress struct {
	at op.Position // of the snapshot that explained the latest read
	// hasFailed is set once none explained a read. Searches are short from then on, since each may fail.
	hasFailed bool
}

// targetHeld reports whether a snapshot during the phase shows a local store that explains what a read returned. A
// target that announces its stores by flags may store very often within one phase, so the search goes on from the
// snapshot that explained the origin's previous read. If one is found, the read gets its verdict. It goes unchecked
// if the range changed among snapshots that have been dropped.
func (h *History) targetHeld(m Member) (held bool) {
	if !h.OnlyReads() {
		return false
	}
	previousRead, hasFailed := h.reads[m.Process].at, h.reads[m.Process].hasFailed
	from, mayBeDropped := max(h.Phase.From, previousRead-1), false
	h.View.Changes(from, h.Phase.Until, changesTried(!hasFailed), func(s *shadow.Snapshot) bool {
		// A change inside a call is not a local store. It may come from a write that follows the read, which explains
		// nothing.
		isLaterWrite := h.LaterWritesFrom() < s.At && h.isInsideCall(&h.View, s) && !h.HasUnseenWrites()
		previous := h.View.Before(s.At - 1)
		followsGap := previous != nil && previous.At < h.snapshotsDroppedUntil && h.snapshotsDroppedUntil <= s.At
		changedInGap := followsGap && s.At > previousRead && h.View.MayHaveChangedAt(s)
		mayBeDropped = mayBeDropped || changedInGap
		verdict, equal := h.holds(m, m.Recv, m.Result(), s)
		held = equal && !isLaterWrite
		if held {
			m.Note(verdict)
			previousRead = s.At
		}
		return !held
	})
	if h.reads == nil {
		h.reads = map[*op.Process]readProgress{}
	}
	h.reads[m.Process] = readProgress{previousRead, hasFailed || !held}
	if !held && mayBeDropped {
		m.Note(op.NoSnapshot)
	}
	return held || mayBeDropped
}

// checkReadWithoutBytes checks a read by digests and checksums, because its result or the expected bytes were not
// recorded. It compares with the preceding writes first, and then with a snapshot.
func (h *History) checkReadWithoutBytes(m Member) op.Verdict {
	whyNot := h.whyUnknown
	if m.Result() == nil {
		whyNot = m.whyNoBytes
	}
	got, s := h.checksumsIn(m, m.Recv), h.snapshotForRead()
	words, differsFromWrites := Comparison{}, false
	if len(h.Writers) > 0 && len(h.omittedWrites) == 0 {
		words = Comparison{h.ExpectedChecksums(), got}
		same, known := h.readsBack(m, words)
		switch {
		case same:
			h.Conclude(op.Checked)
			return op.Checked
		case known && (s == nil || h.IsLeftAlone()):
			return h.Rules.WrongReadBack(h, m, words)
		}
		differsFromWrites = known
	}
	if s == nil {
		return whyNot()
	}
	verdict, equal := h.compareWithTarget(m, m.Recv, got, s)
	if held, result := h.View.Read(s), h.Gather(m, m.Result()); held != nil && result != nil {
		verdict, equal = op.Checked, bytes.Equal(held, result)
	}
	switch {
	case verdict == op.NoBytes:
		return whyNot()
	case !verdict.Passed():
		return verdict
	case equal:
		h.noteIntactRead(m)
		return verdict
	case h.targetHeld(m):
		return op.Checked
	case len(h.omittedWrites) > 0:
		return op.TooManyAccesses
	case differsFromWrites && s.At > h.LaterWritesFrom():
		return h.Rules.WrongReadBack(h, m, words)
	}
	verdict = h.Rules.WrongReadDigest(h, m, s, Comparison{h.View.Checksums(s), got})
	h.noteMismatch(m)
	return verdict
}

// IsLeftAlone reports whether the target can be taken not to have stored to the range since the last write.
func (h *History) IsLeftAlone() bool {
	return h.LocalStores(h.Since, h.Phase) == NoStores || h.NeverPolls(h.LastWriter().Access, h.Since, h.Phase, false)
}

// snapshotForRead returns the snapshot that is likeliest to show what a read of the phase found, or nil.
func (h *History) snapshotForRead() *shadow.Snapshot {
	p := h.Phase
	before := h.View.Before(p.From)
	if p.Effects&op.Writes != 0 {
		isFirst := len(h.Writers) == 0 && h.InFlightUntil <= p.From && len(p.Members) == 1
		if !isFirst {
			return nil
		}
		if before == nil && h.InFlightUntil == 0 {
			return h.lastSeenBeforeUpdate(p.From)
		}
		return before
	}
	s := h.View.After(max(p.From, h.InFlightUntil))
	// Snapshots may be rare, so the next one may already show a later write.
	isTooLate := s == nil || s.At > min(p.Until, h.LaterWritesFrom())
	if isTooLate && before != nil && before.At >= h.InFlightUntil {
		return before
	} else if isTooLate && before == nil {
		return cmp.Or(h.lastSeen(), s)
	}
	return s
}

// readsBack reports whether a get returned what the writes before it left, and whether that is known.
func (h *History) readsBack(m Member, words Comparison) (same, known bool) {
	put := h.LastWriter()
	readsWholePut := h.followsOnePut() && h.IsAllOf(put) && h.IsAllOf(m) && put.hasSamePlace(m.Access)
	if readsWholePut {
		sent, got := put.Send.Payload(), m.Recv.Payload()
		hasPadding := put.Send.First.Type.Extended || m.Recv.First.Type.Extended
		if sent != nil && got != nil && !hasPadding {
			return sent.Digest == got.Digest, sent.Length == got.Length
		}
	}
	if len(words.WrongWords()) > 0 {
		return false, true
	}
	if words.compared() < h.Size {
		return false, false
	}
	m.noteChecksums()
	return true, true
}
