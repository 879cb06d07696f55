package rma

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// A program may announce each passive-target put by a flag in a window, which orders nothing in the trace. By
// happens-before, any snapshot may then show the next put already. But the puts to a range arrive in order, so its
// snapshots can be followed by their contents:
//
//  1. A put has arrived if a snapshot shows it, after the one that showed the previous put.
//  2. A target that has long seen each put of a call site, and stored nothing over them, is taken to go on so.
//  3. A put is then wrong if the range came to rest with other bytes before the next put, or if it was still unchanged
//     when the target had seen the put's flag and synchronised.

// maxPutsUnseen is after how many consecutive puts that no snapshot shows a range is no longer followed.
const maxPutsUnseen = 4

// trail is how far a range's puts have been followed through its snapshots.
type trail struct {
	at     op.Position // of the snapshot that showed the latest put
	unseen int         // how many puts have come since
}

// sighting is what the snapshots after the previous put show of a put. Each snapshot may be nil.
type sighting struct {
	isFollowed bool // the put was searched for
	isFirst    bool // it is the first of the pass that was

	previous *shadow.Snapshot // has what the range held before
	lastOld  *shadow.Snapshot // the last that still has that
	foreign  *shadow.Snapshot // the first in which the range rests with bytes that no put explains
	shown    *shadow.Snapshot
	next     *shadow.Snapshot // shows the next put, and ended the search
	// mayHaveStored is set if any of the snapshots, at rest or not, has bytes that no put explains.
	mayHaveStored bool
}

// followPut sets the sighting of the phase's put, if happens-before leaves no snapshot to check it by, or left none for
// the previous put.
func (h *History) followPut() {
	p, put := h.Phase, h.Phase.Members[0]
	isWorthFollowing := h.LaterWritesFrom() < p.Until || p.Until == op.Never || h.trail.at > p.From
	isPassivePut := p.Lock != op.NoLock && p.isLonePut() && p.Ready && len(h.Writers) == 1
	if !isWorthFollowing || !isPassivePut || !put.hasReliableSource() || len(h.omittedWrites) > 0 {
		return
	}
	isFirst := h.trail.at == 0
	if h.trail.at < p.From {
		isKept := isFirst || h.View.Changes(h.trail.at, p.From, MaxChangesTried, func(s *shadow.Snapshot) bool { return !h.View.MayHaveChangedAt(s) })
		if !isKept {
			h.siteRecordOf(put.Access).seenInTurn = 0
		}
		h.trail = trail{at: p.From}
	}
	if h.trail.unseen < maxPutsUnseen {
		h.seen = h.findPut(isFirst)
	}
}

// judgeSighting gives a verdict to a followed put that verify has left without one, and moves the trail on.
func (h *History) judgeSighting() {
	seen, put := h.seen, h.Phase.Members[0]
	h.seen = sighting{}
	if !seen.isFollowed {
		return
	}
	record := h.siteRecordOf(put.Access)
	isHabit := record.seenInTurn >= intactWrites && h.trail.unseen == 0 && !h.HasUnseenWrites() && !h.Region.Window.Kernels
	switch {
	case put.Faulted || len(h.Writers) != 1:
	case isHabit && seen.lastOld != nil && (h.isOverdue(seen) || h.wasAnnounced(put, seen)):
		h.Rules.MissingWhenKnown(h, seen.lastOld)
		h.Conclude(op.Checked)
	case seen.shown != nil:
		verdict, _ := h.Shows(seen.shown)
		h.Conclude(verdict)
	case isHabit && seen.foreign != nil && (seen.next != nil || seen.foreign.At <= h.furtherWritesFrom()):
		h.Conclude(h.Rules.NeverShown(h, seen.foreign, Comparison{h.ExpectedChecksums(), h.View.Checksums(seen.foreign)}))
	case isHabit:
		h.Conclude(op.NoSnapshot)
	}
	switch {
	case seen.shown == nil:
		h.trail.unseen, record.seenInTurn = h.trail.unseen+1, 0
	case seen.mayHaveStored:
		h.trail, record.seenInTurn = trail{at: seen.shown.At}, 0
	case seen.isFirst:
		h.trail = trail{at: seen.shown.At} // what the target did with the previous put is not known
	default:
		h.trail = trail{at: seen.shown.At}
		record.seenInTurn++
	}
}

