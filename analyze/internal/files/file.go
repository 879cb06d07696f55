package files

import (
	"cmp"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The job's own calls are not all that can change a file: the program may use the operating system's, and so may any
// other. This file tells from the file system's times and sizes whether that may have happened. If so, what was written
// before is in doubt: it still passes if it is read back, but a mismatch proves nothing.

// file is one file, over all of its openings.
type file struct {
	*Checker
	path      string
	openings  int
	isDeleted bool
	// isReplaced is set once the job has opened another file under its path.
	isReplaced bool

	// log has the accesses in order: the writes that may still be in the file, and the reads that are still to be judged.
	log []*access
	// kept is how many of them the last full sweep left.
	kept, pendingReads int
	judgedAt           int64 // Unix time
	diskSuspects       []*suspect
	disk               *diskFile // while a sweep reads it

	// Bytes below oldSize that no write in the log has put there are not known. The others are holes.
	oldSize int64
	// writtenTo is the end of the job's writes, unless one has a place that is not known.
	writtenTo        int64
	hasUnknownWrites bool
	wasWritten       bool
	resized          resize
	resizing         int // calls under way

	// Writes up to this order are in doubt, for this reason.
	doubted     int64
	doubtReason op.Verdict
	// These are Unix times: the end of the job's last write, and that of its last call that may have flushed one.
	wroteUntil, busyUntil int64
	busy                  int // such calls under way
	closed                closedState
	// synced is the latest state after a sync or a close, unless the job has written since.
	synced op.FileState
	// written is the latest state after the job's writes, if any later change would show in it.
	written op.FileState
	writing int // calls under way
	// Writes up to this order were followed by a change that only a sync or a close can explain, if anything of the job's.
	unexplained int64
	// sawChange is set once a change from outside is certain, and not only possible.
	sawChange bool
}

// closedState is what the file system said after the job's last change was closed.
type closedState struct {
	op.FileState
	// isSure is set if any change after the job's own would have left another state.
	isSure bool
}

// Two readings of one host's clock may be this many nanoseconds out of order.
const clockSlack = 100_000

func isSameState(a, b op.FileState) bool { return a.Size == b.Size && a.Modified == b.Modified }

func isLaterState(a, b op.FileState) bool {
	return a.Known && cmp.Or(cmp.Compare(a.Modified, b.Modified), cmp.Compare(a.Size, b.Size)) > 0
}

// doubt puts all writes so far in doubt.
func (f *file) doubt(reason op.Verdict) { f.doubtUntil(f.order, reason) }

func (f *file) doubtUntil(order int64, reason op.Verdict) {
	f.judgeReads(finally)
	f.doubted, f.doubtReason, f.resized = max(f.doubted, order), reason, resize{}
}

// changed notes a change that was not the job's, some time after an order. It may have come before any read that had no
// way to tell.
func (f *file) changed(order int64, state op.FileState) {
	f.doubtUntil(order, op.FileChanged)
	f.dismiss(func(s *suspect) op.Verdict {
		if slices.ContainsFunc(s.reads, func(r *access) bool { return !r.foundNoChange }) {
			return op.FileChanged
		}
		return op.Checked
	})
	f.synced, f.written = state, op.FileState{}
	f.oldSize = max(f.oldSize, state.Size)
	f.wroteUntil, f.busyUntil = max(f.wroteUntil, state.Modified), max(f.busyUntil, state.Modified)
}

// isOnOurClock reports whether a time of modification compares with those of all ranks' calls.
func (f *file) isOnOurClock(state op.FileState) bool {
	return state.Known && state.Local && f.job.OneClock
}

func changesFile(action op.FileAction) bool {
	return action == op.WriteFile || action == op.SetFileSize || action == op.PreallocateFile
}

func flushesFile(action op.FileAction) bool { return action == op.SyncFile || action == op.CloseFile }

func mayChangeFile(action op.FileAction) bool { return changesFile(action) || flushesFile(action) }

// mayBePatched reports whether a change from outside may have come unseen between a write and a later call, or the end
// of the job for nil. A sync in between is taken to rule that out, unless the file changed before it.
func (f *file) mayBePatched(w *access, later *call) bool {
	if w.order <= f.unexplained {
		return true
	} else if later == nil || later.began.Knows(w.period.ended) {
		return false
	}
	left, found := w.Result.After, later.Result.Before
	return !left.Settled || !found.Known || !isSameState(left, found)
}

func (f *file) explainsUntil() int64 {
	if f.busy > 0 {
		return math.MaxInt64
	}
	return f.busyUntil + clockSlack
}

func (f *file) beginCall(call *call) {
	call.explainedUntil = f.explainsUntil()
	if f.writing == 0 {
		call.written = f.written
	}
	if f.busy == 0 {
		call.synced = cmp.Or(f.synced, f.written)
	}
	f.countCall(call, 1)
}

// countCall takes the start or the end of a call, and forgets the state after the last sync or close if it writes.
func (f *file) countCall(call *call, change int) {
	if mayChangeFile(call.Action) {
		f.busy += change
	}
	if call.Action == op.SetFileSize {
		f.resizing += change
	}
	if changesFile(call.Action) {
		f.writing += change
		f.closed, f.synced, f.wasWritten = closedState{}, op.FileState{}, true
	}
}

func (f *file) endCall(call *call) {
	f.lookForChange(call)
	after, ended := call.Result.After, call.Result.Ended.UnixTime()
	if flushesFile(call.Action) && (!f.synced.Known || isLaterState(after, f.synced)) {
		f.synced = after
	}
	if flushesFile(call.Action) {
		call.handle.flushed = after
	}
	if mayChangeFile(call.Action) {
		f.busyUntil = max(f.busyUntil, ended)
	}
	f.countCall(call, -1)
	if !changesFile(call.Action) {
		return
	}
	f.wroteUntil = max(f.wroteUntil, ended)
	if !after.Settled {
		f.written = op.FileState{}
	} else if !isLaterState(f.written, after) {
		f.written = after
	}
}

// lookForChange compares what a call found as it began with what the job's calls account for.
func (f *file) lookForChange(call *call) {
	before, order := call.Result.Before, f.order
	if call.Action == op.WriteFile {
		order = call.access.order - 1
	}
	isTooRecent := f.isOnOurClock(before) && before.Modified > call.explainedUntil
	hasChanged := isTooRecent || call.synced.Known && isLaterState(before, call.synced)
	call.foundNoChange = before.Known && call.explainedUntil != math.MaxInt64 && !hasChanged
	if hasChanged {
		f.sawChange = true
		f.changed(order, before)
	} else if call.written.Known && isLaterState(before, call.written) && !isSameState(before, call.handle.flushed) {
		f.unexplained = max(f.unexplained, order)
	}
}

// noteOpen compares what a member found with how the job had left the file.
func (f *file) noteOpen(o *opening, call *call) {
	before, ended := call.Result.Before, call.Result.Ended.UnixTime()
	var hasChanged bool
	switch {
	case !before.Known:
		f.oldSize = math.MaxInt64
	case o.baseline.Known:
		f.sawChange = f.sawChange || !isSameState(before, o.baseline.FileState)
		hasChanged = !o.baseline.isSure || !isSameState(before, o.baseline.FileState)
	case f.wasWritten:
		hasChanged = f.isOnOurClock(before) && before.Modified > f.explainsUntil()
	default:
		f.oldSize = max(f.oldSize, before.Size)
	}
	if hasChanged {
		f.changed(o.firstOrder, before)
	}
	if before.Modified >= o.found.Modified {
		o.found = before
	}
	f.wroteUntil, f.busyUntil = max(f.wroteUntil, ended), max(f.busyUntil, ended)
}

// noteClose takes what a member saw after closing. One that sees more than another may have seen a later change.
func (f *file) noteClose(after op.FileState) {
	closed := &f.closed
	switch {
	case !after.Known:
	case !closed.Known:
		*closed = closedState{after, after.Settled}
	case isSameState(after, closed.FileState):
		closed.isSure = closed.isSure && after.Settled
	case isLaterState(after, closed.FileState):
		*closed = closedState{after, after.Settled && f.isOnOurClock(after) && after.Modified <= f.wroteUntil+clockSlack}
	default:
		closed.isSure = closed.isSure && f.isOnOurClock(after) && closed.Modified <= f.wroteUntil+clockSlack
	}
}
