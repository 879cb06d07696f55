package exposed

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
)

// A datatype of more runs than this counts as covering all that lies between its ends.
const maxRuns = 1 << 22

// strand is the bytes that exactly one set of accesses touches.
type strand struct {
	pieces  []piece // by address
	size    int64
	members []member // in the order of the log
	shapes  []*shape
	offsets [][]int64 // for each shape, where each piece starts among its packed bytes
	first   int       // the number of its earliest access
	due     bool      // as one of its shapes is
}

type piece struct {
	span
	slot int64 // where an x87 slot starts, at or before the piece; or -1
}

// member is an access's part in a strand.
type member struct {
	*Access
	offsets []int64
}

// shape is a footprint that accesses share.
type shape struct {
	accesses []*Access
	runs     []datatype.Run
	hash     uint64
	first    int  // the number of its earliest access
	due      bool // one of them is to get its verdict
}

// shapesOf groups accesses by footprint, so that repeats cost no more to cut than one.
func (room *scratch) shapesOf(accesses []*Access) []*shape {
	shapes, seed := room.lists.take(len(accesses))[:0], maphash.MakeSeed()
	room.byLayout = emptied(room.byLayout, len(accesses))
	var last *shape
	var lastKey model.Segment
	for _, access := range accesses {
		key := access.layout
		if key.Type.Dense(key.Count) { // ranks define their types separately
			low, high := key.Bounds()
			key = model.Segment{Address: low, Count: high - low}
		}
		s := last
		if key != lastKey {
			s = room.byLayout[key]
		}
		if s == nil {
			s = &room.shapes.take(1)[0]
			s.first, s.accesses, s.runs, s.hash = access.number, room.accesses.take(1)[:0], room.runsOf(access), maphash.Comparable(seed, len(shapes))
			room.byLayout[key], shapes = s, append(shapes, s)
		}
		if last, lastKey = s, key; len(s.runs) == 1 && s.runs[0].Length != access.layout.Size() {
			access.Spoil(model.TooIntricate)
		}
		s.accesses, s.due = append(s.accesses, access), s.due || access.due()
	}
	return shapes
}

// runsOf returns an access's runs by address, or one that spans it if they are too many or overlap.
func (room *scratch) runsOf(access *Access) []datatype.Run {
	runs, complete := access.layout.Type.RunsInto(room.runs.take(1)[:0], access.layout.Address, access.layout.Count, maxRuns)
	slices.SortFunc(runs, func(a, b datatype.Run) int { return cmp.Compare(a.Address, b.Address) })
	for i := 1; complete && i < len(runs); i++ {
		complete = runs[i-1].End() <= runs[i].Address
	}
	if !complete {
		low, high := access.bounds.start, access.bounds.end
		access.Spoil(model.TooIntricate)
		return []datatype.Run{{Address: low, Length: high - low}}
	}
	return runs
}

// cursor is a shape's run that the sweep is in or is coming to.
type cursor struct {
	*shape
	datatype.Run
}

// cutIntoStrands sweeps over the runs in order of address.
func (room *scratch) cutIntoStrands(accesses []*Access) []*strand {
	if len(accesses) == 0 {
		return nil
	}
	room.cursors = room.cursors[:0]
	for _, s := range room.shapesOf(accesses) {
		for _, run := range s.runs {
			room.cursors = append(room.cursors, cursor{s, run})
		}
	}
	waiting, active := separatePadding(room.cursors), make([]cursor, 0, 4)
	slices.SortFunc(waiting, func(a, b cursor) int { return cmp.Compare(a.Address, b.Address) })
	var strands []*strand
	room.bySet = emptied(room.bySet, len(accesses))
	for at := int64(0); len(waiting)+len(active) > 0; {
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
		// A lone shape of one run, met whole, has no other piece to be joined with.
		var s *strand
		whole := len(active) == 1 && len(active[0].runs) == 1 && end-at == active[0].runs[0].Length
		if !whole {
			s = room.bySet[set]
		}
		if s == nil {
			if s = room.newStrand(active); !whole {
				room.bySet[set] = s
			}
			strands = append(strands, s)
		}
		s.extend(span{at, end}, active)
		at, active = end, slices.DeleteFunc(active, func(c cursor) bool { return c.End() == end })
	}
	for _, s := range strands {
		s.listMembers(&room.members)
	}
	return strands
}

