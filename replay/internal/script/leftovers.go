package script

import (
	"slices"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// FreeLeftovers returns calls that free the objects which ops create and never free, because the job did not free them
// or was not read that far. A program that repeats ops would otherwise run out of communicators or memory.
func FreeLeftovers(ops []*Op) []*Op {
	var requests, shared, others []*Op
	busy := windowsInAnEpoch(ops)
	for _, op := range slices.Backward(ops) {
		request := op.Request
		isInactive := request != nil && request.Persistent && request.activeOp == nil
		if isInactive && request.Freed.Op == nil {
			requests = append(requests, newFreeCall(op, "MPI_Request_free", request))
		}
		made := op.Made
		if made == nil || made.isFreed || made.Name != "" {
			continue
		}
		switch inMPI := op.IsIn(schema.LayerMPI); {
		case made.Class == ClassWindow && busy[made.group.Scope]:
		case made.Class == ClassWindow && inMPI:
			shared = append(shared, newFreeCall(op, "MPI_Win_free", made))
		case made.Class == ClassWindow:
			shared = append(shared, newFreeCall(op, "shmem_free", made))
		case made.Class == ClassFile:
			shared = append(shared, newFreeCall(op, "MPI_File_close", made))
		case made.Class == ClassComm && inMPI && op.MadeGroup != nil:
			others = append(others, newFreeCall(op, "MPI_Comm_free", made))
		case made.Class == ClassType:
			others = append(others, newFreeCall(op, "MPI_Type_free", made))
		case made.Class == ClassBlock && inMPI && len(busy) == 0:
			others = append(others, newFreeCall(op, "MPI_Free_mem", made))
		case op.Operation == schema.DefineAllocation && len(busy) == 0:
			others = append(others, newFreeCall(op, schema.Undefine.Name, made))
		}
	}
	return slices.Concat(requests, shared, others)
}

func newFreeCall(maker *Op, function string, object *Object) *Op {
	op := &Op{Rank: maker.Rank, Seq: maker.Seq, Operation: schema.Lookup(function), Freed: object}
	if object.group != nil {
		op.On, op.Group, op.File = object, maker.Group, maker.File
		op.Matches = []Match{{Channel: Channel{Scope: object.group.Scope, Tag: -1}}}
	}
	return op
}

// windowsInAnEpoch returns the MPI windows that cannot be freed, since the job stopped before a member closed its epoch.
func windowsInAnEpoch(ops []*Op) map[lowered.Scope]bool {
	busy := map[lowered.Scope]bool{}
	for _, op := range ops {
		isOnWindow := op.On != nil && op.On.window != nil && op.IsIn(schema.LayerMPI)
		if !isOnWindow || op.On.isFreed {
			continue
		}
		w := op.On.window
		isUnfenced := op.Target != nil && w.fence != nil && slices.Contains(op.Needs, &w.fence.close)
		if isUnfenced || w.access != nil || w.exposure != nil {
			busy[op.On.group.Scope] = true
		}
	}
	return busy
}
