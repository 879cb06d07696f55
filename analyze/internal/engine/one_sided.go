package engine

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// sequencers is the unit that works out happens-before for the partitions of one shard.
type sequencers struct {
	*sequence.Shard
	runner *runner
	check  *Check
	// targets lists, for each of those partitions, the shards that have its ranks' targets.
	targets        map[int][]int
	hasEnoughSteps bool
}

func (c *Check) sequenceJob() sequence.Job {
	return sequence.Job{Job: c.job.Job, IsOrdered: c.job.IsOrdered(), HasStreams: c.job.HasStreams, OrdersByClock: c.job.OrdersByClock,
		HasFiles: c.job.HasFiles, HasKeys: c.job.HasKeys, HasReplyEndpoints: c.job.HasReplyEndpoints, Folders: c.Folders, AfterGap: c.AfterGap}
}

func (c *Check) newSequencers(at *runner, shard int) *sequencers {
	s := &sequencers{runner: at, check: c, targets: map[int][]int{}}
	for i, partition := range c.partitions.Of {
		if c.partitions.Shards[partition] == shard && !slices.Contains(s.targets[partition], c.shardOf[i]) {
			s.targets[partition] = append(s.targets[partition], c.shardOf[i])
		}
	}
	s.Shard, c.sequencers = sequence.NewShard(c.sequenceJob(), c.partitions, shard, at.rules, s), append(c.sequencers, s)
	return s
}

// partitionOf returns the partition that an event is for. An event without a target is for the partition of its stamp's
// rank.
func (c *Check) partitionOf(event *order.Event) int {
	if event.Target != nil {
		return c.partitions.Of[event.Target.Index]
	}
	return c.partitions.Of[c.job.Process(event.Stamp.Rank).Index]
}

// Event implements sequence.Output, and so does Report.
func (s *sequencers) Event(event order.Event) {
	var shards []int
	if event.Target != nil {
		shards = s.check.shardOf[event.Target.Index:][:1]
	} else {
		shards = s.targets[s.check.partitionOf(&event)]
	}
	for _, shard := range shards {
		out := s.runner.batchFor(targetsOf(shard))
		out.Events = append(out.Events, event)
	}
}

func (s *sequencers) Report(shard int, report *sequence.Report) {
	out := s.runner.batchFor(sequencersOf(shard))
	out.Reports = append(out.Reports, report)
}

func (s *sequencers) take(in *batch) {
	for _, step := range in.Steps {
		s.Add(step.Process, step.Step)
	}
	for _, report := range in.Reports {
		s.Take(report)
	}
}

func (s *sequencers) backlog() int { return s.Backlog() }

func (s *sequencers) work() { s.hasEnoughSteps = s.Run() }

func (s *sequencers) judgeNow() {
	s.work()
	s.JudgeNow()
}

func (s *sequencers) end() { s.End() }

// targets is the unit that judges the accesses to one shard's ranks.
type targets struct {
	check *Check
	rules rules.Pass
	jobs  map[int]*rma.Job // by partition
	// all has two targets for each process: one for the program's calls, and one for the calls that a library makes to
	// another. Each is nil until it is needed.
	all [][2]*rma.Target
}

func (c *Check) newTargets(pass rules.Pass) *targets {
	return &targets{check: c, rules: pass, jobs: map[int]*rma.Job{}, all: make([][2]*rma.Target, len(c.job.Processes))}
}

func (t *targets) jobOf(event *order.Event) *rma.Job {
	partition := t.check.partitionOf(event)
	if t.jobs[partition] == nil {
		t.jobs[partition] = &rma.Job{ByClock: t.check.job.OrdersByClock, Rules: t.rules}
	}
	return t.jobs[partition]
}

func (t *targets) take(in *batch) {
	for i := range in.Events {
		event := &in.Events[i]
		if event.Target == nil {
			t.jobOf(event).Take(event)
			continue
		}
		both, level := &t.all[event.Target.Index], 0
		if event.Step != nil && event.Step.When().Nested {
			level = 1
		}
		if both[level] == nil {
			both[level] = rma.NewTarget(t.jobOf(event), event.Target)
		}
		both[level].Take(event)
		if level == 0 && both[1] != nil && concernsNestedCalls(event.Step) {
			both[1].Take(event)
		}
	}
}

// concernsNestedCalls reports whether the target of the nested calls needs a step of the program's too. Nested calls
// are judged by the program's happens-before and its window snapshots. A nil step is a clock update.
func concernsNestedCalls(step op.Step) bool {
	switch step.(type) {
	case nil, *op.WindowSnapshot, *op.Detach, *op.Share, *order.Advance:
		return true
	}
	return false
}

func (*targets) backlog() int { return 0 }

func (*targets) work() {}

// judgeNow does nothing. The sequencer knows how far each target can judge, and tells it by an order.Advance.
func (*targets) judgeNow() {}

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
