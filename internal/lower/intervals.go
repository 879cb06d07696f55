package lower

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// intervals is the state that is needed to describe the application intervals between calls (see op.Interval).
type intervals struct {
	// selfLocks counts the locks of each kind that the rank holds on its own windows.
	selfLocks [op.ExclusiveLock + 1]int
	loop      pollLoop
	// readOwnMemory is set if the last call fetched from the rank's own exposed memory.
	readOwnMemory bool
	hasReadPeer   bool // as in op.Interval
}

// pollLoop describes the polling calls that a rank has made since its last other call. A poll from a call site that is
// already listed means that the program is spinning in a loop.
type pollLoop struct {
	sites []int64
	// tested is set if the latest new site tests a request. awaits is also set if that site is the progress call that
	// follows such a test.
	awaits, tested bool
}

func (l *pollLoop) end() { *l = pollLoop{sites: l.sites[:0]} }

const maxPollSites = 8

// noteInterval emits the application interval before a call, if the program may have used its exposed memory then.
func (r *Rank) noteInterval(c *call) {
	lock := op.NoLock
	for kind, held := range r.intervals.selfLocks {
		if held > 0 {
			lock = op.Lock(kind)
		}
	}
	variant := c.Operation.Variant
	publishes := variant == schema.VariantSync
	switch {
	case lock != op.NoLock || publishes:
		interval := r.intervalBefore(c)
		interval.Lock, interval.Publishes = lock, publishes
		interval.Continues = c.Operation.Kind == schema.KindAccess || variant == schema.VariantFlush || variant == schema.VariantFlushLocal
		r.step(interval)
	case r.memory.isPassive:
		r.notePollingInterval(c)
	}
}

func (r *Rank) intervalBefore(c *call) *op.Interval {
	interval := &op.Interval{At: r.now(false), First: r.position, Last: r.position, End: c.Time, HasReadPeer: r.intervals.hasReadPeer}
	if c.Operation.Kind == schema.KindAccess && c.event.Send.Segments > 0 {
		interval.Writes = 1
	}
	return interval
}

// notePollingInterval is noteInterval for APIs without epochs, in which the program may poll its memory at any time.
func (r *Rank) notePollingInterval(c *call) {
	kind, polls, loop := c.Operation.Kind, c.Operation.Form == schema.FormPoll, &r.intervals.loop
	if kind == schema.KindCallback || c.Operation == schema.UCPArrival {
		// The library makes these calls into the program, so the program's code runs after them and not before.
		loop.end()
		r.intervals.readOwnMemory = false
		r.step(&op.Interval{At: r.now(false), First: r.position + 2, Last: r.position + 2, End: c.event.End})
		return
	}
	interval := r.intervalBefore(c)
	interval.Continues, interval.Idle = polls, polls && slices.Contains(loop.sites, c.Site)
	interval.AfterOwnRead, r.intervals.readOwnMemory = r.intervals.readOwnMemory, false
	switch {
	case !polls:
		loop.end()
	case !interval.Idle && len(loop.sites) < maxPollSites:
		// A loop that waits for a request makes progress between its tests.
		interval.Idle = kind == schema.KindProgress && loop.tested
		loop.sites = append(loop.sites, c.Site)
		// libfabric has no other call for progress, so its programs read a queue whatever they are waiting for.
		tests := kind == schema.KindWait && c.Operation.Layer != schema.LayerOFI
		loop.awaits, loop.tested = tests || interval.Idle, tests
	}
	interval.Awaits = interval.Idle && loop.awaits
	r.step(interval)
	// An event for several unsuccessful polls also stands for the program's code between them.
	if c.event.Polls > 1 {
		r.step(&op.Interval{At: r.now(false), First: r.position + 1, Last: r.position + 1, End: c.event.End, Idle: true, Awaits: loop.awaits, Continues: true})
	}
	if kind == schema.KindWait && c.event.Phase == schema.PhaseWhole && c.event.Polls == 0 {
		loop.end()
	}
}
