// Package files checks what a job reads from files against what it wrote there, and against the files on disk.
//
//  1. Steps arrive in an order that respects happens-before. Each read and write gets its position in the file
//     (access.go, shared.go) and goes into the file's log. Counts and sizes are checked at once (sizes.go).
//  2. From time to time a sweep goes through a log by offset, and finds the write that each byte of a read came from
//     (sweep.go). It compares bytes where both sides were recorded, and checksums elsewhere (equations.go).
//  3. A mismatch is only a suspect until no further write can have raced with the read (suspects.go).
//  4. A write leaves the log once it is overwritten, when memory is short, or at the end (retention.go). In the last
//     two cases it is compared with the file on disk, if the user has named its folder (disk.go).
//
// No access is ever held as a list of runs, so memory use does not depend on the size of a file or on how finely a view
// divides it.
//
// A field or a result of type op.Verdict often gives the reason why a mismatch would prove nothing. op.Checked then
// means that there is no such reason.
package files

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Checker judges all of one job's files.
type Checker struct {
	// PossibleSyncs must be kept up to date by the caller, with all steps so far.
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
	suspects   []*suspect        // mismatches of reads; those with the disk are kept by each file

	// lastNumber is the latest access.number that has been given out.
	lastNumber int64
	// weight estimates how many bytes of memory the logs use.
	weight int64
	// inconclusive is why no mismatch in this job proves anything, or op.Checked.
	inconclusive op.Verdict
}

// Limits bounds the memory of a check.
type Limits struct {
	Weight  int64 // bytes that the logs of all files may hold
	Pending int   // new accesses in a log that trigger a sweep; more if the last sweep kept more than this
}

// DefaultLimits holds about 50,000 writes before any is merged.
var DefaultLimits = Limits{Weight: 96 << 20, Pending: 4096}

type callKey struct{ rank, seq int64 }

// call is a call on a file. Its FileStep is the start step at first, and the end step once the call has ended.
type call struct {
	*op.FileStep
	handle       *handle     // nil for a call that names no open file
	began, ended order.Stamp // ended stays at op.Never unless the call succeeds
	// period is the handle's sync period as the call began or, for a write, as it ended.
	period *period
	// isAtomic is the handle's mode as the call began. A later change of mode does not affect the call.
	isAtomic bool
	// resizes is how often the rank had set the file's size through the handle before this call.
	resizes int
	// explainedUntil is the latest modification time that the job's own calls could explain when this call began.
	explainedUntil int64
	// synced is the file's known state when the call began, unless another call may have been changing the file.
	// written is file.written at that time, unless another call was writing.
	synced, written op.FileState
	// foundNoChange is set if the call's file state could have revealed an outside change, and did not.
	foundNoChange bool
	access        *access
}

// New returns a checker for a job's files. It reads no file outside the named folders.
func New(job *op.Job, pass rules.Pass, folderNames []string, limits Limits) *Checker {
	c := &Checker{job: job, rules: pass, folders: openFolders(job, folderNames), limits: limits,
		byIdentity: map[uint64]*file{}, byPath: map[string]*file{}, openings: map[op.Scope]*opening{}, calls: map[callKey]*call{}}
	if job.Incomplete {
		c.inconclusive = op.PeerMissing
	}
	return c
}

// LoseOrder says that happens-before is no longer known for later steps.
func (c *Checker) LoseOrder() {
	if c.inconclusive == op.Checked {
		c.inconclusive = op.NoOrder
	}
}

// Take processes the start or the end of a call. The stamp is what the rank knew at that step.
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
	call.period, call.isAtomic, call.resizes = h.period, h.isAtomic, h.resizes
	h.file.beginCall(call)
	switch call.Action {
	case op.ReadFile, op.WriteFile:
		h.file.beginAccess(call)
	case op.SetSharedPointer:
		h.shared.seeking++
	case op.SetFileSize:
		h.resizes++
		h.file.truncate(call)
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
		f.judgeReads(mustJudge)
	}
	c.Advance(func(order.Point) bool { return true })
	for _, f := range c.files {
		f.finish()
	}
	c.folders.close()
}
