package engine

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// batch is what one unit sends to another in a round. The receiver owns all of its contents from then on.
type batch struct {
	// These are for a reader: the sends to its ranks, the calls of the collectives that it judges, the judged send
	// halves of its ranks' calls like MPI_Sendrecv, and the collective mismatches that other readers have found.
	Sends       []sendUpdate
	Collectives []*op.Op
	Halves      []*op.Op
	Breaks      []match.Break
	// Truncated has the ranks whose truncated traces have been read to their end.
	Truncated []int64

	// These are for sequencers.
	Steps   []step
	Reports []*sequence.Report
	Events  []order.Event // for targets
}

// sendUpdate is the end of a send if Op is set. Otherwise it is the start.
type sendUpdate struct {
	op.Posting
	Outcome op.Outcome
	Op      *op.Op
	// IncludesStart is set for an end that stands for the start as well.
	IncludesStart bool
}

// addSend adds an update. An end that directly follows its own start, as that of a blocking send does, replaces it.
func (b *batch) addSend(send *sendUpdate) {
	last := len(b.Sends) - 1
	if send.Op != nil && last >= 0 && b.Sends[last] == (sendUpdate{Posting: send.Posting}) {
		b.Sends, send.IncludesStart = b.Sends[:last], true
	}
	b.Sends = append(b.Sends, *send)
}

// step has the arguments of sequence.Shard.Add.
type step struct {
	Process int
	Step    op.Step
}

func (b *batch) size() int {
	return len(b.Sends) + len(b.Collectives) + len(b.Halves) + len(b.Breaks) + len(b.Truncated) + len(b.Steps) + len(b.Reports) + len(b.Events)
}

func emptied[T any](items []T) []T {
	clear(items)
	return items[:0]
}

func (b *batch) clear() {
	*b = batch{emptied(b.Sends), emptied(b.Collectives), emptied(b.Halves), emptied(b.Breaks), emptied(b.Truncated), emptied(b.Steps), emptied(b.Reports), emptied(b.Events)}
}
