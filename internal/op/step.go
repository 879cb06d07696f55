package op

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Step is an action of a rank that creates or depends on happens-before. A rank's steps are in program order. This file
// has the steps by which ranks synchronise, and rma.go has those that concern exposed memory.
type Step interface{ When() *At }

// At says when a step was taken. A bare At is itself a step, which only reports how far the rank has got.
type At struct {
	Position Position
	Time     int64 // by the rank's clock; never decreases
	// Enqueued is the Seq of an Enqueue step, or 0. If it is set, this step ran on a GPU stream, and is ordered only
	// after what the rank knew at that Enqueue.
	Enqueued int64
	Nested   bool // a library took the step on the program's behalf
}

// When implements Step.
func (a *At) When() *At { return a }

// Enqueue says that the call with the given Seq has been put on a GPU stream. If Over is set, it says instead that no
// later step refers to that call.
type Enqueue struct {
	At
	Seq  int64
	Over bool
}

// Post is the start of a send or a receive. MPI's post, start, complete and wait calls are lowered to such messages
// too.
type Post struct {
	At
	Posting
	Unordered bool
}

// Await is the end of a receive, which happens after the Post of the matching send. It also ends a send that was
// cancelled or failed.
type Await struct {
	At
	Posting
	Outcome
	// Unordered is set if the order of posting does not determine which message the receive got.
	Unordered bool
	// Probes is set for a probe, which leaves the message for the next receive.
	Probes bool
}

// Enter is the start of a collective call.
type Enter struct {
	At
	Comm   *Comm
	Scope  Scope
	Number int64
	// Signature is equal for calls that match.
	Signature uint64
	// IsRoot is set if other members may wait for this one alone.
	IsRoot bool
	// Audience says which members wait for which. Root is as in Leave.
	Audience Audience
	Root     int64
}

// Audience says which members of a collective call may be ordered after the entry of which others.
type Audience uint8

// The audiences.
const (
	All       Audience = iota // any member may wait for any other
	AllOfRoot                 // all wait for the root alone
	RootOfAll                 // the root alone waits, for all
	Nobody                    // no order is derived from the call
)

// Leave is the end of a collective call.
type Leave struct {
	At
	Comm   *Comm
	Scope  Scope
	Number int64
	Flow   Flow
	Root   int64 // the root's rank among the peers
	Failed bool
	// IsBarrier is set if the call must not return, in real time, before all members have entered.
	IsBarrier bool
}

// Flow says whose entry into a collective call is sure to happen before a member's exit.
type Flow uint8

// The flows.
const (
	FromNobody Flow = iota
	FromRoot
	FromAll
	FromSome // some members, which the checker does not work out
)

// PossibleSync is a call by which the program may have synchronised with another rank, although the trace cannot prove
// it. The rules use these to avoid reporting a race that may not be one.
type PossibleSync struct {
	At
	Kind PossibleSyncKind
}

// PossibleSyncKind is what the call may have done.
type PossibleSyncKind uint8

// The kinds of possible synchronisation.
const (
	MayHaveWaited PossibleSyncKind = iota // it may have waited for any other rank
	ReadRemote                            // it read memory that others write
	WroteRemote                           // it wrote memory that others read
	Locked
	Unlocked
	LockedExclusively
	UnlockedExclusively
	possibleSyncKinds
)

// PossibleSyncKinds is the number of kinds.
const PossibleSyncKinds = int(possibleSyncKinds)

// Endpoint is a connection from one worker to another, in an API whose messages are matched by content. A worker is
// where messages arrive, and has an identity that is unique in the job.
type Endpoint struct {
	Handle int64
	Worker int64 // the identity of the local worker
	Peer   int64 // the identity of the remote worker; 0 if that is not known
	Rank   int64 // the rank of the remote worker, schema.Stranger or ReplyPeer
	// Outgoing and Incoming identify the two directions of the endpoint's byte stream.
	Outgoing, Incoming Scope
}

// Connect says that the rank has made an endpoint.
type Connect struct {
	At
	Endpoint *Endpoint
}

// SendByContent is the start of a send that is matched by its content. Op is a copy that has the snapshot of the
// source.
type SendByContent struct {
	At
	Op       *Op
	Endpoint *Endpoint
	// Guarantee names the earlier writes that must have arrived once this message has, or is nil.
	Guarantee *DeliveryGuarantee
}

// CancelSend says that the SendByContent with the given Serial was not sent after all.
type CancelSend struct {
	At
	Serial int64
}

// ReceiveByContent is the end of a receive that is matched by its content. Op is a copy that has the snapshot of the
// destination. Op is nil for an active message whose data has not been fetched yet.
type ReceiveByContent struct {
	At
	Op     *Op
	Worker int64
	Stream *Endpoint // the endpoint of a stream receive, or nil
	Mask   int64     // the bits of the tag that a message must match
	// Reply is the handle of an endpoint that came with the message, or 0.
	Reply int64
	// InTurn is set if no earlier receive that could have matched the same message is still pending.
	InTurn bool
	// GuessesLength is set if the completion gave neither the message's length nor its header. The length is then taken
	// to be that of the whole buffer.
	GuessesLength bool
}

// Finish delivers the completed operation of which an earlier step carried a copy.
type Finish struct {
	At
	Op *Op
	// Announced is the final value of Remote.Announced.
	Announced bool
}

// UnrecordedPeer says that messages (Sends) or remote writes (Writes) may exist that the trace does not show, as when a
// process outside the trace takes part.
type UnrecordedPeer struct {
	At
	Sends, Writes bool
}

// LockWord is the acquisition or the release of a lock that is a word of symmetric memory.
type LockWord struct {
	At
	Op       *Op // its Remote names the word
	Releases bool
}

// Wait is a wait or a test on words of the rank's own memory, such as shmem_wait_until.
type Wait struct {
	At
	Entered At
	Op      *Op   // its Remote names the words
	Address int64 // of the first word
	Element *datatype.Element
	// Before and After are what the words held at its entry and at its exit.
	Before, After []byte
	Comparison    schema.Comparison
	Values, Mask  []int64
	Answer        int64 // the value that the call returned
	// NestedScope is that of the window through which nested calls write the words.
	NestedScope Scope
}
