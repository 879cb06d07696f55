package oracle

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// access is a read or a write of one rank's memory, by any rank.
type access struct {
	op            *script.Op
	origin, owner int
	runs          []datatype.Run
	low, high     int64
	writes        bool
	remote        bool
	issued        clock
	completed     int // on the origin's own clock; 0 while it is not
	fetched       Value
	returned      bool
	checked       bool
	vouches       *access // the put that it signals for
	fenced        int     // when the origin last ordered its accesses
	heard         int     // when the origin made the access by which the owner learned of this one
}

func (a *access) precedes(moment clock) bool {
	return a.completed > 0 && moment[a.origin] >= a.completed || a.heard > 0 && moment[a.origin] >= a.heard
}

func (a *access) overlaps(other *access) bool { return a.low < other.high && other.low < a.high }

func (a *access) isAtomic() bool {
	return a.remote && (a.op.Operation.Variant == schema.VariantAtomic || a.vouches != nil)
}

// races reports whether a write may come before or after another access of the same memory.
func (a *access) races(other *access) bool {
	inOrder := a.isAtomic() && other.isAtomic() && a.origin == other.origin && a.op.Operation.Layer == schema.LayerMPI
	inOrder = inOrder || a.origin == other.origin && (a.issued[a.origin] < other.fenced || other.issued[a.origin] < a.fenced)
	return a != other && a.writes && a.overlaps(other) && !inOrder && !a.precedes(other.issued) && !other.precedes(a.issued)
}

func (r *run) isRaced(reading *access) bool {
	return reading != nil && slices.ContainsFunc(r.ranks[reading.owner].aimed, func(write *access) bool { return write.races(reading) })
}

func (r *run) newAccess(own *rank, op *script.Op, owner int, runs []datatype.Run) *access {
	a := &access{op: op, origin: op.Rank, owner: owner, runs: runs, issued: slices.Clone(own.clock)}
	a.low, a.high = bounds(runs)
	return a
}

// write changes memory. What it leaves is not known if another write may come last.
func (r *run) write(a *access, value Value) {
	owner := r.ranks[a.owner]
	a.writes = true
	for _, earlier := range owner.aimed {
		if !earlier.races(a) {
			continue
		}
		if !earlier.isAtomic() || !a.isAtomic() || earlier.op.Operator != a.op.Operator || !arith.Commutes(a.op.Target.Type.Layout.Uniform, a.op.Operator) {
			value = unknown(int64(len(value.Bytes)))
		}
	}
	owner.write(a.runs, value)
	owner.aimed = append(owner.aimed, a)
}

func (r *run) writeLocally(own *rank, op *script.Op, runs []datatype.Run, value Value) {
	if op == nil {
		own.write(runs, value)
		return
	}
	a := r.newAccess(own, op, op.Rank, runs)
	a.completed = own.clock[op.Rank]
	r.write(a, value)
}

// access carries out a put, a get or an atomic at once. When it completes decides only who may look.
func (r *run) access(own *rank, t *transfer) {
	op, owner := t.op, r.ranks[t.op.Owner]
	a := r.newAccess(own, op, op.Owner, r.runs(op.Target, 0))
	a.remote, a.fetched, a.fenced = true, owner.read(a.runs), own.fenced
	own.pending = append(own.pending, a)
	switch {
	case len(t.source) == 0 || op.Operator == schema.OperatorNoOp:
	case op.Operator == schema.OperatorCompareSwap:
		expected, value := own.read(r.runs(op.Compare, 0)), a.fetched
		if slices.Contains(expected.Known, false) || slices.Contains(value.Known, false) {
			value = unknown(int64(len(value.Bytes)))
		} else if bytes.Equal(expected.Bytes, value.Bytes) {
			value = t.source[0]
		}
		r.write(a, value)
	case op.Calculates():
		r.write(a, fold(foldOf(op, op.Target), a.fetched, t.source[0]))
	default:
		r.write(a, t.source[0])
	}
	r.signal(own, a)
}

// covers reports whether a call completes an access at its origin, and whether at its target too.
func (r *run) covers(op *script.Op, a *access) (local, remote bool) {
	if op.Operation == nil || op.Operation.Layer != a.op.Operation.Layer {
		return false, false
	} else if op.Operation.Layer != schema.LayerMPI {
		return r.coversElsewhere(op, a)
	}
	if op.Is(schema.KindWait) {
		return slices.Contains(op.Ends, a.op), false
	} else if op.On != a.op.On || !op.Is(schema.KindSync) && !op.Is(schema.KindFreeWindow) || op.Operation.Takes(schema.RolePeer) && op.Peer != a.op.Peer {
		return false, false
	}
	switch op.Operation.Variant {
	case schema.VariantFence, schema.VariantComplete, schema.VariantUnlock, schema.VariantFlush, schema.VariantPlain:
		return true, true
	}
	return op.Operation.Variant == schema.VariantFlushLocal, false
}

