package reference

// This file models capture/recorder's window_snapshot.c, window_scan.c and changed_blocks.c: window snapshots.

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// windowPart is one rank's part of a window.
type windowPart struct {
	Buffer
	handle int64  // of the window, while it is defined
	seen   []byte // the contents at the last snapshot, with the guard bytes
	// digestOnly marks the blocks, by offset, for which a change was recorded only as a digest. No patch can follow
	// that.
	digestOnly map[int]bool
}

func (r *Rank) snapshotWindows() {
	j := r.job
	for _, w := range j.windows {
		x := w.parts[r.number]
		isFresh := r.open.event.Operation.Name == "shmem_malloc" && r.open.event.Handle == x.handle // reading it would commit its pages
		if x.handle != 0 && !isFresh && !j.Timing.chance(j.Timing.SnapshotLeftOut) {
			x.snapshot()
			x.history.observe(r.step(), x.bytes, r.mayLoad(x))
		}
	}
}

// mayLoad reports whether the standard requires the window to be up to date for its own rank at this point of the open
// call.
func (r *Rank) mayLoad(x *windowPart) bool {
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

func (x *windowPart) row(part schema.Part, start, end int) schema.Snapshot {
	return schema.Snapshot{Owner: x.allocation, Side: schema.SideExposed, Part: part, Offset: int64(start), Length: int64(end - start)}
}

func (x *windowPart) snapshot() {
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
		guardBytes := x.bytes[guard+start:][:guard]
		if r.job.keepsBytes() && !bytes.Equal(guardBytes, x.seen[guard+start:][:guard]) {
			s := x.row(schema.PartNearby, start, start+guard)
			s.Digest = schema.Digest(guardBytes, 0)
			r.record(s, guardBytes, true)
		}
	}
	copy(x.seen, x.bytes)
}

func (x *windowPart) writeBlocks(start, end int) {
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
			x.digestOnly[start] = true
			start += len(block)
		}
		s.Part, data = schema.PartChangedDigests, digests
	}
	x.rank.record(s, data, true)
	if x.rank.job.Evidence == Sketches {
		x.rank.recordSketch(sketched, sketches)
	}
}

// patch records only the changed words of a block, if the budget is low and they are few. It reports whether it did.
func (x *windowPart) patch(start, end int) bool {
	const longestGap, mostChanged = 72, schema.BlockSize / 4
	if x.rank.job.keepsBytes() || x.digestOnly[start] {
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
