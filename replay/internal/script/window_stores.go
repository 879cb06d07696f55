package script

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/schema"
)

// initialise emits the first store into newly exposed memory. That is zeros, since a trace's snapshots are differences
// from zero. If the trace has no bytes and the memory holds no numbers, it is a pattern, in which misplaced bytes show.
func (r *rank) initialise(exposure *Exposure) {
	buffer := Raw(exposure.Start, exposure.Size, exposure.Block)
	buffer.Fill = FillZero
	if !r.keepsBytes() && !exposure.Usage.Numeric {
		buffer.Fill = FillMadeUp
	}
	if exposure.Size > 0 && exposure.Size <= LargestFill {
		r.emitStores(exposure, nil, buffer)
	}
}

// storeAfterCreation initialises exposed memory that the library allocated, unless that could overwrite a peer's early
// access.
func (r *rank) storeAfterCreation(op *Op) {
	e := op.Exposure
	switch {
	case e == nil || !e.Allocated || e.Made.Op != op:
	case op.IsIn(schema.LayerSHMEM):
		r.initialiseSymmetric(op)
	case !e.Usage.accessedEarly:
		r.initialise(e)
	}
}

// storeFromSnapshots reconstructs the application's stores into exposed memory, which a trace does not record:
//
//  1. The exposure's shadow holds the content of each block as of the previous snapshot.
//  2. A snapshot at a call's entry is compared with the shadow.
//  3. Each change becomes a store, unless an operation may have written those bytes; see mayStore.
//
// With initial, it uses the snapshot at the exit of the call that exposes the memory instead.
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

// applyExitSnapshots updates the shadows from the snapshots at the call's exit, and forgets the remote writes that
// those must include. Changes during a call are the library's, so they produce no stores.
func (r *rank) applyExitSnapshots(atBarrier bool) {
	c := r.call
	for i := range c.Snapshots {
		s := &c.Snapshots[i]
		switch exposure := r.exposures[s.Owner]; {
		case s.Side != schema.SideExposed || exposure == nil || !s.Has(schema.MarkAtExit):
		case s.Part == schema.PartCovered:
			exposure.accessesAtSnapshot = r.accessCount
			exposure.forgetSeenWrites(s.Length == exposure.Size, c, c.End+r.process.ClockOffset, atBarrier)
		case !r.surveying:
			r.applySnapshot(exposure, s, false)
		}
	}
}

var zeros [schema.BlockSize]byte

// applySnapshot updates an exposure's shadow from a snapshot. With wantsStores, it returns the stores that make the
// same changes.
func (r *rank) applySnapshot(exposure *Exposure, s *schema.Snapshot, wantsStores bool) (stores []*Buffer) {
	if s.Part == schema.PartPatch && exposure.shadow != nil {
		exposure.shadow[s.Offset-s.Offset%schema.BlockSize] = schema.NoData // the block's bytes are no longer contiguous in the payloads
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
		if !wantsStores || data == schema.NoData || earlier == schema.NoData {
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

// appendChanges appends a store for each range in which before and now differ. It compares in units of the exposure's
// granularity, so that a store never covers part of an element that a peer writes.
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
		store.Fill, store.Data = FillRecorded, []int64{data + at}
		stores = append(stores, store)
	}
	return stores
}
