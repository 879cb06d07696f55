package match

import (
	"maps"
	"slices"
)

// A rank's trace may stop hours before the job does. The operations that need that rank are then judged as they come,
// with the verdicts that they would get at the end, so that they do not pile up.

// Truncated has the ranks whose traces stop before the ranks did, once all of their operations have been passed on.
type Truncated map[int64]bool

// judgeTruncated judges each scope's oldest collectives, as long as they lack only calls that will never come.
func (all *Collectives) judgeTruncated() {
	all.callsSinceSweep = 0
	for scope, s := range all.scopes {
		for _, number := range slices.Sorted(maps.Keys(s.pending)) {
			c := s.pending[number]
			if c.arrived == s.recorded || !c.lacksOnly(all.truncated) {
				break
			}
			all.judge(scope, number)
		}
	}
}

// lacksOnly reports whether each member that has not made its call is truncated or was not recorded.
func (c *collective) lacksOnly(truncated Truncated) bool {
	for side, calls := range c.sides {
		for i, o := range calls {
			rank := c.comm.Groups[side].Ranks[i]
			if o == nil && !truncated[rank] && c.job.Process(rank) != nil {
				return false
			}
		}
	}
	return true
}

// concludeIfSendIsLost concludes a completed receive that has no send, if its sender's trace has no more.
func (r *Receiver) concludeIfSendIsLost(receive *Entry[message]) {
	c := receive.channel
	isWaiting := receive.Value.arriving && receive.Value.send == nil
	if isWaiting && c.sends.Len() == 0 && r.truncated[c.from] {
		receive.Value.arriving = false
		r.mailbox.remove(receive)
		r.concludeUnpaired(receive, c.isUncertain())
	}
}

// concludeLostSends concludes a channel's sends if the receiver's trace has no more receives, and sets aside those that
// are pending. It waits until all pairs have been compared, since such a send may excuse a suspect.
func (r *Receiver) concludeLostSends(c *channel[message]) {
	if !r.truncated[r.process.Rank] || r.arrivals.Len()+c.receives.Len() > 0 {
		return
	}
	for c.sends.Len() > 0 {
		send := c.sends.Front()
		r.mailbox.remove(send)
		switch {
		case send.Value.op == nil:
			r.aside[send.Posting] = pair{send: send}
		case !send.dropped:
			r.concludeUnpaired(send, c.isUncertain())
		}
	}
}
