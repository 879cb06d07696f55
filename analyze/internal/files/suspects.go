package files

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// suspect is a mismatch that is not reported yet, because a write that the checker has not seen may still explain it:
// one that raced with the read, or one that replaced the bytes on disk.
type suspect struct {
	file *file
	// reads is empty for a mismatch with the disk. It has several reads if only the total of their checksums differs.
	reads, writes []*access
	isListed      map[*access]bool
	span          op.Span
	isBeyondEnd   bool
	// onDisk is the state of the file that was compared.
	onDisk op.FileState

	// These describe the difference, if both sides have bytes.
	damage string
	values ledger.Values
}

// No more than this many suspects are kept, since each new write is compared with all of them.
const maxSuspects = 256

// add lists a reader, which may be the disk, and a write, which may be nil.
func (s *suspect) add(reader, write *walker) {
	if s.isListed == nil {
		s.isListed = map[*access]bool{nil: true}
	}
	if !s.isListed[reader.access] {
		s.isListed[reader.access], s.reads = true, append(s.reads, reader.access)
	}
	if write != nil && !s.isListed[write.access] {
		s.isListed[write.access], s.writes = true, append(s.writes, write.access)
	}
}

// subjects returns the accesses that a finding would be about.
func (s *suspect) subjects() []*access {
	if len(s.reads) > 0 {
		return s.reads
	}
	return s.writes
}

// keepValues describes the difference in the datatype of the read or, for the disk, of the write.
func (s *suspect) keepValues(write, reader *walker, want, got []byte) {
	typed := reader
	if reader.access == nil {
		typed = write
	}
	if typed.isSuspect || typed.excuse == op.Concurrent {
		return
	}
	layout, packed := typed.buffer().First.Type, typed.packed+s.span.Start-typed.run.Start
	first := int64(op.FirstDifference(want, got))
	s.damage = explain.Describe(want, got, nil)
	// Values are shown from the start of an element on, and a range may begin in the middle of one.
	element, start, _ := layout.ElementAt(packed)
	if skip := (start + element.Size - packed) % element.Size; skip <= first && typed.Reversed == 0 {
		s.values = explain.Show(layout, packed+skip, want[skip:], got[skip:])
	}
	s.span.Start += first
}

// addSuspect keeps a mismatch that the sweep found no excuse for. It drops the mismatch if a write in the log explains
// it, if the access is already a suspect, or if there are too many.
func (f *file) addSuspect(s *suspect) {
	subjects, waiting := s.subjects(), &f.suspects
	if len(s.reads) == 0 {
		s.onDisk, waiting = f.disk.state, &f.diskSuspects
	} else if f.disk != nil {
		s.onDisk = f.disk.state
	}
	switch {
	case len(s.reads) == 1 && subjects[0].excuse == op.Concurrent: // the read is known to race
		s.noteAll(op.Concurrent)
		return
	case len(s.reads) == 0 && subjects[0].isSuspect:
		subjects[0].wrongSpan = hull(subjects[0].wrongSpan, s.span)
		return
	case len(s.reads) == 0 && len(*waiting) >= maxSuspects:
		s.noteAll(op.FileChanged)
		return
	case slices.ContainsFunc(subjects, func(a *access) bool { return a.isSuspect }) || len(*waiting) >= maxSuspects:
		s.noteAll(op.AfterEarlierFault)
		return
	}
	for _, w := range f.log {
		if reason := s.excusedBy(w); reason != op.Checked && len(s.reads) > 0 {
			s.noteAll(reason)
			return
		}
	}
	for _, a := range subjects {
		a.isSuspect, a.wrongSpan = true, s.span
	}
	s.isListed, *waiting = nil, append(*waiting, s)
}

func (s *suspect) noteAll(reason op.Verdict) {
	for _, a := range slices.Concat(s.reads, s.writes) {
		a.note(reason)
	}
}

// excusedBy returns how a write may explain the mismatch, or op.Checked if it cannot.
func (s *suspect) excusedBy(w *access) op.Verdict {
	if !w.writes() {
		return op.Checked
	}
	for _, a := range s.subjects() {
		isOrdered := len(s.reads) > 0 && (a.follows(w.call) || w.follows(a.call))
		switch {
		case isOrdered || a == w:
		case !w.isPlaced || w.placeDoubt != op.Checked:
			return op.UnknownOffset
		case !a.overlaps(w, s.span):
		case a.writes() && w.span.Contains(op.Span{Start: a.wrongSpan.Start, End: min(a.wrongSpan.End, a.span.End)}):
			return op.Overwritten
		case a.writes():
			return op.FileChanged
		default:
			s.file.warnOfRace(w, a)
			return op.Concurrent
		}
	}
	return op.Checked
}

// excuseSuspects drops the suspects that a newly begun write may explain.
func (f *file) excuseSuspects(w *access) {
	f.dismiss(func(s *suspect) op.Verdict { return s.excusedBy(w) })
}

