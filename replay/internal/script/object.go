package script

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Class is a kind of object.
type Class uint8

// The classes.
const (
	ClassComm Class = iota
	ClassType
	ClassWindow
	ClassRequest
	ClassMessage
	ClassBlock // memory that a library or a GPU runtime allocated
	ClassContext
	ClassStream
	ClassWorker
	ClassEndpoint
	ClassFile
)

// Object is a handle or an allocation of one rank, which calls create, use and free.
type Object struct {
	Class       Class
	Name        string // of a predefined object
	Made, Freed Link

	Layout *datatype.Type // of a type

	Start, Size int64 // of a block
	Memory      schema.Memory

	Persistent bool         // of a request
	Worker     *Object      // of an endpoint
	Peer       lower.Worker // the worker that an endpoint connects to, or a worker's own identity

	group      *Group
	window     *window
	open       *openFile
	references int    // for a type, its unfreed handles; for a persistent request, its starts so far
	activeOp   *Op    // the operation of a request, while the request is active
	pending    *batch // the incomplete accesses of an endpoint
	attached   bool   // the block is in a dynamic window, where peers may access it at any time, so it is never freed
	isFreed    bool
}

// Scope returns the identifier that all members share for a communicator, a window or an open file.
func (o *Object) Scope() lowered.Scope { return o.group.Scope }

// Group is a communicator, a team or a window's members, as one of them sees it.
type Group struct {
	lowered.Comm
	dims  []int64 // of a Cartesian topology
	calls int64   // how many collective calls this member has made on the group
}
