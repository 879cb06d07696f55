package op

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Step is something that a rank does whose meaning depends on happens-before. A rank's steps are in program order.
// This file has those by which ranks synchronise, and rma.go those that concern exposed memory.
type Step interface{ When() *At }

// At is when a step was taken. On its own, it is a step that only says how far its rank has got.
type At struct {
	Position Position
	Time     int64 // by the rank's clock; it never falls
	// Enqueued is set if the step comes after no more than what the rank knew at the Enqueue with this Seq.
	Enqueued int64
	Nested   bool // a library took it on the program's behalf
}

// When implements Step.
func (a *At) When() *At { return a }

// Enqueue says that a call has been put on a GPU stream, or else that no later step refers to that.
type Enqueue struct {
	At
	Seq  int64
	Over bool
}

// Post is the start of a send or a receive. The calls of general active target synchronisation are such messages too.
type Post struct {
	At
	Posting
	Unordered bool
}

// Await is the end of a receive, which comes after the Post of its send; or the end of a send that was withdrawn.
type Await struct {
	At
	Posting
	Outcome
	// Unordered is set if the message that it got cannot be told from the order of posting.
	Unordered bool
	// Probes is set if it only looks at the message that the next receive would get.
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
	// Audience is who may come to know of this entry, and Root is as in Leave.
	Audience Audience
	Root     int64
}

// Audience is which members of a collective call are sure to leave it after which others have entered.
type Audience uint8

// The audiences.
const (
	All       Audience = iota // any member may wait for any other
	AllOfRoot                 // all wait for the root alone
	RootOfAll                 // the root alone waits, for all
	Nobody
)

// Leave is the end of a collective call.
type Leave struct {
	At
	Comm   *Comm
	Scope  Scope
	Number int64
	Flow   Flow
	Root   int64 // among the peers
	Failed bool
	// IsBarrier is set if it was to return no sooner, by any clock, than all members had entered.
	IsBarrier bool
}

// Flow is whose entry a member of a collective call is sure to come after.
type Flow uint8

// The flows.
const (
	FromNobody Flow = iota
	FromRoot
	FromAll
	FromSome // which, is not worked out
)

// PossibleSync is a call by which the program may have synchronised, although that guarantees nothing that a trace shows.
type PossibleSync struct {
	At
	Kind PossibleSyncKind
}

// PossibleSyncKind is what the call may have done.
type PossibleSyncKind uint8

// The kinds of hint.
const (
	MayHaveWaited PossibleSyncKind = iota // for any other rank
	ReadRemote                            // it read memory that others write
	WroteRemote                           // it wrote memory that others read
	Locked
	Unlocked
	LockedExclusively
	UnlockedExclusively
	possibleSyncKinds
)

// PossibleSyncKinds is how many there are.
const PossibleSyncKinds = int(possibleSyncKinds)

// Endpoint is one way to a worker, where messages are matched by their content.
type Endpoint struct {
	Handle int64
	Worker int64 // the identity of its own
	Peer   int64 // the identity of the one that it reaches; 0 if that is not known
	Rank   int64 // of that one, schema.Stranger or ReplyPeer
	// Outgoing and Incoming identify the two directions of its stream.
	Outgoing, Incoming Scope
}

// Connect says that the rank has made an endpoint.
type Connect struct {
	At
	Endpoint *Endpoint
}

// SendByContent is a send that is matched by its content. Op is a copy, whose source has been observed.
type SendByContent struct {
	At
	Op       *Op
	Endpoint *Endpoint
	// Guarantee is what its receiver may rely on, or nil.
	Guarantee *DeliveryGuarantee
}

// CancelSend says that the Offer with a Serial was not sent after all.
type CancelSend struct {
	At
	Serial int64
}

// ReceiveByContent is the end of a receive that is matched by its content. Op is a copy, whose destination has been observed. It
// is nil for a message that is only announced.
type ReceiveByContent struct {
	At
	Op     *Op
	Worker int64
	Stream *Endpoint // that it reads from, or nil
	Mask   int64     // the bits of its tag that a message must match
	// Reply is the handle of an endpoint that came with the message, or 0.
	Reply int64
	// InTurn is set if no receive that was posted before it, and could have had its message, is pending.
	InTurn bool
	// GuessesLength is set if it was told neither its length, which is taken to be all of its room, nor its header.
	GuessesLength bool
}

// Finish hands on an operation that an earlier step had a copy of.
type Finish struct {
	At
	Op *Op
	// Announced is as in Remote, by now.
	Announced bool
}

// UnrecordedPeer says that a process outside the trace takes part.
type UnrecordedPeer struct {
	At
	Sends, Writes bool
}

// LockWord is the taking or the release of a lock that is a word of symmetric memory.
type LockWord struct {
	At
	Op       *Op // its Remote names the word
	Releases bool
}

// Wait is a wait or a test on words of the rank's own memory.
type Wait struct {
	At
	Entered At
	Op      *Op   // its Remote names the words
	Address int64 // of the first
	Element *datatype.Element
	// Before and After are what the words held at its entry and at its exit.
	Before, After []byte
	Comparison    schema.Comparison
	Values, Mask  []int64
	Answer        int64
	// NestedScope is that of the window through which nested calls write the words.
	NestedScope Scope
}
