package engine

import (
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A job that is still running has its events in queues, and each member of a team has only the queues of its own ranks.
// The units are the same as for a finished trace. But they are told that time passes while a rank is idle, and batches
// carry the payloads that they refer to, since the receiver has no file to read them from.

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

// Refresh takes in updated manifests. The assumptions that the check has made from them (lower.Job.Assumptions) must
// still hold.
func (c *Check) Refresh() { c.job.Refresh() }

// These bound the bytes of unused payloads that a process keeps. ownAllowance is for each rank that it reads: a journal
// has a payload only once in a chapter, however often it is sent. othersAllowance is for all other ranks together.
const ownAllowance, othersAllowance = 8 << 20, 32 << 20

// JudgeNow has every unit judge what it has held back since the last call, instead of waiting for events that might
// explain a fault better. It then drops old payloads. In a team, all members must call it.
func (c *Check) JudgeNow() error {
	all, err := c.round(unit.judgeNow)
	if err == nil && all.Busy {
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

// Kinds counts the distinct findings of this process's units. The count grows when there may be something new to
// report.
func (c *Check) Kinds() (count int) {
	for _, s := range c.localRunners {
		count += len(s.rules.Findings)
	}
	return count
}
