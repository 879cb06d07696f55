package schema

import "slices"

// Layer is the library that an operation belongs to.
type Layer string

// The layers.
const (
	LayerMPI    Layer = "mpi"
	LayerUCP    Layer = "ucp"
	LayerSHMEM  Layer = "shmem"
	LayerDevice Layer = "device"
)

// Kind is what an operation does, in the terms that the recorder and the rules share.
type Kind string

// The kinds.
const (
	KindUnmodelled Kind = "unmodelled" // recorded by name only
	KindInit       Kind = "init"
	KindFinalize   Kind = "finalize"
	KindAbort      Kind = "abort"

	KindMessage     Kind = "message" // a send, a receive or both
	KindProbe       Kind = "probe"
	KindClaim       Kind = "claim" // a matched probe
	KindPartitioned Kind = "partitioned"
	KindReady       Kind = "ready"
	KindWait        Kind = "wait"
	KindStart       Kind = "start"
	KindCancel      Kind = "cancel"
	KindFreeRequest Kind = "free_request"
	KindCollective  Kind = "collective"
	KindLocal       Kind = "local" // packs, unpacks or reduces within the process

	KindCreateComm Kind = "create_comm"
	KindFreeComm   Kind = "free_comm"
	KindSetInfo    Kind = "set_info" // of a communicator or a window
	KindCreateType Kind = "create_type"
	KindFreeType   Kind = "free_type"
	KindShareType  Kind = "share_type" // returns handles of existing types
	KindAllocate   Kind = "allocate"
	KindFree       Kind = "free"

	KindCreateWindow Kind = "create_window"
	KindFreeWindow   Kind = "free_window"
	KindAttach       Kind = "attach"
	KindDetach       Kind = "detach"
	KindAccess       Kind = "access" // a put, a get or an atomic
	KindSync         Kind = "sync"   // a window's synchronisation

	KindWatch    Kind = "watch" // waits for, or tests, words of the process's own memory
	KindLock     Kind = "lock"  // a lock that is a word of symmetric memory
	KindShare    Kind = "share" // returns a pointer into another process's memory
	KindOpen     Kind = "open"  // makes a context, a worker, an endpoint or a key
	KindClose    Kind = "close"
	KindProgress Kind = "progress"
	KindCallback Kind = "callback" // the library calls the program to report a completion

	KindDefinition Kind = "definition" // not a call
)

// Variant tells apart the operations of one kind.
type Variant string

// The variants.
const (
	VariantPlain       Variant = "plain"
	VariantSynchronous Variant = "synchronous" // a send that completes only once it is matched
	VariantReplace     Variant = "replace"
	VariantPeek        Variant = "peek"       // a test that leaves the request alive
	VariantBackground  Variant = "background" // the library writes the program's memory later
	VariantSession     Variant = "session"

	VariantBarrier           Variant = "barrier"
	VariantBroadcast         Variant = "broadcast"
	VariantGather            Variant = "gather"
	VariantScatter           Variant = "scatter"
	VariantAllgather         Variant = "allgather"
	VariantAlltoall          Variant = "alltoall"
	VariantNeighborAllgather Variant = "neighbor_allgather"
	VariantNeighborAlltoall  Variant = "neighbor_alltoall"
	VariantReduce            Variant = "reduce"
	VariantAllreduce         Variant = "allreduce"
	VariantReduceScatter     Variant = "reduce_scatter"
	VariantScan              Variant = "scan"
	VariantExscan            Variant = "exscan"
	VariantPack              Variant = "pack"
	VariantUnpack            Variant = "unpack"

	VariantDuplicate Variant = "duplicate"
	VariantCartesian Variant = "cartesian"
	VariantSubgrid   Variant = "subgrid"
	VariantGraph     Variant = "graph"
	VariantAdjacent  Variant = "adjacent"
	VariantDistGraph Variant = "dist_graph"
	VariantBridge    Variant = "bridge" // its members share no parent communicator

	VariantBlocks   Variant = "blocks" // a datatype whose strides and offsets count items
	VariantBytes    Variant = "bytes"  // a datatype whose strides and offsets count bytes
	VariantResized  Variant = "resized"
	VariantSubarray Variant = "subarray"
	VariantDarray   Variant = "darray"
	VariantInteger  Variant = "integer"
	VariantReal     Variant = "real"
	VariantComplex  Variant = "complex"

	VariantShared  Variant = "shared"
	VariantDynamic Variant = "dynamic"

	VariantPut    Variant = "put"
	VariantGet    Variant = "get"
	VariantAtomic Variant = "atomic"

	VariantFence      Variant = "fence"
	VariantPost       Variant = "post"
	VariantStart      Variant = "start"
	VariantComplete   Variant = "complete"
	VariantWait       Variant = "wait"
	VariantLock       Variant = "lock"
	VariantUnlock     Variant = "unlock"
	VariantFlush      Variant = "flush"
	VariantFlushLocal Variant = "flush_local"
	VariantSync       Variant = "sync"
	VariantOrder      Variant = "order" // orders accesses without completing them
	VariantClose      Variant = "close" // flushes an endpoint, and ends it

	VariantActive   Variant = "active"  // an active message
	VariantStream   Variant = "stream"  // bytes with no boundaries between messages
	VariantCollect  Variant = "collect" // an all-gather whose members give different amounts
	VariantResize   Variant = "resize"
	VariantAll      Variant = "all"  // a watch that ends when all of its words meet the condition
	VariantAny      Variant = "any"  // when any one does
	VariantSome     Variant = "some" // when some do
	VariantWorker   Variant = "worker"
	VariantEndpoint Variant = "endpoint"
	VariantKey      Variant = "key"
	VariantHandler  Variant = "handler"
)

