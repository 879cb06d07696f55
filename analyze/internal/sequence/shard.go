package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Output receives what a shard's sequencers produce.
type Output interface {
	// Event takes an event for one rank's target, or for all targets of a partition.
	Event(event order.Event)
	// Report takes a report for the sequencers of a shard, which may be this shard.
	Report(shard int, report *Report)
}

// Shard runs the sequencers of some partitions.
type Shard struct {
	job        Job
	partitions Partitions
	output     Output
	// shards lists all shards that have a sequencer.
	shards     []int
	sequencers []*Sequencer // this shard's, in order of partition
	ranks      []*rank      // by the index of their process; nil for those of other shards
	spreads    map[*op.Group]*spread

	// superstep is the number of the current superstep. reports has the reports of that superstep and of the next,
	// indexed by its parity and then by partition, and reported counts them.
	superstep int64
	reports   [2][]*Report
	reported  [2]int
	// stopsAt is 0 until a rank's trace turns out truncated. It is then the last superstep before order is lost.
	stopsAt int64
	isOver  bool
	summaryReduction
}

// NewShard returns the sequencers of one shard. They report their own findings to pass.
func NewShard(job Job, partitions Partitions, shard int, pass rules.Pass, output Output) *Shard {
	h := &Shard{job: job, partitions: partitions, output: output, shards: slices.Compact(slices.Sorted(slices.Values(partitions.Shards))),
		ranks: make([]*rank, len(job.Processes)), spreads: map[*op.Group]*spread{}}
	h.reports = [2][]*Report{make([]*Report, len(partitions.Shards)), make([]*Report, len(partitions.Shards))}
	byPartition := map[int]*Sequencer{}
	for i, p := range job.Processes {
		partition := partitions.Of[i]
		if partitions.Shards[partition] != shard {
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

// Add queues a process's next step, or nil after its last.
func (h *Shard) Add(process int, step op.Step) { h.ranks[process].steps.Push(step) }

// Take receives a sequencer's report.
func (h *Shard) Take(report *Report) {
	h.reports[report.Superstep%2][report.Partition] = report
	h.reported[report.Superstep%2]++
}

// Backlog estimates how many steps the next Run can take. It is 0 while reports are missing.
func (h *Shard) Backlog() int {
	if h.reported[h.superstep%2] < len(h.partitions.Shards) {
		return 0
	}
	return stepsPerSuperstep * len(h.sequencers[0].ranks)
}

// Run takes as many steps as it can. It reports whether all sequencers are waiting for reports, and so need no more
// steps for now.
func (h *Shard) Run() (hasEnoughSteps bool) {
	if h.reported[h.superstep%2] == len(h.partitions.Shards) {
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

// JudgeNow has every target judge what it can now. It is for a job that is still running, which should be stopped soon
// after a fault.
func (h *Shard) JudgeNow() {
	for _, s := range h.sequencers {
		s.judgeNow(order.JobRuns)
		s.judgeFilesNow()
		for _, network := range s.content.networks {
			network.JudgeNow()
		}
		s.forceOverdueReceives()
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

// beginSuperstep processes the reports of the last superstep. All shards derive the same jobStatus from those, and so
// make the same decisions.
func (h *Shard) beginSuperstep() {
	reports := h.reports[h.superstep%2]
	all := statusOf(reports)
	h.reduceSummaries(reports)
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
	// Order is lost if no rank can go on and none can be forced, or if some ranks have left a barrier that others never
	// enter.
	isStuck := !all.hasProgress && all.stalled == nil && !all.hasEnded || h.isOver && all.leftLast > all.entered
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
		// One more superstep is needed to exchange the common clocks, from which the last horizons come.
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

// stopAtLostRank lets the targets judge what came before the end of a truncated trace, and then gives up the order.
func (h *Shard) stopAtLostRank() {
	for _, s := range h.sequencers {
		s.isReleasing = true
		s.judgeNow(order.OrderEnds)
		s.isReleasing, s.hasLostRank = false, true
		s.content.allowUnrecordedSenders()
	}
	h.stopsAt = 0
	h.loseOrder()
}
