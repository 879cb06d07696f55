package script

import (
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// define handles a definition that is not the result of the call being lowered.
func (r *rank) define(event *schema.Event) {
	switch event.Operation {
	case schema.DefineElement, schema.DefineType:
		r.defineType(event)
	case schema.DefineComm:
		if event.List(schema.RoleKey) != nil {
			r.defineTeam(event)
		} else {
			r.definePredefined(event)
		}
	case schema.DefineSharedMemory:
		r.defineSharedMemory(event)
	case schema.DefineSynchronisation:
		r.emitAtomics()
	case schema.DefineEndpoint:
		r.defineEndpoint(event)
	case schema.DefineAllocation:
		r.defineGPUBlock(event)
	case schema.Undefine:
		_ = r.definitions.Define(event, lowered.Call{}, 0) // a release cannot fail
		r.undefine(event.Handle)
	}
}

// undefine handles the end of a handle's life. It frees a type or a block that no replayed call has freed.
func (r *rank) undefine(handle int64) {
	object := r.objects[handle]
	delete(r.objects, handle)
	if exposure := r.exposures[handle]; exposure != nil {
		r.stopSnapshots(handle, exposure)
	}
	switch {
	case object == nil || object.isFreed || object.Made.Op == nil:
	case object.Class == ClassType:
		op := r.newOp(schema.Lookup("MPI_Type_free"))
		op.free(object)
		r.emit(op)
	case object.Class == ClassBlock && object.Made.Op.Operation == schema.DefineSharedMemory:
		r.emitAtomics()
		op := r.newOp(schema.Undefine)
		op.free(object)
		r.emit(op)
	case object.Class == ClassBlock && object.Made.Op.Operation == schema.DefineAllocation:
		if op := r.newOp(schema.Undefine); r.freeBlock(op, object) == nil {
			r.emit(op)
		}
	}
}

// object returns the live object of the class that has the handle, or nil. It makes the operation depend on the object.
func (r *rank) object(op *Op, handle int64, class Class) *Object {
	object := r.objects[handle]
	if object == nil || object.isFreed || object.Class != class {
		return nil
	}
	// A trace does not say which wait completed an MPI_Comm_idup, so wait before the communicator's first use.
	maker := object.Made.Op
	isStillBeingMade := maker != nil && maker.Request != nil && r.request(maker.Seq) == maker.Request
	if class == ClassComm && isStillBeingMade {
		wait := r.newOp(schema.Lookup("MPI_Wait"))
		r.completeRequest(wait, maker.Seq)
		r.emit(wait)
	}
	op.need(object)
	return object
}
