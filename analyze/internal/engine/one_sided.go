package engine

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// sequencers is the unit that puts the steps of some partitions in order.
type sequencers struct {
	*sequence.Shard
	station *station
	homes   []int
	// targets lists the shards that have their ranks' targets.
	targets        []int
	hasEnoughSteps bool
}

func (c *Check) sequenceJob() sequence.Job {
	return sequence.Job{Job: c.job.Job, IsOrdered: c.job.IsOrdered(), HasStreams: c.job.HasStreams, OrdersByClock: c.job.OrdersByClock,
		HasFiles: c.job.HasFiles, Folders: c.Folders}
}

func (c *Check) newSequencers(at *station, shard int) *sequencers {
	s := &sequencers{station: at, homes: c.homes}
	for i, partition := range c.cut.Of {
		if c.cut.Shards[partition] == shard && !slices.Contains(s.targets, c.homes[i]) {
			s.targets = append(s.targets, c.homes[i])
		}
	}
	s.Shard, c.sequencers = sequence.NewShard(c.sequenceJob(), c.cut, shard, at.rules, s), append(c.sequencers, s)
	return s
}

// Event implements sequence.Output, and so does Report.
func (s *sequencers) Event(event order.Event) {
	shards := s.targets
	if event.Target != nil {
		shards = s.homes[event.Target.Index:][:1]
	}
	for _, shard := range shards {
		out := s.station.to(targetsOf(shard))
		out.Events = append(out.Events, event)
	}
}

func (s *sequencers) Report(shard int, report *sequence.Report) {
	out := s.station.to(sequencersOf(shard))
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

func (s *sequencers) hurry() {
	s.work()
	s.Hurry()
}

func (s *sequencers) end() { s.End() }

// targets is the unit that judges the accesses to one shard's ranks.
type targets struct {
	byClock bool
	rules   rules.Pass
	// jobs has one for each unit of sequencers, which tells its ranks' targets of the job at its own pace.
	jobs map[int]*rma.Job
	// all has two for each process: for the program's calls, and for the nested ones. Each is nil until it is needed.
	all [][2]*rma.Target
}

func newTargets(job *lower.Job, pass rules.Pass) *targets {
	return &targets{byClock: job.OrdersByClock, rules: pass, jobs: map[int]*rma.Job{}, all: make([][2]*rma.Target, len(job.Processes))}
}

func (t *targets) take(in *batch) {
	if t.jobs[in.From] == nil {
		t.jobs[in.From] = &rma.Job{ByClock: t.byClock, Rules: t.rules}
	}
	job := t.jobs[in.From]
	for i := range in.Events {
		event := &in.Events[i]
		if event.Target == nil {
			job.Take(event)
			continue
		}
		both, level := &t.all[event.Target.Index], 0
		if event.Step != nil && event.Step.When().Nested {
			level = 1
		}
		if both[level] == nil {
			both[level] = rma.NewTarget(job, event.Target)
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

func (*targets) backlog() int { return 0 }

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
