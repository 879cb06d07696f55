package script

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/schema"
)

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
	case !e.Usage.accessedEarly:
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
			r.emitStores(exposure, nil, r.applySnapshot(exposure, s, !r.SkipsStoresDuringWrites || !exposure.isWritten(exposure.Start, exposure.Start+exposure.Size))...)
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
			exposure.accessesAtSnapshot = r.accessCount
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
			stores = r.appendChanges(stores, exposure, exposure.Start+offset, data, before, now)
		}
	}
	return stores
}

// mayStore reports whether a store into exposed memory would undo nothing that an operation may have written.
func (r *rank) mayStore(exposure *Exposure, low, high int64) bool {
	return !r.mayUndoReply(exposure, low, high) && !exposure.isWritten(low, high) && !r.pinned.Overlaps(low, high)
}

// appendChanges appends a store for each range that changed, in units that no peer writes part of.
func (r *rank) appendChanges(stores []*Buffer, exposure *Exposure, address, data int64, before, now []byte) []*Buffer {
	for at, granularity := int64(0), exposure.Usage.granularity; at < int64(len(now)); at += granularity {
		end := min(at+granularity, int64(len(now)))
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
