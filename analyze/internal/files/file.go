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
	f.synced = state
	f.oldSize = max(f.oldSize, state.Size)
	f.wroteUntil, f.busyUntil = max(f.wroteUntil, state.Modified), max(f.busyUntil, state.Modified)
}

// isOnOurClock reports whether a time of modification compares with those of all ranks' calls.
func (f *file) isOnOurClock(state op.FileState) bool {
	return state.Known && state.Local && f.job.OneClock
}

func mayChangeFile(action op.FileAction) bool {
	switch action {
	case op.WriteFile, op.SetFileSize, op.PreallocateFile, op.SyncFile, op.CloseFile:
		return true
	}
	return false
}

func (f *file) explainsUntil() int64 {
	if f.busy > 0 {
		return math.MaxInt64
	}
	return f.busyUntil + clockSlack
}

func (f *file) beginCall(call *call) {
	call.explainedUntil = f.explainsUntil()
	if f.busy == 0 {
		call.synced = f.synced
	}
	if mayChangeFile(call.Action) {
		f.busy++
	}
	if call.Action == op.SetFileSize {
		f.resizing++
	}
	f.noteChange(call)
}

// noteChange forgets the state after the last close, if a call writes.
func (f *file) noteChange(call *call) bool {
	writes := mayChangeFile(call.Action) && call.Action != op.SyncFile && call.Action != op.CloseFile
	if writes {
		f.closed, f.synced, f.wasWritten = closedState{}, op.FileState{}, true
	}
	return writes
}

func (f *file) endCall(call *call) {
	before, after := call.Result.Before, call.Result.After
	call.foundNoChange = before.Known && call.explainedUntil != math.MaxInt64
	if f.isOnOurClock(before) && before.Modified > call.explainedUntil || call.synced.Known && isLaterState(before, call.synced) {
		call.foundNoChange, f.sawChange = false, true
		order := f.order
		if call.Action == op.WriteFile {
			order = call.access.order - 1
		}
		f.changed(order, before)
	}
	if (call.Action == op.SyncFile || call.Action == op.CloseFile) && (!f.synced.Known || isLaterState(after, f.synced)) {
		f.synced = after
	}
	ended := call.Result.Ended.UnixTime()
	if mayChangeFile(call.Action) {
		f.busy, f.busyUntil = f.busy-1, max(f.busyUntil, ended)
	}
	if call.Action == op.SetFileSize {
		f.resizing--
	}
	if f.noteChange(call) {
		f.wroteUntil = max(f.wroteUntil, ended)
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