// completeAccesses is done as a call is entered, so that whoever meets the call knows of it.
func (r *run) completeAccesses(own *rank, op *script.Op) {
	for _, a := range own.pending {
		if _, remote := r.covers(op, a); remote && a.completed == 0 {
			a.completed = own.clock[op.Rank]
		}
	}
	if !op.Is(schema.KindSync) {
		return
	}
	epochs := own.epochs[op.On]
	switch op.Operation.Variant {
	case schema.VariantOrder:
		own.fenced = own.clock[op.Rank]
	case schema.VariantStart:
		epochs[0] = r.transfer(op)
	case schema.VariantPost:
		epochs[1] = r.transfer(op)
	case schema.VariantComplete:
		if epochs[0] != nil {
			epochs[0].closed = slices.Clone(own.clock)
		}
	}
	own.epochs[op.On] = epochs
}

// accessors returns the calls of MPI_Win_start that an MPI_Win_wait waits for the end of.
func (r *run) accessors(own *rank, op *script.Op) (starts []*transfer) {
	if !op.Is(schema.KindSync) || op.Operation.Variant != schema.VariantWait || own.epochs[op.On][1] == nil {
		return nil
	}
	for _, members := range own.epochs[op.On][1].meetings {
		for _, member := range members {
			if member.Side == script.Receives {
				starts = append(starts, r.transfer(member.Op))
			}
		}
	}
	return starts
}

// returnResults hands the origin what its accesses fetched.
func (r *run) returnResults(own *rank, op *script.Op) {
	own.pending = slices.DeleteFunc(own.pending, func(a *access) bool {
		if local, remote := r.covers(op, a); local && !a.returned && a.op.Recv != nil {
			a.returned = true
			if a.completed == 0 && (remote || !a.writes) {
				a.completed = own.clock[op.Rank]
			}
			r.receive(own, a.op, 0, a.fetched).reading = a
		}
		return a.completed > 0 && (a.returned || a.op.Recv == nil)
	})
}

// checkWrites looks at the writes that are now due in the rank's own memory.
func (r *run) checkWrites(own *rank, op *script.Op) {
	if op.Operation == nil || op.Is(schema.KindFreeWindow) && op.Freed.Made.Op.Exposure != nil && op.Freed.Made.Op.Exposure.Allocated || op.Is(schema.KindDetach) {
		return
	}
	var seen []*access
	for _, a := range own.aimed {
		if !a.remote || a.checked || !a.precedes(own.clock) || r.synchronisesNext(own, op, a) {
			continue
		}
		a.checked = true
		if block := a.op.Target.Block; block != nil && r.isFreed(own, block) ||
			slices.ContainsFunc(seen, func(other *access) bool { return other.low == a.low && other.high == a.high }) || !r.Wanted(a.op) {
			continue
		}
		seen = append(seen, a)
		reading := r.newAccess(own, op, op.Rank, a.runs)
		reading.completed = own.clock[op.Rank]
		r.check(own, a.op, a.op.Target.Block, a.runs, a.op.Target.Type).reading = reading
	}
}

func (r *run) isFreed(own *rank, block *script.Object) bool {
	return slices.ContainsFunc(r.Ops[:r.now], func(op *script.Op) bool {
		return r.ranks[op.Rank] == own && (op.Freed != nil && op.Freed.Made.Op == block.Made.Op || op.Is(schema.KindDetach) && op.Exposure.Block == block && op.Exposure.Allocated)
	})
}

// synchronisesNext reports whether the owner's next call is the one at which MPI lets it see a write.
func (r *run) synchronisesNext(own *rank, op *script.Op, a *access) bool {
	if len(own.todo) < 2 || op.Is(schema.KindSync) && op.Group != nil && op.Group.ID == a.op.Group.ID {
		return false
	}
	next := r.Ops[own.todo[1]]
	return next.Is(schema.KindSync) && next.Operation.Layer == schema.LayerMPI && next.Group.ID == a.op.Group.ID &&
		(next.Operation.Variant == schema.VariantSync || next.Operation.Variant == schema.VariantLock && (next.Peer == next.Group.Rank || next.Peer == schema.Any))
}
