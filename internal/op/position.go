package op

import (
	"math"
	"time"
)

// Position is a moment on one rank. Each entry and each exit of the program's calls has its own. The high bits count
// the barriers of the whole job, so that all ranks enter such a barrier at the same position.
type Position int64

// Never is later than every position.
const Never Position = math.MaxInt64

const bitsBetweenBarriers = 36

// NextBarrier returns the position of the next entry into a barrier of the whole job.
func (p Position) NextBarrier() Position { return (p>>bitsBetweenBarriers + 1) << bitsBetweenBarriers }

// PreviousBarrier takes the position of such an entry, and returns that of the one before; or 0.
func (p Position) PreviousBarrier() Position { return max(p-1<<bitsBetweenBarriers, 0) }

// Barriers counts such entries up to the position.
func (p Position) Barriers() int64 { return int64(p >> bitsBetweenBarriers) }

// IsBarrier reports whether the position is such an entry.
func (p Position) IsBarrier() bool { return p > 0 && p&(1<<bitsBetweenBarriers-1) == 0 }

// LeftEarly reports whether a process left a barrier, at a time of its own, before another had entered it.
func LeftEarly(leaver *Process, left int64, other *Process, entered int64) bool {
	// Two processes' readings of one host's clock are surely in order if they are this far apart.
	const clockResolution = 100 * time.Microsecond
	return leaver.SharesClock(other) && time.Duration(entered-left) > clockResolution
}

// LeastDuration returns how long a time that one host has measured is at least, by the clock of any other.
func LeastDuration(measured int64) int64 {
	const rateTolerance = 100 // clocks run at rates that differ by less than one part in so many
	return measured - measured/rateTolerance
}
