package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// orderBits describes one ordering of fi_endpoint(3), such as read after write. It has the FI_ORDER bits that grant it
// for any two accesses, for two non-atomic ones, and for two atomics.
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

// fabricOrder numbers the accesses of one route, for op.Remote.Fences.
//
// fi_endpoint(3) orders two accesses to the same bytes depending on their kinds and sizes, but op.Remote has only one
// number for each access. So an access gets a higher number than others only if it is ordered after all of them.
type fabricOrder struct {
	bits  uint64
	sizes [3]uint64
	// number is the highest number given so far. highest summarises the accesses since the last fence that have this
	// number, and lower those that have a lower one.
	number         int64
	highest, lower accessKinds
	pendingReads   int
}

// accessKinds summarises a set of accesses, separately for those that read and those that write.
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

// orderBetween returns the ordering that both endpoints guarantee. Nothing orders the contexts of a scalable endpoint.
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

// orders reports whether one ordering holds between two sets of accesses. It holds trivially if either is empty.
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

// fence orders every later access after every earlier one.
func (f *fabricOrder) fence() {
	f.number, f.lower, f.highest = f.number+1, accessKinds{}, accessKinds{}
}

// place returns the number of the route's next access, or -1 if no number describes its order.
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

// end notes an access's completion. Once no read is pending, later accesses need not be ordered after the earlier
// reads.
func (f *fabricOrder) end(o *op.Op) {
	if o.Recv != nil && o.Status.Outcome != schema.OutcomeAbandoned {
		f.pendingReads--
	}
	if f.pendingReads == 0 {
		f.lower.reads, f.highest.reads = accessSizes{}, accessSizes{}
	}
}
