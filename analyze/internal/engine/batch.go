package engine

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// batch is what one unit has for another after a round. The receiver owns all of it from then on.
type batch struct {
	// These are for a reader: sends to its ranks, calls of the collectives that it judges, and the sends of its ranks'
	// calls that both send and receive, with their verdicts.
	Sends       []posted
	Collectives []*op.Op
	Halves      []*op.Op
	Breaks      []match.Break

	// These are for sequencers.
	Steps   []step
	Reports []*sequence.Report
	Events  []order.Event // for targets
}

// posted is the start of a send, or its end if it has an operation.
type posted struct {
	op.Posting
	Outcome op.Outcome
	Op      *op.Op
}

// step is as for sequence.Shard.Add.
type step struct {
	Process int
	Step    op.Step
}

func (b *batch) size() int {
	return len(b.Sends) + len(b.Collectives) + len(b.Halves) + len(b.Breaks) + len(b.Steps) + len(b.Reports) + len(b.Events)
}

func emptied[T any](items []T) []T {
	clear(items)
	return items[:0]
}

func (b *batch) clear() {
	*b = batch{emptied(b.Sends), emptied(b.Collectives), emptied(b.Halves), emptied(b.Breaks), emptied(b.Steps), emptied(b.Reports), emptied(b.Events)}
}
