// Package files checks what a job reads from files against what it wrote there, and against the files themselves.
//
//  1. Steps come in an order that respects happens-before. Each read and write gets a place in its file (access.go,
//     shared.go) and goes into the file's log. Counts and sizes are judged at once (sizes.go).
//  2. Now and then a sweep goes through a log by offset, and finds the write that each byte of a read came from
//     (sweep.go). It compares bytes where both sides have them, and sums elsewhere (equations.go).
//  3. A mismatch is a suspect until no write is left that could have raced with the read (suspects.go).
//  4. A write leaves the log once it is overwritten, or when memory or the trace ends (retention.go). It is then
//     compared with the file, if the user has named its folder (disk.go).
//
// No access is ever held as a list of runs, so memory does not depend on the size of a file or on how finely it is cut.
package files

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Checker judges all of one job's files.
type Checker struct {
	// PossibleSyncs must have those of all steps so far.
	PossibleSyncs order.PossibleSyncs

	job     *op.Job
	rules   rules.Pass
	folders *folders
	limits  Limits

	files      []*file // in the order of their first opening
	byIdentity map[uint64]*file
	byPath     map[string]*file
	openings   map[op.Scope]*opening
	calls      map[callKey]*call // that have begun and not ended
	suspects   []*suspect        // reads

	// order numbers the accesses: a write as it begins, and a read as it ends.
	order int64
	// weight is roughly how many bytes the logs hold.
	weight int64
	// blind is why no mismatch proves anything, or op.Checked.
	blind op.Verdict
}

// Limits bounds the memory of a check.
type Limits struct {
	Weight  int64 // bytes that the logs of all files may hold
	Pending int   // accesses that a log takes between two sweeps, unless it kept more from the last
}

// DefaultLimits holds about 50,000 writes before any is merged.
var DefaultLimits = Limits{Weight: 96 << 20, Pending: 4096}

type callKey struct{ rank, seq int64 }

// call is a call on a file, from its start on.
type call struct {
	*op.FileStep
	handle       *handle // nil for a call that names no open file
	began, ended order.Stamp
	// period is the handle's as the call began; for a write, as it ended.
	period *period
	// resizes is how often its rank had set the size through the handle.
	resizes int
	// explainedUntil is the time of modification that the job's own calls could account for, as it began.
	explainedUntil int64
	// synced is the file's known state as it began, if no other call may have been changing that; and written is the
	// file's, if none was writing.
	synced, written op.FileState
	// foundNoChange is set if it could have shown a change from outside, and did not.
	foundNoChange bool
	access        *access
}

// New returns a checker that reads no file outside the folders.
func New(job *op.Job, pass rules.Pass, folderNames []string, limits Limits) *Checker {
	c := &Checker{job: job, rules: pass, folders: openFolders(job, folderNames), limits: limits,
		byIdentity: map[uint64]*file{}, byPath: map[string]*file{}, openings: map[op.Scope]*opening{}, calls: map[callKey]*call{}}
	if job.Incomplete {
		c.blind = op.PeerMissing
	}
	return c
}

// LoseOrder says that later steps tell nothing of happens-before.
func (c *Checker) LoseOrder() {
	if c.blind == op.Checked {
		c.blind = op.NoOrder
	}
}

// Take takes a step, with what its rank knew as it took it.
func (c *Checker) Take(step *op.FileStep, stamp order.Stamp) {
	key := callKey{stamp.Rank, step.Call.Seq}
	switch begun := c.calls[key]; {
	case step.Action == op.OmitCall:
		for _, f := range c.files {
			f.doubt(op.Discarded)
		}
	case step.Result == nil:
		begun = &call{FileStep: step, began: stamp, ended: order.Stamp{Point: order.Point{Rank: stamp.Rank, Position: op.Never}}}
		c.calls[key] = begun
		c.begin(begun)
	case begun != nil:
		delete(c.calls, key)
		begun.FileStep = step
		if step.Result.Succeeded {
			begun.ended = stamp
		}
		c.end(begun)
	}
}

func (c *Checker) begin(call *call) {
	if o := c.openings[call.Scope]; o != nil && call.Action != op.OpenFile {
		call.handle = o.handles[call.began.Rank]
	}
	h := call.handle
	if h == nil {
		return
	}
	call.period, call.resizes = h.period, h.resizes
	h.file.beginCall(call)
	switch call.Action {
	case op.ReadFile, op.WriteFile:
		h.file.beginAccess(call)
	case op.SetSharedPointer:
		h.shared.seeking++
	case op.SetFileSize:
		h.resizes++
		h.file.cut(call)
	}
}

func (c *Checker) end(call *call) {
	h, result := call.handle, call.Result
	switch {
	case call.Action == op.OpenFile && result.Succeeded:
		c.open(call)
	case call.Action == op.DeleteFile && result.Succeeded:
		if f := c.byIdentity[result.Before.Identity]; f != nil && result.Before.Size >= 0 {
			f.isDeleted = true
		}
	case h != nil:
		h.file.endCall(call)
		h.end(call)
	case result.Op != nil:
		result.Op.Note(op.UnknownGroup)
		c.rules.Close(result.Op)
	}
	if c.weight > c.limits.Weight {
		c.makeRoom()
	}
}

// End judges what is left, once all steps have been taken.
func (c *Checker) End() {
	for _, f := range c.files {
		f.judgeReads(finally)
	}
	c.Advance(func(order.Point) bool { return true })
	for _, f := range c.files {
		f.finish()
	}
	c.folders.close()
}
