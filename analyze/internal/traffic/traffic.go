// Package traffic adds up the bytes that ranks moved to each other, in matrices of a bounded size.
package traffic

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// maxBins is the most rows and columns of a matrix. In a larger job, neighbouring ranks share a bin.
const maxBins = 64

// Matrix is the traffic of one kind in one layer.
type Matrix struct {
	Layer schema.Layer
	Kind  schema.Kind
	Bytes [maxBins][maxBins]int64 // by the bin of the sender, and then of the receiver
}

// Counter observes a check, and fills the matrices.
type Counter struct {
	ledger.NopObserver
	// Ranks is the number of ranks, plus the processes without a rank, which are numbered after them. Each bin has
	// Width of them.
	Ranks, Width int64
	unranked     map[*schema.Process]int64
	matrices     map[matrixKey]*Matrix
}

type matrixKey struct {
	layer schema.Layer
	kind  schema.Kind
}

// NewCounter returns a counter for a trace's processes. If the trace has several jobs, equal ranks are added together.
func NewCounter(processes []*schema.Process) *Counter {
	c := &Counter{unranked: map[*schema.Process]int64{}, matrices: map[matrixKey]*Matrix{}}
	for _, process := range processes {
		c.Ranks = max(c.Ranks, process.Rank+1)
	}
	for _, process := range processes {
		if process.Rank < 0 {
			c.unranked[process] = c.Ranks
			c.Ranks++
		}
	}
	c.Width = max((c.Ranks+maxBins-1)/maxBins, 1)
	return c
}

// Bins returns how many rows and columns are in use.
func (c *Counter) Bins() int { return int((c.Ranks + c.Width - 1) / c.Width) }

// Matrices returns the matrices that have any traffic.
func (c *Counter) Matrices() []*Matrix {
	all := slices.SortedFunc(maps.Values(c.matrices), func(a, b *Matrix) int {
		return cmp.Or(cmp.Compare(a.Layer, b.Layer), cmp.Compare(b.Kind, a.Kind))
	})
	return slices.DeleteFunc(all, func(m *Matrix) bool { return m.Bytes == [maxBins][maxBins]int64{} })
}

func (c *Counter) bin(process *op.Process) int64 {
	if place, unranked := c.unranked[process.Process]; unranked {
		return place / c.Width
	}
	return min(max(process.Rank, 0)/c.Width, maxBins-1)
}

func (c *Counter) matrix(o *op.Op, kind schema.Kind) *Matrix {
	key := matrixKey{o.Operation.Layer, kind}
	if c.matrices[key] == nil {
		c.matrices[key] = &Matrix{Layer: key.layer, Kind: kind}
	}
	return c.matrices[key]
}

// Message counts what was sent.
func (c *Counter) Message(send, receive *op.Op) {
	if send.Send != nil {
		c.matrix(send, schema.KindMessage).Bytes[c.bin(send.Process)][c.bin(receive.Process)] += send.Send.Size
	}
}

// Access counts an access's operand from the origin to the target, and its result in the other direction.
func (c *Counter) Access(o *op.Op, target *op.Process) {
	matrix, near, far := c.matrix(o, schema.KindAccess), c.bin(o.Process), c.bin(target)
	if o.Send != nil {
		matrix.Bytes[near][far] += o.Send.Size
	}
	if o.Recv != nil {
		matrix.Bytes[far][near] += o.Recv.Size
	}
}

// Collective counts a collective's logical traffic, not how the library routed it: each result takes a segment or an
// operand from every other rank that has a source.
func (c *Counter) Collective(participants []*op.Op) {
	if len(participants) == 0 || participants[0].Operation.Kind != schema.KindCollective || participants[0].Operation.Variant == schema.VariantBarrier {
		return
	}
	matrix := c.matrix(participants[0], schema.KindCollective)
	// Where all segments have one size, senders and received bytes are summed by bin and multiplied at the end. That
	// avoids a loop over all pairs of ranks.
	var senders [2][maxBins]int64
	var received [2][maxBins]int64
	for _, part := range participants {
		if part.Send != nil {
			senders[part.Comm.Side][c.bin(part.Process)]++
		}
	}
	for _, part := range participants {
		to, across := c.bin(part.Process), part.Comm.PeerSide()
		switch variant := part.Operation.Variant; {
		case part.Recv == nil:
		case variant == schema.VariantNeighborAllgather || variant == schema.VariantNeighborAlltoall:
			for i, source := range part.Comm.Sources[:min(int64(len(part.Comm.Sources)), part.Recv.Segments)] {
				c.addSegment(matrix, part, source, int64(i))
			}
		case variant == schema.VariantScan || variant == schema.VariantExscan:
			c.addSegment(matrix, part, part.Comm.Rank-1, 0)
		case part.Recv.Listed != nil:
			for i := range part.Recv.Segments {
				c.addSegment(matrix, part, i, i)
			}
		default:
			size := part.Recv.First.Size()
			received[across][to] += size
			if part.Send != nil && across == part.Comm.Side {
				matrix.Bytes[to][to] -= size
			}
		}
	}
	for side := range senders {
		for from, count := range senders[side][:c.Bins()] {
			for to := 0; to < c.Bins() && count > 0; to++ {
				matrix.Bytes[from][to] += count * received[side][to]
			}
		}
	}
}

// addSegment counts one segment of a participant's destination as traffic from the rank source of its communicator.
func (c *Counter) addSegment(matrix *Matrix, part *op.Op, source, segment int64) {
	rank, valid := part.Comm.Peer(source)
	isInJob := valid && rank >= 0 && rank < c.Ranks
	if isInJob && rank != part.Process.Rank {
		matrix.Bytes[rank/c.Width][c.bin(part.Process)] += part.Recv.Segment(segment).Size()
	}
}
