package subset

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Limits on what a History holds, so that its size does not depend on the length of the job.
const (
	mostRecent       = 1 << 14 // operations before a named call, divided among the named ranks; the others share as many again
	leastRecent      = 64      // the least that any rank gets
	mostSurroundings = 4       // how many named calls get the operations around them kept
	mostRelated      = 32      // earlier calls on the same memory, and as many stores
)

// Moment is a call that a finding names.
type Moment struct {
	Rank      int
	Seq, Time int64
}

// History takes a job's operations as they are read, and keeps those that a fault is likely to depend on:
//
//  1. the calls that the finding names, and some thousands around them;
//  2. the last few that used the same memory, however long before;
//  3. whatever those need: the calls that make and free their objects, on every rank.
type History struct {
	moments       []Moment
	memory        footprint // what the named calls use
	recent        []queue   // each rank's latest operations
	following     []int     // how many of each rank's next operations are kept
	related       [2]queue  // the latest calls, and the latest stores, that overlap memory
	partners      map[*script.Pairing]*[]*script.Op
	kept          map[*script.Op]bool
	surroundings  int
	isPastFinding bool // the finding's time has been reached
}

// queue holds the latest operations, up to a limit.
type queue struct {
	ops   []*script.Op
	limit int
}

// push returns the operation that has to make room, or nil.
func (q *queue) push(op *script.Op) (dropped *script.Op) {
	q.ops = append(q.ops, op)
	if len(q.ops) > q.limit {
		dropped, q.ops[0] = q.ops[0], nil
		q.ops = q.ops[1:]
	}
	return dropped
}

// NewHistory returns an empty history for a job of size ranks. The first moment must be the finding's own.
func NewHistory(moments []Moment, size int) *History {
	h := &History{moments: moments, memory: footprint{}, recent: make([]queue, size), following: make([]int, size),
		related: [2]queue{{limit: mostRelated}, {limit: mostRelated}}, partners: map[*script.Pairing]*[]*script.Op{}, kept: map[*script.Op]bool{}}
	named := map[int]bool{}
	for _, moment := range moments {
		named[moment.Rank] = true
	}
	for rank := range h.recent {
		h.recent[rank].limit = max(mostRecent/size, leastRecent)
		if named[rank] {
			h.recent[rank].limit = max(mostRecent/len(named), leastRecent)
		}
	}
	return h
}

func (h *History) isNamed(op *script.Op) bool {
	return op.Operation != nil && slices.ContainsFunc(h.moments, func(moment Moment) bool { return moment.Rank == op.Rank && moment.Seq == op.Seq })
}

// Survey takes each operation of the job's first pass, to learn which memory the named calls use.
func (h *History) Survey(op *script.Op) {
	if op.Refusal == "" && h.isNamed(op) {
		h.memory.add(op)
	}
}

// Add takes each operation of the job's second pass.
func (h *History) Add(op *script.Op) {
	partners, isNamed := h.join(op), h.isNamed(op)
	if isNamed || isLongLived(op) {
		op.Partners = partners
	}
	if !h.isPastFinding && op.Time > h.moments[0].Time {
		h.isPastFinding = true
		h.keepSurroundings()
	}
	if isNamed && h.surroundings < mostSurroundings {
		h.keepSurroundings()
	}
	if isNamed || h.following[op.Rank] > 0 {
		h.kept[op], op.Partners = true, partners
		h.following[op.Rank]--
		return
	}
	if !h.isPastFinding && op.Refusal == "" && h.memory.overlaps(op) {
		h.addRelated(op, partners)
	}
	if dropped := h.recent[op.Rank].push(op); dropped != nil {
		for match := range dropped.AllMatches {
			delete(h.partners, match.Pairing)
		}
	}
}

// join adds an operation to the members of each of its matches, and returns those lists, which may yet grow.
func (h *History) join(op *script.Op) (partners []*[]*script.Op) {
	for match := range op.AllMatches {
		members := h.partners[match.Pairing]
		if members == nil {
			members = new([]*script.Op)
			h.partners[match.Pairing] = members
		}
		*members, partners = append(*members, op), append(partners, members)
	}
	return partners
}

// isLongLived reports whether a distant operation may depend on op, because op creates or frees an object or
// synchronises. Apart from the operations kept anyway, only these hold on to their partners. If all did, a chain of
// partners could keep the whole job in memory.
func isLongLived(op *script.Op) bool {
	isPersistent := op.Request != nil && op.Request.Persistent
	return op.Made != nil || op.Freed != nil || isPersistent || op.Is(schema.KindSync)
}

func (h *History) addRelated(op *script.Op, partners []*[]*script.Op) {
	related := &h.related[0]
	if op.Operation == nil {
		related = &h.related[1]
	}
	op.Partners = partners
	if dropped := related.push(op); dropped != nil && !isLongLived(dropped) {
		dropped.Partners = nil
	}
}

// keepSurroundings keeps every rank's recent operations and the related ones, and arranges to keep the next few too.
func (h *History) keepSurroundings() {
	const partThatFollows = 8
	h.surroundings++
	for rank := range h.recent {
		h.keep(&h.recent[rank])
		h.following[rank] = h.recent[rank].limit / partThatFollows
	}
	h.keep(&h.related[0])
	h.keep(&h.related[1])
}

func (h *History) keep(q *queue) {
	for _, op := range q.ops {
		h.kept[op] = true
	}
	q.ops = nil
}

// Program returns the kept operations with everything that they depend on. Call it once the job has been read.
func (h *History) Program() *Program {
	h.keepSurroundings()
	ops := slices.Collect(maps.Keys(h.kept))
	keep := func(op *script.Op) {
		if op != nil && op.Number > 0 && !h.kept[op] {
			h.kept[op], ops = true, append(ops, op)
		}
	}
	for next := 0; next < len(ops); next++ {
		for _, link := range needs(ops[next]) {
			keep(link.Op)
		}
		for _, members := range ops[next].Partners {
			for _, member := range *members {
				keep(member)
			}
		}
	}
	slices.SortFunc(ops, func(a, b *script.Op) int { return a.Number - b.Number })
	return NewProgram(ops, len(h.recent))
}
