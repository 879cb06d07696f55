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
}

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
		s.out[address] = &batch{}
	}
	return s.out[address]
}

// receive queues a batch for the next round.
func (s *runner) receive(in *batch) { s.in = append(s.in, in) }

// runUnits runs a task on all local units and waits for them. A unit with little to do runs in this goroutine, since
// starting another would cost more than it saves.
func (c *Check) runUnits(task func(unit)) {
	const fewItems = 256
	var running sync.WaitGroup
	var last *runner
	for _, s := range c.localRunners {
		switch {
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
		if c.job.Err() == nil {
			s.take(in)
		}
		in.clear()
	}
	s.in = s.in[:0]
	if c.job.Err() == nil {
		task(s.unit)
	}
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
			if to := c.runners[address]; to != nil {
				to.receive(sent)
			} else {
				c.team.send(address, sent)
			}
		}
	}
	return sentAny
}
