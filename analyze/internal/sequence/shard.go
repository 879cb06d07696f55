package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Output takes what a shard's sequencers put out.
type Output interface {
	// Event is for the target of one of their ranks, or for all targets of a partition.
	Event(event order.Event)
	// Report is for the sequencers of a shard, which may be this one.
	Report(shard int, report *Report)
}

// Shard runs the sequencers of some partitions.
type Shard struct {
	job    Job
	cut    Partitions
	output Output
	// shards lists those that have a sequencer.
	shards     []int
	sequencers []*Sequencer // of this one
	ranks      []*rank      // by the index of their process; nil for those of other shards
	spreads    map[*op.Group]*spread

	// superstep is the one that its sequencers are in. Reports has those of that one and of the next, by partition.
	superstep int64
	reports   [2][]*Report
	reported  [2]int
	// stopsAt is the superstep after which nothing can be put in order, once a rank's trace has been cut short; or 0.
	stopsAt int64
	isOver  bool
	hintReduction
}

// NewShard returns the sequencers of one shard, which report to the rules.
func NewShard(job Job, cut Partitions, shard int, pass rules.Pass, output Output) *Shard {
	h := &Shard{job: job, cut: cut, output: output, shards: slices.Compact(slices.Sorted(slices.Values(cut.Shards))),
		ranks: make([]*rank, len(job.Processes)), spreads: map[*op.Group]*spread{}}
	h.reports = [2][]*Report{make([]*Report, len(cut.Shards)), make([]*Report, len(cut.Shards))}
	byPartition := map[int]*Sequencer{}
	for i, p := range job.Processes {
		partition := cut.Of[i]
		if cut.Shards[partition] != shard {
			continue
		}
		if byPartition[partition] == nil {
			byPartition[partition] = newSequencer(h, partition, pass)
			h.sequencers = append(h.sequencers, byPartition[partition])
		}
		h.ranks[i] = byPartition[partition].addRank(p)
	}
	return h
}

// Add takes a process's next step, or nil after its last.
func (h *Shard) Add(process int, step op.Step) { h.ranks[process].steps.Push(step) }

// Take takes a report.
func (h *Shard) Take(report *Report) {
	h.reports[report.Superstep%2][report.Partition] = report
	h.reported[report.Superstep%2]++
}

// Backlog returns about how many steps it could take if no more came.
func (h *Shard) Backlog() int {
	if h.reported[h.superstep%2] < len(h.cut.Shards) {
		return 0
	}
	return stepsPerSuperstep * len(h.sequencers[0].ranks)
}

// Run takes as many steps as it can. It reports whether it is waiting for reports, and has no use for more steps.
func (h *Shard) Run() (hasEnoughSteps bool) {
	if h.reported[h.superstep%2] == len(h.cut.Shards) {
		h.beginSuperstep()
	}
	hasEnoughSteps = !h.isOver
	for _, s := range h.sequencers {
		if !s.hasReported && !h.isOver {
			s.run()
		}
		hasEnoughSteps = hasEnoughSteps && s.hasReported
	}
	return hasEnoughSteps
}

// JudgeNow has every target judge what it can now, since the job is still running.
func (h *Shard) JudgeNow() {
	for _, s := range h.sequencers {
		s.hurry(order.JobRuns)
		for _, network := range s.content.networks {
			network.JudgeNow()
		}
	}
}

// End judges what is left, once all steps have been taken.
func (h *Shard) End() {
	for _, s := range h.sequencers {
		s.endFiles()
		for _, network := range s.content.networks {
			network.End()
		}
	}
}

// beginSuperstep takes the reports of the last. All shards have the same summary of those, and so decide alike.
func (h *Shard) beginSuperstep() {
	reports := h.reports[h.superstep%2]
	all := summaryOf(reports)
	h.reduceHints(reports)
	for _, report := range reports {
		for _, notice := range report.Notices {
			h.takeNotice(report.Partition, notice)
		}
		for _, message := range report.Messages {
			h.sequencerOf(message.Partition).hold(message.Barrier, message.Event, true)
		}
	}
	h.reported[h.superstep%2] = 0
	h.superstep++
	h.isOver = all.hasEnded && !all.hasProgress
	// A barrier that some have left and others never enter is like any other call that cannot have returned.
	isStuck := !all.hasProgress && all.starved == nil && !all.hasEnded || h.isOver && all.leftLast > all.entered
	if isStuck {
		h.loseOrder()
	}
	for _, s := range h.sequencers {
		s.beginSuperstep(all)
	}
	if h.stopsAt > 0 && h.superstep > h.stopsAt {
		h.stopAtLostRank()
	}
	clear(reports)
}

func (h *Shard) sequencerOf(partition int) *Sequencer {
	at, _ := slices.BinarySearchFunc(h.sequencers, partition, func(s *Sequencer, partition int) int { return s.partition - partition })
	return h.sequencers[at]
}

func (h *Shard) tellAllTargets(step op.Step) {
	for _, s := range h.sequencers {
		s.output(order.Event{Step: step})
	}
}

func (h *Shard) takeNotice(from int, notice order.Event) {
	switch step := notice.Step.(type) {
	case *order.Unrecorded:
		if step.OrderIsLost {
			h.loseOrder()
		} else {
			h.tellAllTargets(step)
		}
	case *TraceCutShort:
		// One more superstep brings what every rank knows by now.
		if h.stopsAt == 0 {
			h.stopsAt = h.superstep + 1
		}
	default:
		for _, s := range h.sequencers {
			if s.partition != from {
				s.takeNotice(notice)
			}
		}
	}
}

func (h *Shard) loseOrder() {
	if h.job.IsOrdered {
		h.job.IsOrdered = false
		h.tellAllTargets(&order.Unrecorded{OrderIsLost: true})
	}
	for _, s := range h.sequencers {
		s.giveUpOrder()
	}
}

// stopAtLostRank lets the targets judge what came before a rank's trace was cut short.
func (h *Shard) stopAtLostRank() {
	for _, s := range h.sequencers {
		s.isReleasing = true
		s.hurry(order.OrderEnds)
		s.isReleasing, s.hasLostRank = false, true
		s.content.admitStrangers()
	}
	h.stopsAt = 0
	h.loseOrder()
}
