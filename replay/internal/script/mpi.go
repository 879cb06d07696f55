package script

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/schema"
)

func (r *rank) lowerMPI(op *Op) error {
	c := r.call
	if c.Polls > 0 {
		return errOmitted
	}
	switch kind := c.Operation.Kind; {
	case c.Operation.Variant == schema.VariantSession:
		return errUnsupported
	case kind == schema.KindInit:
		return r.noteInit()
	case kind == schema.KindFinalize, kind == schema.KindAbort, kind == schema.KindShareType, kind == schema.KindSetInfo:
		return errOmitted
	case kind == schema.KindOpenFile, kind == schema.KindFileAccess, kind == schema.KindFileEnd, kind == schema.KindFileControl:
		return r.lowerFile(op)
	case kind == schema.KindUnmodelled:
		// A replay attaches a buffer of its own.
		if name := c.Operation.Name; name == "MPI_Buffer_attach" || name == "MPI_Buffer_attach_c" {
			return errOmitted
		}
		return ErrUnmodelled
	case kind == schema.KindMessage || kind == schema.KindPartitioned:
		return r.message(op)
	case kind == schema.KindCollective:
		return r.collective(op)
	case kind == schema.KindAccess:
		return r.access(op)
	case kind == schema.KindWait:
		return r.wait(op)
	case kind == schema.KindSync:
		return r.synchronise(op)
	case kind == schema.KindStart:
		return r.start(op)
	case !c.returned || c.Result != 0:
		return errUnsupported
	}
	if lowerKind := mpiObjectCalls[c.Operation.Kind]; lowerKind != nil {
		return lowerKind(r, op)
	}
	return errUnsupported
}

// ErrUnmodelled refuses a call that the trace records by name only. No other operation depends on it, so it can be
// skipped.
var ErrUnmodelled = errors.New("it is recorded by name only")

// mpiObjectCalls has the lowering functions of the calls that are replayed only if they succeeded.
var mpiObjectCalls = map[schema.Kind]func(*rank, *Op) error{
	schema.KindProbe:          (*rank).probe,
	schema.KindClaim:          (*rank).probe,
	schema.KindReady:          (*rank).markReady,
	schema.KindCancel:         (*rank).cancel,
	schema.KindFreeRequest:    (*rank).freeRequest,
	schema.KindLocal:          (*rank).local,
	schema.KindConvert:        (*rank).convert,
	schema.KindQuery:          (*rank).query,
	schema.KindCreateOperator: (*rank).createOperator,
	schema.KindCreateComm:     (*rank).createComm,
	schema.KindFreeComm:       (*rank).freeComm,
	schema.KindCreateType:     (*rank).createType,
	schema.KindFreeType:       (*rank).freeType,
	schema.KindAllocate:       (*rank).allocate,
	schema.KindFree:           (*rank).freeMemory,
	schema.KindCreateWindow:   (*rank).createWindow,
	schema.KindFreeWindow:     (*rank).freeWindow,
	schema.KindAttach:         (*rank).attach,
	schema.KindDetach:         (*rank).detach,
}
