package exposed

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// writers is the writes to some bytes, ordered so that one that was under way at a position is found quickly.
type writers struct {
	accesses []*Access // by from
	longest  []*Access // for each prefix, the one that ends last
}

func (room *scratch) writersAmong(accesses []*Access) *writers {
	w := &room.writers.take(1)[0]
	w.accesses, w.longest = room.accesses.take(len(accesses))[:0], room.accesses.take(len(accesses))[:0]
	for _, access := range accesses {
		if access.is(Writes) {
			w.accesses = append(w.accesses, access)
		}
	}
	slices.SortFunc(w.accesses, func(a, b *Access) int { return cmp.Compare(a.from, b.from) })
	for i, access := range w.accesses {
		if w.longest = append(w.longest, access); i > 0 && w.longest[i-1].until > access.until {
			w.longest[i] = w.longest[i-1]
		}
	}
	return w
}

// writerDuring returns a write to a spot that may have landed in the call that returned at a position, or nil.
func (room *scratch) writerDuring(s *spot, exit order.Position) (writer *Access) {
	const few = 16
	if s.accesses != nil && len(s.accesses) <= few {
		for _, a := range s.accesses {
			if a.from < exit && a.until >= exit && a.is(Writes) && (writer == nil || a.until >= writer.until) {
				writer = a
			}
		}
		return writer
	} else if s.writers == nil {
		s.writers = room.writersAmong(s.accesses)
	}
	w := s.writers
	if count := sort.Search(len(w.accesses), func(i int) bool { return w.accesses[i].from >= exit }); count > 0 && w.longest[count-1].until >= exit {
		return w.longest[count-1]
	}
	return nil
}

// written returns, by address, the spots that have a write, and each such piece of a strand as one. It uses up the era.
func (room *scratch) written(era era) []spot {
	spots := slices.DeleteFunc(era.spots, func(s spot) bool { return !s.writes })
	for _, s := range era.strands {
		accesses := room.accesses.take(len(s.members))
		for i, m := range s.members {
			accesses[i] = m.Access
		}
		if writers := room.writersAmong(accesses); len(writers.accesses) > 0 {
			for _, p := range s.pieces {
				spots = append(spots, spot{span: p.span, writers: writers})
			}
		}
	}
	if len(era.strands) > 0 {
		slices.SortFunc(spots, func(a, b spot) int { return cmp.Compare(a.start, b.start) })
	}
	return spots
}

// stray is a byte next to a write that changed while its owner was inside a call, and that no access was to touch.
type stray struct {
	writer  *Access
	region  *Region
	address int64
	seen    *look
}

func (o *Owner) checkStrays(era era, horizon order.Position) {
	for s := range o.strays(era, horizon) {
		finding := delivery.Accuse(model.StrayWrite, "target", "wrote outside its target", fmt.Sprintf(
			"byte %d of rank %d's %s changed during a call, and no operation was to write it", s.address-s.region.start, o.process.Rank, s.region.window.Noun()))
		finding.Lines = []model.Line{s.writer.Summary(), s.seen.call.Line("seen at %s", s.seen.call.Operation.Name)}
		s.writer.Report(finding)
	}
}

// strays yields the first of each block at each look.
func (o *Owner) strays(era era, horizon order.Position) iter.Seq[stray] {
	return func(yield func(stray) bool) {
		if o.writesLate || o.job.Blind {
			return
		}
		pieces := o.job.scratch.written(era)
		from, until := o.ripeWrites()
		for _, region := range o.all {
			for i := max(region.after(era.from)+1, region.after(from)); i < len(region.looks) && region.looks[i].at <= min(horizon, until) && len(pieces) > 0; i++ {
				entry, exit := &region.looks[i-1], &region.looks[i]
				if len(exit.changed) == 0 || !o.unattended(region, entry, exit, true) || !exit.mayShowStrays(region) {
					continue
				}
				for _, b := range exit.changed {
					if writer, address := o.strayIn(region, b, entry, exit, pieces); writer != nil && !yield(stray{writer, region, address, exit}) {
						return
					}
				}
			}
		}
	}
}

// ripeWrites returns the positions between which the writes that are being judged may have landed.
func (o *Owner) ripeWrites() (from, until order.Position) {
	from = order.Never
	for _, a := range o.accesses {
		if a.ripe && a.is(Writes) {
			from, until = min(from, a.from), max(until, a.until)
		}
	}
	return from, until
}

