package op

import "github.com/verbatim-hpc/verbatim/schema"

// Kind says which stage of a check pairs an operation with its counterparts.
type Kind uint8

// The kinds.
const (
	Opaque     Kind = iota // cannot be paired with anything; its Verdict says why
	Message                // a send or a receive
	Collective             // one member's part in a collective call
	Access                 // a put, a get or an atomic
	Local                  // a pack, an unpack, a copy or a reduction within one process
)

// Op is one execution of an operation. A persistent request creates a new Op at each start.
//
// An Op has one owner at a time. The lowering passes it to the checker once no further snapshot of its buffers can
// arrive. A stage that needs it sooner gets a copy (see Clone), and completes the copy later with Adopt.
type Op struct {
	Call      // the call that created the operation; Time is when the operation began
	Semantics *Semantics
	Serial    int64 // rises with each operation that the rank starts
	Kind      Kind
	// Counted is set if the operation moves data, and so counts in the coverage.
	Counted bool
	// Half is set for the send and for the receive of a call that makes both. They count as one operation.
	Half bool
	// Unordered is set if the operation's place in the rank's order is not known: another thread was posting at the
	// same time, or an info key allows overtaking.
	Unordered bool
	// UnorderedAcrossTags is set if another thread was posting at the same time, even if with another envelope. The order
	// of sends with different tags matters only to a receive with a wildcard tag.
	UnorderedAcrossTags bool
	// ForLock is set for a nested call that implements a SHMEM lock. Only the library may use the lock's word.
	ForLock bool
	Done    bool
	// Provider is the libfabric provider that carried the data, as a 1-based index into Process.Providers; or 0.
	Provider uint8

	// Send is the source and Recv the destination. Compare is a further input, such as the compare value of a
	// compare-and-swap or the header of an active message. Each may be nil.
	Send, Recv, Compare *Buffer
	// These are the program's own arguments, so ranks are relative to the communicator. Peer is a destination, a target
	// or a root.
	Peer, Tag, Source, SourceTag int64
	Operator                     schema.Operator

	Comm *Comm
	// Scope and Number identify a collective call. For a message, Scope is the context in which it is matched.
	Scope  Scope
	Number int64
	Offset int64   // where the result of a reduce-scatter starts among the items
	Remote *Remote // set for an RMA access, a wait on words, or a lock
	CopyOf *Op     // the receive whose data a local operation copies out

	Ended  Call // the call that completed the operation, if Done
	Status schema.Completion
	Notes  []Note
	Judgement
}

// Remote is the target's side of an RMA access.
type Remote struct {
	Target Segment // Semantics.Addressing says what its Address counts
	Window *Window // the origin's view of the window; nil if the target lies in no known window
	Rank   int64   // the target's rank in the job, or ReplyPeer
	Issued Position
	Effect Effect

	Lock  Lock
	Epoch int64 // distinguishes the origin's lock epochs
	// Domain identifies the origin's window, context or endpoint, which is the unit that a flush completes.
	Domain int64
	// Fences counts the ordering fences in the Domain before this access. It is negative if fences do not order the
	// access.
	Fences int64
	Stream int64 // the GPU stream that the access ran on, or 0
	// SignalOf is the Serial of the put that this access is the signal of, or 0.
	SignalOf int64
	// MayBeNotified is set if the target may be notified of the write before it is complete: by a signal, or by a write
	// that follows a fence.
	MayBeNotified bool
	// Refused is set if the library returned an error, in which case the target must be unchanged.
	Refused bool
	// Key is the memory key that the remote address is relative to, or 0. If there is a key, the sequencer fills in the
	// other two fields: OnDevice says whether the memory is a GPU's, and LastReceivedSend is the position of the latest
	// send of the target's that some rank had received by then.
	OnDevice         bool
	Key              Scope
	LastReceivedSend Position
	// SinceBarrier is the time in nanoseconds from the origin's leaving the last job-wide barrier to the start of the
	// access.
	SinceBarrier int64
}

// ReplyPeer stands for the rank behind a reply endpoint. Such an endpoint arrives with a message, so its peer is known
// only once that message has been matched.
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

// Succeeded reports whether the operation completed without an error and was not cancelled.
func (o *Op) Succeeded() bool { return o.Done && o.Status.Outcome == schema.OutcomeDone }

// IsBarrier reports whether the operation is a barrier that no member may leave, in real time, before all have entered.
// Two cases are excluded: the members of an intercommunicator need not wait for their own group, and the time at which
// a GPU stream ran a call is not known.
func (o *Op) IsBarrier() bool {
	isBarrier := o.Operation.Kind == schema.KindCollective && o.Operation.Variant == schema.VariantBarrier
	return isBarrier && !o.Comm.IsInter() && !o.Operation.Takes(schema.RoleStream)
}

// Side returns the operation's buffer for a side, or nil.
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

// ProviderName returns the name of the operation's Provider, or "".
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

// Clone returns a copy that has the snapshots taken so far, and no notes.
func (o *Op) Clone() *Op {
	clone := o.WithoutBuffers()
	clone.Send, clone.Recv, clone.Compare = o.Send.cloneFor(clone), o.Recv.cloneFor(clone), o.Compare.cloneFor(clone)
	return clone
}

// Adopt completes a copy that was made early, by taking over the buffers and the outcome of the finished original.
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

// Note is an irregularity of an operation that the lowering found from the rank's own calls alone. The rules turn notes
// into findings.
type Note struct {
	Kind NoteKind
	// Other is the other call or operation that is involved, if any.
	Other Line
	// Subject is the operation that the note is about, if that is not the one that carries the note.
	Subject Line
	// For an overrun, Bytes is the range that the buffer touches in an object of Size bytes. For a WrongAnswer,
	// Bytes.Start is the right value and Bytes.End the library's.
	Bytes Span
	Size  int64
}

// NoteKind says which irregularity a Note describes.
type NoteKind uint8

// The kinds of note.
const (
	RankOutsideWindow NoteKind = iota
	RankOutsideJob
	OutsideEpoch
	ExceedsDestination // an access moves more bytes than its destination holds
	TypesDiffer        // the origin's and the target's datatypes of an access do not match
	Misaligned
	MisalignedAndRefused
	TargetFreed // Other had freed the target
	SourceOverrun
	DestinationOverrun
	StatusDoesNotFit
	OvertookOnStream // Other was enqueued before Subject on another stream, touches the same bytes, and ran later
	// The buffers of Subject overlap those of Other, which was pending when Subject began.
	BuffersOverlap
	AccessBuffersOverlap // the same, where one of the two is an access
	WrongAnswer          // the library returned a wrong value in Other; Subject is what was asked about
)
