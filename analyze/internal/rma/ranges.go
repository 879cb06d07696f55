package rma

import (
	"cmp"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// MaxRuns is the most contiguous runs that are listed for an access. One with more counts as covering everything
// between its ends.
const MaxRuns = 1 << 22

// Range is the bytes that exactly one set of accesses touches. The bytes need not be adjacent.
type Range struct {
	Pieces  []shadow.Piece // by address
	Size    int64
	Members []Member // in the order of the log

	footprints []*footprint
	offsets    [][]int64 // for each footprint, as in Member.Offsets
	isReady    bool      // some member other than a local buffer is Ready
	writers    *writers
}

// inlineRange holds a Range and its slices in one allocation, for the usual case of one piece and one access.
type inlineRange struct {
	Range
	piece     [1]shadow.Piece
	member    [1]Member
	footprint [1]*footprint
	offsets   [1][]int64
	offset    [1]int64
}

// Member is an access's part in a range.
type Member struct {
	*Access
	// Offsets has where each piece starts among the access's packed bytes.
	Offsets []int64
}

// footprint is a set of bytes with all the accesses that have that layout, so that repeated accesses are swept only
// once.
type footprint struct {
	accesses []*Access
	only     [1]*Access // backs accesses while there is only one
	// hash identifies the footprint, and the sum of hashes identifies a set of footprints.
	hash uint64
	runs int
	// isApproximate is set if the runs could not be listed, so that a single run spans them all.
	isApproximate bool
}

// cursor is one contiguous run of a footprint, as the sweep in rangesOf sees it.
type cursor struct {
	*footprint
	datatype.Run
}

// footprintKey is equal for dense layouts with the same bounds, since ranks define their types separately.
type footprintKey struct {
	op.Segment
	carried *Carried
}

func keyOf(a *Access) footprintKey {
	if a.Carried == nil && a.Layout.IsDense() {
		return footprintKey{Segment: op.Segment{Address: a.Bounds.Start, Count: a.Bounds.Size()}}
	}
	return footprintKey{a.Layout, a.Carried}
}

// cursorsOf groups accesses by footprint, and returns the runs of all footprints, sorted by address.
func cursorsOf(accesses []*Access) (cursors []cursor) {
	footprints := map[footprintKey]*footprint{}
	cursors = make([]cursor, 0, len(accesses))
	var runs []datatype.Run
	for _, a := range accesses {
		key := keyOf(a)
		f := footprints[key]
		if f == nil {
			var exact bool
			runs, exact = a.runs(runs[:0])
			f = &footprint{hash: schema.Fold(1, int64(len(footprints)), 0), runs: len(runs), isApproximate: !exact}
			f.accesses, footprints[key] = f.only[:0], f
			for _, run := range runs {
				cursors = append(cursors, cursor{f, run})
			}
		}
		if f.isApproximate {
			a.MarkUnknown(op.TooManyPieces)
		}
		f.accesses = append(f.accesses, a)
	}
	cursors = separatePadding(cursors)
	slices.SortFunc(cursors, func(a, b cursor) int { return cmp.Compare(a.Address, b.Address) })
	return cursors
}

// runs returns an access's contiguous runs, sorted by address, reusing room. If they are too many or overlap, it
// returns one run that spans them, and exact is false.
func (a *Access) runs(room []datatype.Run) (runs []datatype.Run, exact bool) {
	if a.Carried != nil {
		return append(room, a.Carried.runs...), true
	}
	runs, exact = a.Layout.Type.RunsInto(room, a.Layout.Address, a.Layout.Count, MaxRuns)
	slices.SortFunc(runs, func(a, b datatype.Run) int { return cmp.Compare(a.Address, b.Address) })
	for i := 1; exact && i < len(runs); i++ {
		exact = runs[i-1].End() <= runs[i].Address
	}
	if !exact {
		return append(room, datatype.Run{Address: a.Bounds.Start, Length: a.Bounds.Size()}), false
	}
	return runs, true
}

// separatePadding removes the padding of x87 long doubles from the runs if their slots are not all aligned alike, since
// one access's padding is then another's data.
func separatePadding(runs []cursor) []cursor {
	first := slices.IndexFunc(runs, func(c cursor) bool { return c.Extended })
	if !slices.ContainsFunc(runs, func(c cursor) bool { return c.Extended && (c.Address-runs[first].Address)%datatype.X87Slot != 0 }) {
		return runs
	}
	var data []cursor
	for _, c := range runs {
		if !c.Extended {
			data = append(data, c)
		}
		for at := int64(0); c.Extended && at < c.Length; at += datatype.X87Slot {
			data = append(data, cursor{c.footprint, datatype.Run{Address: c.Address + at, Length: datatype.X87Bytes, Packed: c.Packed + at}})
		}
	}
	return data
}

// rangesOf cuts the accessed memory into ranges, sorted by their first access. It sweeps over the runs in order of
// address and ends a piece wherever a run begins or ends. Pieces that the same footprints cover form one range.
func rangesOf(accesses []*Access) (ranges []*Range) {
	bySet := map[uint64]*Range{}
	var active []cursor
	for waiting, at := cursorsOf(accesses), int64(0); len(waiting)+len(active) > 0; {
		if len(active) == 0 {
			at = waiting[0].Address
		}
		for len(waiting) > 0 && waiting[0].Address == at {
			place, _ := slices.BinarySearchFunc(active, waiting[0].hash, func(c cursor, hash uint64) int { return cmp.Compare(c.hash, hash) })
			active, waiting = slices.Insert(active, place, waiting[0]), waiting[1:]
		}
		end, set := active[0].End(), uint64(0)
		for _, c := range active {
			end, set = min(end, c.End()), set+c.hash
		}
		if len(waiting) > 0 {
			end = min(end, waiting[0].Address)
		}
		r := bySet[set]
		if r == nil {
			r = newRange(active)
			ranges = append(ranges, r)
			// A footprint that lies wholly in this piece cannot recur, so the set need not be remembered.
			if isAllOfIt := active[0].runs == 1 && end-at == active[0].Length; !isAllOfIt {
				bySet[set] = r
			}
		}
		r.extend(op.Span{Start: at, End: end}, active)
		at, active = end, slices.DeleteFunc(active, func(c cursor) bool { return c.End() == end })
	}
	return byFirstAccess(ranges)
}

// byFirstAccess fills in the ranges' Members, and sorts the ranges by their first member. Ties stay in order of
// address.
func byFirstAccess(ranges []*Range) []*Range {
	// Sorting numbers is many times faster than following each range to its access for every comparison.
	const placeBits = 32
	keys, least := make([]int, len(ranges)), math.MaxInt
	for i, r := range ranges {
		r.listMembers()
		keys[i] = r.Members[0].number
		least = min(least, keys[i])
	}
	for i := range keys {
		keys[i] = (keys[i]-least)<<placeBits | i
	}
	slices.Sort(keys)
	sorted := make([]*Range, len(ranges))
	for i, key := range keys {
		sorted[i] = ranges[key&(1<<placeBits-1)]
	}
	return sorted
}

func newRange(active []cursor) *Range {
	room := &inlineRange{}
	r := &room.Range
	r.Pieces = room.piece[:0]
	r.Members = room.member[:0]
	r.footprints = room.footprint[:0]
	r.offsets = room.offsets[:0]
	for _, c := range active {
		r.footprints, r.offsets = append(r.footprints, c.footprint), append(r.offsets, nil)
	}
	r.offsets[0] = room.offset[:0]
	return r
}

// extend adds a piece, which the active runs cover.
func (r *Range) extend(bytes op.Span, active []cursor) {
	slot := int64(-1)
	for i, c := range active {
		r.offsets[i] = append(r.offsets[i], c.Packed+bytes.Start-c.Address)
		if c.Extended {
			slot = c.Address
		}
	}
	r.Pieces, r.Size = append(r.Pieces, shadow.Piece{Span: bytes, Slot: slot}), r.Size+bytes.Size()
}

func (r *Range) listMembers() {
	for i, f := range r.footprints {
		r.Members = slices.Grow(r.Members, len(f.accesses))
		for _, a := range f.accesses {
			r.Members, r.isReady = append(r.Members, Member{a, r.offsets[i]}), r.isReady || a.Ready && !a.Is(op.OwnBuffer)
		}
	}
	if len(r.footprints) > 1 {
		slices.SortFunc(r.Members, func(a, b Member) int { return cmp.Compare(a.number, b.number) })
	}
}

// Gather picks the range's bytes out of a member's packed bytes. It returns nil if those are missing.
func (r *Range) Gather(m Member, packed []byte) []byte {
	if packed == nil || m.Carried == nil && int64(len(packed)) < m.Layout.Size() {
		return nil
	}
	if len(r.Pieces) == 1 && r.Pieces[0].Slot < 0 {
		return packed[m.Offsets[0] : m.Offsets[0]+r.Size]
	}
	gathered := make([]byte, 0, r.Size)
	for i, piece := range r.Pieces {
		gathered = append(gathered, packed[m.Offsets[i]:m.Offsets[i]+piece.Size()]...)
	}
	return shadow.ClearPadding(r.Pieces, gathered)
}

// PackedOffset converts an offset in the range to an offset in a member's packed bytes.
func (r *Range) PackedOffset(m Member, offset int64) int64 {
	i := 0
	for ; i < len(r.Pieces)-1 && offset >= r.Pieces[i].Size(); i++ {
		offset -= r.Pieces[i].Size()
	}
	return m.Offsets[i] + offset
}

// Scatter returns a copy of a member's packed bytes with the range's part replaced.
func (r *Range) Scatter(m Member, packed, gathered []byte) []byte {
	packed = slices.Clone(packed)
	r.scatterInto(packed, m, gathered)
	return packed
}

func (r *Range) scatterInto(packed []byte, m Member, gathered []byte) {
	for i, piece := range r.Pieces {
		gathered = gathered[copy(packed[m.Offsets[i]:m.Offsets[i]+piece.Size()], gathered):]
	}
}

// HoldsElements reports whether the range's bytes are whole elements of a member's, in order.
func (r *Range) HoldsElements(m Member) bool {
	element, filled := m.Element(), int64(0)
	if element == nil {
		return false
	}
	for i, piece := range r.Pieces {
		// A piece that begins inside an element must continue the previous piece's element, and no other.
		beginsElement := filled%element.Size == 0 && m.Offsets[i]%element.Size == 0
		continuesElement := i > 0 && m.Offsets[i] == m.Offsets[i-1]+r.Pieces[i-1].Size()
		if !beginsElement && !continuesElement {
			return false
		}
		filled += piece.Size()
	}
	return filled%element.Size == 0
}
