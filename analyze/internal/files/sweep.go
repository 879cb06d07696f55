package files

import (
	"bytes"
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// sweep goes through some accesses to a file by offset. It stops wherever one of them begins or ends a run or a cell, so
// between two stops the same accesses cover every byte.
type sweep struct {
	*file
	// waiting has the walkers by their next stop, and active those that are inside a run, in order.
	waiting byStop
	active  []*walker
	live    []*walker // room for visit
	// disk stands for the file itself as a last read, if the writes are to be compared with it.
	disk      *walker
	diskUntil int64
	// borrowsFromDisk takes the bytes of a write's cell from the file, if they have its sum.
	borrowsFromDisk bool
	loaded          int64 // bytes that the walkers hold
	powers          powers
	equations
}

// walker is an access, as far as the sweep has got.
type walker struct {
	*access // nil for the disk
	cursor  *datatype.Cursor
	run     op.Span
	packed  int64 // where the run starts among the access's bytes
	stop    int64
	inRun   bool

	data     []byte // nil if its bytes are not to be had
	isLoaded bool
	cell     *cell
}

const (
	// No more bytes than this are held at once. The accesses beyond it are compared by their sums.
	maxLoaded = 256 << 20
	// No more writes than this are followed that none of the others comes after.
	maxLive = 16
)

var zeros = make([]byte, diskWindow)

// purpose is why a log is swept.
type purpose uint8

const (
	// patiently leaves a read in the log if only sums are known, and later reads may complete their cells.
	patiently purpose = iota
	finally
)

// A read is left in the log no more often than this.
const maxTries = 8

// judge sweeps some of the log's accesses, in order, and judges the reads among them. It compares the writes up to an
// order with the file too.
func (f *file) judge(accesses []*access, why purpose, diskUntil int64) {
	if len(accesses) == 0 {
		return
	}
	f.disk = f.folders.open(f)
	defer func() {
		f.disk.close()
		f.disk = nil
	}()
	f.untangle(accesses)
	s := &sweep{file: f, diskUntil: diskUntil}
	if diskUntil > 0 && f.disk != nil {
		s.disk = &walker{}
	}
	s.start(accesses)
	if f.disk != nil && slices.ContainsFunc(accesses, (*access).lacksSums) {
		again := slices.DeleteFunc(slices.Clone(accesses), func(a *access) bool { return !a.writes() && !a.lacksSums() })
		(&sweep{file: f, borrowsFromDisk: true}).start(again)
	}
	for _, a := range accesses {
		a.tries++
		awaitsLaterReads := why == patiently && a.lacksSums() && a.tries < maxTries
		if a.writes() || awaitsLaterReads {
			continue
		}
		f.pendingReads--
		if !a.isSuspect {
			f.retire(a, op.NotWritten)
		}
	}
	f.log = slices.DeleteFunc(f.log, func(a *access) bool { return !a.writes() && (a.isRetired || a.isSuspect) })
}

// lacksSums reports whether a read has only a part of some cell of a write.
func (a *access) lacksSums() bool { return !a.writes() && !a.isSuspect && a.excuse == op.PartOfSum }

func (s *sweep) start(accesses []*access) {
	for _, a := range accesses {
		a.left = coverage{}
		if a.lacksSums() {
			a.excuse, a.matched, a.matchedSpan = op.Checked, 0, op.Span{}
		}
		if a.length > 0 {
			w := &walker{access: a, cursor: a.runs()}
			w.run = nextRun(w.cursor)
			w.stop, s.waiting = w.run.Start, append(s.waiting, w)
		}
	}
	heap.Init(&s.waiting)
	s.run()
}

func (s *sweep) run() {
	for len(s.waiting) > 0 {
		at := s.waiting[0].stop
		for len(s.waiting) > 0 && s.waiting[0].stop == at {
			hasAnotherStop := s.advance(s.waiting[0], at)
			if hasAnotherStop {
				heap.Fix(&s.waiting, 0)
			} else {
				heap.Pop(&s.waiting)
			}
		}
		for len(s.active) > 0 && at < s.waiting[0].stop {
			end := s.endOfVisit(at, s.waiting[0].stop)
			s.visit(op.Span{Start: at, End: end})
			at = end
		}
	}
	s.solve()
}

// endOfVisit cuts a range where what is known of the file changes, and into pieces that can be read from the disk.
func (s *sweep) endOfVisit(at, stop int64) int64 {
	if at < s.oldSize {
		stop = min(stop, s.oldSize)
	}
	if d := s.file.disk; d != nil && at < d.state.Size {
		stop = min(stop, d.state.Size, at-at%diskWindow+diskWindow)
	}
	return stop
}

// advance takes a walker past a stop, and reports whether it has another.
func (s *sweep) advance(w *walker, at int64) bool {
	if at == w.run.End {
		w.packed, w.run = w.packed+w.run.Size(), nextRun(w.cursor)
	}
	isOver := w.run.Size() == 0
	if inRun := !isOver && w.run.Start <= at; inRun != w.inRun {
		index, _ := slices.BinarySearchFunc(s.active, w.order, func(other *walker, order int64) int { return cmp.Compare(other.order, order) })
		w.inRun = inRun
		if inRun {
			s.active = slices.Insert(s.active, index, w)
		} else {
			s.active = slices.Delete(s.active, index, index+1)
		}
	}
	switch {
	case isOver:
		s.loaded, w.data = s.loaded-int64(len(w.data)), nil
		return false
	case !w.inRun:
		w.stop = w.run.Start
		return true
	}
	w.stop = w.run.End
	if w.sums.cells != nil {
		w.stop = min(w.stop, at+w.sums.size-(at-w.sums.origin)%w.sums.size)
	}
	if w.limit > at {
		w.stop = min(w.stop, w.limit)
	}
	return true
}

// bytesOf returns what a walker has in a range of its present run, or nil.
func (s *sweep) bytesOf(w *walker, span op.Span) []byte {
	if w == s.disk {
		return s.file.disk.read(span)
	}
	if !w.isLoaded && w.merged == nil && s.loaded+w.Size <= maxLoaded {
		w.data = w.bytes()
		s.loaded += int64(len(w.data))
	}
	w.isLoaded = true
	if w.data == nil {
		return nil
	}
	start := w.packed + span.Start - w.run.Start
	return w.data[start : start+span.Size()]
}

// visit goes through the accesses to a range in order, and compares each read with the write before it.
func (s *sweep) visit(span op.Span) {
	if span.Start >= s.openUntil {
		s.solve()
	}
	live := s.live[:0]
	for _, w := range s.active {
		if !w.writes() {
			s.compare(w, live, span)
			continue
		}
		s.cellOf(w, span).cover(span)
		if span.Start < w.limit {
			live = s.supersede(live, w, span)
		}
	}
	for _, w := range live {
		w.left.add(coverage{bytes: span.Size(), span: span})
	}
	if s.disk != nil && len(live) > 0 && live[len(live)-1].order <= s.diskUntil {
		s.compare(s.disk, live, span)
	}
	s.live = live
}

// supersede adds a write to those whose bytes the file may hold, and removes those that it comes after.
func (s *sweep) supersede(live []*walker, w *walker, span op.Span) []*walker {
	rivals := live[:0]
	for _, earlier := range live {
		switch {
		case w.merged != nil: // none of its writes had a rival
		case !w.follows(earlier.call):
			earlier.isContested, w.isContested = true, true
			rivals = append(rivals, earlier)
			s.noteRivals(earlier, w, span)
		case !w.mustSee(earlier.call, w.period):
			w.unsynced = earlier.op
		}
	}
	if len(rivals) == maxLive {
		// The oldest stays, so that the range is never again taken to have had one writer.
		rivals[1].left.add(coverage{bytes: span.Size(), span: span})
		rivals = slices.Delete(rivals, 1, 2)
	}
	return append(rivals, w)
}

// noteRivals warns of two writes that are not ordered, if they are known to differ.
func (s *sweep) noteRivals(a, b *walker, span op.Span) {
	if b.op.Warned || b.hasRival {
		return
	}
	ours, theirs := s.bytesOf(a, span), s.bytesOf(b, span)
	differ := ours != nil && theirs != nil && !bytes.Equal(ours, theirs)
	isSameRange := a.span == b.span && a.length == b.length && a.length == a.span.Size() && a.merged == nil && b.merged == nil
	if isSameRange && a.op.Send.Payload() != nil && b.op.Send.Payload() != nil {
		differ = a.op.Send.Payload().Digest != b.op.Send.Payload().Digest
	}
	if differ {
		b.hasRival = true
		s.warnOfRace(a.access, b.access)
	}
}

// source is what a read should have got in a range.
type source struct {
	write *walker // nil if no write in the log put it there
	data  []byte  // nil if only the write's sums are known
	// doubt is why a mismatch would prove nothing, or op.Checked. If isUnknown, there is nothing to compare.
	doubt     op.Verdict
	isUnknown bool
}

func (s *sweep) sourceOf(reader *walker, live []*walker, span op.Span) source {
	if len(live) == 0 {
		return s.unwritten(reader, span)
	}
	w := live[len(live)-1]
	from := source{write: w, data: s.bytesOf(w, span), doubt: s.doubtOf(w.access)}
	if from.data == nil && s.borrowsFromDisk && s.isOnDisk(w.cell) {
		from.data = s.file.disk.read(span)
	}
	switch {
	case from.data == nil && w.sums.cells == nil:
		from.doubt, from.isUnknown = w.op.Send.Missing(0).Worse(op.NoBytes), true
	case len(live) > 1:
		from.doubt = from.doubt.Worse(op.Concurrent)
	case reader == s.disk && w.Encoding != "", reader != s.disk && w.Encoding != reader.Encoding:
		from.doubt = from.doubt.Worse(op.Unmodelled)
	}
	return from
}

// isOnDisk reports whether the file still has all bytes of a write's cell.
func (s *sweep) isOnDisk(c *cell) bool {
	if !c.wasSought && c.owner.sums.cells != nil {
		sum, isWhole := s.file.disk.sum(c.owner.runsIn(c.bounds))
		c.wasSought, c.isOnDisk = true, isWhole && sum == c.sum
	}
	return c.isOnDisk
}

// unwritten returns what a file held before the job, or a hole. The standard leaves holes undefined.
func (s *sweep) unwritten(reader *walker, span op.Span) source {
	if span.Start >= s.oldSize {
		return source{doubt: op.NotWritten}
	}
	from := source{data: s.file.disk.read(span), doubt: op.FileChanged}
	switch found := reader.handle.found; {
	case from.data == nil:
		return source{doubt: op.NotWritten, isUnknown: true}
	case reader.Encoding != "":
		from.doubt = op.Unmodelled
	case s.wasWritten:
		from.doubt = op.NotWritten
	case found.Settled && isSameState(found, s.file.disk.state):
		from.doubt = op.Checked
	}
	return from
}

func (s *sweep) compare(reader *walker, live []*walker, span op.Span) {
	from, got := s.sourceOf(reader, live, span), s.bytesOf(reader, span)
	switch {
	case reader == s.disk && got == nil:
		s.beyondDisk(from, span)
		return
	case reader == s.disk:
	case got == nil && reader.sums.cells == nil:
		s.excuse(reader, from.write, reader.op.Recv.Missing(0).Worse(op.NoBytes))
		return
	case reader.op.Recv.Shared:
		from.doubt = from.doubt.Worse(op.SharedMismatch)
	default:
		from.doubt = from.doubt.Worse(reader.guess)
	}
	switch isHole := from.write == nil && from.data == nil; {
	case got != nil && from.isUnknown:
		s.excuse(reader, from.write, from.doubt)
	case got != nil && isHole:
		s.compareBytes(reader, from, span, got, isZero(got))
	case got != nil && from.data != nil:
		s.compareBytes(reader, from, span, got, bytes.Equal(from.data, got))
	default:
		s.addTerm(reader, from, span, got)
	}
}

func isZero(data []byte) bool {
	for chunk := range slices.Chunk(data, len(zeros)) {
		if !bytes.Equal(chunk, zeros[:len(chunk)]) {
			return false
		}
	}
	return true
}

func (s *sweep) compareBytes(reader *walker, from source, span op.Span, got []byte, areEqual bool) {
	switch {
	case areEqual:
		reader.noteRight(span.Size(), span)
		from.write.noteRight(span.Size(), span)
	case from.doubt != op.Checked:
		s.excuse(reader, from.write, from.doubt)
	default:
		found := &suspect{file: s.file, span: span}
		found.add(reader, from.write)
		found.keepValues(cmp.Or(from.write, reader), reader, from.data, got)
		s.accuse(found)
	}
}

// noteRight takes bytes that have been found right, unless the walker is nil or the disk.
func (w *walker) noteRight(bytes int64, span op.Span) {
	if w != nil && w.access != nil {
		w.match(bytes, span)
	}
}

// excuse notes why a read and a write could not be compared. The read may be the disk, and the write nil.
func (s *sweep) excuse(reader, write *walker, reason op.Verdict) {
	if reader != s.disk {
		reader.note(reason)
	}
	mayBeUnchanged := reason == op.FileChanged && write != nil && !s.sawChange && s.doubtOf(write.access) == op.FileChanged
	if mayBeUnchanged && reader != s.disk && !reader.op.Warned {
		s.rules.ReadMayBeWrong(write.described(), reader.described())
	}
	// A hole beside a write says nothing of it, and neither does a read of a part of it.
	isReadersOwn := reason == op.NotWritten || reason == op.PartOfSum && reader != s.disk
	if write != nil && !isReadersOwn {
		write.note(reason)
	}
}

// beyondDisk takes bytes of a write that the file does not reach, or that could not be read.
func (s *sweep) beyondDisk(from source, span op.Span) {
	switch {
	case span.Start < s.file.disk.state.Size:
		from.write.note(op.Unreadable)
	case from.doubt != op.Checked:
		from.write.note(from.doubt)
	default:
		found := &suspect{file: s.file, span: op.Span{Start: span.Start, End: math.MaxInt64}, isBeyondEnd: true}
		found.add(s.disk, from.write)
		s.accuse(found)
	}
}

// byStop is a heap with the earliest stop first.
type byStop []*walker

func (h byStop) Len() int           { return len(h) }
func (h byStop) Less(i, j int) bool { return h[i].stop < h[j].stop }
func (h byStop) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byStop) Push(w any)        { *h = append(*h, w.(*walker)) }

func (h *byStop) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
