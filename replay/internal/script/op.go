// Package script reads a trace as operations that are safe to make again. Wildcards are resolved, the
// program's stores are explicit, and every buffer is worked out from the very arguments that the
// library will be given, so nothing that a trace merely claims can widen an access.
package script

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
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
	Holds                        bool            // its condition held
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
	half              half
	holder            *Link // the call that completes its batch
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

	group    *Group
	window   *window
	open     *openFile
	holders  int
	run      *Op    // what a request stands for, while it is active
	pending  *batch // of an endpoint
	attached bool   // other ranks may access this block at any time, so it is never freed
	dead     bool
}

// Scope returns the number by which all members know a communicator, a window or an open file.
func (o *Object) Scope() lowered.Scope { return o.group.Scope }

// Group is a communicator, a team or a window's members, as one of them sees it.
type Group struct {
	lowered.Comm
	dims  []int64 // of a Cartesian topology
	calls int64   // collective ones so far
}

// Fill is what is stored into a buffer before its operation.
type Fill uint8

// The fills.
const (
	Leave Fill = iota
	Invent
	Zero
	Recorded
)

// Segment is Count items of a type, at an offset from a buffer's address.
type Segment struct {
	Offset, Count int64
	Type          *Object
}

// Size returns how many bytes it packs to.
func (s Segment) Size() int64 { return s.Count * s.Type.Layout.Size }

// Buffer is memory that an operation reads or writes: Repeat segments, one after another, or those listed.
type Buffer struct {
	Address int64 // in the trace
	Block   *Object
	Segment
	Repeat int64
	Listed []Segment

	Fill Fill
	Data []int64 // where each segment's recorded bytes start in the rank's payloads
	// Shared memory may be in use by another operation, and takes no bytes but its recorded ones.
	Shared bool
	// ByValue stands for an argument or a result that is not in memory. Its address is made up.
	ByValue bool
	// Mirror is the same part of the caller's own copy, by which SHMEM names remote memory.
	Mirror *Buffer
}

// At returns one of its segments.
func (b *Buffer) At(index int64) Segment {
	if b.Listed != nil {
		return b.Listed[index]
	}
	return Segment{index * b.Count * b.Type.Layout.Extent, b.Count, b.Type}
}

// Bounds returns the range of addresses that it touches.
func (b *Buffer) Bounds() (low, high int64) {
	if b.Listed == nil {
		low, high = b.Type.Layout.Bounds(b.Count * b.Repeat)
		return b.Address + low, b.Address + high
	}
	for _, segment := range b.Listed {
		from, to := segment.Type.Layout.Bounds(segment.Count)
		from, to = from+segment.Offset, to+segment.Offset
		if low == high {
			low, high = from, to
		} else if from < to {
			low, high = min(low, from), max(high, to)
		}
	}
	return b.Address + low, b.Address + high
}

// MaxRuns is the most separate ranges of memory that one segment may have.
const MaxRuns = 1 << 22

// Runs lists the memory of one segment, in packed order.
func (b *Buffer) Runs(index int64) ([]datatype.Run, bool) {
	segment := b.At(index)
	return segment.Type.Layout.Runs(b.Address+segment.Offset, segment.Count, MaxRuns)
}

// Bytes is the type of memory that has no other.
var Bytes = func() *Object {
	layout, _ := datatype.NewElement(0, 1, 1)
	return &Object{Class: ClassType, Name: layout.Uniform.Name, Layout: layout}
}()

// Raw returns a buffer of bytes.
func Raw(address, length int64, block *Object) *Buffer {
	return &Buffer{Address: address, Block: block, Segment: Segment{Count: length, Type: Bytes}, Repeat: 1}
}

// Clipped returns the part of some raw bytes that lies in a range.
func (b *Buffer) Clipped(low, high int64) *Buffer {
	piece := *b
	piece.Address = max(low, b.Address)
	piece.Count = min(high, b.Address+b.Count) - piece.Address
	if piece.Fill == Recorded {
		piece.Data = []int64{b.Data[0] + piece.Address - b.Address}
	}
	return &piece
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
	o.Made = &Object{Class: class, Made: Link{o}, holders: 1}
	o.Needs = append(o.Needs, &o.Made.Freed)
	return o.Made
}

func (o *Op) free(object *Object) {
	o.Freed, object.Freed.Op, object.dead = object, o, true
	o.Needs = append(o.Needs, &object.Made)
}
