package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/oracle"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
	"github.com/verbatim-hpc/verbatim/schema"
)

// candidate is a subset with its steps, and the checks that a C file could make.
type candidate struct {
	subset.Subset
	oracle.Program
	planner *calls.Planner
	checks  []oracle.Check
}

func (s *shrinker) prepare(c subset.Subset) (_ *candidate, err error) {
	setting := s.setting(c.Ranks)
	setting.Terse = true
	if c.Aligned {
		setting.Alignment = 16
	}
	made := &candidate{Subset: c, planner: calls.New(setting)}
	made.Ops, err = s.program.Apply(c)
	if err != nil {
		return nil, err
	}
	for _, op := range made.Ops {
		made.planner.Cover(op)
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
	made.GuardBytes, made.Wanted = setting.GuardBytes, func(op *script.Op) bool { return op.Name() == s.finding.Call }
	if checks, err := oracle.Run(made.Program); errors.Is(err, oracle.ErrStuck) {
		return nil, fmt.Errorf("%w: %w", subset.ErrImpossible, err)
	} else if err == nil {
		made.checks = checks
	}
	return made, nil
}

func (s *shrinker) planOf(c *candidate) (launch, error) {
	return s.writePlan(c.planner, func(write func(*script.Op, []plan.Step) error) (err error) {
		for i, op := range c.Ops {
			err = cmp.Or(err, write(op, c.Steps[i]))
		}
		return err
	}, func(rank int) ([]plan.Step, error) { return c.Begins[rank], nil })
}

// communicating are the kinds of call that count as communication.
var communicating = []schema.Kind{schema.KindMessage, schema.KindPartitioned, schema.KindStart, schema.KindCollective, schema.KindAccess,
	schema.KindSync, schema.KindProbe, schema.KindClaim, schema.KindWatch, schema.KindLock, schema.KindLocal}

func communications(ops []*script.Op) (calls int) {
	for _, op := range ops {
		if op.Operation != nil && slices.Contains(communicating, op.Operation.Kind) {
			calls++
		}
	}
	return calls
}

func (c *candidate) String() string {
	return count(communications(c.Ops), "communication call") + " on " + count(len(c.Ranks), "rank")
}

// holdsUserData reports whether any of its stores is of recorded bytes.
func (c *candidate) holdsUserData() bool {
	return slices.ContainsFunc(c.Ops, func(op *script.Op) bool {
		for _, part := range append([]*script.Op{op}, op.Runs...) {
			for buffer := range part.Buffers {
				if buffer.Fill == script.Recorded {
					return true
				}
			}
		}
		return false
	})
}

// largestSegment returns the most bytes that one of its operations moves to one rank.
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
