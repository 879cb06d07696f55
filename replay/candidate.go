package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/oracle"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
	"github.com/verbatim-hpc/verbatim/schema"
)

// candidate is a subset that is ready to run: it has its steps, and the checks that its C file can make.
type candidate struct {
	subset.Subset
	oracle.Program
	planner *calls.Planner
	checks  []oracle.Check
	rounds  int // how many rounds its C file runs in a trial, or 0 if the file does not repeat

	// The results of its trials. A replay runs in the interpreter, and an execution runs the compiled C file.
	replayed, executed rate
	evidence           *result          // the last replay that had the finding
	seen               *analyze.Finding // the finding of that replay
	executable         string
	hitTimeLimit       bool // the time limit ended the search at this candidate
}

// prepare turns a subset into a candidate, without running it. One that is too large to simulate gets no checks.
func (k *shrinker) prepare(c subset.Subset) (_ *candidate, err error) {
	config := k.plannerConfig(c.Ranks)
	config.IsSubset, config.Operands, config.Variables = true, c.Operands, c.Variables
	if c.Aligned {
		config.Alignment = 16
	}
	made := &candidate{Subset: c, planner: calls.New(config)}
	made.Ops, err = k.program.Apply(c)
	if err != nil {
		return nil, err
	}
	made.Ops = append(made.Ops, script.FreeLeftovers(made.Ops)...)
	for _, op := range made.Ops {
		made.planner.Scan(op)
	}
	made.Begins, made.Steps = make([][]plan.Step, len(c.Ranks)), make([][]plan.Step, len(made.Ops))
	for rank := 0; rank < len(c.Ranks) && err == nil; rank++ {
		made.Begins[rank], err = made.planner.Begin(rank)
	}
	for i := 0; i < len(made.Ops) && err == nil; i++ {
		made.Steps[i], err = made.planner.Steps(made.Ops[i])
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", subset.ErrImpossible, err)
	}
	made.Statuses, made.OrderedOperators = config.Statuses, k.job.OrderedOperators
	made.GuardBytes, made.Wanted = config.GuardBytes, func(op *script.Op) bool { return op.Name() == k.finding.Call }
	if checks, err := oracle.Run(made.Program); errors.Is(err, oracle.ErrStuck) {
		return nil, fmt.Errorf("%w: %w", subset.ErrImpossible, err)
	} else if err == nil {
		made.checks = checks
	}
	return made, nil
}

func (k *shrinker) planOf(c *candidate) (launch, error) {
	return k.writePlan(c.planner, func(write func(*script.Op, []plan.Step) error) (err error) {
		for i, op := range c.Ops {
			err = cmp.Or(err, write(op, c.Steps[i]))
		}
		return err
	}, func(rank int) ([]plan.Step, error) { return c.Begins[rank], nil })
}

// communicating are the kinds of call that count as communication.
var communicating = []schema.Kind{schema.KindMessage, schema.KindPartitioned, schema.KindStart, schema.KindCollective, schema.KindAccess,
	schema.KindSync, schema.KindProbe, schema.KindClaim, schema.KindWatch, schema.KindLock, schema.KindLocal, schema.KindFileAccess, schema.KindConvert}

func communications(ops []*script.Op) (calls int) {
	for _, op := range ops {
		if op.Operation != nil && slices.Contains(communicating, op.Operation.Kind) {
			calls++
		}
	}
	return calls
}

func (c *candidate) describeCalls() string {
	return count(communications(c.Ops), "communication call") + " on " + count(len(c.Ranks), "rank")
}

func (c *candidate) String() string {
	if len(c.Variables) > 0 {
		return c.describeCalls() + ", " + count(len(c.Variables), "setting")
	}
	return c.describeCalls()
}

// fileShowsFault reports whether the candidate's C file has failed in at least one run.
func (c *candidate) fileShowsFault() bool { return c.executed.Failed > 0 }

func (c *candidate) holdsUserData() bool { return c.recordedBytes() > 0 }

// recordedBytes returns how many of the job's recorded bytes the candidate stores.
func (c *candidate) recordedBytes() (bytes int64) {
	for _, op := range c.Ops {
		for _, part := range append([]*script.Op{op}, op.Runs...) {
			for buffer := range part.Buffers {
				for segment := int64(0); buffer.Fill == script.FillRecorded && segment < buffer.Repeat; segment++ {
					bytes += buffer.At(segment).Size()
				}
			}
		}
	}
	return bytes
}

// keyOf returns a key that is equal for subsets that make the same program.
func (k *shrinker) keyOf(c subset.Subset) string {
	var digest uint64
	for _, index := range k.program.Closure(c) {
		digest = schema.Fold(digest, int64(index), 0)
	}
	c.Roots = nil
	return fmt.Sprint(digest, c)
}

// largestSegment returns the size in bytes of the candidate's largest send or receive segment.
func (c *candidate) largestSegment() (largest int64) {
	for _, op := range c.Ops {
		for _, buffer := range []*script.Buffer{op.Send, op.Recv} {
			if buffer != nil {
				largest = max(largest, buffer.Size())
			}
		}
	}
	return largest
}
