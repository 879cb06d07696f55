// Package engine drives the check of one job.
//
//	events -> lower (each rank alone) -> match (each receiver alone) ---------------------> rules -> ledger
//	                                  -> sequence (each partition) -> rma (each target alone) -^
//
// The ranks are divided among shards, one for each goroutine or MPI process. A shard has up to three units, which share
// no state: a reader, which lowers the shard's ranks and judges the messages sent to them; the targets, which judge the
// one-sided accesses to those ranks; and the sequencers of some partitions.
//
// The units work in rounds:
//
//  1. Each unit takes the batches that others sent it in the last round.
//  2. All units work in parallel, and fill batches for each other.
//  3. The batches are delivered, by MPI if their receiver is in another process (team.go).
//
// An exchange by MPI is slow, so a team's round is long. It is divided into subrounds, each with the three steps above,
// so that a batch is encoded, and later used, while it is still in the processor's cache.
//
// No unit's results depend on when its input arrives. So a report is the same however the work is split, and however
// much is read in a round.
package engine

import (
	"cmp"
	"math"
	"runtime"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Options has the settings of a check. All are optional.
type Options struct {
	// Workers is the number of shards in this process. The default is one for each core. In a team it is always 1.
	Workers int
	// EventsPerRound is how many events a shard reads in a round or a subround, which bounds the size of the batches.
	EventsPerRound int
	// RanksPerPartition is the least number of ranks that get a sequencer of their own. Unlike the other settings for
	// how work is split, it can change a report.
	RanksPerPartition int
	Team              Team
	// Observer is told which operations were matched. With one, the units run one at a time, so it needs no lock.
	Observer ledger.Observer
	// Progress is called after each round with the number of events read in that round.
	Progress func(events int64)
	// Folders are the folders in which the checker may read the files that the job wrote.
	Folders []string
	// Open returns a process's events. The default reads the trace.
	Open func(*schema.Process) (Source, error)
	// Queues replaces Open for a job that is still running. It has a queue for each process that this member of the
	// team reads, and nil for the others. Owners then has the index of the member that reads each process.
	Queues []*live.Queue
	Owners []int
	// AfterGap is set if the queues begin in the middle of the job.
	AfterGap bool
}

// Source is one process's events, as a schema.Reader gives them. It returns live.ErrLater if it has no more yet.
type Source interface {
	Read(batch *schema.Batch, most int) ([]schema.Event, error)
}

// unit is a part of a check that shares no state with the others, and so can run in parallel with them.
type unit interface {
	// take processes a batch from another unit.
	take(in *batch)
	// backlog estimates how many items the unit can work on without a further batch.
	backlog() int
	// work does all that is possible with the input so far.
	work()
	// judgeNow judges what the unit has been holding back in the hope of a better explanation. See Check.JudgeNow.
	judgeNow()
	// end judges what is left once all input has been read. The unit may still send batches, but their receivers must
	// not answer them.
	end()
}

// Check is one process's part in the check of a job.
type Check struct {
	Options
	job    *lower.Job
	shards int
	// shardOf has the shard of each of the job's processes.
	shardOf    []int
	partitions sequence.Partitions
	// runners is indexed by the address of a unit. It has nil for the units of other processes, and for those that the
	// job does not need.
	runners      []*runner
	localRunners []*runner // the runners that are not nil
	readers      []*reader
	sequencers   []*sequencers
	// readLimit holds back the readers that are ahead: a reader whose earliest rank is past this time skips the round.
	readLimit int64
	team      *team // nil if this process checks alone
	// subroundsLeft is how many subrounds of the present round follow the present one.
	subroundsLeft int
	// isEnding is set once all input has been read. The units may then have much to judge although their batches are
	// small.
	isEnding bool
}

// subroundsInTeam is how many subrounds share one exchange by MPI.
const subroundsInTeam = 8

const unitsPerShard = 3

// The addresses of a shard's units.
func readerOf(shard int) int     { return unitsPerShard * shard }
func sequencersOf(shard int) int { return unitsPerShard*shard + 1 }
func targetsOf(shard int) int    { return unitsPerShard*shard + 2 }

// New prepares the check of one launch, whose processes must be in order of rank. All members of a team must pass the
// same processes.
func New(trace *schema.Trace, processes []*schema.Process, options Options) *Check {
	c := &Check{Options: options, job: lower.NewJob(trace, processes), readLimit: math.MaxInt64}
	if c.isLive() {
		c.readFromQueues()
	} else if c.Open == nil {
		c.Open = func(process *schema.Process) (Source, error) { return trace.Events(process) }
	}
	c.Workers = min(cmp.Or(c.Workers, runtime.GOMAXPROCS(0)), len(processes))
	first := 0
	c.shards = c.Workers
	if c.Team != nil {
		c.team = newTeam(c)
		c.Workers, c.shards, first = 1, c.team.count, c.team.index
	}
	c.shardOf, c.runners = assignShards(processes, c.shards), make([]*runner, unitsPerShard*c.shards)
	if c.isLive() && c.team != nil {
		c.shardOf = c.Owners
	}
	c.partitions = sequence.Cut(c.sequenceJob(), c.shardOf, cmp.Or(c.RanksPerPartition, sequence.RanksPerPartition))
	for shard := first; shard < first+c.Workers; shard++ {
		c.add(readerOf(shard), func(s *runner) unit { return c.newReader(s, shard) })
		if c.job.IsOrdered() {
			c.add(targetsOf(shard), func(s *runner) unit { return c.newTargets(s.rules) })
		}
		if c.job.HasSteps && slices.Contains(c.partitions.Shards, shard) {
			c.add(sequencersOf(shard), func(s *runner) unit { return c.newSequencers(s, shard) })
		}
	}
	return c
}

func (c *Check) add(address int, newUnit func(*runner) unit) {
	s := &runner{rules: rules.Pass{Ledger: ledger.New(c.Observer)}, out: make([]*batch, len(c.runners)), sent: make([]*batch, len(c.runners))}
	s.unit, c.runners[address], c.localRunners = newUnit(s), s, append(c.localRunners, s)
}

// assignShards gives each shard a contiguous block of processes, so that all shards have about as many events.
func assignShards(processes []*schema.Process, shards int) []int {
	var total, before float64
	for _, process := range processes {
		total += float64(process.Rows.Events) + 1
	}
	shardOf := make([]int, len(processes))
	for i, process := range processes {
		weight := float64(process.Rows.Events) + 1
		shardOf[i], before = min(int((before+weight/2)/total*float64(shards)), shards-1), before+weight
	}
	return shardOf
}

// Run checks all events that the sources have. It returns false if a source will have more later, and can then be
// called again.
func (c *Check) Run() (done bool, err error) {
	for _, r := range c.readers {
		r.resume()
	}
	all, err := c.runUntilQuiet()
	if err != nil || all.Growing {
		return false, err
	}
	c.isEnding = true
	_, err = c.round(unit.end)
	if err != nil {
		return false, err
	}
	_, err = c.runUntilQuiet()
	return err == nil, err
}

// runUntilQuiet runs rounds until no unit has events to read or batches to take.
func (c *Check) runUntilQuiet() (all roundStatus, err error) {
	for all.Busy = true; all.Busy && err == nil; {
		all, err = c.round(unit.work)
	}
	return all, err
}

// roundStatus is the state of one or more shards after a round.
type roundStatus struct {
	// Busy is set if there are events to read or batches to take, and Growing if a source will have more later.
	Busy, Growing bool
	// LacksSteps is set if a sequencer needs more steps. If none does, the readers skip a round: supersteps may be
	// slower than reading, and the steps would pile up.
	LacksSteps bool
	// Events is how many events were read in the round.
	Events int64
	// NextRoundEnd estimates the trace time that the slowest reader will reach in the next round. Readers that are
	// already past it skip that round, since what one shard reads early another must hold in memory.
	NextRoundEnd int64
}

func (s *roundStatus) add(other roundStatus) {
	s.Busy, s.Growing = s.Busy || other.Busy, s.Growing || other.Growing
	s.LacksSteps = s.LacksSteps || other.LacksSteps
	s.Events, s.NextRoundEnd = s.Events+other.Events, min(s.NextRoundEnd, other.NextRoundEnd)
}

// round has every unit take all batches of the last round and run the task, and then delivers the new batches.
func (c *Check) round(task func(unit)) (roundStatus, error) {
	if c.team != nil {
		for c.subroundsLeft = subroundsInTeam - 1; c.subroundsLeft > 0; c.subroundsLeft-- {
			c.subround(unit.work)
		}
	}
	all := roundStatus{Busy: c.subround(task), NextRoundEnd: math.MaxInt64}
	for _, r := range c.readers {
		all.add(r.status())
	}
	for _, s := range c.sequencers {
		all.LacksSteps = all.LacksSteps || !s.hasEnoughSteps
	}
	if c.team != nil {
		all = c.team.exchange(all)
	}
	c.readLimit = all.NextRoundEnd
	if c.job.HasSteps && !all.LacksSteps {
		c.readLimit = math.MinInt64
	}
	if c.Progress != nil {
		c.Progress(all.Events)
	}
	return all, c.job.Err()
}

// subround reports whether any batch waits for its receiver.
func (c *Check) subround(task func(unit)) (hasBatches bool) {
	if c.team == nil {
		c.runUnits(task)
		return c.deliver()
	}
	c.team.decodeBatches()
	c.runUnits(task)
	hasBatches = c.deliver()
	return c.team.encodeBatches() || hasBatches
}
