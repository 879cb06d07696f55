package exposed

import (
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Region is memory that a window exposes, with what its owner has seen of it.
type Region struct {
	start, size int64
	window      *Window
	owner       *model.Process
	born, died  order.Position

	looks   []look
	blocks  map[int64]*block // by number; a block starts as zeros
	margins [2][]margin

	// Searches start from what the last one found.
	lastLook  int
	lastBlock *block
}

// block is what one block has held, oldest first.
type block struct {
	number   int64
	versions []content
	last     int
}

// block returns the history of a block, or nil if it has never changed.
func (r *Region) block(number int64) *block {
	if r.lastBlock == nil || r.lastBlock.number != number {
		r.lastBlock = r.blocks[number]
	}
	return r.lastBlock
}

// changing is block for one that is to get a version.
func (r *Region) changing(number int64) *block {
	b := r.block(number)
	if b == nil {
		b = &block{number: number}
		r.blocks[number] = b
	}
	return b
}

// split returns the versions up to a position, and those after it. Nil has none.
func (b *block) split(position order.Position) (earlier, later []content) {
	if b == nil {
		return nil, nil
	}
	count := searchNear(&b.last, len(b.versions), func(i int) bool { return b.versions[i].at > position })
	return b.versions[:count], b.versions[count:]
}

// look is one reading of a region.
type look struct {
	at         order.Position
	call       model.Call
	atExit     bool
	due        bool // the standard says that completed writes are visible here
	contested  bool
	unsettled  bool   // the owner's own GPU work may have been writing
	insideCall bool   // the look before it covered everything, and no code of the program's has run since
	covered    []span // nil if it covers everything
	changed    []*block
}

type span struct{ start, end int64 }

// content is what a block held from a look on.
type content struct {
	at   order.Position
	data int64                   // its bytes, or where its digest is if only that was kept
	base *[schema.BlockSize]byte // in place of those, once patches have been folded into them
	// patches have changed it since. They leave it with the digest sum.
	patches         patches
	sum             uint64
	digest, patched bool
	// insideCall is set if it is sure that no code of the program's made the change.
	insideCall bool
	inherited  int32 // bytes of its patches that are the version before's
}

type margin struct {
	at       order.Position
	snapshot schema.Snapshot
}

func (r *Region) end() int64 { return r.start + r.size }

// Moment describes the entry or exit at which an owner looked.
type Moment struct {
	Call *model.Call
	At   order.Position
	// Due is the window whose completed writes must be visible now, or nil.
	Due *Window
}

// observe adds one of a look's snapshots.
func (r *Region) observe(snapshot *schema.Snapshot, moment *Moment) bool {
	if snapshot.Part == schema.PartNearby {
		side := min(max(snapshot.Offset, 0), 1)
		r.margins[side] = append(r.margins[side], margin{moment.At, *snapshot})
		return true
	}
	start, end := snapshot.Offset, snapshot.Offset+snapshot.Length
	placed := start%schema.BlockSize == 0
	if snapshot.Part == schema.PartPatch {
		placed = start < end && start/schema.BlockSize == (end-1)/schema.BlockSize
	}
	if start < 0 || end > r.size || !placed || snapshot.Part != schema.PartCovered && snapshot.Data == schema.NoData {
		return false
	}
	if last := len(r.looks) - 1; last < 0 || r.looks[last].at != moment.At {
		r.looks = slices.Grow(r.looks, 1)[:last+2]
		l := &r.looks[last+1]
		l.at, l.call, l.due = moment.At, *moment.Call, moment.Due == r.window || r.window.Discipline != Epochs
		l.atExit, l.contested, l.unsettled = snapshot.Has(schema.MarkAtExit), snapshot.Has(schema.MarkContested), snapshot.Has(schema.MarkUnsettled)
		l.covered, l.changed = []span{}, l.changed[:0]
		l.insideCall = last >= 0 && r.looks[last].covered == nil && r.looks[last].sameCall(l.at) && !l.contested
	}
	current := &r.looks[len(r.looks)-1]
	switch {
	case snapshot.Part == schema.PartCovered && snapshot.Length == r.size:
		current.covered = nil
	case snapshot.Part == schema.PartCovered:
		current.covered = append(current.covered, span{r.start + start, r.start + end})
	case snapshot.Part == schema.PartPatch:
		r.patch(snapshot, current)
	default:
		for at, stride := start, int64(0); at < end; at, stride = at+schema.BlockSize, stride+1 {
			version := content{at: moment.At, data: snapshot.Data + at - start, insideCall: current.insideCall}
			if snapshot.Part == schema.PartChangedDigests {
				version.data, version.digest = snapshot.Data+8*stride, true
			}
			b := r.changing(at / schema.BlockSize)
			b.versions, current.changed = append(b.versions, version), append(current.changed, b)
		}
	}
	return true
}

func (l *look) covers(start, end int64) bool {
	for advanced := true; l.covered != nil && start < end; {
		if !advanced {
			return false
		}
		advanced = false
		for _, covered := range l.covered {
			if covered.start <= start && start < covered.end {
				start, advanced = covered.end, true
			}
		}
	}
	return true
}

// after returns the index of the first look at or after a position.
func (r *Region) after(position order.Position) int {
	return searchNear(&r.lastLook, len(r.looks), func(i int) bool { return r.looks[i].at >= position })
}

func (r *Region) contentAt(number int64, position order.Position) *content {
	return r.block(number).contentAt(position)
}

func (b *block) contentAt(position order.Position) *content {
	if earlier, _ := b.split(position); len(earlier) > 0 {
		return &earlier[len(earlier)-1]
	}
	return nil
}

// blocksOf returns the numbers of the first and last blocks that hold some bytes.
func (r *Region) blocksOf(bytes span) (first, last int64) {
	return (bytes.start - r.start) / schema.BlockSize, (bytes.end - 1 - r.start) / schema.BlockSize
}

// nextChange returns the first position after the given one at which a block of some bytes changed, or Never.
func (r *Region) nextChange(of span, after order.Position) order.Position {
	next := order.Never
	for number, last := r.blocksOf(of); number <= last; number++ {
		if _, later := r.block(number).split(after); len(later) > 0 {
			next = min(next, later[0].at)
		}
	}
	return next
}

// changedInsideCalls reports whether the owner cannot have made any change to the blocks of some bytes in (from, until].
func (r *Region) changedInsideCalls(of span, from, until order.Position) bool {
	for number, last := r.blocksOf(of); number <= last; number++ {
		_, later := r.block(number).split(from)
		for i := 0; i < len(later) && later[i].at <= until; i++ {
			if !later[i].insideCall || i == storesTried {
				return false
			}
		}
	}
	return true
}

// read fills a buffer with what the region held from an address on. It returns false if those
// bytes were not kept.
func (r *Region) read(into []byte, address int64, position order.Position) bool {
	for offset := address - r.start; len(into) > 0; {
		within := offset % schema.BlockSize
		count := min(int64(len(into)), schema.BlockSize-within)
		switch version := r.contentAt(offset/schema.BlockSize, position); {
		case version == nil:
			clear(into[:count])
		case version.digest:
			return false
		default:
			r.compose(into[:count], within, version)
		}
		into, offset = into[count:], offset+count
	}
	return true
}

// byteAt is like read for one byte, which may lie in a margin.
func (r *Region) byteAt(address int64, l *look) (value byte, known bool) {
	if r.start <= address && address < r.end() {
		var one [1]byte
		known = l.covers(address, address+1) && r.read(one[:], address, l.at)
		return one[0], known
	}
	for _, version := range slices.Backward(r.margins[min(max(address-r.start, 0), 1)]) {
		if offset := address - r.start - version.snapshot.Offset; version.at <= l.at {
			if offset < 0 || offset >= version.snapshot.Length || version.snapshot.Data == schema.NoData {
				return 0, false
			}
			data := r.owner.Read(version.snapshot.Data+offset, 1)
			return append(data, 0)[0], data != nil
		}
	}
	return 0, false
}

// digest returns that of whole blocks of the region, from an offset on.
func (r *Region) digest(offset, length int64, position order.Position) (digest uint64) {
	block := make([]byte, schema.BlockSize)
	for at := offset; at < offset+length; at += schema.BlockSize {
		block = block[:min(schema.BlockSize, r.size-at)]
		if r.read(block, r.start+at, position) {
			digest += schema.Digest(block, at)
		} else if version := r.contentAt(at/schema.BlockSize, position); version.patched {
			digest += version.sum
		} else if stored := r.owner.Read(version.data, 8); stored != nil {
			digest += binary.LittleEndian.Uint64(stored)
		}
	}
	return digest
}

// forget drops the history before a position, keeping what each block held there.
func (r *Region) forget(before order.Position) {
	dropped := max(r.after(before)-2, 0)
	if dropped == 0 {
		return
	}
	oldest := r.looks[dropped].at
	for _, old := range r.looks[:dropped+1] {
		for _, b := range old.changed {
			if len(b.versions) > 1 && b.versions[1].at <= oldest {
				earlier, _ := b.split(oldest)
				b.versions = slices.Delete(b.versions, 0, len(earlier)-1)
			}
		}
	}
	// The dropped ones go past the end, where later looks use their short lists again.
	const shortList = 16
	for i := range r.looks[:dropped] {
		if cap(r.looks[i].changed) > shortList {
			r.looks[i].changed = nil
		}
	}
	for i := range len(r.looks) - dropped {
		r.looks[i], r.looks[i+dropped] = r.looks[i+dropped], r.looks[i]
	}
	r.looks = r.looks[:len(r.looks)-dropped]
	for side := range r.margins {
		for len(r.margins[side]) > 1 && r.margins[side][1].at <= oldest {
			r.margins[side] = r.margins[side][1:]
		}
	}
}
