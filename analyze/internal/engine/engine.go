// Package engine drives the check of one job.
//
//	events -> lower (each rank alone) -> match (each receiver alone) ---------------------> rules -> ledger
//	                                  -> sequence (each partition) -> rma (each target alone) -^
//
// The ranks are dealt out to shards. Each shard has a reader, which lowers its ranks and judges the messages to them, the
// targets of those ranks, and maybe sequencers. These are the units of a check. They work in rounds: all at once,
// each on the batches that the others left for it in the last round. No unit's results depend on when its input comes,
// so a report is the same however the work is split, and however much is read in a round.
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

// Options has the settings of a check. Each may be left out.
type Options struct {
	// Workers is how many shards this process has. The default is one for each core, and one in a team.
	Workers int
	// EventsPerRound is how many a shard reads before the units exchange their batches, and so bounds what those hold.
	EventsPerRound int
	// RanksPerPartition is how many at least have a sequencer of their own. Unlike the others, it can change a report.
	RanksPerPartition int
	Team              Team
	// Observer makes the units run one at a time.
	Observer ledger.Observer
	// Progress is told of so many more events that have been read.
	Progress func(events int64)
	// Folders are those in which the job's files may be read.
	Folders []string
	// Open returns a process's events. The default reads the trace.
	Open func(*schema.Process) (Source, error)
	// Queues takes its place for a job that is still running. It has those of this member's processes, and nil for the
	// others. In a team, Homes then has the member that reads each process.
	Queues []*live.Queue
	Owners []int
	// AfterGap is set if the queues begin in the middle of the job.
	AfterGap bool
}

// Source is one process's events, as a schema.Reader gives them. It returns live.ErrLater if it has no more yet.
type Source interface {
	Read(batch *schema.Batch, most int) ([]schema.Event, error)
}

// unit is a part of a check that runs on its own.
type unit interface {
	take(in *batch)
	// backlog returns about how many items it can work on without a batch.
	backlog() int
	// work does what the unit can with all that it has taken.
	work()
	// hurry judges what it has long held back.
	hurry()
	// end judges what is left once no more can come. It may still send batches, but not in answer to those.
	end()
}

// Check is one process's part in the check of a job.
type Check struct {
	Options
	job    *lower.Job
	shards int
	// homes has the shard of each of the job's processes.
	homes []int
	cut   sequence.Partitions
	// stations has the units by their address, with nil for those of other processes.
	stations   []*station
	own        []*station // those that are not nil
	readers    []*reader
	sequencers []*sequencers
	// limit is the time beyond which no reader is to begin a round.
	limit int64
	team  *team // nil if it has none
	// isEnding is set once the units have only what they have held back to judge.
	isEnding bool
}

const unitsPerShard = 3

// The addresses of a shard's units.
func readerOf(shard int) int     { return unitsPerShard * shard }
func sequencersOf(shard int) int { return unitsPerShard*shard + 1 }
func targetsOf(shard int) int    { return unitsPerShard*shard + 2 }

// New takes the processes of one launch, in order of rank. All members of a team must take the same.
func New(trace *schema.Trace, processes []*schema.Process, options Options) *Check {
	c := &Check{Options: options, job: lower.NewJob(trace, processes), limit: math.MaxInt64}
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
	c.homes, c.stations = deal(processes, c.shards), make([]*station, unitsPerShard*c.shards)
	if c.isLive() && c.team != nil {
		c.homes = c.Owners
	}
	c.cut = sequence.Cut(c.sequenceJob(), c.homes, cmp.Or(c.RanksPerPartition, sequence.RanksPerPartition))
	for shard := first; shard < first+c.Workers; shard++ {
		c.add(readerOf(shard), func(s *station) unit { return c.newReader(s, shard) })
		if c.job.IsOrdered() {
			c.add(targetsOf(shard), func(s *station) unit { return c.newTargets(s.rules) })
		}
		if c.job.HasSteps && slices.Contains(c.cut.Shards, shard) {
			c.add(sequencersOf(shard), func(s *station) unit { return c.newSequencers(s, shard) })
		}
	}
	return c
}

func (c *Check) add(address int, newUnit func(*station) unit) {
	s := &station{rules: rules.Pass{Ledger: ledger.New(c.Observer)}, out: make([]*batch, len(c.stations)), sent: make([]*batch, len(c.stations))}
	s.unit, c.stations[address], c.own = newUnit(s), s, append(c.own, s)
}

// deal gives each shard a block of processes, so that all have about as many events.
func deal(processes []*schema.Process, shards int) []int {
	var total, before float64
	for _, process := range processes {
		total += float64(process.Rows.Events) + 1
	}
	homes := make([]int, len(processes))
	for i, process := range processes {
		weight := float64(process.Rows.Events) + 1
		homes[i], before = min(int((before+weight/2)/total*float64(shards)), shards-1), before+weight
	}
	return homes
}

// Run checks as much as the sources have. It returns false if one is still growing, and can then be called again.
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

func (c *Check) runUntilQuiet() (all standing, err error) {
	catchUp := c.letTargetsLag()
	for all.Busy = true; all.Busy && err == nil; {
		all, err = c.round(unit.work)
	}
	catchUp()
	return all, err
}

// standing is how far some shards have got after a round.
type standing struct {
	// Busy is set if there are events to read or batches to take, and Growing if a source will have more later.
	Busy, Growing bool
	// LacksSteps is set if a sequencer does. Otherwise the readers rest, since supersteps may be slower than they are.
	LacksSteps bool
	Events     int64
	// Reach is the time that they would get to in another round. A shard that is beyond the least rests, since what one
	// reads early another must hold.
	Reach int64
}

func (s *standing) add(other standing) {
	s.Busy, s.Growing = s.Busy || other.Busy, s.Growing || other.Growing
	s.LacksSteps = s.LacksSteps || other.LacksSteps
	s.Events, s.Reach = s.Events+other.Events, min(s.Reach, other.Reach)
}

// round gives every unit its batches and a task, and then delivers what they have sent.
func (c *Check) round(task func(unit)) (standing, error) {
	c.runStations(task)
	all := standing{Reach: math.MaxInt64}
	for _, r := range c.readers {
		all.add(r.standing())
	}
	for _, s := range c.sequencers {
		all.LacksSteps = all.LacksSteps || !s.hasEnoughSteps
	}
	all.Busy = c.deliver() || all.Busy
	if c.team != nil {
		all = c.team.exchange(all)
	}
	c.limit = all.Reach
	if c.job.HasSteps && !all.LacksSteps {
		c.limit = math.MinInt64
	}
	if c.Progress != nil {
		c.Progress(all.Events)
	}
	return all, c.job.Err()
}
