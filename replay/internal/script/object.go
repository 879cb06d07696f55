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

// Object is something of one rank that calls make, use and free.
type Object struct {
	Class       Class
	Name        string // of a predefined object
	Made, Freed Link

	Layout *datatype.Type // of a type

	Start, Size int64 // of a block
	Memory      schema.Memory
	Device      int64

	Persistent bool         // of a request
	Worker     *Object      // of an endpoint
	Peer       lower.Worker // that an endpoint reaches, or that a worker is

	group      *Group
	window     *window
	open       *openFile
	references int
	run        *Op    // what a request stands for, while it is active
	pending    *batch // of an endpoint
	attached   bool   // other ranks may access this block at any time, so it is never freed
	isFreed    bool
}

// Scope returns the number by which all members know a communicator, a window or an open file.
func (o *Object) Scope() lowered.Scope { return o.group.Scope }

// Group is a communicator, a team or a window's members, as one of them sees it.
type Group struct {
	lowered.Comm
	dims  []int64 // of a Cartesian topology
	calls int64   // collective ones so far
}
