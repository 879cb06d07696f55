package match

import "github.com/verbatim-hpc/verbatim/internal/op"

// A check that begins in the middle of a job has receives whose messages it lacks, and messages whose receives it lacks.
// Those look just like a damaged message, and equal messages may be paired out of step. So nothing is concluded from
// their order, and damage is reported only of a message that a receive in this check is sure to have taken.

// gap is what a network knows of where its check began.
type gap struct {
	firstReceives map[int64]firstReceive // by worker
}

type firstReceive struct {
	process *op.Process
	ended   int64 // by the time of day
}

// Hosts are taken to agree on the time of day within so many nanoseconds.
const clockTolerance = 1_000_000_000

// BeginAfterGap says that the start of the job is missing.
func (n *Network) BeginAfterGap() { n.gap = &gap{firstReceives: map[int64]firstReceive{}} }

func (g *gap) noteReceive(worker int64, r *taker) {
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

// mayHaveTaken reports whether a message is so early that a receive in the gap may have got it.
func (g *gap) mayHaveTaken(o *offer) bool {
	first, isKnown := g.firstReceives[o.pool.worker]
	return !isKnown || o.UnixTime() <= first.ended+toleranceBetween(o.Process, first.process)
}

// leftOverFor returns a message that was sent after the receiver's start, and was skipped; or nil.
func (g *gap) leftOverFor(p *pool, r *taker) *offer {
	if len(r.earlier) == 0 {
		return nil // its worker had received nothing that the check has
	}
	for _, o := range p.offered[:min(len(p.offered), maxWaiting)] {
		isInCheck := !g.mayHaveTaken(o) && o.UnixTime() <= r.Ended.UnixTime()+toleranceBetween(o.Process, r.Process)
		if isInCheck && o.isSkipped() {
			return o
		}
	}
	return nil
}
