// Package oracle runs a small program as a correct library would, to learn what a reproducer may
// expect in each destination, and where it may look. It expects nothing that depends on timing.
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
	After   int        // the index of that operation
	Of      *script.Op // whose result it is
	Block   *script.Object
	Runs    []datatype.Run
	Want    Value
	Element *datatype.Element
	Rounded bool

	// reading is when the value was taken from exposed memory, if it was.
	reading  *access
	fromFile *fileAccess // or from a file
	// InFile says that Runs lie in the file that Of wrote.
	InFile bool
	// Answer stands in place of memory, if it is set.
	Answer *Answer
}

// Program is operations with their steps, and the steps that each rank begins with.
type Program struct {
	Ops    []*script.Op
	Steps  [][]plan.Step
	Begins [][]plan.Step
	// GuardBytes is how much to check on either side of a destination, and with it, the gaps inside.
	GuardBytes int64
	// Statuses has those of receives and of accesses to files checked too.
	Statuses bool
	// OrderedOperators says that the program's operator takes its operands in order of rank.
	OrderedOperators bool
	// Wanted chooses the operations whose results are checked.
	Wanted func(*script.Op) bool
}

// The largest program that is run.
const (
	MaxOps   = 5000
	maxBytes = 1 << 30
)

// ErrTooLarge is the error for a program that moves too much to be run here.
var ErrTooLarge = errors.New("it is too large to work out the right values")

// clock has, for each rank, how many of its events are known to have happened.
type clock []int

func (c clock) join(other clock) {
	for i := range other {
		c[i] = max(c[i], other[i])
	}
}

type rank struct {
	memory
	clock        clock
	todo         []int
	entered      bool
	lastFence    int
	pending      []*access // that it made, and that are not complete at their target
	memoryWrites []*access // at its memory
	claims       map[*script.Object]*transfer
	epochs       map[*script.Object][2]*transfer // the latest MPI_Win_start and MPI_Win_post of each window
}

// transfer is the state of an operation that matches others.
type transfer struct {
	op           *script.Op
	posted       clock
	closed       clock // when the epoch that it opened was completed
	source       []Value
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
	current int
	bytes   int64
	err     error
}

// Run returns the checks, in the order of their operations.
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

// step moves the rank with the earliest operation that can move. Forced, one returns regardless,
// as the root of a broadcast may.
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

// awaited returns the operations that a call completes.
func awaited(op *script.Op) []*script.Op {
	if op.Is(schema.KindWait) || op.Is(schema.KindFileEnd) {
		return op.Ends
	} else if op.Request != nil || op.Operation == nil {
		return nil
	}
	return []*script.Op{op}
}

// partners yields the operations that one must wait for.
func (r *simulation) partners(t *transfer) (partners []*transfer) {
	for _, members := range t.matches {
		receives := slices.ContainsFunc(members, func(m script.Participant) bool { return m.Op == t.op && m.Side != script.Sends })
		for _, member := range members {
			if member.Side == script.Together || receives && member.Side == script.Sends {
				partners = append(partners, r.transfer(member.Op))
			}
		}
	}
	return partners
}

func (r *simulation) canMove(own *rank) bool {
	if !own.entered {
		return true
	}
	op := r.Ops[own.todo[0]]
	for _, ended := range awaited(op) {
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

// store makes the stores among some steps.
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
	for _, ended := range awaited(op) {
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

// receive writes a value into a segment of an operation's destination, and has it checked.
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
