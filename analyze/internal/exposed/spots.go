package exposed

import "math/bits"

// spot is adjacent bytes of which every access touches all or none. Most strands are such, and need no cutting.
type spot struct {
	span
	accesses    []*Access // in the order of the log
	writers     *writers  // once they are needed
	writes, due bool
}

// footprint is what sorting needs of an access, so that it does not have to be fetched again.
type footprint struct {
	span
	region             *Region
	number             int32
	dense, writes, due bool
}

// findSpots returns the spots by address, the leads of an era, and in the order of the log the accesses that are in no spot.
func (room *scratch) findSpots(accesses []*Access) (spots []spot, leads []int32, leftOver []*Access) {
	const follows, inNone = -1, -2
	prints, leads := room.footprints.take(len(accesses)), room.leads.take(len(accesses))
	for i, access := range accesses {
		p := &prints[i]
		p.span, p.region, p.number, p.dense = access.bounds, access.region, int32(i), access.dense
		p.writes, p.due, access.number = access.is(Writes), access.due(), i
	}
	prints = room.byAddress(prints)
	spots, members := room.spots.take(len(accesses))[:0], room.accesses.take(len(accesses))
	for len(prints) > 0 {
		count, alike := overlapping(prints)
		s := spot{span: prints[0].span, accesses: members[:count]}
		for i, p := range prints[:count] {
			if s.accesses[i], leads[p.number] = accesses[p.number], follows; !alike {
				leads[p.number] = inNone
			}
			s.writes, s.due = s.writes || p.writes, s.due || p.due
		}
		if alike {
			leads[prints[0].number], spots = int32(len(spots)), append(spots, s)
		}
		prints, members = prints[count:], members[count:]
	}
	for i, lead := range leads {
		if lead == inNone {
			leftOver = append(leftOver, accesses[i])
		}
	}
	return spots, leads, leftOver
}

// byAddress is a stable radix sort, over the bits in which the addresses differ. Comparing
// scattered addresses takes several times as long.
func (room *scratch) byAddress(prints []footprint) []footprint {
	const digit, signBit = 0xff, 1 << 63
	differing, other := uint64(0), room.footprints.take(len(prints))
	for i := range prints {
		differing |= uint64(prints[i].start ^ prints[0].start)
	}
	for differing != 0 {
		shift := bits.TrailingZeros64(differing)
		key := func(p *footprint) uint64 { return (uint64(p.start) ^ signBit) >> shift & digit }
		var places [digit + 1]int32
		for i := range prints {
			places[key(&prints[i])]++
		}
		for i, total := 0, int32(0); i < len(places); i++ {
			places[i], total = total, total+places[i]
		}
		for i := range prints {
			place := &places[key(&prints[i])]
			other[*place] = prints[i]
			*place++
		}
		prints, other, differing = other, prints, differing&^(digit<<shift)
	}
	return prints
}

// overlapping returns how many of the first footprints are linked by overlaps, and whether they make a spot.
func overlapping(prints []footprint) (count int, alike bool) {
	first := &prints[0]
	end, alike := first.end, first.dense
	for count = 1; count < len(prints) && prints[count].start < end; count++ {
		next := &prints[count]
		end, alike = max(end, next.end), alike && next.dense && next.span == first.span && next.region == first.region
	}
	return count, alike
}

var fromFirstByte = []int64{0}

// strandOf returns a strand that is valid until the next call.
func (room *scratch) strandOf(from *spot) *strand {
	s := &room.spotStrand
	s.pieces, s.size, s.members = append(s.pieces[:0], piece{from.span, -1}), from.end-from.start, s.members[:0]
	for _, access := range from.accesses {
		s.members = append(s.members, member{access, fromFirstByte})
	}
	return s
}
