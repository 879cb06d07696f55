package exposed

import (
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// Stint is a stretch of the program's own code, during which it may have used its exposed memory
// although other ranks' epochs were open.
type Stint struct {
	First, Last order.Position // of the entries that end it, since it may stand for several
	End         int64
	Signals     int  // how many of those are of calls that another rank could notice
	Lock        Lock // that it held on itself
	Publishes   bool // it ends in a call that synchronises its memory
	Idle        bool // it lies between two rounds of a loop that polls the library
	Awaits      bool // that loop tests a request
	// Watches is set if it follows a call that read the owner's own memory, and it is not known whose write that saw.
	Watches bool
	// Continues is set if the next stint may join it: no other rank learns anything from its call.
	Continues bool
}

func (s *Stint) resembles(other *Stint) bool {
	return !s.Watches && !other.Watches && s.Lock == other.Lock && s.Publishes == other.Publishes && s.Idle == other.Idle && s.Awaits == other.Awaits
}

// Ran notes a stint. In a long log, any with no look and no lesson between them may join.
func (o *Owner) Ran(stint Stint) {
	uneventful := len(o.stints) >= maxStints && !o.sawSinceStint
	o.sawSinceStint = false
	if last := len(o.stints) - 1; last >= 0 && (uneventful || o.stints[last].Continues && stint.Continues) && stint.resembles(&o.stints[last]) {
		stint.First, stint.Signals = o.stints[last].First, stint.Signals+o.stints[last].Signals
		o.stints[last] = stint
		return
	}
	o.stints = append(o.stints, stint)
	o.entries++
}

// stintsIn returns the stints that lie between two positions.
func (o *Owner) stintsIn(from, until order.Position) []Stint {
	first := sort.Search(len(o.stints), func(i int) bool { return o.stints[i].Last > from })
	last := sort.Search(len(o.stints), func(i int) bool { return o.stints[i].First > until })
	return o.stints[first:max(first, last)]
}
