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

// sweep compares a file's reads with its writes, going through the file by offset.
//
//  1. Each access has a walker, which stops wherever one of its runs or checksum cells begins or ends. A heap gives
//     the next stop of all walkers.
//  2. Between two stops, the same accesses cover every byte. visit goes through them in log order, and keeps the live
//     writes: those that no later write is known to have replaced.
//  3. Each read is compared with the latest live write: by bytes if both have them, and otherwise by an equation
//     between checksums (equations.go).
type sweep struct {
	*file
	// waiting has the walkers by their next stop. active has those that are inside a run, in log order.
	waiting byStop
	active  []*walker
	live    []*walker // reused by visit
	// disk is a walker that stands for the file on disk, as a final read. It is set if the writes with a number up to
	// diskUntil are to be compared with the file.
	disk      *walker
	diskUntil int64
	// borrowsFromDisk lets the file on disk supply the bytes of a write's cell, if they have that cell's checksum.
	borrowsFromDisk bool
	loaded          int64 // bytes that the walkers hold
	powers          powers
	equations
}

// walker is the sweep's current position in one access.
type walker struct {
	*access // nil for the disk
	cursor  *datatype.Cursor
	run     op.Span
	packed  int64 // where the run starts among the access's bytes
	stop    int64
	inRun   bool

	data     []byte // nil if the bytes were not recorded, or would exceed maxLoaded
	isLoaded bool
	cell     *cell
}

const (
	// A sweep holds no more than this many bytes of data at once. Further accesses are compared by their checksums.
	maxLoaded = 256 << 20
	// A sweep tracks no more than this many concurrent writes to one range.
	maxLive = 16
)

var zeros = make([]byte, diskWindow)

// sweepMode says whether a sweep must judge every read.
type sweepMode uint8

const (
	// mayDefer leaves a read in the log if it covers only part of a write's checksum cell, since later reads may cover
	// the rest.
	mayDefer sweepMode = iota
	mustJudge
)

// A read takes part in no more than this many sweeps.
const maxTries = 8

