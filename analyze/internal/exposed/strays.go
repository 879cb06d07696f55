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

// placed is one piece of a strand.
type placed struct {
	span
	writers *writers
}

// writers is a strand's writes, ordered so that one that was under way at a position is found quickly.
type writers struct {
	accesses []*Access // by from
	longest  []*Access // for each prefix, the one that ends last
}

func writersOf(s *strand, room *slab[*Access]) (w writers) {
	w.accesses, w.longest = room.take(len(s.members))[:0], room.take(len(s.members))[:0]
	for _, m := range s.members {
		if m.is(Writes) {
			w.accesses = append(w.accesses, m.Access)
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

// during returns a write that may have landed in the call that returned at a position, or nil.
func (w *writers) during(exit order.Position) *Access {
	if count := sort.Search(len(w.accesses), func(i int) bool { return w.accesses[i].from >= exit }); count > 0 && w.longest[count-1].until >= exit {
		return w.longest[count-1]
	}
	return nil
}

// checkStrays reports bytes next to a write that changed while their owner was inside a call, and
// that no access was to touch.
func (o *Owner) checkStrays(era era, horizon order.Position) {
	if o.writesLate || o.job.Blind {
		return
	}
	pieces := make([]placed, 0, len(era.strands))
	for _, s := range era.strands {
		if s.writers = writersOf(s, &o.job.scratch.accesses); len(s.writers.accesses) > 0 {
			for _, p := range s.pieces {
				pieces = append(pieces, placed{p.span, &s.writers})
			}
		}
	}
	slices.SortFunc(pieces, func(a, b placed) int { return cmp.Compare(a.start, b.start) })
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

func (o *Owner) checkBlock(region *Region, number int64, entry, exit *look, pieces []placed) {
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
		writer, end := nearestWriter(pieces, start+at, exit.at)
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
func nearestWriter(pieces []placed, address int64, exit order.Position) (nearest *Access, end int64) {
	first := sort.Search(len(pieces), func(i int) bool { return pieces[i].end > address })
	if first < len(pieces) && pieces[first].start <= address && pieces[first].writers.during(exit) != nil {
		return nil, pieces[first].end
	}
	distance := int64(schema.HeadSize)
	for _, p := range pieces[max(first-8, 0):min(first+8, len(pieces))] {
		writer := p.writers.during(exit)
		if writer != nil && writer.Faulted {
			return nil, address + 1 // it has its explanation
		}
		if gap := max(p.start-address-1, address-p.end); writer != nil && gap < distance {
			nearest, distance = writer, gap
		}
	}
	return nearest, address + 1
}
