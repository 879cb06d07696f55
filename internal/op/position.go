package op

import "math"

// Position is a moment on one rank. Each entry and each exit of the program's calls has its own. The high bits count
// the barriers of the whole job, so that all ranks enter such a barrier at the same position.
type Position int64

// Never is later than every position.
const Never Position = math.MaxInt64

const bitsBetweenBarriers = 36

// NextBarrier returns the position of the next entry into a barrier of the whole job.
func (p Position) NextBarrier() Position { return (p>>bitsBetweenBarriers + 1) << bitsBetweenBarriers }

// IsBarrier reports whether the position is such an entry.
func (p Position) IsBarrier() bool { return p > 0 && p&(1<<bitsBetweenBarriers-1) == 0 }