// Form is when an operation completes.
type Form string

// The forms.
const (
	FormBlocking    Form = "blocking"
	FormNonblocking Form = "nonblocking"
	FormPersistent  Form = "persistent"
	FormPoll        Form = "poll" // it may return having done nothing
)

// Operation is one row of the table of operations.
type Operation struct {
	Name       string
	Layer      Layer
	Kind       Kind
	Variant    Variant
	Form       Form
	LargeCount bool
	Params     []Param
	// Element, Operator and Flags are what a SHMEM or UCP function's name says. Element is an index
	// into Elements, or 0.
	Element  int
	Operator Operator
	Flags    Flags
	Returns  Return
	roles    [roleCount]bool
}

// Return is what a function returns.
type Return string

// The returns.
const (
	ReturnCode    Return = "code" // an int that is 0 on success
	ReturnNothing Return = "nothing"
	ReturnValue   Return = "value"   // of the operation's Element
	ReturnAnswer  Return = "answer"  // a pointer, an index, a count or a truth value; it is recorded as the Handle
	ReturnStatus  Return = "status"  // a ucs_status_t, which has one byte
	ReturnRequest Return = "request" // a ucs_status_ptr_t: null, a status, or a request
)

func newOperation(name string, layer Layer, kind Kind, variant Variant, form Form, returns Return, signature string) *Operation {
	operation := &Operation{Name: name, Layer: layer, Kind: kind, Variant: variant, Form: form, Returns: returns, Params: parseSignature(signature)}
	for _, param := range operation.Params {
		operation.roles[param.Role] = true
	}
	return operation
}

// Takes reports whether the operation has a parameter of the role.
func (o *Operation) Takes(role Role) bool { return o.roles[role] }

// Definitions are events that the recorder writes so that calls can refer to them by Handle. The roles listed with each
// are its arguments.
var (
	// DefineElement is a predefined datatype: RoleElement, RoleSize and RoleExtent.
	DefineElement = definition("element")
	// DefineType is a derived datatype: RolePieces, RoleLowerBound and RoleExtent.
	DefineType = definition("type")
	// DefineComm is a communicator made from Object: RoleRank, RoleMembers, RoleRemoteMembers,
	// RoleSources and RoleDestinations.
	DefineComm = definition("communicator")
	// DefineWindow is a window over the communicator Object: RoleUnit.
	DefineWindow = definition("window")
	// DefineAllocation is RoleSize bytes of RoleMemory at RoleAddress, exposed by the window Object.
	DefineAllocation = definition("allocation")
	// DefineWorker is a UCP worker: RoleIdentity.
	DefineWorker = definition("worker")
	// DefineEndpoint is an endpoint of the worker Object. RoleIdentity is that of the worker that it
	// reaches, or 0 if it was made from a socket or handed to the program with an active message.
	DefineEndpoint = definition("endpoint")
	// Undefine ends the life of a definition.
	Undefine = definition("release")
)

// Omitted stands for a call that was left out of a slice of a job, but that observed or ordered something which the
// slice keeps.
var Omitted = &Operation{Name: "verbatim.omitted", Kind: KindUnmodelled, Variant: VariantPlain, Form: FormBlocking, Returns: ReturnNothing}

func definition(name string) *Operation {
	return &Operation{Name: "verbatim." + name, Kind: KindDefinition, Variant: VariantPlain, Form: FormBlocking, Returns: ReturnNothing}
}

var operations = slices.Concat(
	[]*Operation{DefineElement, DefineType, DefineComm, DefineWindow, DefineAllocation, DefineWorker, DefineEndpoint, Undefine, Omitted},
	mpiOperations(), ucpOperations(), openSHMEMOperations(), rocSHMEMOperations(), nvshmemOperations(), deviceOperations(), ncclOperations(), ofiOperations(),
)

var operationsByName = func() map[string]*Operation {
	byName := make(map[string]*Operation, len(operations))
	for _, operation := range operations {
		byName[operation.Name] = operation
	}
	return byName
}()

// Operations returns the table of operations. The caller must not change it.
func Operations() []*Operation { return operations }

// Lookup returns the operation with the name, or nil.
func Lookup(name string) *Operation { return operationsByName[name] }
