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
