package reference

// This file models capture/recorder's window_snapshot.c, window_scan.c and changed_blocks.c: window snapshots.

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// exposed is one rank's part of a window.
type exposed struct {
	Buffer
	handle int64  // of the window, while it is defined
	seen   []byte // with its guard bytes, at the last snapshot
	// forgotten marks the blocks that last changed with only a digest kept, so that no patch can follow.
	forgotten map[int]bool
}

func (r *Rank) snapshotWindows() {
	j := r.job
	for _, w := range j.windows {
		x := w.parts[r.number]
		isFresh := r.open.event.Operation.Name == "shmem_malloc" && r.open.event.Handle == x.handle // reading would commit it
		if x.handle != 0 && !isFresh && !j.Timing.chance(j.Timing.SnapshotLeftOut) {
			x.snapshot()
			x.past.observe(r.step(), x.bytes, r.mayLoad(x))
		}
	}
}

// mayLoad reports whether the standard has the window up to date for its own rank at this point of the open call.
func (r *Rank) mayLoad(x *exposed) bool {
	e := &r.open.event
	if r.job.layer != schema.LayerMPI {
		return true
	}
	if !r.atExit || e.Object != x.handle {
		return false
	}
	switch e.Operation.Variant {
	case schema.VariantFence, schema.VariantWait, schema.VariantSync:
		return true
	case schema.VariantLock:
		return e.Peer == schema.Any || e.Peer == int64(r.number)
	}
	return e.Operation.Kind == schema.KindFreeWindow
}

func (x *exposed) row(part schema.Part, start, end int) schema.Snapshot {
	return schema.Snapshot{Owner: x.allocation, Side: schema.SideExposed, Part: part, Offset: int64(start), Length: int64(end - start)}
}

func (x *exposed) snapshot() {
	r := x.rank
	before, now := x.seen[guard:], x.bytes[guard:]
	run := 0 // where the changed blocks that are yet to be written begin
	for start := 0; start < x.size; start += schema.BlockSize {
		end := min(start+schema.BlockSize, x.size)
		unchanged := bytes.Equal(before[start:end], now[start:end])
		if unchanged || x.patch(start, end) {
			x.writeBlocks(run, start)
			run = end
		}
	}
	x.writeBlocks(run, x.size)
	r.record(x.row(schema.PartCovered, 0, x.size), nil, false)
	for _, start := range [...]int{-guard, x.size} {
		margin := x.bytes[guard+start:][:guard]
		if r.job.keepsBytes() && !bytes.Equal(margin, x.seen[guard+start:][:guard]) {
			s := x.row(schema.PartNearby, start, start+guard)
			s.Digest = schema.Digest(margin, 0)
			r.record(s, margin, true)
		}
	}
	copy(x.seen, x.bytes)
}

func (x *exposed) writeBlocks(start, end int) {
	if start == end {
		return
	}
	data := x.bytes[guard+start : guard+end]
	s := x.row(schema.PartChanged, start, end)
	s.Digest = schema.Digest(data, s.Offset)
	sketched, sketches := x.row(schema.PartBlockSketches, start, end), []byte(nil)
	if !x.rank.job.keepsBytesOfWindows() {
		var digests []byte
		for block := range slices.Chunk(data, schema.BlockSize) {
			digests = binary.LittleEndian.AppendUint64(digests, schema.Digest(block, int64(start)))
			sketches = append(sketches, sketch.BlockOf(block, x.seen[guard+start:][:len(block)])...)
			x.forgotten[start] = true
			start += len(block)
		}
		s.Part, data = schema.PartChangedDigests, digests
	}
	x.rank.record(s, data, true)
	if x.rank.job.Evidence == Sketches {
		x.rank.recordSketch(sketched, sketches)
	}
}

// patch writes only the words of a block that changed, if the budget is low and they are few.
func (x *exposed) patch(start, end int) bool {
	const longestGap, mostChanged = 72, schema.BlockSize / 4
	if x.rank.job.keepsBytes() || x.forgotten[start] {
		return false
	}
	before, now := x.seen[guard:], x.bytes[guard:]
	var runs [][2]int
	changed := 0
	for at := start; at < end; at += word {
		if bytes.Equal(before[at:at+word], now[at:at+word]) {
			continue
		}
		if len(runs) == 0 || at-runs[len(runs)-1][1] > longestGap {
			runs = append(runs, [2]int{at})
		}
		runs[len(runs)-1][1] = at + word
		changed += word
	}
	if changed > mostChanged {
		return false
	}
	for _, run := range runs {
		s := x.row(schema.PartPatch, run[0], run[1])
		s.Digest = schema.Digest(now[start:end], int64(start))
		x.rank.record(s, now[run[0]:run[1]], true)
	}
	return true
}