// separatePadding leaves the padding of x87 numbers out of the runs if their slots are not all
// aligned alike, since one's padding is then another's data.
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
			data = append(data, cursor{c.shape, datatype.Run{Address: c.Address + at, Length: datatype.X87Bytes, Packed: c.Packed + at}})
		}
	}
	return data
}

func (room *scratch) newStrand(active []cursor) *strand {
	s := &room.strands.take(1)[0]
	s.pieces, s.shapes, s.offsets, s.first = room.pieces.take(1)[:0], room.lists.take(len(active)), room.tables.take(len(active)), math.MaxInt
	for i, c := range active {
		s.shapes[i], s.offsets[i] = c.shape, room.offsets.take(1)[:0]
		s.first, s.due = min(s.first, c.first), s.due || c.due
	}
	return s
}

func (s *strand) extend(bytes span, active []cursor) {
	slot := int64(-1)
	for i, c := range active {
		s.offsets[i] = append(s.offsets[i], c.Packed+bytes.start-c.Address)
		if c.Extended {
			slot = c.Address
		}
	}
	s.pieces, s.size = append(s.pieces, piece{bytes, slot}), s.size+bytes.end-bytes.start
}

// listMembers fills in the members.
func (s *strand) listMembers(room *slab[member]) {
	count := 0
	for _, shape := range s.shapes {
		count += len(shape.accesses)
	}
	s.members = room.take(count)[:0]
	for i, shape := range s.shapes {
		for _, access := range shape.accesses {
			s.members = append(s.members, member{access, s.offsets[i]})
		}
	}
	if len(s.shapes) > 1 {
		slices.SortFunc(s.members, func(a, b member) int { return a.number - b.number })
	}
}

func (s *strand) bounds() (low, high int64) { return s.pieces[0].start, s.pieces[len(s.pieces)-1].end }

// gather picks the strand's bytes out of a member's packed bytes. It returns nil if those are missing.
func (s *strand) gather(m member, packed []byte) []byte {
	if int64(len(packed)) < m.layout.Size() || packed == nil {
		return nil
	}
	if len(s.pieces) == 1 && s.pieces[0].slot < 0 {
		return packed[m.offsets[0] : m.offsets[0]+s.size]
	}
	gathered := make([]byte, 0, s.size)
	for i, p := range s.pieces {
		gathered = append(gathered, packed[m.offsets[i]:m.offsets[i]+p.end-p.start]...)
	}
	return s.clearPadding(gathered)
}

// scatter returns a copy of a member's packed bytes with the strand's part replaced.
func (s *strand) scatter(m member, packed, gathered []byte) []byte {
	packed = slices.Clone(packed)
	for i, p := range s.pieces {
		gathered = gathered[copy(packed[m.offsets[i]:m.offsets[i]+p.end-p.start], gathered):]
	}
	return packed
}

func (s *strand) clearPadding(gathered []byte) []byte {
	rest := gathered
	for _, p := range s.pieces {
		for at := p.start; p.slot >= 0 && at < p.end; at++ {
			if (at-p.slot)%datatype.X87Slot >= datatype.X87Bytes {
				rest[at-p.start] = 0
			}
		}
		rest = rest[p.end-p.start:]
	}
	return gathered
}

// holdsElements reports whether the strand's bytes are whole elements of a member's, in order.
func (s *strand) holdsElements(m member) bool {
	element, filled := m.element(), int64(0)
	for i := 0; element != nil && i < len(s.pieces); i++ {
		if m.offsets[i]%element.Size != filled%element.Size {
			return false
		}
		filled += s.pieces[i].end - s.pieces[i].start
	}
	return element != nil && filled%element.Size == 0
}
