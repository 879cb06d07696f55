package files

import (
	"math"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The sizes that the file system reported before and after a call bound the size that the call can have seen. There are
// two exceptions. A library that buffers writes knows of a larger file, and if it lost a write, both it and the file
// system report too little.

// resize is the last call that set a file's size. Its call is nil if there is none, or if that call no longer
// determines the size.
type resize struct {
	*call
	// earlier is the size of the file before the call truncated it, or 0.
	earlier int64
}

// leastSize returns the smallest size that a call may have seen.
func leastSize(result *op.FileResult) int64 {
	if result.Before.Known {
		return min(result.Before.Size, result.After.Size)
	}
	return result.After.Size
}

// mostSize returns the largest size that a call may have seen.
func (f *file) mostSize(call *call) int64 {
	result := call.Result
	mayReachAnywhere := f.hasUnknownWrites || f.inconclusive != op.Checked || call.handle.shared.hasWaiting()
	if !result.Before.Known || !result.After.Known || mayReachAnywhere {
		return math.MaxInt64
	}
	return max(result.Before.Size, result.After.Size, f.writtenTo)
}

// writeBeyond returns the write that reaches furthest beyond a size, among those that counts accepts, and where it
// ends. The write is nil if there is none.
func (f *file) writeBeyond(size int64, counts func(*access) bool) (furthest *access, end int64) {
	if size >= f.writtenTo || f.resizing > 0 {
		return nil, size
	}
	end = size
	for _, w := range f.log {
		reach, isReadyWrite := min(w.span.End, w.limit), w.writes() && w.isReady()
		if isReadyWrite && reach > end && counts(w) {
			furthest, end = w, reach
		}
	}
	return furthest, end
}

// promisedBeyond is writeBeyond for the writes that a call must see.
func (f *file) promisedBeyond(size int64, call *call) (*access, int64) {
	return f.writeBeyond(size, func(w *access) bool { return f.doubtOf(w) == op.Checked && call.mustSee(w.call, call.period) })
}

// checkCount checks the count in the status of an access (MPI 4.1, section 14.4.1). A read stops at the end of the
// file.
func (f *file) checkCount(a *access) {
	result, least, most := a.Result, a.Size, a.Size
	if !result.HasAnswer || a.View.Type == nil {
		return
	}
	if !a.writes() && a.Size > 0 {
		if a.placeDoubt != op.Checked || !result.After.Known {
			least = 0
		} else {
			least, most = f.countBounds(a)
			isShort := f.checkShortRead(a)
			if isShort {
				return
			}
		}
	}
	if result.AnswerIsSeen && (result.Answer < least || result.Answer > most) {
		f.rules.WrongCount(a.described(), result.Answer, least, most)
	}
}

// roundDown rounds a count of bytes down to whole etypes and elements, for a read that the end of the file cut short.
func (a *access) roundDown(bytes int64) int64 {
	if bytes == a.Size {
		return bytes
	}
	_, start, _ := a.buffer().First.Type.ElementAt(bytes - bytes%a.View.Unit)
	return start
}

// countBounds returns the least and the most bytes that a read's status may count. An element or an etype that the end
// of the file cuts through may be counted or not.
func (f *file) countBounds(r *access) (least, most int64) {
	least, most = r.View.Below(r.start, r.Size, leastSize(r.Result)), r.View.Below(r.start, r.Size, f.mostSize(r.call))
	if down := r.roundDown(most); down < most {
		element, start, _ := r.buffer().First.Type.ElementAt(most - 1)
		most = min(max(start+element.Size, (most+r.View.Unit-1)/r.View.Unit*r.View.Unit), r.Size)
	}
	return r.roundDown(least), most
}

// checkShortRead reports a read that met the end of the file before bytes which it was guaranteed to see. It returns
// whether it did so.
func (f *file) checkShortRead(r *access) bool {
	size := r.Result.After.Size
	if r.Result.Answer >= r.Size || size >= r.span.End {
		return false
	}
	w, end := f.promisedBeyond(size, r.call)
	promised := r.roundDown(r.View.Below(r.start, r.Size, end))
	if w == nil || promised <= max(r.Result.Answer, r.View.Below(r.start, r.Size, size)) {
		return false
	}
	w.match(w.length, w.span)
	f.rules.WrongFileRead(&rules.FileMismatch{Path: f.path, Subject: r.described(), Writes: []rules.FileAccess{w.described()}, IsShort: true, Size: size,
		MayBePatched: f.mayBePatched(w, r.call)})
	return true
}

// checkSize judges the size that the library reports (MPI 4.1, section 14.6.9).
func (f *file) checkSize(call *call) {
	result := call.Result
	if !result.HasAnswer || !result.After.Known {
		return
	}
	least, most := leastSize(result), f.mostSize(call)
	w, end := f.promisedBeyond(max(least, result.Answer), call)
	var lines []op.Line
	if w != nil {
		least, lines = end, w.described().Lines
	}
	if result.Answer < least || result.Answer > most {
		f.rules.WrongSize(call.Call, f.path, result.Answer, least, max(least, most), lines)
	} else if f.resized.call != nil && f.resized.handle.opening == call.handle.opening && call.resizes > f.resized.resizes {
		f.checkResized(result.Answer)
	}
}

// truncate applies a member's call that sets the file's size. It runs both as the call begins and as it ends. It
// truncates every write but those that a member of the same opening made after its own such call.
func (f *file) truncate(resizing *call) {
	size := max(resizing.Value, 0)
	if size >= f.writtenTo && size >= f.oldSize {
		return
	}
	f.judgeReads(mustJudge)
	isLater := func(c *call) bool { return c.handle.opening == resizing.handle.opening && c.resizes > resizing.resizes }
	f.dismiss(func(s *suspect) op.Verdict {
		switch subject := s.subjects()[0]; {
		case s.span.End <= size || isLater(subject.call):
		case subject.writes():
			return op.Overwritten
		case !resizing.follows(subject.call):
			return op.Concurrent
		}
		return op.Checked
	})
	if f.resized.call == nil || f.resized.handle.opening != resizing.handle.opening || f.resized.resizes < resizing.resizes {
		f.resized = resize{resizing, max(f.oldSize, f.writtenTo)}
	}
	f.writtenTo, f.oldSize = 0, min(f.oldSize, size)
	for _, w := range f.log {
		if w.writes() && !isLater(w.call) {
			w.limit = min(w.limit, size)
		}
		if w.writes() {
			f.writtenTo = max(f.writtenTo, min(w.span.End, w.limit))
		}
	}
}

func (f *file) endResize(call *call) {
	switch {
	case !call.Result.Succeeded:
		f.doubt(op.Failed)
		f.oldSize = math.MaxInt64
		return
	case call.Action == op.SetFileSize:
		f.truncate(call)
	case f.resized.call != nil:
		f.resized = resize{}
	}
	isNew := f.resized.call == nil || f.resized.handle.opening != call.handle.opening || f.resized.resizes < call.resizes
	if call.Action == op.SetFileSize && isNew {
		f.resized = resize{call: call}
	}
}

// checkResized reports the last call that set the file's size, if the observed size shows that it had no effect.
func (f *file) checkResized(size int64) {
	resized := f.resized
	wasNotCut := size == resized.earlier && size > max(resized.Value, f.writtenTo) && !f.hasUnknownWrites
	isUndisturbed := f.resizing == 0 && f.inconclusive == op.Checked && f.openings <= 1
	if (size < resized.Value || wasNotCut) && isUndisturbed {
		f.rules.NotResized(resized.Call, f.path, size, resized.Value)
		f.resized = resize{}
	}
}

// checkSizeAtClose requires the file to be long enough for the writes of an opening that all members have closed. A
// cluster of writes through the shared pointer counts too, since it ends at the same offset in any order.
func (f *file) checkSizeAtClose(o *opening) {
	if !o.hasSize {
		return
	}
	w, _ := f.writeBeyond(o.sizeAtClose, func(w *access) bool {
		isPermuted := w.placeDoubt == op.Concurrent && w.cluster.isWhole() && w.number > f.doubted && f.inconclusive == op.Checked
		return w.handle.opening == o && (f.doubtOf(w) == op.Checked || isPermuted)
	})
	if w != nil && w.matched < w.length {
		f.rules.WrongFile(&rules.FileMismatch{Path: f.path, Subject: w.described(), IsShort: true, Size: o.sizeAtClose,
			MayBePatched: f.mayBePatched(w, nil)})
	}
	if f.resized.call != nil && f.resized.handle.opening == o {
		f.checkResized(o.sizeAtClose)
	}
}
