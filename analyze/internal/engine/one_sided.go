package engine

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// sequencer is the unit that puts all ranks' steps in order.
type sequencer struct{ *sequence.Sequencer }

func (c *Check) newSequencer(s *station) unit {
	job := sequence.Job{Job: c.job.Job, IsOrdered: c.job.IsOrdered(), HasStreams: c.job.HasStreams, OrdersByClock: c.job.OrdersByClock,
		HasFiles: c.job.HasFiles, Folders: c.Folders}
	return sequencer{sequence.New(job, s.rules, func(event order.Event) {
		first, last := 0, c.shards-1
		if event.Target != nil {
			first = c.homes[event.Target.Index]
			last = first
		}
		for shard := first; shard <= last && job.IsOrdered; shard++ {
			out := s.to(targetsOf(shard))
			out.Events = append(out.Events, event)
		}
	})}
}

func (s sequencer) take(in *batch) {
	for _, step := range in.Steps {
		s.Add(step.Process, step.Step)
	}
}

func (s sequencer) work() { s.Run() }

func (s sequencer) hurry() {
	s.Run()
	s.Hurry(order.JobRuns)
}

func (s sequencer) end() { s.End() }

// targets is the unit that judges the accesses to one shard's ranks.
type targets struct {
	job *rma.Job
	// all has two for each process: for the program's calls, and for the nested ones. Each is nil until it is needed.
	all [][2]*rma.Target
}

func newTargets(job *lower.Job, pass rules.Pass) *targets {
	return &targets{job: &rma.Job{ByClock: job.OrdersByClock, Rules: pass}, all: make([][2]*rma.Target, len(job.Processes))}
}

func (t *targets) take(in *batch) {
	for i := range in.Events {
		event := &in.Events[i]
		if event.Target == nil {
			t.job.Take(event)
			continue
		}
		both, level := &t.all[event.Target.Index], 0
		if event.Step != nil && event.Step.When().Nested {
			level = 1
		}
		if both[level] == nil {
			both[level] = rma.NewTarget(t.job, event.Target)
		}
		both[level].Take(event)
		if level == 0 && both[1] != nil && concernsNestedCalls(event.Step) {
			both[1].Take(event)
		}
	}
}

// concernsNestedCalls reports whether a step of the program's does, which are judged in its order and by its snapshots.
func concernsNestedCalls(step op.Step) bool {
	switch step.(type) {
	case nil, *op.WindowSnapshot, *op.Detach, *op.Share, *order.Advance:
		return true
	}
	return false
}

func (*targets) work() {}

// hurry leaves it to the sequencer, which knows how far each target can go.
func (*targets) hurry() {}

func (t *targets) end() {
	for i, both := range t.all {
		for _, target := range both {
			if target != nil {
				target.End()
			}
		}
		t.all[i] = [2]*rma.Target{}
	}
}
