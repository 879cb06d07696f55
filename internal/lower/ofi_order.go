package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// fi_endpoint(3) orders two accesses to the same bytes by their kinds and their sizes, and op.Remote by one number each.
// So an access gets a higher number than others only if it is ordered after all of them.

// orderBits has the FI_ORDER bit for a pair of any accesses, of two plain ones, and of two atomics.
type orderBits struct {
	all, plain, atomic uint64
	size               int // its index in schema.FabricEndpoint.OrderedSizes
}

var (
	orderRAW = orderBits{1 << 1, 1 << 33, 1 << 37, 0}
	orderWAR = orderBits{1 << 3, 1 << 34, 1 << 38, 1}
	orderWAW = orderBits{1 << 4, 1 << 35, 1 << 39, 2}
	orderSAW = orderBits{all: 1 << 7}
)

// fabricOrder numbers the accesses of one route.
type fabricOrder struct {
	bits  uint64
	sizes [3]uint64
	// number is the highest that has been given. The accesses since the last fence have that, or a lower one.
	number         int64
	highest, lower accessKinds
	pendingReads   int
}

// accessKinds stands for some accesses by those that read and those that write.
type accessKinds struct{ reads, writes accessSizes }

type accessSizes struct {
	hasPlain, hasAtomic bool
	largest             uint64
}

func (a accessSizes) with(b accessSizes) accessSizes {
	return accessSizes{a.hasPlain || b.hasPlain, a.hasAtomic || b.hasAtomic, max(a.largest, b.largest)}
}

func (a accessKinds) with(b accessKinds) accessKinds {
	return accessKinds{a.reads.with(b.reads), a.writes.with(b.writes)}
}

func kindsOf(o *op.Op) (kinds accessKinds) {
	isAtomic := o.Remote.Effect&op.Atomic != 0
	own := accessSizes{!isAtomic, isAtomic, uint64(o.Remote.Target.Size())}
	if o.Recv != nil {
		kinds.reads = own
	}
	if o.Send != nil {
		kinds.writes = own
	}
	return kinds
}

// orderBetween returns what both ends promise. Nothing orders the contexts of a scalable endpoint.
func orderBetween(origin, target schema.FabricEndpoint) (order fabricOrder) {
	if !origin.Scalable && !target.Scalable {
		order.bits = origin.Order & target.Order
	}
	for i := range order.sizes {
		order.sizes[i] = min(origin.OrderedSizes[i], target.OrderedSizes[i])
	}
	return order
}

func (f *fabricOrder) has(order orderBits) bool { return f.bits&order.all != 0 }

func (f *fabricOrder) orders(order orderBits, earlier, later accessSizes) bool {
	if earlier == (accessSizes{}) || later == (accessSizes{}) {
		return true
	}
	both := earlier.with(later)
	hasBit := f.has(order) || !both.hasAtomic && f.bits&order.plain != 0 || !both.hasPlain && f.bits&order.atomic != 0
	return hasBit && both.largest < f.sizes[order.size]
}

func (f *fabricOrder) follows(earlier, later accessKinds) bool {
	return f.orders(orderRAW, earlier.writes, later.reads) && f.orders(orderWAR, earlier.reads, later.writes) &&
		f.orders(orderWAW, earlier.writes, later.writes)
}

// fence orders all that follows after all that has been placed.
func (f *fabricOrder) fence() {
	f.number, f.lower, f.highest = f.number+1, accessKinds{}, accessKinds{}
}

// place returns the number of the route's next access, or -1.
func (f *fabricOrder) place(o *op.Op) int64 {
	kinds := kindsOf(o)
	if o.Recv != nil {
		f.pendingReads++
	}
	switch {
	case o.Unordered || !f.follows(f.lower, kinds):
		return -1
	case f.follows(f.highest, kinds):
		f.number, f.lower, f.highest = f.number+1, f.lower.with(f.highest), kinds
	default:
		f.highest = f.highest.with(kinds)
	}
	return f.number
}

// end takes an access's completion. Reads that are over need no order.
func (f *fabricOrder) end(o *op.Op) {
	if o.Recv != nil && o.Status.Outcome != schema.OutcomeAbandoned {
		f.pendingReads--
	}
	if f.pendingReads == 0 {
		f.lower.reads, f.highest.reads = accessSizes{}, accessSizes{}
	}
}