// findPut searches the snapshots from the trail on for the phase's put.
func (h *History) findPut(isFirst bool) (seen sighting) {
	put, next := h.LastWriter(), h.nextPut()
	seen = sighting{isFollowed: true, isFirst: isFirst, previous: h.View.Before(h.trail.at)}
	if h.holdsPut(put, seen.previous) {
		seen.shown = seen.previous
		return seen
	}
	last := seen.previous
	hasSeenAll := h.View.Changes(h.trail.at, h.Phase.Until, changesTried(isFirst), func(s *shadow.Snapshot) bool {
		if !h.View.MayHaveChangedAt(s) {
			return true
		}
		if last == seen.previous {
			seen.lastOld = h.View.Before(s.At - 1)
		}
		last = s
		switch {
		case h.holdsPut(put, s):
			seen.shown = s
		case h.holdsPut(next, s):
			seen.next = s
		case seen.foreign == nil && h.hasForeignWords(s, seen.previous, next):
			seen.mayHaveStored = true
			if h.restsAt(s) {
				seen.foreign = s
			}
		}
		return seen.shown == nil && seen.next == nil
	})
	if hasSeenAll && last == seen.previous {
		seen.lastOld = h.View.Before(h.Phase.Until)
	}
	if seen.previous == nil || h.holdsPut(next, seen.previous) {
		seen.lastOld = nil
	}
	return seen
}

// changesTried returns how many changed snapshots are searched for an access. The first of a pass may lie far into those
// that are still held.
func changesTried(isFirst bool) int {
	if isFirst {
		return shadow.NoLimit
	}
	return MaxChangesTried
}

// nextPut returns the range's next write if that is a single put with a known source, or else a Member without Access.
func (h *History) nextPut() Member {
	next := h.Phase.nextWriter
	if next < len(h.phases) && h.phases[next].isLonePut() && h.phases[next].Members[0].hasReliableSource() {
		return h.phases[next].Members[0]
	}
	return Member{}
}

// furtherWritesFrom returns the position after which snapshots may show later writes other than nextPut.
func (h *History) furtherWritesFrom() op.Position {
	if h.nextPut().Access == nil {
		return h.LaterWritesFrom()
	}
	if further := h.phases[h.Phase.nextWriter].nextWriter; further < len(h.phases) {
		return h.phases[further].From
	}
	return h.end
}

// holdsPut reports whether a snapshot has the bytes of a put. Either may be missing.
func (h *History) holdsPut(put Member, s *shadow.Snapshot) bool {
	if put.Access == nil || s == nil {
		return false
	}
	_, equal := h.holds(put, put.Send, put.Operand(), s)
	return equal
}

// holds reports whether a snapshot matches one of a member's buffers, whose bytes are given or nil.
func (h *History) holds(m Member, buffer *op.Buffer, data []byte, s *shadow.Snapshot) (verdict op.Verdict, equal bool) {
	if moved, now := h.Gather(m, data), h.View.Read(s); moved != nil && now != nil {
		return op.Checked, bytes.Equal(moved, now)
	}
	// Digests rule out most snapshots, at far less cost than checksums.
	verdict, equal, _ = h.compareDigests(m, buffer, s)
	if verdict.Passed() && !equal && h.IsAllOf(m) {
		return verdict, false
	}
	verdict, equal = h.compareWithTarget(m, buffer, h.checksumsIn(m, buffer), s)
	return verdict, verdict.Passed() && equal
}

// restsAt reports whether the next snapshot finds the range as this one did.
func (h *History) restsAt(s *shadow.Snapshot) bool {
	next := h.View.After(s.At + 1)
	return next != nil && !h.View.MayHaveChangedAt(next)
}

