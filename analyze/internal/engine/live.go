package engine

import (
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A job that is still running has its events in queues, and each member of a team has only those of its own ranks.
// The units are the same, but are told of the passing of time, and batches carry the bytes that they refer to.

func (c *Check) isLive() bool { return c.Queues != nil }

func (c *Check) readFromQueues() {
	queues := map[*schema.Process]*live.Queue{}
	for i, process := range c.job.Processes {
		queues[process.Process], process.Live = c.Queues[i], live.NewStore()
		if c.Queues[i] != nil {
			process.Live = c.Queues[i].Store
		}
	}
	c.Open = func(process *schema.Process) (Source, error) { return queues[process], nil }
}

// Refresh is for when the manifests have grown, and the premises still hold.
func (c *Check) Refresh() { c.job.Refresh() }

// A process keeps so many bytes of payloads that are not in use: of each rank that it reads, for a payload is recorded
// once in a chapter of a journal however often it is sent, and of all other ranks together.
const ownAllowance, othersAllowance = 8 << 20, 32 << 20

// JudgeNow has every unit judge what it has held since the last call, instead of waiting for what might explain a fault
// better, and forgets old payloads. In a team all must call it.
func (c *Check) JudgeNow() error {
	_, err := c.round(unit.hurry)
	if err == nil {
		_, err = c.runUntilQuiet()
	}
	for i, process := range c.job.Processes {
		if c.Queues[i] != nil {
			process.Live.Age(ownAllowance)
		} else {
			process.Live.Age(othersAllowance / int64(len(c.Queues)))
		}
	}
	if c.team != nil {
		c.team.forgetPayloads()
	}
	return err
}

// Kinds counts the kinds of finding that this process's units have.
func (c *Check) Kinds() (count int) {
	for _, s := range c.own {
		count += len(s.rules.Findings)
	}
	return count
}
