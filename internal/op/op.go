package op

import "github.com/verbatim-hpc/verbatim/schema"

// Kind says which stage of a check pairs an operation with its counterparts.
type Kind uint8

// The kinds.
const (
	Opaque     Kind = iota // nothing can be paired with it; its Verdict says why
	Message                // a send or a receive
	Collective             // one member's call
	Access                 // a put, a get or an atomic
	Local                  // it packs, unpacks, copies or reduces within its process
)

// Op is one execution of an operation. A persistent request makes one at each start.
//
// An Op has one owner at a time. The lowering hands it on once nothing more can be seen of its buffers; a stage that
// needs it sooner gets a copy, which later adopts the rest.
type Op struct {
	Call      // that created it; the time is when it began
	Semantics *Semantics
	Serial    int64 // orders its rank's operations
	Kind      Kind
	// Counted is set if it moves data, and so counts in the coverage.
	Counted bool
	// Half is set for the send and for the receive of a call that makes both. They count as one operation.
	Half bool
	// Unordered is set if another thread was in a call while it was posted, or an info key leaves its order open.
	Unordered bool
	// ForLock is set for a nested call that takes or releases a lock, whose word only the library may use.
	ForLock bool
	Done    bool
	// Provider is the one that carried its data: its place among its process's Providers, from 1; or 0.
	Provider uint8

	Send, Recv, Compare *Buffer
	// These are as the program gave them: ranks are those of its communicator.
	Peer, Tag, Source, SourceTag int64
	Operator                     schema.Operator

	Comm *Comm
	// Scope and Number identify a collective call. Scope is also where a message is matched.
	Scope  Scope
	Number int64
	Offset int64 // where the result of a reduce-scatter starts among the items
	Remote *Remote
	CopyOf *Op // the receive whose data a local operation copies out

	Ended  Call // that completed it, if Done
	Status schema.Completion
	Notes  []Note
	Judgement
}

// Remote is the target's side of an access.
type Remote struct {
	Target Segment // its Address is as the Semantics say
	Window *Window // the origin's; nil if the target is in none that is known
	Rank   int64   // the target's rank in the job, or ReplyPeer
	Issued Position
	Effect Effect

	Lock  Lock
	Epoch int64 // tells apart its origin's lock epochs
	// Domain is its origin's window, context or endpoint: what a flush completes.
	Domain int64
	// Fences counts the fences in its domain before it. It is negative if no fence orders it.
	Fences int64
	Stream int64 // the GPU stream that it ran on, or 0
	// SignalOf is the Serial of the put that this access is the signal of, or 0.
	SignalOf int64
	// Announced is set if the target may be told of it before it is complete: by a signal, or after a fence.
	Announced bool
	// Refused is set if the library returned an error, and so was to leave the target as it was.
	Refused bool
	// Key names the memory that the address counts from, or is 0. If it is not, the sequencer adds whether that is OnDevice,
	// and the position of the target's latest send that had been Heard by then.
	OnDevice         bool
	Key              Scope
	LastReceivedSend Position
	// SinceBarrier is how long after leaving the last barrier of the whole job its origin began it, in nanoseconds.
	SinceBarrier int64
}

// ReplyPeer is the rank of an endpoint that came with a message, and so leads to whoever sent that.
const ReplyPeer = -5

// Effect is what an access does to its target.
type Effect uint8

// The effects.
const (
	Writes Effect = 1 << iota
	Reads
	Atomic
	// OwnBuffer marks an operation's source or destination that happens to lie in exposed memory.
	OwnBuffer
	// Unknown marks an access whose bytes or extent are not known.
	Unknown
)

// Lock is a kind of passive-target epoch.
type Lock uint8

// The locks, from the weakest.
const (
	NoLock Lock = iota
	SharedLock
	ExclusiveLock
)

// Succeeded reports whether it completed and handed its buffers back.
func (o *Op) Succeeded() bool { return o.Done && o.Status.Outcome == schema.OutcomeDone }

// IsBarrier reports whether it is a barrier that is to return no sooner, by any clock, than all members have entered.
// The members of an intercommunicator need not wait for their own group, and when a GPU stream ran is not known.
func (o *Op) IsBarrier() bool {
	isBarrier := o.Operation.Kind == schema.KindCollective && o.Operation.Variant == schema.VariantBarrier
	return isBarrier && !o.Comm.IsInter() && !o.Operation.Takes(schema.RoleStream)
}

// Side returns one of its buffers, or nil.
func (o *Op) Side(side schema.Side) *Buffer {
	switch side {
	case schema.SideSend:
		return o.Send
	case schema.SideRecv:
		return o.Recv
	case schema.SideCompare:
		return o.Compare
	}
	return nil
}

// ProviderName returns the name of its Provider, or "".
func (o *Op) ProviderName() string {
	if o.Provider == 0 {
		return ""
	}
	return o.Process.Providers()[o.Provider-1]
}

// IsSameCall reports whether one call made both operations.
func (o *Op) IsSameCall(other *Op) bool { return o.Call == other.Call }

// WithoutBuffers returns a copy without buffers or notes.
func (o *Op) WithoutBuffers() *Op {
	outline := *o
	outline.Send, outline.Recv, outline.Compare, outline.Notes = nil, nil, nil, nil
	return &outline
}

// Clone returns a copy with what has been seen of its buffers so far, and without notes.
func (o *Op) Clone() *Op {
	clone := o.WithoutBuffers()
	clone.Send, clone.Recv, clone.Compare = o.Send.cloneFor(clone), o.Recv.cloneFor(clone), o.Compare.cloneFor(clone)
	return clone
}

// Adopt completes a copy with the buffers and the outcome of its original.
func (o *Op) Adopt(original *Op) {
	o.Send, o.Recv, o.Compare = original.Send, original.Recv, original.Compare
	o.Ended = original.Ended
	o.Done = original.Done
	o.Status = original.Status
	o.Notes = original.Notes
	o.Counted, o.Unordered, o.Provider = original.Counted, original.Unordered, original.Provider
	o.Note(original.Verdict)
	for _, buffer := range [...]*Buffer{o.Send, o.Recv, o.Compare} {
		if buffer != nil {
			buffer.Op = o
		}
	}
}

// Note is something irregular about an operation that its own rank's calls show.
type Note struct {
	Kind NoteKind
	// Other is the call or the operation that it has to do with, if there is one.
	Other Line
	// Subject is the operation that it is about, if that is not the one that carries the note.
	Subject Line
	// Bytes are those that it touches of an object of Size bytes.
	Bytes Span
	Size  int64
}

// NoteKind is what is irregular.
type NoteKind uint8

// The kinds of note.
const (
	RankOutsideWindow NoteKind = iota
	RankOutsideJob
	OutsideEpoch
	ExceedsDestination // the origin's and the target's sizes of an access disagree
	TypesDiffer        // and so for its datatypes
	Misaligned
	MisalignedAndRefused
	TargetFreed // by Other
	SourceOverrun
	DestinationOverrun
	StatusDoesNotFit
	OvertookOnStream // Other was enqueued earlier on another stream, touches the same bytes, and ran later
	// The buffers of Subject overlap those of Other, which was pending when Subject began.
	BuffersOverlap
	AccessBuffersOverlap // the same, where one of the two is an access
	WrongAnswer          // the library told the program what Other says, and Subject says what is right
)
