package match

// A check that begins in the middle of a job has receives whose messages it lacks, and messages whose receives it lacks.
// Those look just like a damaged message, and equal messages may be paired out of step. So nothing is concluded from
// their order, and damage is reported only of a message that a receive in this check is sure to have taken.

// gap is what a network knows of where its check began.
type gap struct {
	// firstReceived has when each worker's first receive ended, by the time of day.
	firstReceived map[int64]int64
}

// Hosts are taken to agree on the time of day within so many nanoseconds.
const clockTolerance = 1_000_000_000

// BeginAfterGap says that the start of the job is missing.
func (n *Network) BeginAfterGap() { n.gap = &gap{firstReceived: map[int64]int64{}} }

func (g *gap) noteReceive(worker int64, r *taker) {
	if _, isKnown := g.firstReceived[worker]; !isKnown {
		g.firstReceived[worker] = r.Ended.UnixTime()
	}
}

// leftOverFor returns a message that was sent after the receiver's start, and was skipped; or nil.
func (g *gap) leftOverFor(p *pool, r *taker) *offer {
	if len(r.earlier) == 0 {
		return nil // its worker had received nothing that the check has
	}
	for _, o := range p.offered[:min(len(p.offered), maxWaiting)] {
		tolerance := int64(clockTolerance)
		if o.Process.SharesClock(r.Process) {
			tolerance = 0
		}
		isInCheck := o.UnixTime() > g.firstReceived[p.worker]+tolerance && o.UnixTime() <= r.Ended.UnixTime()+tolerance
		if isInCheck && o.isSkipped() {
			return o
		}
	}
	return nil
}
