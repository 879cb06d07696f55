package files

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

const (
	// An access with its operation and its snapshots takes about this many bytes. Each cell of its sums takes 8, but a
	// sweep may need more for it.
	accessWeight, cellWeight, pieceWeight = 2 << 10, 32, 64
	// Short of memory, a write keeps this many cells.
	fewCells = 16
)

// reweigh counts an access that has ended towards the memory that the logs hold.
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

// judgeReads judges those that are pending, against the writes that lie among them.
func (f *file) judgeReads(why purpose) {
	if f.pendingReads == 0 {
		return
	}
	accesses := f.ready()
	var spans []op.Span
	for _, a := range accesses {
		if !a.writes() && a.length > 0 {
			spans = append(spans, a.span)
		}
	}
	// With each end raised to the furthest so far, the last span that starts before a write's end tells whether any meets it.
	slices.SortFunc(spans, func(a, b op.Span) int { return cmp.Compare(a.Start, b.Start) })
	for i := 1; i < len(spans); i++ {
		spans[i].End = max(spans[i].End, spans[i-1].End)
	}
	f.judge(slices.DeleteFunc(accesses, func(a *access) bool {
		before := sort.Search(len(spans), func(i int) bool { return spans[i].Start >= a.span.End })
		return a.writes() && a.cluster == nil && (before == 0 || spans[before-1].End <= a.span.Start)
	}), why, 0)
}

// sweepAll judges the reads, and retires the writes that have been overwritten.
func (f *file) sweepAll(why purpose) {
	f.judge(f.ready(), why, 0)
	// A read that is still to be judged needs the writes before it.
	lastRead := int64(0)
	for _, a := range f.log {
		if !a.writes() {
			lastRead = a.order
		}
	}
	f.remove(func(w *access) bool {
		return w.isReady() && w.left.bytes == 0 && w.order > lastRead && w.guess != op.Concurrent
	}, op.Overwritten)
}

// remove takes writes out of the log, and retires them unless they are suspects.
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

// evict gives up the writes up to an order, after comparing them with the disk.
func (f *file) evict(order int64) {
	f.sweepAll(finally)
	// A later write may have replaced some bytes of an earlier one, so all take part in the sweep.
	if !f.isDeleted && f.folders.isUsed() && len(f.log) > 0 {
		f.judge(f.ready(), finally, order)
	}
	unread := op.NotReadBack
	if f.isDeleted || f.folders.hasLost(f) {
		unread = op.Overwritten
	}
	f.remove(func(w *access) bool {
		if w.order <= order {
			f.oldSize, f.hasUnknownWrites = max(f.oldSize, min(w.span.End, w.limit)), f.hasUnknownWrites || !w.isPlaced
		}
		w.lostRival = w.isContested
		return w.order <= order
	}, unread)
	// One that is still under way may land after those that are gone.
	if len(f.log) > 0 && f.log[0].order <= order {
		f.doubtUntil(order, op.Concurrent)
	}
}

// makeRoom brings the logs down to half of their limit: by sweeping, by merging small writes, by coarser sums, and then by
// giving up the oldest writes.
func (c *Checker) makeRoom() {
	var writes []*access
	for _, f := range c.files {
		f.sweepAll(finally)
	}
	for _, f := range c.files {
		if c.weight > c.limits.Weight/2 {
			f.mergeWrites()
		}
		writes = append(writes, f.log...)
	}
	slices.SortFunc(writes, func(a, b *access) int { return cmp.Compare(a.order, b.order) })
	for i := 0; i < len(writes) && c.weight > c.limits.Weight/2; i++ {
		if w := writes[i]; w.op != nil {
			w.sums.coarsen(fewCells)
			w.handle.file.reweigh(w)
		}
	}
	last, weight := int64(0), c.weight
	for i := 0; i < len(writes) && weight > c.limits.Weight/2; i++ {
		last, weight = writes[i].order, weight-writes[i].weight
	}
	for _, f := range c.files {
		if len(f.log) > 0 && f.log[0].order <= last {
			f.evict(last)
		}
	}
	c.forgetFiles()
	// What cannot be given up must not make each further call try again.
	c.limits.Weight = max(c.limits.Weight, c.weight+c.weight/4)
}

// forgetFiles drops the files of which nothing is left to judge.
func (c *Checker) forgetFiles() {
	isOver := func(f *file) bool { return f.openings == 0 && len(f.log)+len(f.diskSuspects) == 0 }
	maps.DeleteFunc(c.byIdentity, func(_ uint64, f *file) bool { return isOver(f) })
	maps.DeleteFunc(c.byPath, func(_ string, f *file) bool { return isOver(f) })
	c.files = slices.DeleteFunc(c.files, isOver)
}

// finish gives all that is left of a file its verdict.
func (f *file) finish() {
	f.evict(f.order)
	for _, s := range f.diskSuspects {
		s.reportDisk()
	}
	for _, unplaced := range f.log {
		if unplaced.op != nil {
			f.retire(unplaced, op.UnknownOffset)
		}
	}
}
