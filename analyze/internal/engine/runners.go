package engine

import (
	"sync"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// runner wraps a unit of this process with its ledger and its incoming and outgoing batches.
type runner struct {
	unit
	rules rules.Pass
	// The outgoing batches are double-buffered, by the receiver's address. The unit fills out in this round, while the
	// receivers read sent, which it filled in the last.
	out, sent []*batch
	in        []*batch
	// background replaces in while the unit runs outside the rounds. See runTargetsInBackground.
	background chan *batch
}

// spareBatches has empty batches, whose slices keep their capacity.
var spareBatches = sync.Pool{New: func() any { return &batch{} }}

// load estimates how many items the unit has to work on.
func (s *runner) load() int {
	items := s.backlog()
	for _, in := range s.in {
		items += in.size()
	}
	return items
}

// batchFor returns this round's batch for the unit with an address.
func (s *runner) batchFor(address int) *batch {
	if s.out[address] == nil {
		s.out[address] = spareBatches.Get().(*batch)
	}
	return s.out[address]
}

// receive queues a batch for the unit. It reports whether the unit keeps the batch beyond the next round, in which case
// the sender must not reuse it.
func (s *runner) receive(in *batch) (isKept bool) {
	if s.background == nil {
		s.in = append(s.in, in)
		return false
	}
	s.background <- in
	return true
}

// runTargetsInBackground gives each targets unit a goroutine of its own, until the returned function is called. A
// target judges thousands of accesses at once and then none for many rounds, so every round would wait for one of them.
// No unit depends on a target's results.
func (c *Check) runTargetsInBackground() (wait func()) {
	const mostBatches = 8
	// An observer needs the units to run one at a time. The payloads of a running job change between rounds, when no
	// unit may be reading them.
	if c.Observer != nil || c.isLive() {
		return func() {}
	}
	var running sync.WaitGroup
	var inBackground []*runner
	for _, s := range c.localRunners {
		if _, isTargets := s.unit.(*targets); !isTargets {
			continue
		}
		c.runUnit(s, unit.work)
		s.background, inBackground = make(chan *batch, mostBatches), append(inBackground, s)
		running.Go(func() {
			for in := range s.background {
				c.takeBatch(s, in)
				spareBatches.Put(in)
			}
		})
	}
	return func() {
		for _, s := range inBackground {
			close(s.background)
		}
		running.Wait()
		for _, s := range inBackground {
			s.background = nil
		}
	}
}

// runUnits runs a task on all local units and waits for them. A unit with little to do runs in this goroutine, since
// starting another would cost more than it saves.
func (c *Check) runUnits(task func(unit)) {
	const fewItems = 256
	var running sync.WaitGroup
	var last *runner
	for _, s := range c.localRunners {
		switch {
		case s.background != nil:
		case c.Observer != nil || s.load() < fewItems && !c.isEnding:
			c.runUnit(s, task)
		case last != nil:
			running.Go(func() { c.runUnit(s, task) })
		default:
			last = s
		}
	}
	if last != nil {
		c.runUnit(last, task)
	}
	running.Wait()
}

func (c *Check) runUnit(s *runner, task func(unit)) {
	defer recoverPanic(c.job.Job)
	for _, in := range s.in {
		c.takeBatch(s, in)
	}
	s.in = s.in[:0]
	if c.job.Err() == nil {
		task(s.unit)
	}
}

func (c *Check) takeBatch(s *runner, in *batch) {
	defer recoverPanic(c.job.Job)
	if c.job.Err() == nil {
		s.take(in)
	}
	in.clear()
}

// recoverPanic, when deferred, turns a panic into the job's failure. Whatever a trace holds, a panic is a bug of the
// checker's.
func recoverPanic(job *op.Job) {
	if cause := recover(); cause != nil {
		job.Fail(bug.FromPanic(cause))
	}
}

// deliver passes a round's batches to their receivers, or queues them for other processes. It reports whether there
// were any.
func (c *Check) deliver() (sentAny bool) {
	for _, s := range c.localRunners {
		s.out, s.sent = s.sent, s.out
		for address, sent := range s.sent {
			if sent == nil || sent.size() == 0 {
				continue
			}
			sentAny = true
			to := c.runners[address]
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
