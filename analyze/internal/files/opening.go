package files

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// opening is one collective opening of a file, until all of its members have closed it.
type opening struct {
	scope   op.Scope
	file    *file
	handles map[int64]*handle // by the job's rank
	shared  sharedPointer
	// firstOrder is the Checker's order as the first member opened it, and found what the file system last said before.
	firstOrder int64
	found      op.FileState
	// baseline is how the job had left the file by then. It is not Known if the file was still being written.
	baseline closedState

	closed int
	// sizeAtClose is the largest that a member saw after closing, if each saw one.
	sizeAtClose int64
	hasSize     bool
}

// handle is one member's part in an opening.
type handle struct {
	*opening
	*op.File
	period   *period
	isAtomic bool
	resizes  int
	// flushed is what the file system said after the member's last sync, or as it opened the file.
	flushed op.FileState
}

// period is a handle's time from one sync to the next. Opening and closing count as syncs.
type period struct {
	began order.Stamp
	ended order.Point // at op.Never until it has
}

func newPeriod(began order.Stamp) *period {
	return &period{began: began, ended: order.Point{Rank: began.Rank, Position: op.Never}}
}

// follows reports whether a call began after another had succeeded.
func (c *call) follows(earlier *call) bool { return c.began.Knows(earlier.ended.Point) }

// mustSee reports whether a call is promised to see what an earlier one did (MPI 4.1, section 14.6.1): through the same
// handle, in atomic mode, or after a sync on each side with something between that orders the two.
func (c *call) mustSee(earlier *call, period *period) bool {
	isAtomic := c.handle.opening == earlier.handle.opening && c.handle.isAtomic
	return c.follows(earlier) && (c.handle == earlier.handle || isAtomic || period.began.Knows(earlier.period.ended))
}

func (c *Checker) open(call *call) {
	o, result := c.openings[call.Scope], call.Result
	if o == nil {
		f := c.fileFor(call)
		o = &opening{scope: call.Scope, file: f, handles: map[int64]*handle{}, firstOrder: c.order, baseline: f.closed, hasSize: true}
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
	// A file system may give a new file the number of one that has been deleted.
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

// end takes the end of a call through the handle.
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
	f.judgeReads(patiently)
	f.checkSizeAtClose(o)
}
