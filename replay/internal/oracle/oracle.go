// Package oracle simulates a small program as a correct library would run it. That tells a reproducer which values to
// expect, and after which call it may check them.
//
//  1. Each rank has a simulated memory, in which every byte is known or unknown, and a vector clock.
//  2. Each call is simulated in two steps. Entering it makes its stores and reads its send buffers. Leaving it, once
//     its partners have entered, writes its results and adds a Check for them.
//  3. At the end, the checks that race with a write are dropped, so that nothing expected depends on timing.
package oracle

import (
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Check is what some memory must hold when an operation has returned.
type Check struct {
	After   int        // the index of that operation in Program.Ops
	Of      *script.Op // the operation whose result is checked
	Block   *script.Object
	Runs    []datatype.Run
	Want    Value
	Element *datatype.Element
	Rounded bool

	// reading is the access that read the value from exposed memory, if any. The check is dropped if that has a race.
	reading  *access
	fromFile *fileAccess // the same, for a value read from a file
	// InFile says that Runs are offsets in the file that Of wrote, not addresses.
	InFile bool
	// Answer, if set, is checked instead of memory.
	Answer *Answer
}

// Program is operations with their steps, and the steps that each rank begins with.
type Program struct {
	Ops    []*script.Op
	Steps  [][]plan.Step
	Begins [][]plan.Step
	// GuardBytes is how many bytes are checked on either side of a destination. If it is not 0, the gaps in a
	// noncontiguous destination are checked too.
	GuardBytes int64
	// Statuses says that the statuses of receives and file accesses are checked too.
	Statuses bool
	// OrderedOperators says that the stand-in for user-defined operators is non-commutative, so it is applied in rank
	// order.
	OrderedOperators bool
	// Wanted chooses the operations whose results are checked.
	Wanted func(*script.Op) bool
}

// Limits on the program that is simulated.
const (
	MaxOps   = 5000
	maxBytes = 1 << 30
)

// ErrTooLarge is the error for a program with too many operations or bytes to simulate.
var ErrTooLarge = errors.New("it is too large to work out the right values")

// clock is a vector clock: for each rank, how many of its steps are known to have happened.
type clock []int

func (c clock) join(other clock) {
	for i := range other {
		c[i] = max(c[i], other[i])
	}
}

// rank is the simulated state of one rank.
type rank struct {
	memory
	clock        clock
	todo         []int                           // the indexes of its remaining operations
	entered      bool                            // it has entered the first of those, and not left it
	lastFence    int                             // its own clock at its last shmem_fence or UCP fence
	pending      []*access                       // its accesses that have yet to complete or to return their result
	memoryWrites []*access                       // every write to its memory, by any rank
	claims       map[*script.Object]*transfer    // the send behind each message handle from a matched probe
	epochs       map[*script.Object][2]*transfer // the latest MPI_Win_start and MPI_Win_post of each window
}

// transfer is the simulated state of one operation.
type transfer struct {
	op           *script.Op
	posted       clock   // its rank's clock when it was entered; nil until then
	closed       clock   // for MPI_Win_start, the clock at the matching MPI_Win_complete
	source       []Value // each segment of its send buffer, as read on entry
	matches      [][]script.Participant
	delivered    bool
	access       *fileAccess
	streamOffset int64 // of the first byte that it takes from a stream
}

type simulation struct {
	Program
	ranks     []*rank
	transfers map[*script.Op]*transfer
	streams   map[[2]lower.Worker]*stream // by sender and receiver
	fileState
	checks  []Check
	current int   // the index of the operation being simulated
	bytes   int64 // simulated so far, to enforce maxBytes
	err     error
}

// Run simulates a program and returns its checks, sorted by the operation that they follow.
func Run(program Program) ([]Check, error) {
	if len(program.Ops) > MaxOps {
		return nil, ErrTooLarge
	}
	r := &simulation{Program: program, fileState: newFileState(), transfers: map[*script.Op]*transfer{}, streams: map[[2]lower.Worker]*stream{}}
	for _, steps := range program.Begins {
		own := &rank{memory: memory{}, clock: make(clock, len(program.Begins)), claims: map[*script.Object]*transfer{}, epochs: map[*script.Object][2]*transfer{}}
		r.ranks = append(r.ranks, own)
		r.store(own, steps, nil)
	}
	for i, op := range program.Ops {
		r.ranks[op.Rank].todo = append(r.ranks[op.Rank].todo, i)
	}
	for _, members := range script.Matches(program.Ops) {
		for _, member := range members {
			r.transfer(member.Op).matches = append(r.transfer(member.Op).matches, members)
		}
	}
	for r.err == nil && (r.step(false) || r.step(true)) {
	}
	r.markRacedSeeks()
	r.checks = slices.DeleteFunc(r.checks, func(check Check) bool {
		isEmpty := check.Answer == nil && !slices.Contains(check.Want.Known, true)
		return isEmpty || r.isRaced(check.reading) || check.fromFile.isRaced()
	})
	slices.SortStableFunc(r.checks, func(a, b Check) int { return a.After - b.After })
	return r.checks, r.err
}

func (r *simulation) transfer(op *script.Op) *transfer {
	if r.transfers[op] == nil {
		r.transfers[op] = &transfer{op: op}
	}
	return r.transfers[op]
}

// step enters or leaves the earliest operation that is not blocked, and reports whether there was one. With forced, a
// blocked operation leaves anyway, as the root of a broadcast may.
func (r *simulation) step(forced bool) bool {
	var next *rank
	for _, own := range r.ranks {
		isEarliest := len(own.todo) > 0 && (next == nil || own.todo[0] < next.todo[0])
		if isEarliest && (forced || r.canMove(own)) {
			next = own
		}
	}
	if next == nil {
		return false
	}
	r.current = next.todo[0]
	op := r.Ops[r.current]
	next.clock[op.Rank]++
	next.entered = !next.entered
	if next.entered {
		r.enter(next, op)
	} else {
		r.leave(next, op)
		next.todo = next.todo[1:]
	}
	return true
}

// partners returns the operations that must have been entered before t can complete.
func (r *simulation) partners(t *transfer) (partners []*transfer) {
	for _, members := range t.matches {
		receives := slices.ContainsFunc(members, func(m script.Participant) bool { return m.Op == t.op && m.Side != script.Sends })
		for _, member := range members {
			if member.Side == script.Collective || receives && member.Side == script.Sends {
				partners = append(partners, r.transfer(member.Op))
			}
		}
	}
	return partners
}

// canMove reports whether a rank can take its next step without waiting for another rank.
func (r *simulation) canMove(own *rank) bool {
	if !own.entered {
		return true
	}
	op := r.Ops[own.todo[0]]
	for _, ended := range op.Awaited() {
		if slices.ContainsFunc(r.partners(r.transfer(ended)), func(partner *transfer) bool { return partner.posted == nil }) {
			return false
		}
	}
	if op.Is(schema.KindWatch) {
		return r.isSatisfied(own, op)
	}
	return !slices.ContainsFunc(r.awaitedStarts(own, op), func(start *transfer) bool { return start.closed == nil })
}

func (r *simulation) runs(buffer *script.Buffer, segment int64) []datatype.Run {
	runs, complete := buffer.Runs(segment)
	r.bytes += sizeOf(runs) + int64(16*len(runs))
	if !complete || r.bytes > maxBytes {
		r.err = ErrTooLarge
		return nil
	}
	return runs
}

// store simulates the stores among the steps. Op is nil for a rank's initial steps.
func (r *simulation) store(own *rank, steps []plan.Step, op *script.Op) {
	for _, step := range steps {
		store, isStore := step.(*plan.Store)
		if !isStore {
			continue
		}
		r.bytes += store.Size()
		if r.bytes > maxBytes {
			r.err = ErrTooLarge
			return
		}
		var runs []datatype.Run
		for offset, length := range store.Ranges {
			runs = append(runs, datatype.Run{Address: store.Origin + offset, Length: length})
		}
		bytes, err := store.Content.Bytes(store.Size())
		if err != nil {
			r.err = err
			return
		}
		r.writeLocally(own, op, runs, known(bytes))
	}
}

func (r *simulation) enter(own *rank, op *script.Op) {
	r.store(own, r.Steps[r.current], op)
	parts := op.Runs
	if parts == nil && op.Operation != nil && op.Operation.Form != schema.FormPersistent {
		parts = []*script.Op{op}
	}
	r.completeAccesses(own, op)
	for _, part := range parts {
		t := r.transfer(part)
		for segment := int64(0); part.Send != nil && segment < part.Send.Repeat; segment++ {
			t.source = append(t.source, own.read(r.runs(part.Send, segment)))
		}
		if part.Operation.Variant == schema.VariantStream {
			r.enterStream(t)
		}
		if part.File != nil {
			r.enterFile(own, t)
		}
		if part.Target != nil {
			r.access(own, t)
		}
		t.posted = slices.Clone(own.clock)
	}
}

func (r *simulation) leave(own *rank, op *script.Op) {
	for _, ended := range op.Awaited() {
		if t := r.transfer(ended); !t.delivered {
			t.delivered = true
			r.deliver(own, t)
		}
	}
	for _, start := range r.awaitedStarts(own, op) {
		own.clock.join(start.closed)
	}
	if op.Is(schema.KindWatch) {
		r.watch(own, op)
	}
	r.returnResults(own, op)
	r.checkWrites(own, op)
}

// receive writes a value into a segment of an operation's destination, and adds a check of the bytes written.
func (r *simulation) receive(own *rank, op *script.Op, segment int64, value Value) *Check {
	runs := r.runs(op.Recv, segment)
	r.writeLocally(own, op, runs, value)
	for left, i := int64(len(value.Bytes)), 0; i < len(runs); i++ {
		runs[i].Length = min(runs[i].Length, left)
		if runs[i].Length == 0 {
			runs = runs[:i]
			break
		}
		left -= runs[i].Length
	}
	return r.check(own, op, op.Recv.Block, runs, op.Recv.At(segment).Type)
}

// check adds a check that the runs hold their current simulated content after the current call. The result is never
// nil, so that callers can set its fields even if no check was added.
func (r *simulation) check(own *rank, op *script.Op, block *script.Object, runs []datatype.Run, kind *script.Object) *Check {
	if len(runs) == 0 || !r.Wanted(op) {
		return &Check{}
	}
	check := Check{After: r.current, Of: op, Block: block, Runs: runs, Element: kind.Layout.Uniform}
	if r.GuardBytes > 0 {
		low, high := datatype.Hull(runs)
		low, high = low-r.GuardBytes, high+r.GuardBytes
		if block != nil {
			low, high = max(low, block.Start), min(high, block.Start+block.Size)
		}
		if high-low <= script.LargestFill {
			check.Runs, check.Element = []datatype.Run{{Address: low, Length: high - low}}, nil
		}
	}
	check.Want = own.readWithoutPadding(check.Runs)
	r.checks = append(r.checks, check)
	return &r.checks[len(r.checks)-1]
}
