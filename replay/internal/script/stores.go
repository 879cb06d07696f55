package script

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// LargestFill is the largest size that a replay fills only to give the memory known content.
const LargestFill = 64 << 20

// payloadOffsets returns where the rank's payloads hold each segment of a buffer. It returns nil unless the current
// call has a wanted snapshot of every segment that is not empty.
func (r *rank) payloadOffsets(buffer *Buffer, owner int64, side schema.Side, wanted func(*schema.Snapshot) bool) []int64 {
	var data []int64
	for i := range r.call.Snapshots {
		s := &r.call.Snapshots[i]
		isPayload := s.Owner == owner && s.Side == side && s.Part == schema.PartPayload && s.Data != schema.NoData
		isWholeSegment := isPayload && s.Segment < buffer.Repeat && s.Length == buffer.At(s.Segment).Size()
		if !isWholeSegment || !wanted(s) {
			continue
		}
		if data == nil {
			data = slices.Repeat([]int64{schema.NoData}, int(buffer.Repeat))
		}
		data[s.Segment] = s.Data
	}
	for segment, start := range data {
		if start == schema.NoData && buffer.At(int64(segment)).Size() > 0 {
			return nil
		}
	}
	return data
}

func isInitialSnapshot(s *schema.Snapshot) bool {
	return s.Marks&(schema.MarkInitial|schema.MarkAtInit) != 0
}

// chooseFills decides what is stored into each of an operation's buffers. Owner is the Seq that their snapshots refer
// to.
func (r *rank) chooseFills(op *Op, owner int64) {
	const largestDestination = 1 << 16
	if op.Send != nil {
		r.chooseFill(op.Send, r.payloadOffsets(op.Send, owner, schema.SideSend, isInitialSnapshot))
		r.recent[uint64(owner)%uint64(len(r.recent))] = op
	}
	if op.Compare != nil {
		r.chooseFill(op.Compare, r.payloadOffsets(op.Compare, owner, schema.SideCompare, isInitialSnapshot))
	}
	// Fill the destination too. Successive payloads can be equal, and a lost one would go unnoticed if the destination
	// still held the previous one.
	if buffer := op.Recv; buffer != nil && op.Flags&schema.FlagInPlace == 0 && !buffer.ByValue {
		r.chooseFill(buffer, r.payloadOffsets(buffer, owner, schema.SideRecv, isInitialSnapshot))
		low, high := buffer.Bounds()
		isSymmetric := op.IsIn(schema.LayerSHMEM) && r.exposed.Overlaps(low, high)
		isNeedless := buffer.Fill == FillMadeUp && (high-low > largestDestination || !r.keepsBytes())
		if buffer.Shared || isSymmetric || isNeedless {
			buffer.Fill = FillNone
		}
	}
}

// keepsBytes reports whether the process was recorded with payload bytes, not just digests.
func (r *rank) keepsBytes() bool {
	return r.process.Level == schema.LevelAuto || r.process.Level == schema.LevelFull
}

// chooseFill picks a buffer's fill without disturbing other operations. It prefers the recorded bytes, whose offsets
// are data, unless they would overwrite a pending write or an unrecorded source. Bytes are made up only for memory that
// nothing else uses.
func (r *rank) chooseFill(buffer *Buffer, data []int64) {
	low, high := buffer.Bounds()
	pins := r.pinned.Overlapping(low, high)
	taken := slices.ContainsFunc(pins, func(pin Range) bool { return pin.isUnrecordedSource })
	buffer.Shared = len(pins) > 0
	if r.exposed.Overlaps(low, high) {
		for _, exposure := range r.exposures {
			if exposure.Start < high && low < exposure.Start+exposure.Size {
				buffer.Shared = buffer.Shared || exposure.Usage.overlaps(low-exposure.Start, high-exposure.Start)
				taken = taken || exposure.isWritten(low, high)
			}
		}
	}
	buffer.Fill, buffer.Data = FillNone, nil
	switch {
	case data != nil && !taken:
		buffer.Fill, buffer.Data = FillRecorded, data
	case data == nil && !buffer.Shared:
		buffer.Fill = FillMadeUp
	}
}

func (b *Buffer) isInLiveMemory() bool { return !b.ByValue && (b.Block == nil || !b.Block.isFreed) }

// storeChangedSources replays the application's stores into the send buffers of earlier operations. Without them, a
// library that reads a send buffer too late would still deliver the right bytes.
func (r *rank) storeChangedSources() {
	for i := range r.call.Snapshots {
		s := &r.call.Snapshots[i]
		isSource := s.Side == schema.SideSend && s.Part == schema.PartPayload && s.Segment == 0
		if !isSource || isInitialSnapshot(s) || s.Marks&(schema.MarkAtExit|schema.MarkUnreadable|schema.MarkUnsettled) != 0 {
			continue
		}
		owner := r.recent[uint64(s.Owner)%uint64(len(r.recent))]
		if owner == nil || owner.Seq != s.Owner || !owner.Send.isInLiveMemory() {
			continue
		}
		buffer, data := *owner.Send, r.payloadOffsets(owner.Send, s.Owner, schema.SideSend, func(other *schema.Snapshot) bool { return other == s })
		r.chooseFill(&buffer, data)
		isPending := owner.pinned || owner.batchCompletedBy != nil && owner.batchCompletedBy.Op == nil
		if isPending && !s.Has(schema.MarkLate) && !r.exposed.Overlaps(buffer.Bounds()) {
			// The application changed the buffer of a pending operation. That is an error, and the replay repeats it.
			buffer.Fill, buffer.Data = FillRecorded, data
			if data == nil {
				buffer.Fill = FillMadeUp
			}
		} else if r.pinned.Overlaps(buffer.Bounds()) {
			continue // a later operation owns the memory by now, and the change may be its result
		}
		if buffer.Fill != FillNone && s.Length > 0 {
			r.emitStores(nil, &Link{owner}, &buffer)
		}
	}
}

// emitStores emits an operation that makes the stores. The cause, if any, is the operation whose send buffer they
// change.
func (r *rank) emitStores(exposure *Exposure, cause *Link, stores ...*Buffer) {
	if len(stores) == 0 {
		return
	}
	op := r.newOp(nil)
	op.Stores, op.Exposure, op.Stream = stores, exposure, r.streamOf(r.call)
	if exposure != nil && exposure.mapped {
		for _, store := range stores {
			r.orderUse(exposure, store, storing)
		}
	}
	op.need(stores[0].Block)
	if cause != nil {
		op.Needs = append(op.Needs, cause)
	}
	r.emit(op)
}
