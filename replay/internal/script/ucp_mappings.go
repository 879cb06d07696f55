package script

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// MapAllocates is UCP_MEM_MAP_ALLOCATE, which makes ucp_mem_map allocate the memory.
const MapAllocates = 2

func (r *rank) mapMemory(op *Op) error {
	definition := r.call.definition(schema.DefineAllocation)
	if definition == nil {
		return errOmitted
	}
	exposure, err := r.expose(op, nil, definition, definition.Arg(schema.RoleSize), op.Args.First(schema.RoleOptions)&MapAllocates != 0)
	if err != nil || exposure.Size == 0 {
		return cmp.Or(err, errOmitted)
	}
	exposure.mapped, exposure.usesByRank = true, map[int]*mappingUses{}
	r.mappings, op.Needs = append(r.mappings, exposure), append(op.Needs, &exposure.Ended)
	return nil
}

// unmapMemory lowers ucp_mem_unmap, which waits for every rank that used the mapping. The call is omitted if an
// incomplete operation could still access the memory.
func (r *rank) unmapMemory(op *Op) error {
	at := slices.IndexFunc(r.mappings, func(e *Exposure) bool { return e.Start == op.Args.First(schema.RoleAddress) })
	if at < 0 {
		return errOmitted
	}
	exposure := r.mappings[at]
	r.mappings = slices.Delete(r.mappings, at, at+1)
	for _, rank := range slices.Sorted(maps.Keys(exposure.usesByRank)) {
		op.Needs = append(op.Needs, r.handOver(rank, r.index))
	}
	if exposure.openBatches > 0 || r.pinned.Overlaps(exposure.Start, exposure.Start+exposure.Size) || r.unexpose(exposure) != nil {
		return errOmitted
	}
	op.Exposure, exposure.Ended.Op, op.Needs = exposure, op, append(op.Needs, &exposure.Made)
	return nil
}

// finishMappings keeps a rank alive until the ranks that used its remaining mappings have made those accesses.
func (r *rank) finishMappings() {
	for _, exposure := range r.mappings {
		for _, rank := range slices.Sorted(maps.Keys(exposure.usesByRank)) {
			r.handOver(rank, r.index)
		}
	}
}

// useKind is what a rank does with mapped memory.
type useKind int

const (
	reading  useKind = iota // a get
	updating                // an atomic
	writing                 // a put
	storing                 // a store by the application
	useKinds
)

// mappingUses records how one rank has used a mapping.
type mappingUses struct {
	ranges [useKinds]Ranges
	count  int64         // its uses and flushes so far
	seen   map[int]int64 // for each other rank, the count up to which that rank has waited
}

// orderUse makes a use of mapped memory wait for other ranks' earlier uses that conflict with it. A UCP application
// synchronises outside UCP, so the trace's timestamps are the only evidence of that order.
func (r *rank) orderUse(exposure *Exposure, buffer *Buffer, how useKind) {
	low, high := buffer.Bounds()
	for _, rank := range slices.Sorted(maps.Keys(exposure.usesByRank)) {
		other := exposure.usesByRank[rank]
		for earlier := range useKinds {
			conflicts := (earlier != how || how >= writing) && other.ranges[earlier].Overlaps(low, high)
			if rank != r.index && other.seen[r.index] < other.count && conflicts {
				other.seen[r.index] = other.count
				r.handOver(rank, r.index)
			}
		}
	}
	if exposure.usesByRank[r.index] == nil {
		exposure.usesByRank[r.index] = &mappingUses{seen: map[int]int64{}}
	}
	const mostRanges = 256
	own := exposure.usesByRank[r.index]
	ranges := &own.ranges[how]
	ranges.Gap, own.count = 1, own.count+1
	ranges.mergeIfMoreThan(mostRanges)
	ranges.Add(low, high)
}

// handOver emits a pair of operations that make rank to wait until rank from has executed all that was emitted for it
// so far. It returns a link to the waiting operation.
func (r *rank) handOver(from, to int) *Link {
	if from == to {
		return &Link{}
	}
	sender := r.ranks[from]
	sender.handovers++
	channel := Channel{From: int64(from), To: int64(to), Tag: sender.handovers}
	give, take := sender.newOp(HandOver), r.ranks[to].newOp(TakeOver)
	give.Tag = sender.handovers
	give.TargetRank = to
	give.Matches = []Match{{Channel: channel, Side: Sends}}
	take.Tag = sender.handovers
	take.TargetRank = from
	take.Matches = []Match{{Channel: channel, Side: Receives}}
	r.emit(give)
	r.emit(take)
	return &Link{take}
}