func (o *Owner) strayIn(region *Region, b *block, entry, exit *look, pieces []spot) (writer *Access, address int64) {
	room, start := &o.job.scratch, region.start+b.number*schema.BlockSize
	size := min(schema.BlockSize, region.end()-start)
	if !entry.covers(start, start+size) {
		return nil, 0
	}
	part := span{size, 0}
	for changed := range mayDiffer(b.contentAt(entry.at), b.contentAt(exit.at), size) {
		if !room.wasWritten(pieces, span{start + changed.start, start + changed.end}, exit.at) {
			part = span{min(part.start, changed.start), max(part.end, changed.end)}
		}
	}
	if start, size = start+part.start, part.end-part.start; size <= 0 {
		return nil, 0
	}
	before, after := room.before[:size], room.after[:size]
	if !region.read(before, start, entry.at) || !region.read(after, start, exit.at) {
		return nil, 0
	}
	for at := int64(delivery.FirstDifference(before, after)); at < size; at += int64(delivery.FirstDifference(before[at:], after[at:])) {
		writer, end := room.nearestWriter(pieces, start+at, exit.at)
		if writer != nil && writer.ripe && !writer.is(Local|Opaque) && !writer.layout.Type.Padded &&
			(region.window.Discipline == Epochs || o.clobbered(region, writer, start+at, entry, exit)) {
			return writer, start + at
		}
		at = min(end-start, size)
	}
	return nil, 0
}

// pieceAt returns the index of the first piece that ends after an address.
func (room *scratch) pieceAt(pieces []spot, address int64) int {
	return searchNear(&room.lastSpot, len(pieces), func(i int) bool { return pieces[i].end > address })
}

// wasWritten reports whether one write covers some bytes, and may have landed in the call that returned at a position.
func (room *scratch) wasWritten(pieces []spot, bytes span, exit order.Position) bool {
	at := room.pieceAt(pieces, bytes.start)
	return at < len(pieces) && pieces[at].start <= bytes.start && bytes.end <= pieces[at].end && room.writerDuring(&pieces[at], exit) != nil
}

// mayShowStrays leaves out calls that write their results wherever the program says, which may be
// among its symmetric variables or in its mapped memory.
func (l *look) mayShowStrays(region *Region) bool {
	operation := l.call.Operation
	return region.window.Discipline == Epochs || region.window.Discipline == Beneath || operation.Layer != schema.LayerMPI && operation.Kind != schema.KindOpen
}

// clobbered reports whether a changed byte of passive memory can be laid on the write next to it.
func (o *Owner) clobbered(region *Region, writer *Access, address int64, entry, exit *look) bool {
	low, high := writer.bounds.start, writer.bounds.end
	offset := address - region.start
	if max(low-address-1, address-high) >= wordSize || slices.ContainsFunc(region.window.spared, func(s span) bool { return s.start <= offset && offset < s.end }) {
		return false
	}
	if o.unattended(region, entry, exit, false) {
		return true
	}
	// A loop that polls may answer in the next word, by counting or by echoing. A half word that
	// changes in any other way as the other half's atomic lands is the atomic's doing.
	const half = wordSize / 2
	var words [2][2][half]byte
	for i, l := range []*look{entry, exit} {
		for j, start := range []int64{low, address &^ (half - 1)} {
			if start < region.start || start+half > region.end() || !region.read(words[i][j][:], start, l.at) {
				return false
			}
		}
	}
	step := arith.Unsigned(words[1][1][:]) - arith.Unsigned(words[0][1][:])
	carried := arith.Unsigned(words[1][0][:]) < arith.Unsigned(words[0][0][:])
	return writer.is(Atomic) && high-low == half && words[0][0] != words[1][0] && words[1][1] != words[1][0] && (step != 1 || carried)
}

// nearestWriter returns a write next to an address that no write covers, or nil; and where to look on.
func (room *scratch) nearestWriter(pieces []spot, address int64, exit order.Position) (nearest *Access, end int64) {
	first := room.pieceAt(pieces, address)
	if first < len(pieces) && pieces[first].start <= address && room.writerDuring(&pieces[first], exit) != nil {
		return nil, pieces[first].end
	}
	distance := int64(schema.HeadSize)
	for i := max(first-8, 0); i < min(first+8, len(pieces)); i++ {
		p := &pieces[i]
		writer := room.writerDuring(p, exit)
		if writer != nil && writer.Faulted {
			return nil, address + 1 // it has its explanation
		}
		if gap := max(p.start-address-1, address-p.end); writer != nil && gap < distance {
			nearest, distance = writer, gap
		}
	}
	return nearest, address + 1
}
