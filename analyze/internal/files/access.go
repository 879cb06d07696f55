package files

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// access is a read or a write.
type access struct {
	*call
	op     *op.Op // nil until the access has ended
	number int64  // the position among all logged accesses, given to a write as it begins and to a read as it ends

	// Once isPlaced is set, the access covers length bytes of its view from start on, and span is their range in the
	// file. For a read, length leaves out what lay beyond the end of the file.
	isPlaced      bool
	start, length int64
	span          op.Span
	// placeDoubt is why the access may really lie elsewhere, or op.Checked.
	placeDoubt op.Verdict
	cluster    *cluster
	merged     *merged // nil unless the access stands for several writes
	// hasConcurrentWrite is set once a write is found to overlap another that is not ordered with it.
	// lostConcurrentWrite is set once that other write may have left the log.
	hasConcurrentWrite, lostConcurrentWrite bool
	// limit is the smallest size that the file has been truncated to since this write.
	limit int64
	sums  cellSums

	// matched counts the bytes that have been found correct, and matchedSpan is the range that they lie in.
	matched     int64
	matchedSpan op.Span
	// excuse is why some bytes could not be verified, or op.Checked.
	excuse op.Verdict
	// unsynced is an earlier write that this one overlaps and follows, but without the syncs that guarantee their order
	// in the file.
	unsynced *op.Op
	// surviving is the bytes of a write that were not overwritten, as of the last sweep.
	surviving    coverage
	tries        int // how many sweeps the access has been in
	isSuspect    bool
	wrongSpan    op.Span // the bytes that differ, if isSuspect
	raceReported bool
	isRetired    bool
	weight       int64
}

// longestWait is how many nanoseconds of the job may pass before pending reads are judged. It keeps the check of a
// running job timely.
const longestWait = 2_000_000_000

// An access with more runs than this is not compared.
const maxRuns = 1 << 28

func (a *access) writes() bool { return a.Action == op.WriteFile }

// isReady reports whether the access has ended and has its position, so that a sweep can use it.
func (a *access) isReady() bool { return a.op != nil && a.isPlaced }

func (a *access) buffer() *op.Buffer { return cmp.Or(a.op.Send, a.op.Recv) }

// bytes returns the access's data in the file's byte order, or nil if the data was not recorded.
func (a *access) bytes() []byte {
	data := a.buffer().Bytes()
	if a.merged != nil || int64(len(data)) < a.length {
		return nil
	}
	if a.Reversed > 1 {
		data = slices.Clone(data)
		for value := range slices.Chunk(data, int(a.Reversed)) {
			slices.Reverse(value)
		}
	}
	return data
}

func (a *access) runs() *datatype.Cursor { return a.View.Runs(a.start, a.length) }

// runsIn returns a cursor over the part of the access that lies in a range of the file.
func (a *access) runsIn(span op.Span) *datatype.Cursor {
	first, end := a.View.Below(a.start, a.length, span.Start), a.View.Below(a.start, a.length, span.End)
	return a.View.Runs(a.start+first, end-first)
}

// overlaps reports whether two accesses have a byte in common, within a range of the file.
func (a *access) overlaps(b *access, within op.Span) bool {
	within = op.Span{Start: max(within.Start, a.span.Start, b.span.Start), End: min(within.End, a.span.End, b.span.End)}
	if within.Size() <= 0 {
		return false
	}
	ours, theirs := a.runsIn(within), b.runsIn(within)
	our, their := nextRun(ours), nextRun(theirs)
	for our.Size() > 0 && their.Size() > 0 && !our.Overlaps(their) {
		if our.Start < their.Start {
			our = nextRun(ours)
		} else {
			their = nextRun(theirs)
		}
	}
	return our.Overlaps(their)
}

func nextRun(runs *datatype.Cursor) op.Span {
	offset, length := runs.Next()
	return op.Span{Start: offset, End: offset + length}
}

// hull returns the smallest span that contains both. The first may be empty.
func hull(a, b op.Span) op.Span {
	if a.Size() == 0 {
		return b
	}
	return op.Span{Start: min(a.Start, b.Start), End: max(a.End, b.End)}
}

func (f *file) beginAccess(call *call) {
	a := &access{call: call, length: call.Size, limit: math.MaxInt64}
	call.access = a
	if a.writes() {
		f.append(a)
	}
	if a.Pointer == op.OwnPointer {
		f.place(a, a.Start)
	} else {
		a.handle.shared.add(call)
	}
	if a.writes() {
		f.excuseSuspects(a)
	}
}

func (f *file) append(a *access) {
	f.lastNumber++
	a.number, f.log = f.lastNumber, append(f.log, a)
}

// place gives an access its position in its view, which may be schema.UnknownOffset.
func (f *file) place(a *access, start int64) {
	a.isPlaced, a.start = true, start
	switch {
	case a.Size == 0:
	case !a.View.Holds(start, a.Size):
		f.misplace(a, op.UnknownOffset)
	case a.View.MostRuns(a.Size) > maxRuns:
		f.misplace(a, op.TooManyPieces)
	default:
		a.span = a.View.Span(start, a.length)
	}
	if a.writes() {
		f.writtenTo = max(f.writtenTo, a.span.End)
	}
	if a.op != nil {
		f.makeReady(a)
	}
}

// misplace records that an access's position is not known, and why.
func (f *file) misplace(a *access, reason op.Verdict) {
	a.placeDoubt, a.excuse, a.length, a.span = reason, reason, 0, op.Span{}
	f.hasUnknownWrites = f.hasUnknownWrites || a.writes()
}

