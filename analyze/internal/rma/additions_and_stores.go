package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// A target may store to any word of a block while no addition to that word is in flight, which changes the block's
// total too. This file tells such stores from faults.

func (s *Additions) findTouched() {
	bytes, inRun := s.Pieces[0].Span, map[*Access]bool{}
	for _, m := range s.Phase.Members {
		inRun[m.Access] = true
	}
	for _, piece := range s.written.within(bytes) {
		if !slices.ContainsFunc(piece.of.Members, func(m Member) bool { return inRun[m.Access] }) {
			continue
		}
		for at := max(piece.Start, bytes.Start); at < min(piece.End, bytes.End); at += shadow.Word {
			s.Touched[(at-bytes.Start)/shadow.Word] = true
		}
	}
}

// ShowsStore reports whether a word changed during the run while no addition to it was in flight, and whether that is
// known.
func (s *Additions) ShowsStore() (shows, isKnown bool) {
	// A store to a flag cannot be told from a write to it.
	bytes := s.Pieces[0].Span
	isKnown = !writesInFlight{s.flags, s.Before.At, s.After.At}.touches(bytes)
	s.View.Changes(s.Before.At, s.After.At, shadow.NoLimit, func(seen *shadow.Snapshot) bool {
		from := s.Before.At
		if previous := s.View.Before(seen.At - 1); previous != nil {
			from = previous.At
		}
		during := writesInFlight{s.written, from, seen.At}
		changed, knowsChanges := s.Region.ChangedWords(s.Block, from, seen.At)
		for at := bytes.Start; at < bytes.End && !shows; at += shadow.Word {
			hasChanged := changed[(at-bytes.Start)/shadow.Word]
			if (hasChanged || !knowsChanges) && !during.touches(op.Span{Start: at, End: at + shadow.Word}) {
				shows, isKnown = hasChanged, hasChanged
			}
		}
		return !shows
	})
	return shows, isKnown
}

// flagChange returns what the block's flags added to its total during the run, and whether that is known. A value that
// no put explains is taken to be zero. That is near enough to a counter that is read as a floating-point number.
func (s *Additions) flagChange() (change sketch.Total, isKnown bool) {
	isKnown = true
	for _, flag := range s.flags {
		write := flag.of.writerBetween(s.Before.At, s.After.At)
		if write == nil {
			continue
		}
		isNegligible := write.kindOfSum().Method == sketch.Sum && s.Kind.Method == sketch.FloatSum
		view, offset := viewOfWord(s.Region, flag.Span), flag.Start-s.Pieces[0].Start
		before, knowsBefore := flag.of.writers.valueAt(&view, s.Before)
		after, knowsAfter := flag.of.writers.valueAt(&view, s.After)
		change.Add(s.Kind.Change(before, after, offset))
		isKnown = isKnown && (knowsBefore && knowsAfter || isNegligible)
	}
	return change, isKnown
}

// SnapshotGaps says where a local store would have gone unseen. An addition has no gap if there are snapshots of the
// block just before and just after it, as for the target's own additions, or if it lies within another addition that
// has those.
func (s *Additions) SnapshotGaps() (gaps SnapshotGaps) {
	var bracketed []Member
	for _, m := range s.Phase.Members {
		encloses := func(other Member) bool { return other.Until >= m.Until && other.hasSamePlace(m.Access) }
		before, after := s.View.Before(m.From), s.View.After(m.Until)
		own := SnapshotGaps{Before: before == nil || !before.SameCall(m.From) || s.mayHaveStoredAtStart(m.From), After: after == nil || after.At != m.Until}
		if own == (SnapshotGaps{}) {
			bracketed = append(bracketed, m)
		} else if !slices.ContainsFunc(bracketed[max(len(bracketed)-MaxLaterWrites, 0):], encloses) {
			gaps = SnapshotGaps{gaps.Before || own.Before, gaps.After || own.After}
		}
	}
	return gaps
}

// isUndisturbed reports whether the target is known to have stored nothing to the block during the run.
func (s *Additions) isUndisturbed() bool {
	if s.LocalStores(s.Phase, s.Phase) != NoStores || s.SnapshotGaps() != (SnapshotGaps{}) {
		return false
	}
	showsStore, isKnown := s.ShowsStore()
	return isKnown && !showsStore
}

// Due returns the snapshot, at or after After, by which the additions had to be visible and which can show no later
// write. It returns nil if there is none, or if the additions may have arrived by then.
func (s *Additions) Due() *shadow.Snapshot {
	last := s.After
	for tries := 0; !last.IsDue() && tries < shadow.MaxSkipped; tries++ {
		next := s.View.After(last.At + 1)
		if next == nil || next.At > s.end {
			break
		}
		if s.mayHaveChangedTouchedWords(last, next) {
			got, isKnown := s.Region.Total(s.Kind, s.Block, next.At)
			if landedLate := !isKnown || s.start.plus(s.Operands...).judge(got) == sketch.Right; landedLate {
				return nil
			}
			break
		}
		last = next
	}
	if last.IsDue() || s.IsUnified() {
		return last
	}
	return nil
}

func (s *Additions) mayHaveChangedTouchedWords(earlier, later *shadow.Snapshot) bool {
	changed, isKnown := s.Region.ChangedWords(s.Block, earlier.At, later.At)
	for word, isTouched := range s.Touched {
		if isTouched && changed[word] {
			return true
		}
	}
	return !isKnown
}

// arrivalOf reports whether the snapshot after the run has a later write, and whether it is known to have either all or
// nothing of that write.
func (s *Additions) arrivalOf(later Member) (arrived, isKnown bool) {
	before, block := s.View.Before(later.From), s.Pieces[0].Span
	mayChangeItsWords := func(m Member) bool {
		isInFlight := m.Until > before.At && m.From < s.After.At
		return isInFlight && m.Access != later.Access && m.Bounds.Overlaps(later.Bounds)
	}
	if before == nil || slices.ContainsFunc(s.members, mayChangeItsWords) {
		return false, false
	}
	changed, isKnown := s.Region.ChangedWords(s.Block, before.At, s.After.At)
	start, end := max(later.Bounds.Start, block.Start)-block.Start, min(later.Bounds.End, block.End)-block.Start
	words := changed[start/shadow.Word : (end+shadow.Word-1)/shadow.Word]
	if !isKnown || !slices.Contains(words, true) {
		return false, isKnown
	}
	for number := range slices.Chunk(words, int(s.Kind.Size/shadow.Word)) {
		if !slices.Contains(number, true) {
			return false, false
		}
	}
	return true, before.SameCall(later.From) // else the target may have stored there first
}
