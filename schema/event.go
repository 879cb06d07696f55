package schema

// Phase says which part of a call an event holds. A call is split in two when other events of the
// process lie between its entry and its exit; a call that never returned has only an entry.
type Phase int64

// The phases.
const (
	PhaseEntry Phase = 1
	PhaseExit  Phase = 2
	PhaseWhole Phase = PhaseEntry | PhaseExit
)

// Special ranks and tags. They are the same whatever library was recorded.
const (
	Any      = -1 // a wildcard source or tag
	NoPeer   = -2 // MPI_PROC_NULL
	ThisRoot = -3 // MPI_ROOT
	Stranger = -4 // a process outside the recorded job, or a rank that is not valid
)

// Flags qualify an event.
type Flags int64

// The flags.
const (
	FlagInPlace   Flags = 1 << iota // the source lies in the destination buffer
	FlagExclusive                   // an exclusive lock
	FlagNoCheck                     // MPI_MODE_NOCHECK
	FlagNoStore                     // MPI_MODE_NOSTORE
	FlagNoPut                       // MPI_MODE_NOPUT
	FlagNoPrecede                   // MPI_MODE_NOPRECEDE
	FlagNoSucceed                   // MPI_MODE_NOSUCCEED
	FlagCartesian                   // a communicator's neighbours come in left and right pairs
	FlagShared                      // other processes can load and store this window's memory
	FlagDynamic                     // this window's displacements are addresses
	FlagRelaxed                     // an info key lifts the ordering of a window's atomics, or of this call's message
	FlagBeneath                     // a nested call: MPI or SHMEM made this UCP or libfabric call, not the program
	FlagQuiet                       // this barrier also completes the default context's operations
	FlagOpenEnded                   // the destination's count is its capacity, not the amount that will arrive
	FlagForce                       // an endpoint is closed without completing its operations
	// A call on a GPU stream has two events. The first has FlagQueued, and is recorded when the call is enqueued. The
	// second is recorded when it runs, and has the first as its Parent.
	FlagQueued
	FlagUnfollowed // a queued call that will have no second event, as when it is captured into a graph
	FlagUnordered  // the process's earlier events did not all necessarily happen before this one
)

// Memory is where an allocation lives.
type Memory int64

// The memory kinds.
const (
	MemoryHost Memory = iota
	MemoryPinned
	MemoryManaged
	MemoryDevice
)

// Buffer describes the memory that a call reads or writes: Segments runs of Count items of Type,
// one after another. Where segments differ, the event's lists describe them instead.
type Buffer struct {
	Address    int64 // 0 for an operand or a result that is passed by value
	Count      int64
	Type       int64 // the Handle of a type's definition; 0 if unknown
	Segments   int64 // 0 if the call has no such buffer
	Allocation int64 // the Handle of the allocation that holds it; 0 if unknown
}

// Event is one row of the events table: a call, or a definition that later calls refer to.
type Event struct {
	Seq       int64 // numbers a process's calls from 1; both halves of a split call share it
	Phase     Phase
	Operation *Operation
	Thread    int64
	Parent    int64 // the Seq of the call that this one was made from, or 0
	Site      int64
	Start     int64 // nanoseconds on the host's monotonic clock
	End       int64
	Result    int64 // the library's error code; 0 is success
	Polls     int64 // how many failed polls the row stands for; 0 for any other call

	Object    int64 // the communicator, window, worker or endpoint
	Stream    int64 // the device stream that orders the call, or 0
	Peer      int64 // the destination, target or root
	Tag       int64
	Source    int64
	SourceTag int64
	Send      Buffer
	Recv      Buffer
	// Target is the remote side of a one-sided call; its Address is the displacement.
	Target   Buffer
	Operator Operator
	Flags    Flags
	Handle   int64 // what the event defines, creates or frees

	// Args holds the remaining arguments as runs of role, length, values. See List.
	Args        []int64
	Snapshots   []Snapshot
	Completions []Completion
}

// List returns the values that the event has for a role, or nil.
func (e *Event) List(role Role) []int64 {
	for rest := e.Args; len(rest) >= 2; {
		end := 2 + rest[1]
		if Role(rest[0]) == role {
			return rest[2:end]
		}
		rest = rest[end:]
	}
	return nil
}

// Arg returns the first value that the event has for a role, or 0.
func (e *Event) Arg(role Role) int64 {
	if values := e.List(role); len(values) > 0 {
		return values[0]
	}
	return 0
}

// SetList appends values for a role.
func (e *Event) SetList(role Role, values ...int64) {
	e.Args = append(append(e.Args, int64(role), int64(len(values))), values...)
}

// Comparison is the condition that a wait or a test puts on a word.
type Comparison int64

// The comparisons. They are the same whatever library was recorded.
const (
	Equal Comparison = iota
	NotEqual
	Greater
	GreaterOrEqual
	Less
	LessOrEqual
	UnknownComparison
)

// Outcome is how an operation ended.
type Outcome int64

// The outcomes.
const (
	OutcomeDone      Outcome = iota
	OutcomeCancelled         // it moved nothing
	OutcomeFailed            // the library reported an error
	OutcomeAbandoned         // its request was freed or lost, so its end was not seen
	OutcomeMatched           // a probe found a message
	OutcomeTruncated         // the message was longer than the receive
)

// Completion says that a call handed an operation's buffers back to the program.
type Completion struct {
	Request int64 // the Seq of the call that created the operation
	Outcome Outcome
	// Source, Tag and Bytes are a receive's status. Bytes is -1 if the status did not tell.
	Source int64
	Tag    int64
	Bytes  int64
}
