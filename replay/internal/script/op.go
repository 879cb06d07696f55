// Package script turns the events of a trace into operations that are safe to execute again. Wildcard receives are
// resolved, and the application's stores become operations too. Every buffer's size is computed from the same arguments
// that the library will be given, so a damaged or hostile trace cannot widen an access.
//
// A Job is read twice:
//
//  1. Survey collects what only later events reveal, such as the message that each wildcard receive matched.
//  2. Read yields the final operations, each linked to the others that it depends on.
//
// Each pass merges the events of all ranks by time and lowers one call at a time: it validates the call and fills in an
// Op. A lowering function returns errOmitted to drop the call. Any other error becomes the Op's Refusal.
package script

import (
	"github.com/verbatim-hpc/verbatim/schema"
)

// Op is one call of one rank, or a group of stores that the application made between calls.
type Op struct {
	// Number is the operation's position in the order of Read, from 1.
	Number    int
	Rank      int
	Seq       int64
	Time      int64             // Unix time
	Operation *schema.Operation // nil for stores
	// Refusal, if set, says why the call cannot be replayed. Only the fields above are then valid.
	Refusal string

	On          *Object // the communicator, window, file, worker or endpoint that the call is made on
	Group       *Group  // of On
	Made, Freed *Object // the objects that the call creates and frees
	MadeGroup   *Group
	Uses        []*Object // other objects that the call takes, such as a constructor's old types
	Members     []int64   // the world ranks of the group that the call takes or creates

	// Peer and Source are ranks in Group. A receive has the source and the tag of the message that it matched.
	Peer, Tag, Source, SourceTag int64
	AnySource, AnyTag            bool // keep the wildcard, since it can match no other message
	Send, Recv, Compare          *Buffer
	Target                       *Buffer // the remote buffer, at its address in the process TargetRank
	Signal                       *Buffer // the signal word of a put-with-signal, also in TargetRank
	TargetRank                   int
	Exposure                     *Exposure // the exposed memory that the operation accesses, exposes or stores into
	Displacement                 int64
	Operator                     schema.Operator
	Flags                        schema.Flags
	Args                         Args
	Stream                       *Object
	Scratch                      []SymmetricAddress // symmetric memory that the library uses: a lock, or pSync and pWrk
	SignalOperator               schema.Operator
	Context                      *Object
	File                         *File           // the file that the call opens or uses
	View                         *View           // the file view that the call uses or sets
	Question                     schema.Question // what a datatype query asks for
	Answer                       int64           // the correct answer to Question, or what a SHMEM test returned
	ConditionHeld                bool            // the condition of a SHMEM wait or test was true in the job
	Atomics                      []Atomic
	Stores                       []*Buffer

	// A run is one start of a persistent request. It is a copy of the Op that created the request.
	Request *Object
	Runs    []*Op // the runs that this call starts
	Ends    []*Op // the operations whose requests this call completes, cancels or marks ready
	Ended   Link  // the call that completes this operation
	Renews  bool  // this run must create its request again, to name the source that MPI_ANY_SOURCE matched

	// A subset that keeps this operation must also keep those in Needs, and the other members of its Matches.
	Needs   []*Link
	Matches []Match
	// Partners has the members of each of its matches. It is set by subset.History, which needs them long after they
	// were read.
	Partners []*[]*Op

	pinned, cancelled bool
	runNumber         int64 // a run's position among its rank's runs, from 1; 0 for any other operation
	receiveEnd        messageEnd
	batchCompletedBy  *Link // the call that completes this access's batch
}

// SymmetricAddress is an offset in a SHMEM symmetric object. It is the same on every rank.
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

// Parts yields the runs that the operation starts, or the operation itself if it starts none.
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

// AllMatches yields the matches of all the operation's Parts.
func (o *Op) AllMatches(yield func(*Match) bool) {
	for part := range o.Parts {
		for i := range part.Matches {
			if !yield(&part.Matches[i]) {
				return
			}
		}
	}
}

// Awaited returns the operations that a call completes.
func (o *Op) Awaited() []*Op {
	if o.Is(schema.KindWait) || o.Is(schema.KindFileEnd) {
		return o.Ends
	} else if o.Request != nil || o.Operation == nil {
		return nil
	}
	return []*Op{o}
}

// Name returns the function's name, or "store".
func (o *Op) Name() string {
	if o.Operation == nil {
		return "store"
	}
	return o.Operation.Name
}

// Is reports whether the operation is a call of the given kind.
func (o *Op) Is(kind schema.Kind) bool { return o.Operation != nil && o.Operation.Kind == kind }

// IsIn reports whether the operation is a call of the given layer.
func (o *Op) IsIn(layer schema.Layer) bool { return o.Operation != nil && o.Operation.Layer == layer }

// Calculates reports whether the operation does arithmetic on its operands, as opposed to only copying bytes.
func (o *Op) Calculates() bool {
	return o.Operator != schema.OperatorNone && o.Operator != schema.OperatorReplace && o.Operator != schema.OperatorNoOp
}

// need makes the operation depend on the calls that create and free each object, unless the object is predefined.
func (o *Op) need(objects ...*Object) {
	for _, object := range objects {
		if object != nil && object.Name == "" {
			o.Needs = append(o.Needs, &object.Made, &object.Freed)
		}
	}
}

// make creates the operation's new object. A subset that keeps the operation also keeps the call that frees the object.
func (o *Op) make(class Class) *Object {
	o.Made = &Object{Class: class, Made: Link{o}, references: 1}
	o.Needs = append(o.Needs, &o.Made.Freed)
	return o.Made
}

// free marks an object as freed by this operation, which then depends on the call that created it.
func (o *Op) free(object *Object) {
	o.Freed, object.Freed.Op, object.isFreed = object, o, true
	o.Needs = append(o.Needs, &object.Made)
}
