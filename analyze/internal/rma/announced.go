package rma

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A program may announce each passive-target put by a flag in a window, which orders nothing in the trace. By
// happens-before, any snapshot may then show the next put already. But the puts to a range arrive in order, so they can
// be matched with its snapshots by their contents:
//
//  1. A put has arrived if a snapshot shows it, after the one that showed the previous put.
//  2. A put that no snapshot shows is reported only after a long run of the call site's puts that all showed. Many
//     targets overwrite every put at once, and many origins overwrite puts that were never needed.
//  3. Such a run does not prove that the target stored nothing this time. So the finding is a warning, unless the
//     snapshots and the flag rule a store out (flags.go).

// maxPutsUnmatched is after how many consecutive puts that no snapshot shows the search in a range is given up.
const maxPutsUnmatched = 4

// matchProgress is how far a range's puts have been matched with its snapshots.
type matchProgress struct {
	at        op.Position // of the snapshot that showed the latest put
	unmatched int         // how many puts have come since
}

// putSearch is what the snapshots after the previous put show of a put. Each snapshot may be nil.
type putSearch struct {
	isFirst bool // no earlier put of the pass was searched for

	previous  *shadow.Snapshot // has what the range held before the put
	unchanged *shadow.Snapshot // the last that still has that
	mismatch  *shadow.Snapshot // the first with words that no put explains, and that the next snapshot has too
	shown     *shadow.Snapshot // shows the put, and ended the search
	nextShown *shadow.Snapshot // shows the next put, and ended the search
	// mayHaveStored is set if any of the snapshots has words that no put explains.
	mayHaveStored bool
}

// verifyWrites compares the phase's writes with the target's snapshots: by happens-before, and then by their contents.
func (h *History) verifyWrites() {
	needsSearch, isFirst := h.needsSearch(), h.matched.at == 0
	if needsSearch {
		h.skipToPhase()
	}
	if !needsSearch || h.matched.unmatched >= maxPutsUnmatched {
		h.verify()
		return
	}
	h.search = h.searchForPut(isFirst)
	h.verify()
	h.concludeSearch()
	h.countSearch()
	h.search = putSearch{}
}

// needsSearch reports whether the phase is a single passive-target put, and happens-before leaves no snapshot to check
// it by, or left none for the previous put.
func (h *History) needsSearch() bool {
	p := h.Phase
	lacksSnapshot := h.LaterWritesFrom() < p.Until || p.Until == op.Never || h.matched.at > p.From
	isPassivePut := p.Lock != op.NoLock && p.isLonePut() && len(h.Writers) == 1
	isComparable := p.Ready && p.Members[0].hasReliableSource() && len(h.omittedWrites) == 0
	return lacksSnapshot && isPassivePut && isComparable
}

// skipToPhase moves the start of the search up to where the phase's put can first have arrived. A change of the range
// before that may be the target's store, and ends the call site's run.
func (h *History) skipToPhase() {
	from, until := h.matched.at, h.Phase.From
	if from >= until {
		return
	}
	if from != 0 && !h.isUnchangedBetween(from, until) {
		h.siteRecordOf(h.Phase.Members[0].Access).shownInARow = 0
	}
	h.matched = matchProgress{at: until}
}

// isUnchangedBetween reports whether no snapshot in (from, until] shows a change of the range.
func (h *History) isUnchangedBetween(from, until op.Position) bool {
	return h.View.Changes(from, until, MaxChangesTried, func(s *shadow.Snapshot) bool { return !h.View.MayHaveChangedAt(s) })
}

