package exposed

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/arith"
	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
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
func (room *scratch) writerDuring(s *spot, exit order.Position) *Access {
	if len(s.accesses) == 1 {
		if only := s.accesses[0]; only.from < exit && only.until >= exit {
			return only
		}
		return nil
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

// checkStrays reports bytes next to a write that changed while their owner was inside a call, and
// that no access was to touch.
func (o *Owner) checkStrays(era era, horizon order.Position) {
	if o.writesLate || o.job.Blind {
		return
	}
	pieces := o.job.scratch.written(era)
	for _, region := range o.all {
		for i := region.after(era.from) + 1; i < len(region.looks) && region.looks[i].at <= horizon && len(pieces) > 0; i++ {
			if entry, exit := &region.looks[i-1], &region.looks[i]; o.unattended(region, entry, exit, true) && exit.mayShowStrays(region) {
				for _, b := range exit.changed {
					o.checkBlock(region, b.number, entry, exit, pieces)
				}
			}
		}
	}
}

func (o *Owner) checkBlock(region *Region, number int64, entry, exit *look, pieces []spot) {
	start := region.start + number*schema.BlockSize
	size := min(schema.BlockSize, region.end()-start)
	if !entry.covers(start, start+size) {
		return
	}
	part := mayDiffer(region.contentAt(number, entry.at), region.contentAt(number, exit.at), size)
	start, size = start+part.start, part.end-part.start
	before, after := o.job.scratch.before[:size], o.job.scratch.after[:size]
	if !region.read(before, start, entry.at) || !region.read(after, start, exit.at) {
		return
	}
	for at := int64(delivery.FirstDifference(before, after)); at < size; at += int64(delivery.FirstDifference(before[at:], after[at:])) {
		writer, end := o.job.scratch.nearestWriter(pieces, start+at, exit.at)
		if writer != nil && writer.ripe && !writer.is(Local|Opaque) && !writer.layout.Type.Padded &&
			(region.window.Discipline == Epochs || o.clobbered(region, writer, start+at, entry, exit)) {
			finding := delivery.Accuse(model.StrayWrite, "target", "wrote outside its target",
				fmt.Sprintf("byte %d of rank %d's %s changed during a call, and no operation was to write it", start+at-region.start, o.process.Rank, region.window.Noun()))
			finding.Lines = []model.Line{writer.Summary(), exit.call.Line("seen at %s", exit.call.Operation.Name)}
			writer.Report(finding)
			return
		}
		at = min(end-start, size)
	}
}

// mayShowStrays leaves out calls that write their results wherever the program says, which may be
// among its symmetric variables or in its mapped memory.
func (l *look) mayShowStrays(region *Region) bool {
	operation := l.call.Operation
	return region.window.Discipline == Epochs || region.window.Discipline == Beneath || operation.Layer != schema.LayerMPI && operation.Kind != schema.KindOpen
}

// clobbered reports whether a changed byte of passive memory can be laid on the write next to it.
func (o *Owner) clobbered(region *Region, writer *Access, address int64, entry, exit *look) bool {
	low, high := writer.layout.Bounds()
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
	first := searchNear(&room.lastSpot, len(pieces), func(i int) bool { return pieces[i].end > address })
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