// hasForeignWords reports whether a snapshot is not just the phase's put, partly arrived or partly overwritten by the
// next. A word counts as another's only together with a neighbour, since a single checksum often matches by chance.
func (h *History) hasForeignWords(s, previous *shadow.Snapshot, next Member) bool {
	words, others := Comparison{h.ExpectedChecksums(), h.View.Checksums(s)}, [][]byte{h.View.Checksums(previous)}
	if next.Access != nil {
		others = append(others, h.checksumsIn(next, next.Send))
	}
	wrong, foreign, last := words.WrongWords(), 0, len(words.Got)-1
	for _, i := range wrong {
		explains := func(other []byte) bool {
			fits := func(at int) bool { return other[at] == words.Got[at] || other[at] == noChecksum }
			return other == nil || fits(i) && (i == 0 || i == last || fits(i-1) || fits(i+1))
		}
		if !slices.ContainsFunc(others, explains) {
			foreign++
		}
	}
	// A put that has only just begun, or has all but ended, may stop within a word.
	mayBeTorn := len(wrong) == 1 && (wrong[0] == 0 || wrong[0] == last)
	return 2*foreign > len(wrong) && !mayBeTorn
}

// isOverdue reports whether the range was still unchanged when the target knew that the put was complete, and no later
// snapshot has shown the put either.
func (h *History) isOverdue(seen sighting) bool {
	return seen.lastOld.At >= h.Phase.Until && seen.lastOld.At <= h.furtherWritesFrom() && len(h.unverified) > 0
}

// wasAnnounced reports whether the target saw the put's flag, and then synchronised, while the range was still
// unchanged.
func (h *History) wasAnnounced(put Member, seen sighting) bool {
	if seen.lastOld.DueAt <= seen.previous.At {
		return false
	}
	flag := h.flagOf(put.Access)
	if flag == nil {
		return false
	}
	view := shadow.View{Region: flag.Region, Pieces: []shadow.Piece{{Span: flag.Bounds, Slot: -1}}, Size: flag.Bounds.Size()}
	first, second := view.Before(seen.previous.At), view.Before(seen.lastOld.DueAt-1)
	before, raised, form := view.Read(first), view.Read(second), func(value []byte) []byte { return value }
	// A checksum may match by chance, so it serves only against a put that never showed at all.
	if (before == nil || raised == nil) && seen.next != nil {
		before, raised, form = view.Checksums(first), view.Checksums(second), sketchOfWords
	}
	if before == nil || raised == nil || !bytes.Equal(raised, form(flag.Operand())) {
		return false
	}
	others, areKnown := h.valuesBefore(flag)
	mayBeOther := slices.ContainsFunc(others, func(value []byte) bool { return bytes.Equal(raised, form(value)) })
	return areKnown && !mayBeOther && !bytes.Equal(raised, before)
}

func sketchOfWords(value []byte) []byte { return sketch.AppendChecksums(nil, value) }

// flagOf returns the origin's first write of one known word after a put was complete, or nil.
func (t *Target) flagOf(put *Access) *Access {
	later := t.Later(put)
	for _, a := range later[:min(len(later), MaxLaterWrites)] {
		isWord := a.Region != nil && a.Overwrites() && a.Bounds.Size() <= op.WordSize
		if isWord && a.Process == put.Process && put.IsOver(a.Began) && a.Operand() != nil {
			return a
		}
	}
	return nil
}

// valuesBefore returns what a flag's word may hold before the flag arrives: zero, which the target may reset it to, and
// the last two values written. They are not known if another origin writes the word too.
func (t *Target) valuesBefore(flag *Access) (values [][]byte, areKnown bool) {
	const searched, most = 1 << 8, 3
	at, values := len(t.Log)-len(t.Later(flag)), [][]byte{make([]byte, flag.Bounds.Size())}
	for _, a := range slices.Backward(t.Log[max(at-searched, 0):min(at+searched, len(t.Log))]) {
		switch {
		case !a.Is(op.Writes) || !a.Bounds.Overlaps(flag.Bounds):
		case a.Process != flag.Process || !a.Overwrites() || a.Bounds != flag.Bounds:
			return nil, false
		case a.number < flag.number && len(values) < most:
			values = append(values, a.Operand())
		}
	}
	return values, !slices.ContainsFunc(values, func(value []byte) bool { return value == nil })
}