// searchForPut searches the snapshots after the previous put's for the phase's put.
func (h *History) searchForPut(isFirst bool) putSearch {
	put, next := h.LastWriter(), h.nextPut()
	found := putSearch{isFirst: isFirst, previous: h.View.Before(h.matched.at)}
	if h.holdsPut(put, found.previous) {
		found.shown = found.previous
		return found
	}
	hasChanged := false
	hasSeenAll := h.View.Changes(h.matched.at, h.Phase.Until, changesTried(isFirst), func(s *shadow.Snapshot) bool {
		if !h.View.MayHaveChangedAt(s) {
			return true
		}
		if !hasChanged {
			found.unchanged = h.View.Before(s.At - 1)
		}
		hasChanged = true
		switch {
		case h.holdsPut(put, s):
			found.shown = s
		case h.holdsPut(next, s):
			found.nextShown = s
		case found.mismatch == nil && h.hasUnexplainedWords(s, found.previous, next):
			found.mayHaveStored = true
			if h.isSameInNextSnapshot(s) {
				found.mismatch = s
			}
		}
		return found.shown == nil && found.nextShown == nil
	})
	if hasSeenAll && !hasChanged {
		found.unchanged = h.View.Before(h.Phase.Until)
	}
	if found.previous == nil {
		found.unchanged = nil
	}
	return found
}

// concludeSearch gives a verdict to the put that was searched for.
func (h *History) concludeSearch() {
	found, put := h.search, h.Phase.Members[0]
	if put.Faulted || len(h.Writers) != 1 {
		return
	}
	hasLongShown := h.FollowsAnnouncedPuts(put.Access) && h.matched.unmatched == 0
	isExpectedToShow := hasLongShown && !h.HasUnseenWrites() && !h.Region.Window.Kernels
	isMissing, stores := false, AnyStores
	if isExpectedToShow {
		isMissing, stores = h.isMissing(put)
	}
	switch {
	case isMissing:
		h.Conclude(h.Rules.MissingPut(h, found.unchanged, stores))
	case found.shown != nil:
		verdict, _ := h.Shows(found.shown)
		h.Conclude(verdict)
	case isExpectedToShow && found.mismatch != nil && !h.mayShowFurtherWrite(found.mismatch):
		words := Comparison{h.ExpectedChecksums(), h.View.Checksums(found.mismatch)}
		h.Conclude(h.Rules.WrongPut(h, found.mismatch, words, h.storesBeforeMismatch(put)))
	case isExpectedToShow:
		h.Conclude(op.NoSnapshot)
	}
}

// countSearch extends or ends the call site's run, and notes where the next search starts.
func (h *History) countSearch() {
	found, record := h.search, h.siteRecordOf(h.Phase.Members[0].Access)
	if found.shown == nil {
		h.matched.unmatched++
	} else {
		h.matched = matchProgress{at: found.shown.At}
	}
	switch {
	case found.shown == nil || found.mayHaveStored:
		record.shownInARow = 0
	case !found.isFirst: // what the target did with the put before the first is not known
		record.shownInARow++
	}
}

// isMissing reports whether the range still had its old contents when the target knew, from the put's flag or from a
// call, that the put was complete. It also returns how free the target was to have stored them back.
func (h *History) isMissing(put Member) (bool, LocalStores) {
	found := h.search
	old := found.unchanged
	if old == nil {
		return false, AnyStores
	}
	flag := h.flagOfPut(put.Access, old.DueAt-1)
	isOverdue := old.At >= h.Phase.Until && old.At <= h.furtherWritesFrom() && len(h.unverified) > 0
	switch {
	case flag == nil && !isOverdue, h.holdsLaterPut(put, old):
		return false, AnyStores
	case flag == nil:
		return true, AnyStores
	case found.shown == nil:
		return true, h.storesBefore(flag, put.Access, flag.shown)
	}
	// The put arrived late, unless those are the bytes of a later one.
	return !h.holdsLaterPut(put, found.shown), NoStores
}