// judge sweeps some of the log's accesses, which must be in log order, and judges the reads among them. It also
// compares the writes with a number up to diskUntil with the file on disk.
func (f *file) judge(accesses []*access, mode sweepMode, diskUntil int64) {
	if len(accesses) == 0 {
		return
	}
	f.disk = f.folders.open(f)
	defer func() {
		f.disk.close()
		f.disk = nil
	}()
	f.reorderClusters(accesses)
	s := &sweep{file: f, diskUntil: diskUntil}
	if diskUntil > 0 && f.disk != nil {
		s.disk = &walker{}
	}
	s.start(accesses)
	// A read that covers only part of a write's cell gets a second chance, with that cell's bytes taken from the disk.
	if f.disk != nil && slices.ContainsFunc(accesses, (*access).lacksSums) {
		again := slices.DeleteFunc(slices.Clone(accesses), func(a *access) bool { return !a.writes() && !a.lacksSums() })
		(&sweep{file: f, borrowsFromDisk: true}).start(again)
	}
	for _, a := range accesses {
		a.tries++
		awaitsLaterReads := mode == mayDefer && a.lacksSums() && a.tries < maxTries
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

// lacksSums reports whether a read could not be checked because it covers only part of some cell of a write.
func (a *access) lacksSums() bool { return !a.writes() && !a.isSuspect && a.excuse == op.PartOfSum }

func (s *sweep) start(accesses []*access) {
	for _, a := range accesses {
		a.surviving = coverage{}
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

// endOfVisit returns where a visit from at must end: at the next stop, or sooner at oldSize, at the end of the file on
// disk, or at the end of a disk window.
func (s *sweep) endOfVisit(at, stop int64) int64 {
	if at < s.oldSize {
		stop = min(stop, s.oldSize)
	}
	if d := s.file.disk; d != nil && at < d.state.Size {
		stop = min(stop, d.state.Size, at-at%diskWindow+diskWindow)
	}
	return stop
}

// advance moves a walker past a stop, and reports whether it has another.
func (s *sweep) advance(w *walker, at int64) bool {
	if at == w.run.End {
		w.packed, w.run = w.packed+w.run.Size(), nextRun(w.cursor)
	}
	isOver := w.run.Size() == 0
	if inRun := !isOver && w.run.Start <= at; inRun != w.inRun {
		index, _ := slices.BinarySearchFunc(s.active, w.number, func(other *walker, number int64) int { return cmp.Compare(other.number, number) })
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

// bytesOf returns a walker's data for a range of its current run, or nil.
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

// visit goes through the accesses to a range in log order, and compares each read with the writes that are live before
// it.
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
		w.surviving.add(coverage{bytes: span.Size(), span: span})
	}
	if s.disk != nil && len(live) > 0 && live[len(live)-1].number <= s.diskUntil {
		s.compare(s.disk, live, span)
	}
	s.live = live
}

// supersede adds a write to the live ones, and removes those that it is ordered after.
func (s *sweep) supersede(live []*walker, w *walker, span op.Span) []*walker {
	concurrent := live[:0]
	for _, earlier := range live {
		switch {
		case w.merged != nil: // writes are merged only if none had a concurrent write
		case !w.follows(earlier.call):
			earlier.hasConcurrentWrite, w.hasConcurrentWrite = true, true
			concurrent = append(concurrent, earlier)
			s.noteWriteRace(earlier, w, span)
		case !w.mustSee(earlier.call, w.period):
			w.unsynced = earlier.op
		}
	}
	if len(concurrent) == maxLive {
		// The oldest is never dropped, so that the range cannot later seem to have had a single writer.
		concurrent[1].surviving.add(coverage{bytes: span.Size(), span: span})
		concurrent = slices.Delete(concurrent, 1, 2)
	}
	return append(concurrent, w)
}

// noteWriteRace warns of two concurrent writes, if their data is known to differ.
func (s *sweep) noteWriteRace(a, b *walker, span op.Span) {
	if b.op.Warned || b.raceReported {
		return
	}
	ours, theirs := s.bytesOf(a, span), s.bytesOf(b, span)
	differ := ours != nil && theirs != nil && !bytes.Equal(ours, theirs)
	isSameRange := a.span == b.span && a.length == b.length && a.length == a.span.Size() && a.merged == nil && b.merged == nil
	if isSameRange && a.op.Send.Payload() != nil && b.op.Send.Payload() != nil {
		differ = a.op.Send.Payload().Digest != b.op.Send.Payload().Digest
	}
	if differ {
		b.raceReported = true
		s.warnOfRace(a.access, b.access)
	}
}

// source is what a read should have got in a range.
type source struct {
	write *walker // nil if no write in the log put it there
	data  []byte  // nil if only the write's checksums are known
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

// isOnDisk reports whether the file on disk still has all bytes of a write's cell, judging by their checksum.
func (s *sweep) isOnDisk(c *cell) bool {
	if !c.wasSought && c.owner.sums.cells != nil {
		sum, isWhole := s.file.disk.sum(c.owner.runsIn(c.bounds))
		c.wasSought, c.isOnDisk = true, isWhole && sum == c.sum
	}
	return c.isOnDisk
}

// unwritten returns the source of bytes that no write in the log covers: the file's earlier contents, or a hole. The
// standard leaves the contents of a hole undefined.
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

// compare checks a range of a read, or of the disk, against the live writes.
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
		from.doubt = from.doubt.Worse(reader.placeDoubt)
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
		s.addSuspect(found)
	}
}

// noteRight records bytes that have been found correct. It does nothing for a nil walker or the disk's.
func (w *walker) noteRight(bytes int64, span op.Span) {
	if w != nil && w.access != nil {
		w.match(bytes, span)
	}
}

// excuse records why a read and a write could not be compared. The read may be the disk, and the write may be nil.
func (s *sweep) excuse(reader, write *walker, reason op.Verdict) {
	if reader != s.disk {
		reader.note(reason)
	}
	mayBeUnchanged := reason == op.FileChanged && write != nil && !s.sawChange && s.doubtOf(write.access) == op.FileChanged
	if mayBeUnchanged && reader != s.disk && !reader.op.Warned {
		s.rules.ReadMayBeWrong(write.described(), reader.described())
	}
	// A hole next to a write says nothing about the write, and neither does a read of only part of one of its cells.
	isReadersOwn := reason == op.NotWritten || reason == op.PartOfSum && reader != s.disk
	if write != nil && !isReadersOwn {
		write.note(reason)
	}
}

// beyondDisk handles bytes of a write that lie beyond the end of the file on disk, or that could not be read from it.
func (s *sweep) beyondDisk(from source, span op.Span) {
	switch {
	case span.Start < s.file.disk.state.Size:
		from.write.note(op.Unreadable)
	case from.doubt != op.Checked:
		from.write.note(from.doubt)
	default:
		found := &suspect{file: s.file, span: op.Span{Start: span.Start, End: math.MaxInt64}, isBeyondEnd: true}
		found.add(s.disk, from.write)
		s.addSuspect(found)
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
