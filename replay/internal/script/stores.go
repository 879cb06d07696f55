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
		if s.Owner != owner || s.Side != side || s.Part != schema.PartPayload || s.Data == schema.NoData ||
			s.Segment >= buffer.Repeat || s.Length != buffer.At(s.Segment).Size() || !wanted(s) {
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
		if buffer.Shared || op.Operation.Layer == schema.LayerSHMEM && len(r.exposed.Overlapping(low, high)) > 0 || buffer.Fill == Invent && (high-low > largestDestination || !r.keepsBytes()) {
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
	if len(r.exposed.Overlapping(low, high)) > 0 {
		for _, exposure := range r.exposures {
			if exposure.Start < high && low < exposure.Start+exposure.Size {
				buffer.Shared = buffer.Shared || exposure.Usage.touches(low-exposure.Start, high-exposure.Start)
				taken = taken || exposure.isWritten(low, high)
			}
		}
	}
	switch buffer.Fill, buffer.Data = Leave, nil; {
	case data != nil && !taken:
		buffer.Fill, buffer.Data = Recorded, data
	case data == nil && !buffer.Shared:
		buffer.Fill = Invent
	}
}

// storeChangedSources makes the stores that the program made into the sources of earlier operations.
// A library that reads a source too late shows only then.
func (r *rank) storeChangedSources() {
	for i := range r.call.Snapshots {
		s := &r.call.Snapshots[i]
		if s.Side != schema.SideSend || s.Part != schema.PartPayload || isFirstSight(s) || s.Segment != 0 ||
			s.Marks&(schema.MarkAtExit|schema.MarkUnreadable|schema.MarkUnsettled) != 0 {
			continue
		}
		owner := r.recent[uint64(s.Owner)%uint64(len(r.recent))]
		if owner == nil || owner.Seq != s.Owner || owner.Send.ByValue || owner.Send.Block != nil && owner.Send.Block.dead {
			continue
		}
		buffer, data := *owner.Send, r.recorded(owner.Send, s.Owner, schema.SideSend, func(other *schema.Snapshot) bool { return other == s })
		if r.fill(&buffer, data); (owner.pinned || owner.holder != nil && owner.holder.Op == nil) && !s.Has(schema.MarkLate) && len(r.exposed.Overlapping(buffer.Bounds())) == 0 {
			// The program broke the rules, and so must its replay.
			if buffer.Fill, buffer.Data = Recorded, data; data == nil {
				buffer.Fill = Invent
			}
		} else if len(r.pinned.Overlapping(buffer.Bounds())) > 0 {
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
	if op.need(stores[0].Block); cause != nil {
		op.Needs = append(op.Needs, cause)
	}
	r.emit(op)
}

// blank gives exposed memory the content that looks start from: zeros. Without looks to say more,
// memory that is only copied gets a pattern, in which a misplaced byte shows.
func (r *rank) blank(exposure *Exposure) {
	buffer := Raw(exposure.Start, exposure.Size, exposure.Block)
	if buffer.Fill = Zero; !r.keepsBytes() && !exposure.Usage.Numeric {
		buffer.Fill = Invent
	}
	if exposure.Size > 0 && exposure.Size <= LargestFill {
		r.emitStores(exposure, nil, buffer)
	}
}

// storeAfterCreation blanks memory that a library allocated, unless a peer might have got there first.
func (r *rank) storeAfterCreation(op *Op) {
	e := op.Exposure
	switch {
	case e == nil || !e.Allocated || e.Made.Op != op:
	case op.Operation.Layer == schema.LayerSHMEM:
		r.blankSymmetric(op)
	case !e.Usage.early:
		r.blank(e)
	}
}

// storeFromLooks takes what changed in exposed memory before the call for the owner's stores, except
// where an operation may have written. With initial, the call's exit shows memory that it exposed.
func (r *rank) storeFromLooks(initial bool) {
	for i := range r.call.Snapshots {
		s := &r.call.Snapshots[i]
		if s.Side != schema.SideExposed || s.Has(schema.MarkAtExit) != initial || r.surveying {
			continue
		}
		if exposure := r.exposures[s.Owner]; exposure != nil && (!initial || exposure.Made.Op.Seq == r.call.Seq) {
			r.emitStores(exposure, nil, r.absorb(exposure, s, !r.Cautious || !exposure.isWritten(exposure.Start, exposure.Start+exposure.Size))...)
		}
	}
}

// endLooks takes in the looks at the call's exit, and forgets the writes that they must have seen.
func (r *rank) endLooks(together bool) {
	c := r.call
	for i := range c.Snapshots {
		s := &c.Snapshots[i]
		exposure := r.exposures[s.Owner]
		if s.Side != schema.SideExposed || exposure == nil {
			continue
		}
		if s.Has(schema.MarkAtExit) && !r.surveying {
			r.absorb(exposure, s, false)
		}
	}
	for i := range c.Snapshots {
		s := &c.Snapshots[i]
		if exposure := r.exposures[s.Owner]; exposure != nil && s.Side == schema.SideExposed && s.Part == schema.PartCovered && s.Has(schema.MarkAtExit) {
			exposure.looked = r.released
			exposure.land(s.Length == exposure.Size, c, c.End+r.process.ClockOffset, together)
		}
	}
}

var zeros [schema.BlockSize]byte

// absorb updates the shadow with a look, and if asked returns the stores that explain the difference.
func (r *rank) absorb(exposure *Exposure, s *schema.Snapshot, explain bool) (stores []*Buffer) {
	if s.Part == schema.PartPatch && exposure.shadow != nil {
		exposure.shadow[s.Offset-s.Offset%schema.BlockSize] = schema.NoData // its bytes are no longer in one place
	}
	if s.Part != schema.PartChanged && s.Part != schema.PartChangedDigests || s.Data == schema.NoData ||
		exposure.shadow == nil || s.Offset < 0 || s.Offset%schema.BlockSize != 0 || s.Length > exposure.Size-s.Offset {
		return nil
	}
	for at := int64(0); at < s.Length && r.err == nil; at += schema.BlockSize {
		offset, length, data := s.Offset+at, min(schema.BlockSize, s.Length-at), s.Data+at
		earlier, seen := exposure.shadow[offset]
		if s.Part == schema.PartChangedDigests {
			data = schema.NoData
		}
		if exposure.shadow[offset] = data; !explain || data == schema.NoData || earlier == schema.NoData {
			continue
		}
		before := zeros[:length]
		now, err := r.Payloads[r.index].Bytes(data, length)
		if seen && err == nil {
			before, err = r.Payloads[r.index].Bytes(earlier, length)
		}
		if r.fail(err); err == nil {
			stores = r.differences(stores, exposure, exposure.Start+offset, data, before, now)
		}
	}
	return stores
}

// differences appends a store for each stretch that changed, in units that no peer writes part of.
func (r *rank) differences(stores []*Buffer, exposure *Exposure, address, data int64, before, now []byte) []*Buffer {
	for at, grain := int64(0), exposure.Usage.grain; at < int64(len(now)); at += grain {
		end := min(at+grain, int64(len(now)))
		if bytes.Equal(before[at:end], now[at:end]) || r.isTooLate(exposure, address+at, address+end) || exposure.isWritten(address+at, address+end) || len(r.pinned.Overlapping(address+at, address+end)) > 0 {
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
