package op

import (
	"math"
	"time"
)

// Position is a logical time on one rank. Each entry and each exit of the program's own calls has its own position. The
// high bits count job-wide barriers, so that all ranks enter such a barrier at the same position.
type Position int64

// Never is later than every position.
const Never Position = math.MaxInt64

const bitsBetweenBarriers = 36

// NextBarrier returns the position of the entry into the next job-wide barrier.
func (p Position) NextBarrier() Position { return (p>>bitsBetweenBarriers + 1) << bitsBetweenBarriers }

// PreviousBarrier returns the position of the job-wide barrier before the one at p, or 0. p must be a barrier's entry.
func (p Position) PreviousBarrier() Position { return max(p-1<<bitsBetweenBarriers, 0) }

// Barriers returns how many job-wide barriers have been entered up to p.
func (p Position) Barriers() int64 { return int64(p >> bitsBetweenBarriers) }

// IsBarrier reports whether p is the entry into a job-wide barrier.
func (p Position) IsBarrier() bool { return p > 0 && p&(1<<bitsBetweenBarriers-1) == 0 }

// LeftEarly reports whether one process provably left a barrier before another had entered it. Each time is by its own
// process's clock, so only processes that share a clock can be compared.
func LeftEarly(leaver *Process, left int64, other *Process, entered int64) bool {
	// Two processes' readings of one host's clock are surely in order if they are this far apart.
	const clockResolution = 100 * time.Microsecond
	return leaver.SharesClock(other) && time.Duration(entered-left) > clockResolution
}

// LeastDuration takes a duration that one host measured, and returns the least that any other host's clock could show
// for it.
func LeastDuration(measured int64) int64 {
	const rateTolerance = 100 // clocks run at rates that differ by less than one part in so many
	return measured - measured/rateTolerance
}
