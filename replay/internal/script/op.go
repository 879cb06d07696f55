// Package script reads a trace as operations that are safe to make again. Wildcards are resolved, the
// program's stores are explicit, and every buffer is worked out from the very arguments that the
// library will be given, so nothing that a trace merely claims can widen an access.
package script

import (
	"github.com/verbatim-hpc/verbatim/schema"
)

// Op is one call of one rank, or some of the program's own stores.
type Op struct {
	// Number is its place in the order in which Read shows operations, from 1.
	Number    int
	Rank      int
	Seq       int64
	Time      int64             // Unix time
	Operation *schema.Operation // nil for stores
	// Refusal says why it cannot be made again. Only the fields above are then valid.
	Refusal string

	On          *Object // the communicator, window or endpoint
	Group       *Group  // of On
	Made, Freed *Object
	MadeGroup   *Group
	Uses        []*Object // what else it takes: a constructor's types, a message, a context
	Members     []int64   // the world ranks of a group that it takes

	// Peer and Source are ranks of Group. A receive has those of the message that it matched.
	Peer, Tag, Source, SourceTag int64
	AnySource, AnyTag            bool // the wildcard can match no other message, and is kept
	Send, Recv, Compare          *Buffer
	Target                       *Buffer // at its address in the process TargetRank
	Signal                       *Buffer // the word that a put signals at, in the same process
	TargetRank                   int
	Exposure                     *Exposure // that it accesses, exposes or stores into
	Displacement                 int64
	Operator                     schema.Operator
	Flags                        schema.Flags
	Args                         Args
	Stream                       *Object
	Scratch                      []SymmetricAddress // symmetric memory that the library works in: a lock, or pSync and pWrk
	SignalOperator               schema.Operator
	Context                      *Object
	File                         *File           // that it opens or is made on
	View                         *View           // of the file, which it uses or sets
	Question                     schema.Question // that it asks about a datatype
	Answer                       int64           // the right one, or what a test returned
	ConditionHeld                bool            // its condition held
	Atomics                      []Atomic
	Stores                       []*Buffer

	Request *Object
	Runs    []*Op // the persistent operations that it starts
	Ends    []*Op // the operations whose requests it takes
	Ended   Link  // the call that completes it

	// A subset that keeps the operation must also keep these, and the other members of its matches.
	Needs   []*Link
	Matches []Match
	// Partners has the operations of its matches, for whoever holds on to it after reading has moved on.
	Partners []*[]*Op

	pinned, cancelled bool
	started           int64 // the Seq of the call that started this run
	receiveEnd        messageEnd
	batchCompletedBy  *Link // the call that completes its batch
}

// SymmetricAddress is a place in a symmetric object. It is the same for every rank.
type SymmetricAddress struct{ Object, Offset int64 }

// Link refers to an operation that may not have been read yet, and may never come.
type Link struct{ Op *Op }

// Args holds the arguments that have no field of their own.
type Args map[schema.Role][]int64

// First returns a scalar argument, or 0.
func (a Args) First(role schema.Role) int64 {
	if values := a[role]; len(values) > 0 {
		return values[0]
	}
	return 0
}

// Buffers yields the operation's buffers in its own process.
func (o *Op) Buffers(yield func(*Buffer) bool) {
	for _, buffer := range [...]*Buffer{o.Recv, o.Send, o.Compare} {
		if buffer != nil && !yield(buffer) {
			return
		}
	}
	for _, buffer := range o.Stores {
		if !yield(buffer) {
			return
		}
	}
}

// Parts yields the persistent operations that it starts, or else itself.
func (o *Op) Parts(yield func(*Op) bool) {
	if o.Runs == nil {
		yield(o)
	}
	for _, run := range o.Runs {
		if !yield(run) {
			return
		}
	}
}

// Name returns the function's name, or "store".
func (o *Op) Name() string {
	if o.Operation == nil {
		return "store"
	}
	return o.Operation.Name
}

// Is reports whether it is a call of the kind.
func (o *Op) Is(kind schema.Kind) bool { return o.Operation != nil && o.Operation.Kind == kind }

// Calculates reports whether its operands are numbers rather than bytes.
func (o *Op) Calculates() bool {
	return o.Operator != schema.OperatorNone && o.Operator != schema.OperatorReplace && o.Operator != schema.OperatorNoOp
}

func (o *Op) need(objects ...*Object) {
	for _, object := range objects {
		if object != nil && object.Name == "" {
			o.Needs = append(o.Needs, &object.Made, &object.Freed)
		}
	}
}

func (o *Op) make(class Class) *Object {
	o.Made = &Object{Class: class, Made: Link{o}, references: 1}
	o.Needs = append(o.Needs, &o.Made.Freed)
	return o.Made
}

func (o *Op) free(object *Object) {
	o.Freed, object.Freed.Op, object.isFreed = object, o, true
	o.Needs = append(o.Needs, &object.Made)
}
