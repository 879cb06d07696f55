package files

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// opening is one collective open of a file, until all of its members have closed it.
type opening struct {
	scope   op.Scope
	file    *file
	handles map[int64]*handle // by the job's rank
	shared  sharedPointer
	// firstNumber is Checker.lastNumber when the first member opened the file. found is the latest state that a member
	// saw just before opening it.
	firstNumber int64
	found       op.FileState
	// baseline is the state that the job had left the file in by then. It is not Known if the file was still being
	// written.
	baseline closedState

	closed int // how many members have closed it
	// sizeAtClose is the largest size that a member saw after closing. It is valid if hasSize says that each member saw
	// one.
	sizeAtClose int64
	hasSize     bool
}

// handle is one member's file handle.
type handle struct {
	*opening
	*op.File
	period   *period
	isAtomic bool
	resizes  int
	// flushed is the file's state after the member's last sync, or else after its open.
	flushed op.FileState
}

// period is a handle's sync period: the time from one MPI_File_sync to the next. Opening and closing count as syncs.
type period struct {
	began order.Stamp
	ended order.Point // at op.Never while the period lasts
}

func newPeriod(began order.Stamp) *period {
	return &period{began: began, ended: order.Point{Rank: began.Rank, Position: op.Never}}
}

// follows reports whether a call began after another had succeeded.
func (c *call) follows(earlier *call) bool { return c.began.Knows(earlier.ended.Point) }

// mustSee reports whether a call in the given sync period is guaranteed to see the effect of an earlier call (MPI 4.1,
// section 14.6.1). The calls must be ordered, and either use the same handle, be in atomic mode, or be separated by
// sync, barrier, sync.
func (c *call) mustSee(earlier *call, period *period) bool {
	return c.follows(earlier) && (c.handle == earlier.handle || c.isAtomicWith(earlier) || period.began.Knows(earlier.period.ended))
}

// isAtomicWith reports whether both calls were made in atomic mode, on handles of one opening.
func (c *call) isAtomicWith(other *call) bool {
	return c.handle.opening == other.handle.opening && c.isAtomic && other.isAtomic
}

func (c *Checker) open(call *call) {
	o, result := c.openings[call.Scope], call.Result
	if o == nil {
		f := c.fileFor(call)
		o = &opening{scope: call.Scope, file: f, handles: map[int64]*handle{}, firstNumber: c.lastNumber, baseline: f.closed, hasSize: true}
		o.shared.start(call)
		c.openings[call.Scope] = o
		f.openings++
	}
	if result.After.Known && result.After.Size >= 0 {
		c.byIdentity[result.After.Identity] = o.file
	}
	o.handles[call.began.Rank] = &handle{opening: o, File: call.File, period: newPeriod(call.ended), flushed: result.After}
	o.shared.join(call)
	o.file.noteOpen(o, call)
}

// fileFor returns the file that the first member of an opening has opened.
func (c *Checker) fileFor(call *call) *file {
	before, after := call.Result.Before, call.Result.After
	f := c.byIdentity[after.Identity]
	// A file system may give a new file the inode number of a deleted one.
	isNew := f == nil || !after.Known || after.Size < 0 || f.openings == 0 && before.Identity != after.Identity
	if isNew {
		f = &file{Checker: c}
		c.files = append(c.files, f)
	}
	if other := c.byPath[call.File.Path]; other != nil {
		other.isReplaced = true
	}
	f.path = call.File.Path
	f.isDeleted = false
	f.isReplaced = false
	c.byPath[call.File.Path] = f
	return f
}

// end processes the end of a call that used the handle.
func (h *handle) end(call *call) {
	switch call.Action {
	case op.ReadFile, op.WriteFile:
		h.file.endAccess(call.access)
	case op.SetSharedPointer:
		h.shared.seeking--
		h.shared.add(call)
	case op.GetSharedPointer:
		h.shared.add(call)
	case op.SetFileSize, op.PreallocateFile:
		h.file.endResize(call)
	}
	if !call.Result.Succeeded {
		return
	}
	switch call.Action {
	case op.SyncFile:
		h.period.ended, h.period = call.ended.Point, newPeriod(call.ended)
	case op.CloseFile:
		h.period.ended = call.ended.Point
		h.close(call)
	case op.SetAtomicity:
		h.isAtomic = call.Value != 0
	case op.GetFileSize:
		h.file.checkSize(call)
	}
}

func (h *handle) close(call *call) {
	o, f, after := h.opening, h.file, call.Result.After
	delete(o.handles, call.began.Rank)
	o.closed++
	o.sizeAtClose = max(o.sizeAtClose, after.Size)
	o.hasSize = o.hasSize && after.Known
	f.isDeleted = f.isDeleted || h.DeleteOnClose
	f.noteClose(after)
	if o.closed < h.Members {
		return
	}
	delete(f.Checker.openings, o.scope)
	f.openings--
	f.judgeReads(mayDefer)
	f.checkSizeAtClose(o)
}
