package files

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

const (
	// These estimate the bytes of memory for an access with its operation and snapshots, for a checksum cell, and for a
	// piece of a merged view. A cell itself takes only 8, but a sweep needs more for it.
	accessWeight, cellWeight, pieceWeight = 2 << 10, 32, 64
	// When memory is short, a write's checksums are coarsened to this many cells.
	fewCells = 16
)

// reweigh updates the estimate of the memory that an access uses. The access must have ended.
func (f *file) reweigh(a *access) {
	weight := accessWeight + cellWeight*int64(len(a.sums.cells))
	if a.merged != nil {
		weight += pieceWeight * int64(len(a.View.Type.Pieces()))
	}
	if a.isRetired {
		weight = 0
	}
	f.weight, a.weight = f.weight+weight-a.weight, weight
}

func (f *file) ready() []*access {
	return slices.DeleteFunc(slices.Clone(f.log), func(a *access) bool { return !a.isReady() })
}

// judgeReads judges the pending reads.
func (f *file) judgeReads(mode sweepMode) {
	if f.pendingReads > 0 {
		f.judgeReadsAmong(f.ready(), mode)
	}
}

// JudgeNow judges the new reads of a running job, which may not use their files again for long. It leaves the reads that
// an outside change may still excuse, since only a later call would reveal that.
func (c *Checker) JudgeNow() {
	for _, f := range c.files {
		if f.pendingReads == 0 {
			continue
		}
		accesses := slices.DeleteFunc(f.ready(), func(a *access) bool { return !a.writes() && !a.foundNoChange })
		if slices.ContainsFunc(accesses, func(a *access) bool { return !a.writes() && a.tries == 0 }) {
			f.judgeReadsAmong(accesses, mayDefer)
		}
	}
}

// judgeReadsAmong judges the reads among some ready accesses. It sweeps only the writes that may overlap them.
func (f *file) judgeReadsAmong(accesses []*access, mode sweepMode) {
	var spans []op.Span
	for _, a := range accesses {
		if !a.writes() && a.length > 0 {
			spans = append(spans, a.span)
		}
	}
	// Once each end is raised to the furthest so far, the last span that starts before a write's end tells whether any
	// span overlaps that write.
	slices.SortFunc(spans, func(a, b op.Span) int { return cmp.Compare(a.Start, b.Start) })
	for i := 1; i < len(spans); i++ {
		spans[i].End = max(spans[i].End, spans[i-1].End)
	}
	f.judge(slices.DeleteFunc(accesses, func(a *access) bool {
		before := sort.Search(len(spans), func(i int) bool { return spans[i].Start >= a.span.End })
		return a.writes() && a.cluster == nil && (before == 0 || spans[before-1].End <= a.span.Start)
	}), mode, 0)
}

// sweepAll judges the reads, and retires the writes that have been overwritten.
func (f *file) sweepAll(mode sweepMode) {
	f.judge(f.ready(), mode, 0)
	// A read that is still to be judged needs the writes before it.
	lastRead := int64(0)
	for _, a := range f.log {
		if !a.writes() {
			lastRead = a.number
		}
	}
	f.remove(func(w *access) bool {
		return w.isReady() && w.surviving.bytes == 0 && w.number > lastRead && w.placeDoubt != op.Concurrent
	}, op.Overwritten)
}

// remove takes the writes that are due out of the log, and retires them unless they are suspects.
func (f *file) remove(isDue func(*access) bool, unread op.Verdict) {
	f.log = slices.DeleteFunc(f.log, func(w *access) bool {
		if !w.writes() || w.op == nil || !isDue(w) {
			return false
		}
		if !w.isSuspect {
			f.retire(w, unread)
		}
		return true
	})
	f.kept = len(f.log)
}

// evict removes the writes up to a number from the log, after comparing them with the file on disk.
func (f *file) evict(number int64) {
	f.sweepAll(mustJudge)
	// A later write may have replaced some bytes of an earlier one, so all take part in the sweep.
	if !f.isDeleted && f.folders.isUsed() && len(f.log) > 0 {
		f.judge(f.ready(), mustJudge, number)
	}
	unread := op.NotReadBack
	if f.isDeleted || f.folders.hasLost(f) {
		unread = op.Overwritten
	}
	f.remove(func(w *access) bool {
		if w.number <= number {
			f.oldSize, f.hasUnknownWrites = max(f.oldSize, min(w.span.End, w.limit)), f.hasUnknownWrites || !w.isPlaced
		}
		w.lostConcurrentWrite = w.hasConcurrentWrite
		return w.number <= number
	}, unread)
	// A write that is still under way may take effect after the evicted ones, which can no longer be compared with it.
	if len(f.log) > 0 && f.log[0].number <= number {
		f.doubtUntil(number, op.Concurrent)
	}
}

// makeRoom reduces the logs to half of their memory limit. It tries the measures that lose least first: sweeping,
// merging small writes, coarsening checksums, and finally evicting the oldest writes.
func (c *Checker) makeRoom() {
	var writes []*access
	for _, f := range c.files {
		f.sweepAll(mustJudge)
	}
	for _, f := range c.files {
		if c.weight > c.limits.Weight/2 {
			f.mergeWrites()
		}
		writes = append(writes, f.log...)
	}
	slices.SortFunc(writes, func(a, b *access) int { return cmp.Compare(a.number, b.number) })
	for i := 0; i < len(writes) && c.weight > c.limits.Weight/2; i++ {
		if w := writes[i]; w.op != nil {
			w.sums.coarsen(fewCells)
			w.handle.file.reweigh(w)
		}
	}
	last, weight := int64(0), c.weight
	for i := 0; i < len(writes) && weight > c.limits.Weight/2; i++ {
		last, weight = writes[i].number, weight-writes[i].weight
	}
	for _, f := range c.files {
		if len(f.log) > 0 && f.log[0].number <= last {
			f.evict(last)
		}
	}
	c.forgetFiles()
	// If too little could be freed, the limit rises, so that not every later call tries again.
	c.limits.Weight = max(c.limits.Weight, c.weight+c.weight/4)
}

// forgetFiles drops the files that are closed and have nothing left to judge.
func (c *Checker) forgetFiles() {
	isOver := func(f *file) bool { return f.openings == 0 && len(f.log)+len(f.diskSuspects) == 0 }
	maps.DeleteFunc(c.byIdentity, func(_ uint64, f *file) bool { return isOver(f) })
	maps.DeleteFunc(c.byPath, func(_ string, f *file) bool { return isOver(f) })
	c.files = slices.DeleteFunc(c.files, isOver)
}

// finish gives every remaining access to the file its verdict.
func (f *file) finish() {
	f.evict(f.lastNumber)
	for _, s := range f.diskSuspects {
		s.reportDisk()
	}
	for _, unplaced := range f.log {
		if unplaced.op != nil {
			f.retire(unplaced, op.UnknownOffset)
		}
	}
}
