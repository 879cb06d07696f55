package match

import "github.com/verbatim-hpc/verbatim/internal/op"

// A check that begins in the middle of a job lacks the sends of some receives, and the receives of some sends. Such
// leftovers look just like a damaged message, and equal messages may be paired with the wrong partners. So such a check
// concludes nothing from the order of messages, and reports damage only to a message that one of its own receives must
// have got.

// gap is what a Network knows about the point at which its check began: when each worker's first receive ended.
type gap struct {
	firstReceives map[int64]firstReceive // by worker
}

type firstReceive struct {
	process *op.Process
	ended   int64 // by the time of day
}

// clockTolerance is how far the clocks of two hosts are assumed to differ at most, in nanoseconds.
const clockTolerance = 1_000_000_000

// BeginAfterGap says that the start of the job is missing.
func (n *Network) BeginAfterGap() { n.gap = &gap{firstReceives: map[int64]firstReceive{}} }

func (g *gap) noteReceive(worker int64, r *pooledReceive) {
	if _, isKnown := g.firstReceives[worker]; !isKnown {
		g.firstReceives[worker] = firstReceive{r.Process, r.Ended.UnixTime()}
	}
}

func toleranceBetween(a, b *op.Process) int64 {
	if a.SharesClock(b) {
		return 0
	}
	return clockTolerance
}

// mayHaveTaken reports whether a message was sent so early that a receive before the start of the check may have got
// it.
func (g *gap) mayHaveTaken(o *pooledSend) bool {
	first, isKnown := g.firstReceives[o.pool.worker]
	return !isKnown || o.UnixTime() <= first.ended+toleranceBetween(o.Process, first.process)
}

// leftOverFor is Network.leftOverFor after a gap. It returns only a skipped send that no receive before the gap's end
// can have got, or nil.
func (g *gap) leftOverFor(p *pool, r *pooledReceive) *pooledSend {
	if len(r.earlier) == 0 {
		return nil // the check has no earlier receive of this worker
	}
	if p.active {
		return nil // an active message from before the gap may have been overtaken, as may the one that is left
	}
	for _, o := range p.sends[:min(len(p.sends), maxWaiting)] {
		isInCheck := !g.mayHaveTaken(o) && o.UnixTime() <= r.Ended.UnixTime()+toleranceBetween(o.Process, r.Process)
		if isInCheck && o.isSkipped() {
			return o
		}
	}
	return nil
}
