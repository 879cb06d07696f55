package script

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// LargestFill is the most memory that is filled merely so that it holds something known.
const LargestFill = 64 << 20

// recorded returns where the bytes of each of a buffer's segments are, if the call's snapshots have all.
func (r *rank) recorded(buffer *Buffer, owner int64, side schema.Side, wanted func(*schema.Snapshot) bool) []int64 {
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

func isFirstSight(s *schema.Snapshot) bool {
	return s.Marks&(schema.MarkInitial|schema.MarkAtInit) != 0
}

// prepare decides what is stored into an operation's buffers. Owner is the Seq that its snapshots name.
func (r *rank) prepare(op *Op, owner int64) {
	const largestDestination = 1 << 16
	if op.Send != nil {
		r.fill(op.Send, r.recorded(op.Send, owner, schema.SideSend, isFirstSight))
		r.recent[uint64(owner)%uint64(len(r.recent))] = op
	}
	if op.Compare != nil {
		r.fill(op.Compare, r.recorded(op.Compare, owner, schema.SideCompare, isFirstSight))
	}
	// Recorded bytes can repeat, and a destination that has them already would hide their loss.
	if buffer := op.Recv; buffer != nil && op.Flags&schema.FlagInPlace == 0 && !buffer.ByValue {
		r.fill(buffer, r.recorded(buffer, owner, schema.SideRecv, isFirstSight))
		low, high := buffer.Bounds()
		isSymmetric := op.Operation.Layer == schema.LayerSHMEM && r.exposed.Overlaps(low, high)
		isNeedless := buffer.Fill == Invent && (high-low > largestDestination || !r.keepsBytes())
		if buffer.Shared || isSymmetric || isNeedless {
			buffer.Fill = Leave
		}
	}
}

func (r *rank) keepsBytes() bool {
	return r.process.Level == schema.LevelAuto || r.process.Level == schema.LevelFull
}

// fill chooses a content that changes nothing that another operation relies on.
func (r *rank) fill(buffer *Buffer, data []int64) {
	low, high := buffer.Bounds()
	pins := r.pinned.Overlapping(low, high)
	taken := slices.ContainsFunc(pins, func(pin Range) bool { return pin.invented })
	buffer.Shared = len(pins) > 0
	if r.exposed.Overlaps(low, high) {
		for _, exposure := range r.exposures {
			if exposure.Start < high && low < exposure.Start+exposure.Size {
				buffer.Shared = buffer.Shared || exposure.Usage.touches(low-exposure.Start, high-exposure.Start)
				taken = taken || exposure.isWritten(low, high)
			}
		}
	}
	buffer.Fill, buffer.Data = Leave, nil
	switch {
	case data != nil && !taken:
		buffer.Fill, buffer.Data = Recorded, data
	case data == nil && !buffer.Shared:
		buffer.Fill = Invent
	}
}

func (b *Buffer) isInLiveMemory() bool { return !b.ByValue && (b.Block == nil || !b.Block.dead) }

// storeChangedSources makes the stores that the program made into the sources of earlier operations.
// A library that reads a source too late shows only then.
func (r *rank) storeChangedSources() {
	for i := range r.call.Snapshots {
		s := &r.call.Snapshots[i]
		isSource := s.Side == schema.SideSend && s.Part == schema.PartPayload && s.Segment == 0
		if !isSource || isFirstSight(s) || s.Marks&(schema.MarkAtExit|schema.MarkUnreadable|schema.MarkUnsettled) != 0 {
			continue
		}
		owner := r.recent[uint64(s.Owner)%uint64(len(r.recent))]
		if owner == nil || owner.Seq != s.Owner || !owner.Send.isInLiveMemory() {
			continue
		}
		buffer, data := *owner.Send, r.recorded(owner.Send, s.Owner, schema.SideSend, func(other *schema.Snapshot) bool { return other == s })
		r.fill(&buffer, data)
		isPending := owner.pinned || owner.holder != nil && owner.holder.Op == nil
		if isPending && !s.Has(schema.MarkLate) && !r.exposed.Overlaps(buffer.Bounds()) {
			// The program broke the rules, and so must its replay.
			buffer.Fill, buffer.Data = Recorded, data
			if data == nil {
				buffer.Fill = Invent
			}
		} else if r.pinned.Overlaps(buffer.Bounds()) {
			continue // a later operation owns the memory by now, and the change may be its result
		}
		if buffer.Fill != Leave && s.Length > 0 {
			r.emitStores(nil, &Link{owner}, &buffer)
		}
	}
}

func (r *rank) emitStores(exposure *Exposure, cause *Link, stores ...*Buffer) {
	if len(stores) == 0 {
		return
	}
	op := r.newOp(nil)
	op.Stores, op.Exposure, op.Stream = stores, exposure, r.streamOf(r.call)
	if exposure != nil && exposure.mapped {
		for _, store := range stores {
			r.touch(exposure, store, storing)
		}
	}
	op.need(stores[0].Block)
	if cause != nil {
		op.Needs = append(op.Needs, cause)
	}
	r.emit(op)
}

// initialise gives exposed memory the content that snapshots start from: zeros. Without snapshots to say more,
// memory that is only copied gets a pattern, in which a misplaced byte shows.
func (r *rank) initialise(exposure *Exposure) {
	buffer := Raw(exposure.Start, exposure.Size, exposure.Block)
	buffer.Fill = Zero
	if !r.keepsBytes() && !exposure.Usage.Numeric {
		buffer.Fill = Invent
	}
	if exposure.Size > 0 && exposure.Size <= LargestFill {
		r.emitStores(exposure, nil, buffer)
	}
}

// storeAfterCreation initialises memory that a library allocated, unless a peer might have got there first.
func (r *rank) storeAfterCreation(op *Op) {
	e := op.Exposure
	switch {
	case e == nil || !e.Allocated || e.Made.Op != op:
	case op.Operation.Layer == schema.LayerSHMEM:
		r.initialiseSymmetric(op)
	case !e.Usage.early:
		r.initialise(e)
	}
}

// storeFromSnapshots takes what changed in exposed memory before the call for the target's stores, except
// where an operation may have written. With initial, the call's exit shows memory that it exposed.
func (r *rank) storeFromSnapshots(initial bool) {
	for i := range r.call.Snapshots {
		s := &r.call.Snapshots[i]
		if s.Side != schema.SideExposed || s.Has(schema.MarkAtExit) != initial || r.surveying {
			continue
		}
		if exposure := r.exposures[s.Owner]; exposure != nil && (!initial || exposure.Made.Op.Seq == r.call.Seq) {
			r.emitStores(exposure, nil, r.applySnapshot(exposure, s, !r.Cautious || !exposure.isWritten(exposure.Start, exposure.Start+exposure.Size))...)
		}
	}
}

// applyExitSnapshots takes in the snapshots at the call's exit, and forgets the writes that they must have seen.
func (r *rank) applyExitSnapshots(together bool) {
	c := r.call
	for i := range c.Snapshots {
		s := &c.Snapshots[i]
		switch exposure := r.exposures[s.Owner]; {
		case s.Side != schema.SideExposed || exposure == nil || !s.Has(schema.MarkAtExit):
		case s.Part == schema.PartCovered:
			exposure.accessesAtSnapshot = r.released
			exposure.forgetSeenWrites(s.Length == exposure.Size, c, c.End+r.process.ClockOffset, together)
		case !r.surveying:
			r.applySnapshot(exposure, s, false)
		}
	}
}

var zeros [schema.BlockSize]byte

// applySnapshot updates the shadow with a snapshot, and if asked returns the stores that explain the difference.
func (r *rank) applySnapshot(exposure *Exposure, s *schema.Snapshot, explain bool) (stores []*Buffer) {
	if s.Part == schema.PartPatch && exposure.shadow != nil {
		exposure.shadow[s.Offset-s.Offset%schema.BlockSize] = schema.NoData // its bytes are no longer in one place
	}
	hasBlocks := (s.Part == schema.PartChanged || s.Part == schema.PartChangedDigests) && s.Data != schema.NoData
	fits := s.Offset >= 0 && s.Offset%schema.BlockSize == 0 && s.Length <= exposure.Size-s.Offset
	if !hasBlocks || !fits || exposure.shadow == nil {
		return nil
	}
	for at := int64(0); at < s.Length && r.err == nil; at += schema.BlockSize {
		offset, length, data := s.Offset+at, min(schema.BlockSize, s.Length-at), s.Data+at
		earlier, seen := exposure.shadow[offset]
		if s.Part == schema.PartChangedDigests {
			data = schema.NoData
		}
		exposure.shadow[offset] = data
		if !explain || data == schema.NoData || earlier == schema.NoData {
			continue
		}
		before := zeros[:length]
		now, err := r.Payloads[r.index].Bytes(data, length)
		if seen && err == nil {
			before, err = r.Payloads[r.index].Bytes(earlier, length)
		}
		r.fail(err)
		if err == nil {
			stores = r.differences(stores, exposure, exposure.Start+offset, data, before, now)
		}
	}
	return stores
}

// mayStore reports whether a store into exposed memory would undo nothing that an operation may have written.
func (r *rank) mayStore(exposure *Exposure, low, high int64) bool {
	return !r.isTooLate(exposure, low, high) && !exposure.isWritten(low, high) && !r.pinned.Overlaps(low, high)
}

// differences appends a store for each range that changed, in units that no peer writes part of.
func (r *rank) differences(stores []*Buffer, exposure *Exposure, address, data int64, before, now []byte) []*Buffer {
	for at, grain := int64(0), exposure.Usage.grain; at < int64(len(now)); at += grain {
		end := min(at+grain, int64(len(now)))
		if bytes.Equal(before[at:end], now[at:end]) || !r.mayStore(exposure, address+at, address+end) {
			continue
		}
		if n := len(stores) - 1; n >= 0 && stores[n].Address+stores[n].Count == address+at && stores[n].Data[0]+stores[n].Count == data+at {
			stores[n].Count += end - at
			continue
		}
		store := Raw(address+at, end-at, exposure.Block)
		store.Fill, store.Data = Recorded, []int64{data + at}
		stores = append(stores, store)
	}
	return stores
}
