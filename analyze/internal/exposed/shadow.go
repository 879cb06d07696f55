package exposed

import (
	"encoding/binary"
	"slices"
	"sort"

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
	blocks  map[int64][]content // by block number, oldest first; a block starts as zeros
	margins [2][]margin
}

// look is one reading of a region.
type look struct {
	at        order.Position
	call      model.Call
	atExit    bool
	due       bool // the standard says that completed writes are visible here
	contested bool
	unsettled bool   // the owner's own GPU work may have been writing
	covered   []span // nil if it covers everything
	changed   []int64
}

type span struct{ start, end int64 }

// content is what a block held from a look on.
type content struct {
	at     order.Position
	data   int64 // its bytes, or where its digest is if only that was kept
	digest bool
	// patches have changed those since, the latest first. They leave it with the digest sum.
	patches *patch
	sum     uint64
}

type margin struct {
	at       order.Position
	snapshot schema.Snapshot
}

func (r *Region) end() int64 { return r.start + r.size }

// Moment describes the entry or exit at which an owner looked.
type Moment struct {
	Call model.Call
	At   order.Position
	// Due is the window whose completed writes must be visible now, or nil.
	Due *Window
}

// observe adds one of a look's snapshots.
func (r *Region) observe(snapshot *schema.Snapshot, moment Moment) bool {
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
		r.looks = append(r.looks, look{at: moment.At, call: moment.Call, atExit: snapshot.Has(schema.MarkAtExit),
			due:       moment.Due == r.window || r.window.Discipline != Epochs,
			contested: snapshot.Has(schema.MarkContested), unsettled: snapshot.Has(schema.MarkUnsettled), covered: []span{}})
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
			version := content{at: moment.At, data: snapshot.Data + at - start}
			if snapshot.Part == schema.PartChangedDigests {
				version.data, version.digest = snapshot.Data+8*stride, true
			}
			number := at / schema.BlockSize
			r.blocks[number], current.changed = append(r.blocks[number], version), append(current.changed, number)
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
	return sort.Search(len(r.looks), func(i int) bool { return r.looks[i].at >= position })
}

func (r *Region) contentAt(number int64, position order.Position) *content {
	versions := r.blocks[number]
	if count := sort.Search(len(versions), func(i int) bool { return versions[i].at > position }); count > 0 {
		return &versions[count-1]
	}
	return nil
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
			r.compose(into[:count], within, version.data, version.patches)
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
		} else if version := r.contentAt(at/schema.BlockSize, position); version.patches != nil {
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
		for _, number := range old.changed {
			versions := r.blocks[number]
			for len(versions) > 1 && versions[1].at <= oldest {
				versions = versions[1:]
			}
			r.blocks[number] = versions
		}
	}
	r.looks = slices.Delete(r.looks, 0, dropped)
	for side := range r.margins {
		for len(r.margins[side]) > 1 && r.margins[side][1].at <= oldest {
			r.margins[side] = r.margins[side][1:]
		}
	}
}
