package files

import (
	"cmp"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// file is one file, across all the times that the job opens it.
//
// The recorded calls are not all that can change a file: the program may use system calls, and so may other programs.
// The methods here use modification times and sizes to tell whether such an outside change may have happened. If so,
// the earlier writes are in doubt: they still pass if they are read back correctly, but a mismatch proves nothing.
type file struct {
	*Checker
	path      string
	openings  int // collective opens that are not closed yet
	isDeleted bool
	// isReplaced is set once the job has opened another file under its path.
	isReplaced bool

	// log has, in order of their numbers, the writes that may still be in the file and the reads that are still to be
	// judged.
	log []*access
	// kept is the length of the log after the last full sweep.
	kept, pendingReads int
	judgedAt           int64 // the Unix time at which longestWait last made the reads be judged
	diskSuspects       []*suspect
	disk               *diskFile // open only during a sweep

	// Where no write in the log covers a byte, its value is unknown below oldSize, and it is a hole from there on.
	oldSize int64
	// writtenTo is the offset at which the job's writes end. If hasUnknownWrites is set, some may reach further.
	writtenTo        int64
	hasUnknownWrites bool
	wasWritten       bool
	resized          resize
	resizing         int // calls under way that set the size

	// The writes whose number is at most doubted are in doubt, for doubtReason.
	doubted     int64
	doubtReason op.Verdict
	// wroteUntil is the Unix time at which the job's last write ended. busyUntil also counts the calls that may flush a
	// write.
	wroteUntil, busyUntil int64
	busy                  int // calls under way that may write or flush
	closed                closedState
	// synced is the latest state after a sync or a close, unless the job has written since.
	synced op.FileState
	// written is the latest state after the job's writes. It is known only if any later change would alter that state.
	written op.FileState
	writing int // calls under way that write or resize
	// The writes whose number is at most unexplained were followed by a change that no write explains. It was either a
	// sync or a close of the job's, or an outside change.
	unexplained int64
	// sawChange is set once an outside change is certain, and not only possible.
	sawChange bool
}

// closedState is the state of a file when the job closed it after its last change.
type closedState struct {
	op.FileState
	// isSure is set if any later outside change would have produced a different state.
	isSure bool
}

// Two readings of one host's clock may be this many nanoseconds out of order.
const clockSlack = 100_000

func isSameState(a, b op.FileState) bool { return a.Size == b.Size && a.Modified == b.Modified }

func isLaterState(a, b op.FileState) bool {
	return a.Known && cmp.Or(cmp.Compare(a.Modified, b.Modified), cmp.Compare(a.Size, b.Size)) > 0
}

// doubt puts all writes so far in doubt.
func (f *file) doubt(reason op.Verdict) { f.doubtUntil(f.lastNumber, reason) }

// doubtUntil puts the writes up to a number in doubt. It first judges the pending reads, which came before the cause of
// the doubt.
func (f *file) doubtUntil(number int64, reason op.Verdict) {
	f.judgeReads(mustJudge)
	f.doubted, f.doubtReason, f.resized = max(f.doubted, number), reason, resize{}
}

// noteOutsideChange records that something other than the job may have changed the file after the access with the given
// number. That excuses the mismatch of any read whose own file state did not rule out such a change.
func (f *file) noteOutsideChange(number int64, state op.FileState) {
	f.doubtUntil(number, op.FileChanged)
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

// isOnOurClock reports whether a state's modification time can be compared with the times of all ranks' calls.
func (f *file) isOnOurClock(state op.FileState) bool {
	return state.Known && state.Local && f.job.OneClock
}

func changesFile(action op.FileAction) bool {
	return action == op.WriteFile || action == op.SetFileSize || action == op.PreallocateFile
}

func flushesFile(action op.FileAction) bool { return action == op.SyncFile || action == op.CloseFile }

func mayChangeFile(action op.FileAction) bool { return changesFile(action) || flushesFile(action) }

// mayBePatched reports whether an outside change may have gone unnoticed between a write and a later call. A nil call
// stands for the end of the job. A sync in between is assumed to rule that out, unless the file had an unexplained
// change.
func (f *file) mayBePatched(w *access, later *call) bool {
	if w.number <= f.unexplained {
		return true
	} else if later == nil || later.began.Knows(w.period.ended) {
		return false
	}
	left, found := w.Result.After, later.Result.Before
	return !left.Settled || !found.Known || !isSameState(left, found)
}

// explainsUntil returns the latest modification time that the job's own calls can explain so far.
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

// countCall counts a call as under way (change is 1) or as over (-1). A call that changes the file also invalidates the
// states after the last sync and close.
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
	f.detectOutsideChange(call)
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

// detectOutsideChange compares the state that a call found at its start with what the job's own calls can explain.
func (f *file) detectOutsideChange(call *call) {
	before, number := call.Result.Before, f.lastNumber
	if call.Action == op.WriteFile {
		number = call.access.number - 1
	}
	isTooRecent := f.isOnOurClock(before) && before.Modified > call.explainedUntil
	hasChanged := isTooRecent || call.synced.Known && isLaterState(before, call.synced)
	call.foundNoChange = before.Known && call.explainedUntil != math.MaxInt64 && !hasChanged
	if hasChanged {
		f.sawChange = true
		f.noteOutsideChange(number, before)
	} else if call.written.Known && isLaterState(before, call.written) && !isSameState(before, call.handle.flushed) {
		f.unexplained = max(f.unexplained, number)
	}
}

// noteOpen compares the state that a member found on opening the file with the state that the job had left it in.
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
		f.noteOutsideChange(o.firstNumber, before)
	}
	if before.Modified >= o.found.Modified {
		o.found = before
	}
	f.wroteUntil, f.busyUntil = max(f.wroteUntil, ended), max(f.busyUntil, ended)
}

// noteClose records the state that a member saw after closing. If members saw different states, the difference may be
// an outside change, so the latest is trusted only if the job's own writes explain its time.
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
