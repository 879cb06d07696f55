package diff

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Run is one execution of an operation that moves data.
type Run struct {
	op.Call   // the call that created it, with the time at which it began
	End       int64
	serial    int64
	peer      int64
	from, tag int64 // of the message that it received
	done      bool
	sides     [2]content // by schema.Side
}

// content is a digest of an operation's sources as they were passed in, or of its destination as the operation left it.
type content struct {
	digest       uint64
	length       int64
	part         schema.Part
	isRecorded   bool
	isUnreliable bool
}

func (c content) comparable(other content) bool {
	return c.isRecorded && other.isRecorded && !c.isUnreliable && !other.isUnreliable && c.part == other.part
}

// history is a process's executions of operations, in the order in which they began. The lowering of that process
// delivers its operations to it.
type history struct {
	process *op.Process
	runs    []Run
	// payloads has the snapshots of the watched call, by schema.Side. Only digests are kept of other calls.
	watched  op.Call
	payloads [2][]payload
}

type payload struct {
	*schema.Snapshot
	of op.Segment
}

func readHistory(job *lower.Job, process *op.Process, watched op.Call) (*history, error) {
	h := &history{process: process, watched: watched}
	rank := lower.NewRank(job, process, h)
	err := lower.ReadEvents(job.Trace, process.Process, func(event *schema.Event) error {
		rank.Take(event)
		return job.Err()
	})
	if err != nil {
		return nil, err
	}
	rank.End()
	slices.SortStableFunc(h.runs, func(a, b Run) int { return cmp.Compare(a.serial, b.serial) })
	return h, job.Err()
}

func (h *history) Post(op.Posting)                                {}
func (h *history) Cancel(op.Posting)                              {}
func (h *history) Probe(*op.Probe)                                {}
func (h *history) Fail(*op.Failure)                               {}
func (h *history) End(_ op.Posting, _ op.Outcome, message *op.Op) { h.Finish(message) }

func (h *history) Step(step op.Step) {
	switch step := step.(type) {
	case *op.Finish:
		h.Finish(step.Op)
	case *op.FileStep:
		if step.Result != nil {
			h.Finish(step.Result.Op)
		}
	}
}

// Finish adds an operation. It merges the operations of one call, which arrive in a row: a send and a receive, or a put
// and its signal.
func (h *history) Finish(o *op.Op) {
	if o == nil || cmp.Or(o.Send, o.Recv) == nil || o.Semantics.Nested {
		return
	}
	if len(h.runs) == 0 || h.runs[len(h.runs)-1].Call != o.Call {
		h.runs = append(h.runs, Run{Call: o.Call, End: max(o.Time, o.Ended.Time), serial: o.Serial, peer: o.Peer,
			from: o.Status.Source, tag: o.Status.Tag, done: o.Done})
	}
	h.observe(o.Send, schema.SideSend, schema.MarkInitial)
	h.observe(o.Compare, schema.SideSend, schema.MarkInitial)
	h.observe(o.Recv, schema.SideRecv, schema.MarkFinal)
}

// observe adds the versions of a buffer that have the mark to one side of the latest Run.
func (h *history) observe(b *op.Buffer, side schema.Side, mark schema.Marks) {
	if b == nil {
		return
	}
	c := &h.runs[len(h.runs)-1].sides[side]
	for _, version := range b.Versions {
		for i, snapshot := range version.Snapshots {
			if !version.Has(mark) || snapshot.Part != schema.PartPayload && snapshot.Part != schema.PartFolded {
				continue
			}
			c.digest, c.length = c.digest+schema.Fold(snapshot.Digest, snapshot.Segment, int64(snapshot.Side)), c.length+snapshot.Length
			c.part = snapshot.Part
			c.isRecorded = true
			c.isUnreliable = c.isUnreliable || snapshot.Marks&(schema.MarkUnreadable|schema.MarkUnsettled) != 0
			if b.Op.Call == h.watched {
				h.payloads[side] = append(h.payloads[side], payload{&version.Snapshots[i], b.Segment(snapshot.Segment)})
			}
		}
	}
}

// sequences splits the history into sequences that can be paired in order with another history's. Threads interleave
// differently in each run, so with threads there is one sequence for each call site.
func (h *history) sequences(threaded bool) map[string][]*Run {
	sequences := map[string][]*Run{}
	for i := range h.runs {
		run, key := &h.runs[i], ""
		if site := h.process.SiteOf(run.Site); threaded {
			key = run.Operation.Name + " " + site.Function + " " + schema.Site{File: site.File, Line: site.Line}.String()
		}
		sequences[key] = append(sequences[key], run)
	}
	return sequences
}
