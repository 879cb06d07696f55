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
	op             *script.Op
	origin, target int
	runs           []datatype.Run
	low, high      int64
	writes         bool
	remote         bool
	issued         clock
	completed      int     // the origin's own clock at completion; 0 until then
	fetched        Value   // the target's bytes before the access
	returned       bool    // fetched has been written to the origin's buffer
	checked        bool    // the write has its check at the target, or needs none
	signalOf       *access // for a signal update, the put that it signals
	lastFence      int     // the origin's lastFence when it made the access
	notifiedAt     int     // the origin's own clock at the write that showed the target that this access had arrived
}

// precedes reports whether the access is known to have taken effect at the given moment.
func (a *access) precedes(moment clock) bool {
	return a.completed > 0 && moment[a.origin] >= a.completed || a.notifiedAt > 0 && moment[a.origin] >= a.notifiedAt
}

func (a *access) overlaps(other *access) bool { return a.low < other.high && other.low < a.high }

func (a *access) isAtomic() bool {
	return a.remote && (a.op.Operation.Variant == schema.VariantAtomic || a.signalOf != nil)
}

// races reports whether a is a write that overlaps another access and is not ordered with it. MPI orders the atomics of
// one origin, and a fence orders any accesses of one origin.
func (a *access) races(other *access) bool {
	inOrder := a.isAtomic() && other.isAtomic() && a.origin == other.origin && a.op.IsIn(schema.LayerMPI)
	inOrder = inOrder || a.origin == other.origin && (a.issued[a.origin] < other.lastFence || other.issued[a.origin] < a.lastFence)
	conflicts := a != other && a.writes && a.overlaps(other)
	return conflicts && !inOrder && !a.precedes(other.issued) && !other.precedes(a.issued)
}

func (r *simulation) isRaced(reading *access) bool {
	return reading != nil && slices.ContainsFunc(r.ranks[reading.target].memoryWrites, func(write *access) bool { return write.races(reading) })
}

func (r *simulation) newAccess(own *rank, op *script.Op, target int, runs []datatype.Run) *access {
	a := &access{op: op, origin: op.Rank, target: target, runs: runs, issued: slices.Clone(own.clock)}
	a.low, a.high = datatype.Hull(runs)
	return a
}

// write applies a write. The result is unknown if it races with an earlier write, unless both are atomics that commute.
func (r *simulation) write(a *access, value Value) {
	target := r.ranks[a.target]
	a.writes = true
	for _, earlier := range target.memoryWrites {
		if !earlier.races(a) {
			continue
		}
		areAlike := earlier.isAtomic() && a.isAtomic() && earlier.op.Operator == a.op.Operator
		if !areAlike || !arith.Commutes(a.op.Target.Type.Layout.Uniform, a.op.Operator) {
			value = unknown(int64(len(value.Bytes)))
		}
	}
	target.write(a.runs, value)
	target.memoryWrites = append(target.memoryWrites, a)
}

func (r *simulation) writeLocally(own *rank, op *script.Op, runs []datatype.Run, value Value) {
	if op == nil {
		own.write(runs, value)
		return
	}
	a := r.newAccess(own, op, op.Rank, runs)
	a.completed = own.clock[op.Rank]
	r.write(a, value)
}

