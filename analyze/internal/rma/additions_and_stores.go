package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A target may store to any word of a block while no addition to that word is under way, and that changes the total too.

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

// ShowsStore reports whether a word changed during the run while no addition to it was under way, and whether that is known.
func (s *Additions) ShowsStore() (shows, isKnown bool) {
	bytes, isKnown := s.Pieces[0].Span, true
	s.View.Changes(s.Before.At, s.After.At, shadow.NoLimit, func(seen *shadow.Snapshot) bool {
		from := s.Before.At
		if previous := s.View.Before(seen.At - 1); previous != nil {
			from = previous.At
		}
		during := landing{s.written, from, seen.At}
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

// IsBracketed reports whether the target would have seen a store: it read the block just before and just after each
// addition, or each is within another of which that is true, as the target's own are.
func (s *Additions) IsBracketed() bool {
	var bracketed []Member
	for _, m := range s.Phase.Members {
		encloses := func(other Member) bool { return other.Until >= m.Until && other.hasSamePlace(m.Access) }
		before, after := s.View.Before(m.From), s.View.After(m.Until)
		if before != nil && before.SameCall(m.From) && after != nil && after.At == m.Until {
			bracketed = append(bracketed, m)
		} else if !slices.ContainsFunc(bracketed[max(len(bracketed)-MaxRivals, 0):], encloses) {
			return false
		}
	}
	return true
}

// isUndisturbed reports whether the target is known to have stored nothing to the block during the run.
func (s *Additions) isUndisturbed() bool {
	if s.LocalStores(s.Phase, s.Phase) != NoStores || !s.IsBracketed() {
		return false
	}
	showsStore, isKnown := s.ShowsStore()
	return isKnown && !showsStore
}

// Due returns the first snapshot from After on that must show the additions and can show no later write, or nil.
func (s *Additions) Due() *shadow.Snapshot {
	for due, tries := s.After, 0; due != nil && due.At <= s.end && tries < shadow.MaxSkipped; due, tries = s.View.After(due.At+1), tries+1 {
		if due.Due {
			return due
		}
	}
	return nil
}
