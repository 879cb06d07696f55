package engine

import (
	"sync"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// station is a unit of this process, with its findings and its batches.
type station struct {
	unit
	rules rules.Pass
	// out has its batches for each unit: those of this round, and those of the last, which are being read.
	out, sent []*batch
	in        []*batch
	// lagging takes the place of in while the rounds do not wait for the unit.
	lagging chan *batch
}

// spareBatches has empty ones, whose slices have room.
var spareBatches = sync.Pool{New: func() any { return &batch{} }}

// load returns about how many items it has to work on.
func (s *station) load() int {
	items := s.backlog()
	for _, in := range s.in {
		items += in.size()
	}
	return items
}

func (s *station) to(address int) *batch {
	if s.out[address] == nil {
		s.out[address] = spareBatches.Get().(*batch)
	}
	return s.out[address]
}

// receive gives it a batch, and reports whether that is still in use after the next round.
func (s *station) receive(in *batch) (isKept bool) {
	if s.lagging == nil {
		s.in = append(s.in, in)
		return false
	}
	s.lagging <- in
	return true
}

// letTargetsLag has the rounds go on without the targets, until the function that it returns is called. A target judges
// thousands of accesses at once and then none for many rounds, and no unit depends on it.
func (c *Check) letTargetsLag() (catchUp func()) {
	const mostBatches = 8
	// The payloads of a running job change between rounds.
	if c.Observer != nil || c.isLive() {
		return func() {}
	}
	var running sync.WaitGroup
	var lagging []*station
	for _, s := range c.own {
		if _, isTargets := s.unit.(*targets); !isTargets {
			continue
		}
		c.runStation(s, unit.work)
		s.lagging, lagging = make(chan *batch, mostBatches), append(lagging, s)
		running.Go(func() {
			for in := range s.lagging {
				c.takeBatch(s, in)
				spareBatches.Put(in)
			}
		})
	}
	return func() {
		for _, s := range lagging {
			close(s.lagging)
		}
		running.Wait()
		for _, s := range lagging {
			s.lagging = nil
		}
	}
}

// runStations runs them all at once, unless that would cost more than it saves.
func (c *Check) runStations(task func(unit)) {
	const fewItems = 256
	var running sync.WaitGroup
	var last *station
	for _, s := range c.own {
		switch {
		case s.lagging != nil:
		case c.Observer != nil || s.load() < fewItems && !c.isEnding:
			c.runStation(s, task)
		case last != nil:
			running.Go(func() { c.runStation(s, task) })
		default:
			last = s
		}
	}
	if last != nil {
		c.runStation(last, task)
	}
	running.Wait()
}

func (c *Check) runStation(s *station, task func(unit)) {
	defer survive(c.job.Job)
	for _, in := range s.in {
		c.takeBatch(s, in)
	}
	s.in = s.in[:0]
	if c.job.Err() == nil {
		task(s.unit)
	}
}

func (c *Check) takeBatch(s *station, in *batch) {
	defer survive(c.job.Job)
	if c.job.Err() == nil {
		s.take(in)
	}
	in.clear()
}

// survive turns a panic into the job's failure. Whatever a trace holds, a panic is a fault of ours.
func survive(job *op.Job) {
	if cause := recover(); cause != nil {
		job.Fail(bug.FromPanic(cause))
	}
}

// deliver hands over the batches of a round, and reports whether there were any.
func (c *Check) deliver() (sentAny bool) {
	for _, s := range c.own {
		s.out, s.sent = s.sent, s.out
		for address, sent := range s.sent {
			if sent == nil || sent.size() == 0 {
				continue
			}
			sentAny = true
			to := c.stations[address]
			if to == nil {
				c.team.send(address, sent)
				continue
			}
			isKept := to.receive(sent)
			if isKept {
				s.sent[address] = nil
			}
		}
	}
	return sentAny
}