// dismiss drops the file's suspects for which excuseOf returns a reason.
func (f *file) dismiss(excuseOf func(*suspect) op.Verdict) {
	isExcused := func(s *suspect) bool {
		if s.file != f {
			return false
		}
		reason := excuseOf(s)
		if reason != op.Checked {
			s.noteAll(reason)
			s.release()
		}
		return reason != op.Checked
	}
	f.suspects, f.diskSuspects = slices.DeleteFunc(f.suspects, isExcused), slices.DeleteFunc(f.diskSuspects, isExcused)
}

// release retires the accesses that were held back as the suspect's subjects.
func (s *suspect) release() {
	for _, a := range s.subjects() {
		a.matched = 0
		s.file.retire(a, op.AfterEarlierFault)
	}
}

// warnOfRace warns of two conflicting accesses that nothing is known to order. It stays silent in atomic mode, if
// either position is in doubt, or if the program may have synchronised them in a way that the trace does not prove.
func (f *file) warnOfRace(a, b *access) {
	isKnown := f.inconclusive == op.Checked && a.placeDoubt == op.Checked && b.placeDoubt == op.Checked && a.op != nil && a.op.Succeeded() && a.merged == nil && b.merged == nil
	mayBeOrdered := func() bool {
		return f.PossibleSyncs.Plausible(a.ended, b.began) || f.PossibleSyncs.Plausible(b.ended, a.began)
	}
	if a.isAtomicWith(b.call) || !isKnown || mayBeOrdered() {
		return
	}
	f.rules.RaceInFile(a.described(), b.described())
}

// HasSuspects reports whether Advance has anything to do.
func (c *Checker) HasSuspects() bool { return len(c.suspects) > 0 }

// Advance reports the suspect reads that no future write can have raced with. isPast says whether every step still to
// come is ordered after a point.
func (c *Checker) Advance(isPast func(order.Point) bool) {
	c.suspects = slices.DeleteFunc(c.suspects, func(s *suspect) bool {
		isDue := !slices.ContainsFunc(s.reads, func(r *access) bool { return !isPast(r.ended.Point) })
		if isDue {
			s.reportRead()
		}
		return isDue
	})
}

func (s *suspect) mismatch() *rules.FileMismatch {
	const maxShown = 4
	m := &rules.FileMismatch{Path: s.file.path, Span: s.span, Damage: s.damage, Values: s.values, Subject: s.subjects()[0].described()}
	for _, w := range s.writes {
		if len(s.reads) > 0 && len(m.Writes) < maxShown {
			m.Writes = append(m.Writes, w.described())
		}
		m.MayBePatched = m.MayBePatched || s.file.mayBePatched(w, nil)
		if w.unsynced != nil {
			m.Unsynced = [2]*op.Op{w.unsynced, w.op}
		}
	}
	return m
}

// lateDoubt returns why the mismatch proves nothing after all, or op.Checked.
func (s *suspect) lateDoubt() op.Verdict {
	doubt := s.file.inconclusive
	for _, a := range slices.Concat(s.reads, s.writes) {
		doubt = doubt.Worse(a.placeDoubt)
	}
	return doubt
}

func (s *suspect) reportRead() {
	defer s.release()
	if doubt := s.lateDoubt(); doubt != op.Checked {
		s.noteAll(doubt)
		return
	}
	m := s.mismatch()
	m.OtherReads = len(s.reads) - 1
	for _, w := range s.writes {
		w.match(w.length, w.span)
		for _, r := range s.reads {
			m.MayBePatched = m.MayBePatched || s.file.mayBePatched(w, r.call)
			if r.follows(w.call) && !r.mustSee(w.call, r.period) {
				m.Unsynced = [2]*op.Op{w.op, r.op}
			}
		}
	}
	s.file.rules.WrongFileRead(m)
}

// reportDisk judges a write whose bytes are not in the file on disk. It runs once the state that the job left the file
// in is known.
func (s *suspect) reportDisk() {
	defer s.release()
	f, w, m := s.file, s.writes[0], s.mismatch()
	if s.isBeyondEnd {
		m.IsShort, m.Size = true, s.onDisk.Size
	}
	isUnchanged := f.closed.isSure && isSameState(f.closed.FileState, s.onDisk)
	if !f.closed.Known || f.openings > 0 {
		isUnchanged = f.isOnOurClock(w.handle.found) && s.onDisk.Modified <= f.busyUntil+clockSlack
	}
	switch doubt := f.doubtOf(w); {
	case doubt != op.Checked:
		w.note(doubt)
	case w.period.ended.Position == op.Never:
		w.note(op.Unfinished) // no sync or close has guaranteed that the write reached the disk
	case !isUnchanged:
		w.note(op.FileChanged)
		f.rules.FileMayHaveChanged(m, f.closed.Known && !isSameState(f.closed.FileState, s.onDisk))
	default:
		f.rules.WrongFile(m)
	}
}