func (a *access) isMisplaced() bool { return a.length == 0 && a.placeDoubt != op.Checked }

// endAccess processes the completion of an access. It starts a sweep if the log has grown enough, or if enough time has
// passed.
func (f *file) endAccess(a *access) {
	result := a.Result
	a.op = result.Op
	switch {
	case a.op.Done && !a.op.Succeeded():
		a.excuse = op.Failed
	case !a.op.Done:
		a.excuse = op.Unfinished
	case a.buffer().Unknown:
		f.misplace(a, op.UnknownType)
	case result.Misplaced:
		f.misplace(a, op.Ambiguous)
	}
	if a.writes() {
		a.period = a.handle.period
	} else {
		f.append(a)
		f.pendingReads++
	}
	if a.Pointer != op.OwnPointer {
		a.handle.shared.noteEnd(a)
	}
	f.reweigh(a)
	if a.isPlaced {
		f.makeReady(a)
	}
	if len(f.log) >= f.kept+max(f.kept, f.limits.Pending) {
		f.sweepAll(mayDefer)
	} else if now := result.Ended.UnixTime(); now > f.judgedAt+longestWait {
		f.judgedAt = now
		f.judgeReads(mayDefer)
	}
}

// makeReady runs once an access has both ended and been placed. It checks the access's count, and places its checksums.
func (f *file) makeReady(a *access) {
	if a.op.Succeeded() && !a.buffer().Unknown {
		f.checkCount(a)
	}
	sums := a.Result.Sums
	switch {
	case a.writes() && a.isMisplaced():
		f.doubt(op.UnknownOffset)
	case a.writes() || a.isMisplaced():
	case !a.op.Succeeded():
		a.length, a.span = 0, op.Span{}
	default:
		a.length = a.bytesRead()
		a.span = a.View.Span(a.start, a.length)
	}
	if sums != nil && sums.Length == a.length && a.length > 0 {
		a.sums = newCellSums(sums, a.span, a.Pointer != op.OwnPointer)
	}
	a.Result.Sums = nil
	f.reweigh(a)
}

// bytesRead returns how many bytes a read is sure to have got.
func (a *access) bytesRead() int64 {
	result := a.Result
	switch {
	case a.Size == 0:
		return 0
	case result.Sums != nil:
		return min(max(result.Sums.Length, 0), a.Size)
	case result.After.Known:
		return a.View.Below(a.start, a.Size, leastSize(result))
	case result.HasAnswer:
		return min(max(result.Answer, 0), a.Size)
	}
	return a.Size
}

// doubtOf returns why the file might legitimately not hold a write's bytes at its position, or op.Checked.
func (f *file) doubtOf(w *access) op.Verdict {
	switch source := w.op.Send; {
	case !w.op.Done:
		return op.Unfinished
	case !w.op.Succeeded():
		return op.Failed
	case w.placeDoubt != op.Checked:
		return w.placeDoubt
	case w.lostConcurrentWrite:
		return op.Concurrent
	case source.Shared:
		return op.SharedMismatch
	case source.Altered() != nil:
		return op.Erroneous
	case w.number <= f.doubted:
		return f.doubtReason
	}
	return f.inconclusive
}

// match records bytes that have been found correct.
func (a *access) match(bytes int64, span op.Span) {
	a.matched, a.matchedSpan = min(a.matched+bytes, a.length), hull(a.matchedSpan, span)
}

func (a *access) note(excuse op.Verdict) { a.excuse = a.excuse.Worse(excuse) }

// retire gives an access its final verdict, and passes it to the rules. unread is the verdict if some of its bytes were
// never compared with anything.
func (f *file) retire(a *access, unread op.Verdict) {
	if a.isRetired {
		return
	}
	due := coverage{bytes: a.length, span: a.span}
	// Bytes that a later write replaced do not count as unchecked.
	if a.writes() && a.excuse == op.Checked {
		due = a.surviving
	}
	isAllMatched := a.matched >= due.bytes && (due.bytes == 0 || a.matchedSpan.Contains(due.span))
	switch {
	case a.matched > 0 && isAllMatched:
	case a.excuse != op.Checked:
		a.op.Note(a.excuse)
	case !a.isPlaced:
		a.op.Note(op.UnknownOffset)
	case a.length > 0:
		a.op.Note(unread)
	}
	if a.merged != nil {
		f.countMerged(a, a.op.Verdict == op.Checked)
	}
	a.isRetired, a.sums = true, cellSums{}
	f.reweigh(a)
	f.rules.Close(a.op)
}

// described returns the access with the lines that describe it in a finding.
func (a *access) described() rules.FileAccess {
	text := a.op.Summary().Text
	if a.merged != nil {
		text += fmt.Sprintf(" and %d more writes from there", a.merged.writes-1)
	}
	if a.length > 0 {
		preposition := "at"
		if a.span.Size() > a.length {
			preposition = "within"
		}
		text += fmt.Sprintf(", %s bytes %d to %d of %s", preposition, a.span.Start, a.span.End-1, rules.FileName(a.handle.Path))
	}
	described := rules.FileAccess{Op: a.op, Lines: []op.Line{a.op.Line(text)}}
	if a.Seek.Operation != nil && a.Start != schema.UnknownOffset {
		described.Lines = append([]op.Line{a.Seek.Line(a.Seek.Operation.Name + " last set its pointer")}, described.Lines...)
	}
	return described
}