// access applies a put, a get or an atomic as soon as it is issued. Its completion only decides where it can be
// checked.
func (r *simulation) access(own *rank, t *transfer) {
	op, target := t.op, r.ranks[t.op.TargetRank]
	a := r.newAccess(own, op, op.TargetRank, r.runs(op.Target, 0))
	a.remote, a.fetched, a.lastFence = true, target.read(a.runs), own.lastFence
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

// completes reports whether a call completes an access at its origin, and whether at its target too.
func (r *simulation) completes(op *script.Op, a *access) (local, remote bool) {
	if !op.IsIn(a.op.Operation.Layer) {
		return false, false
	} else if !op.IsIn(schema.LayerMPI) {
		return r.completesInSHMEMOrUCP(op, a)
	}
	if op.Is(schema.KindWait) {
		return slices.Contains(op.Ends, a.op), false
	}
	synchronises := op.On == a.op.On && (op.Is(schema.KindSync) || op.Is(schema.KindFreeWindow))
	if !synchronises || op.Operation.Takes(schema.RolePeer) && op.Peer != a.op.Peer {
		return false, false
	}
	switch op.Operation.Variant {
	case schema.VariantFence, schema.VariantComplete, schema.VariantUnlock, schema.VariantFlush, schema.VariantPlain:
		return true, true
	}
	return op.Operation.Variant == schema.VariantFlushLocal, false
}

// completeAccesses marks the accesses that a call completes, and tracks fences and epochs. It runs when the call is
// entered, so that the clock which the call's partners receive includes the completions.
func (r *simulation) completeAccesses(own *rank, op *script.Op) {
	for _, a := range own.pending {
		if _, remote := r.completes(op, a); remote && a.completed == 0 {
			a.completed = own.clock[op.Rank]
		}
	}
	if !op.Is(schema.KindSync) {
		return
	}
	epochs := own.epochs[op.On]
	switch op.Operation.Variant {
	case schema.VariantOrder:
		own.lastFence = own.clock[op.Rank]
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

// awaitedStarts returns, for an MPI_Win_wait, the MPI_Win_start calls whose epochs it waits for.
func (r *simulation) awaitedStarts(own *rank, op *script.Op) (starts []*transfer) {
	if !op.Is(schema.KindSync) || op.Operation.Variant != schema.VariantWait || own.epochs[op.On][1] == nil {
		return nil
	}
	for _, members := range own.epochs[op.On][1].matches {
		for _, member := range members {
			if member.Side == script.Receives {
				starts = append(starts, r.transfer(member.Op))
			}
		}
	}
	return starts
}

// returnResults writes the fetched values of the accesses that a call completes to the origin's buffers.
func (r *simulation) returnResults(own *rank, op *script.Op) {
	own.pending = slices.DeleteFunc(own.pending, func(a *access) bool {
		if local, remote := r.completes(op, a); local && !a.returned && a.op.Recv != nil {
			a.returned = true
			if a.completed == 0 && (remote || !a.writes) {
				a.completed = own.clock[op.Rank]
			}
			r.receive(own, a.op, 0, a.fetched).reading = a
		}
		return a.completed > 0 && (a.returned || a.op.Recv == nil)
	})
}

// checkWrites adds checks for the remote writes that must be visible in the rank's memory once op has returned.
func (r *simulation) checkWrites(own *rank, op *script.Op) {
	freesMemory := op.Is(schema.KindFreeWindow) && op.Freed.Made.Op.Exposure != nil && op.Freed.Made.Op.Exposure.Allocated
	if op.Operation == nil || freesMemory || op.Is(schema.KindDetach) {
		return
	}
	var seen []*access
	for _, a := range own.memoryWrites {
		isDue := a.remote && !a.checked && a.precedes(own.clock)
		if !isDue || r.synchronisesNext(own, op, a) {
			continue
		}
		a.checked = true
		isRepeat := slices.ContainsFunc(seen, func(other *access) bool { return other.low == a.low && other.high == a.high })
		if isRepeat || !r.Wanted(a.op) || r.isFreed(own, a.op.Target.Block) {
			continue
		}
		seen = append(seen, a)
		reading := r.newAccess(own, op, op.Rank, a.runs)
		reading.completed = own.clock[op.Rank]
		r.check(own, a.op, a.op.Target.Block, a.runs, a.op.Target.Type).reading = reading
	}
}

// isFreed reports whether the rank freed a block before the current call.
func (r *simulation) isFreed(own *rank, block *script.Object) bool {
	return block != nil && slices.ContainsFunc(r.Ops[:r.current], func(op *script.Op) bool {
		frees := op.Freed != nil && op.Freed.Made.Op == block.Made.Op
		unmaps := op.Is(schema.KindDetach) && op.Exposure.Block == block && op.Exposure.Allocated
		return r.ranks[op.Rank] == own && (frees || unmaps)
	})
}

// synchronisesNext reports whether a write's check must wait for the target's next call, because that is the
// MPI_Win_sync or the lock of its own window that makes the write visible.
func (r *simulation) synchronisesNext(own *rank, op *script.Op, a *access) bool {
	synchronisesWindow := func(call *script.Op) bool {
		return call.Is(schema.KindSync) && call.Group != nil && call.Group.Scope == a.op.Group.Scope
	}
	if !a.op.IsIn(schema.LayerMPI) || len(own.todo) < 2 || synchronisesWindow(op) {
		return false
	}
	next := r.Ops[own.todo[1]]
	if !synchronisesWindow(next) {
		return false
	}
	locksItself := next.Operation.Variant == schema.VariantLock && (next.Peer == next.Group.Rank || next.Peer == schema.Any)
	return next.Operation.Variant == schema.VariantSync || locksItself
}