// storesBeforeMismatch returns how free the target was to have stored the wrong words itself.
func (h *History) storesBeforeMismatch(put Member) LocalStores {
	found := h.search
	if found.previous == nil {
		return AnyStores
	}
	if h.changedOnlyInCalls(found.previous.At, found.mismatch.At) {
		return NoStores
	}
	flag := h.flagOfPut(put.Access, h.Phase.Until)
	if flag == nil || found.mismatch.At > flag.shown.At {
		return AnyStores
	}
	return h.storesBefore(flag, put.Access, found.mismatch)
}

// HasMostlyArrived reports whether the words of a mismatch are mostly those of the put that was searched for, and nearer
// to it than to the previous put.
func (h *History) HasMostlyArrived(words Comparison) bool {
	wrong, sincePrevious := len(words.WrongWords()), Comparison{h.View.Checksums(h.search.previous), words.Got}
	return 2*wrong <= len(words.Want) && wrong < len(sincePrevious.WrongWords())
}

// FollowsAnnouncedPuts reports whether many puts of a write's call site in a row were matched by their contents.
func (h *History) FollowsAnnouncedPuts(write *Access) bool {
	record := h.siteRecordOf(write)
	return record != nil && record.shownInARow >= intactWrites
}

// isInsideCall reports whether none of the target's code ran between a snapshot of a view and the one before it.
func (t *Target) isInsideCall(view *shadow.View, s *shadow.Snapshot) bool {
	before := view.Before(s.At - 1)
	return before != nil && t.RanNoProgramCode(view.Region, before, s)
}

// changesTried returns how many changed snapshots are searched for an access. One such as the first of a pass may lie far
// into those that are still held.
func changesTried(mayLieFar bool) int {
	if mayLieFar {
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

// mayShowFurtherWrite reports whether a snapshot of the search may show a later write other than nextPut. It cannot if
// it precedes the snapshot that shows nextPut, unless the origin sends those bytes again.
func (h *History) mayShowFurtherWrite(s *shadow.Snapshot) bool {
	nextShown := h.search.nextShown
	return s.At > h.furtherWritesFrom() && (nextShown == nil || h.holdsLaterPut(h.nextPut(), nextShown))
}

// holdsLaterPut reports whether a snapshot has the bytes of a put that follows another, and that may have arrived.
func (h *History) holdsLaterPut(earlier Member, s *shadow.Snapshot) bool {
	return slices.ContainsFunc(h.Members, func(m Member) bool {
		return m.number > earlier.number && m.From < s.At && m.isKnownPut() && h.holdsPut(m, s)
	})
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

// isSameInNextSnapshot reports whether the next snapshot finds the range as this one did.
func (h *History) isSameInNextSnapshot(s *shadow.Snapshot) bool {
	next := h.View.After(s.At + 1)
	return next != nil && !h.View.MayHaveChangedAt(next)
}

// hasUnexplainedWords reports whether a snapshot is not just the phase's put, partly arrived or partly overwritten by
// the next. Those explain a word only together with a neighbour, since a single checksum often matches by chance.
func (h *History) hasUnexplainedWords(s, previous *shadow.Snapshot, next Member) bool {
	words, others := Comparison{h.ExpectedChecksums(), h.View.Checksums(s)}, [][]byte{h.View.Checksums(previous)}
	if next.Access != nil {
		others = append(others, h.checksumsIn(next, next.Send))
	}
	wrong, unexplained, last := words.WrongWords(), 0, len(words.Got)-1
	for _, i := range wrong {
		explains := func(other []byte) bool {
			fits := func(at int) bool { return other[at] == words.Got[at] || other[at] == noChecksum }
			isAtEdge := i == 0 || i == last
			return other == nil || fits(i) && (isAtEdge || fits(i-1) || fits(i+1))
		}
		if !slices.ContainsFunc(others, explains) {
			unexplained++
		}
	}
	// A put that has only just begun, or has all but ended, may stop within a word.
	mayBeTorn := len(wrong) == 1 && (wrong[0] == 0 || wrong[0] == last)
	return 2*unexplained > len(wrong) && !mayBeTorn
}
