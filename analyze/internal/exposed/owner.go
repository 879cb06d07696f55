package exposed

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Job is what all owners of one job share.
type Job struct {
	Hints order.Hints
	// Blind is set if some accesses or some order went unrecorded, so that nothing can be proved wrong.
	Blind bool
	// ByClock is set if order comes from the time of day, which tells when a call began but not when its look ended.
	ByClock bool
	// Now returns how far the analysis has got with a rank, or nil if it will read no more of it.
	Now func(rank int64) *order.Stamp
	// Reached is the last barrier of the whole job that every rank has entered. Some may be beyond later ones.
	Reached order.Position
	// Size is its number of ranks.
	Size int64
	// Recycle is given each access that is Released, once no log refers to it.
	Recycle func(*Access)

	added   int // accesses
	scratch scratch
}

// Leads reports whether a rank has left a barrier that another has not been seen to enter.
func (j *Job) Leads(process *model.Process) bool { return process.Now.Clock.Floor() > j.Reached }

// Owner is one rank's exposed memory.
type Owner struct {
	job      *Job
	process  *model.Process
	regions  model.Handles[Region] // by the Handle of their allocation
	all      []*Region             // those that logged accesses may still refer to
	windows  []*Window
	lastPart *windowPart
	// Watches is set if it waits for writes through its library, and so does not poll with plain loads.
	Watches bool
	// shares is set if other processes can store into its memory.
	shares bool

	kernelsWrite bool
	// writesLate is set once a write has been found to land after its completion.
	writesLate bool

	accesses      []*Access
	knew          []lesson
	lastKnew      int // among those, that was searched for
	stints        []Stint
	sawSinceStint bool // a look or a lesson
	entries       int  // of the three logs, and looks
	settleAt      int
	thinAt        int // accesses

	added, addedBySettling, addedBySkim int // accesses: ever, and by the last of each
	pause, pausedUntil                  int // of skims, in accesses
	skimDue                             bool

	searches  int // for a shifted write
	lastShift int64
}

// lesson is a change of an owner's clock.
type lesson struct {
	order.Stamp
	added int // accesses that it had logged by then
}

// NewOwner returns an owner with no memory.
func NewOwner(job *Job, process *model.Process) *Owner {
	o := &Owner{job: job, process: process}
	o.settleAt, o.thinAt = o.batch(), o.nextThinning()
	return o
}

// Join makes the owner a member of a window.
func (o *Owner) Join(window *Window, unit int64, shared bool) {
	if window.parts == nil {
		window.parts = map[int64]*windowPart{}
	}
	if window.parts[o.process.Rank] != nil {
		return
	}
	window.parts[o.process.Rank] = &windowPart{window: window, unit: unit}
	o.windows, o.shares = append(o.windows, window), o.shares || shared
}

// partIn returns what it contributes to a window, or nil.
func (o *Owner) partIn(window *Window) *windowPart {
	if o.lastPart == nil || o.lastPart.window != window {
		o.lastPart = window.parts[o.process.Rank]
	}
	return o.lastPart
}

// Leave says that the window is freed, after all of its accesses.
func (o *Owner) Leave(window *Window) {
	o.windows = slices.DeleteFunc(o.windows, func(other *Window) bool { return other == window })
	if len(o.windows) == 0 && !slices.ContainsFunc(o.accesses, func(a *Access) bool { return a.Completed.Position == order.Never }) {
		o.Settle(true)
		o.shares = false
	}
}

// Expose adds memory to a window.
func (o *Owner) Expose(handle int64, window *Window, start, size int64) {
	region := &Region{start: start, size: size, window: window, owner: o.process,
		born: o.process.Now.Position, died: order.Never, blocks: map[int64]*block{}}
	part := o.partIn(window)
	o.regions.Set(handle, region)
	o.all, part.regions = append(o.all, region), append(part.regions, region)
}

// Withdraw ends the life of exposed memory. Its last look may still be to come.
func (o *Owner) Withdraw(handle int64) {
	if region := o.regions.Get(handle); region != nil {
		region.died = o.process.Now.Position + 1
	}
}

// Look adds a snapshot of exposed memory.
func (o *Owner) Look(snapshot *schema.Snapshot, moment *Moment) {
	if region := o.regions.Get(snapshot.Owner); region == nil || !region.observe(snapshot, moment) {
		o.process.Ledger.Fail(fmt.Errorf("rank %d has a malformed look at its memory", o.process.Rank))
	}
	o.entries, o.sawSinceStint = o.entries+1, true
}

// Learn notes that the owner's clock has changed.
func (o *Owner) Learn(now order.Stamp) {
	if len(o.windows) > 0 || len(o.accesses) > 0 {
		o.knew = append(o.knew, lesson{now, o.added})
		o.entries, o.sawSinceStint = o.entries+1, true
		if o.added-o.addedBySettling >= max(o.crowd(), len(o.accesses)/4) {
			o.settleAt = 0
		}
		o.skimDue = o.added-o.addedBySkim >= max(accessesPerSkim, len(o.accesses)/4) && o.skims()
	}
}

// Add logs an access to the owner's memory.
func (o *Owner) Add(access *Access) {
	if len(o.accesses) >= o.thinAt {
		o.thin()
	}
	access.Owner, access.from, access.barrier = o.process.Rank, access.Began.Of(o.process.Rank), access.Began.Clock.Floor()
	access.sinceBarrier = access.Time - access.Process.LeftBarrier
	if o.job.ByClock && access.Process != o.process {
		access.from = max(access.from-1, 0)
	}
	o.accesses = append(o.accesses, access)
	o.added++
	o.job.added++
	access.serial = o.added
	o.entries++
}

// AddLocal logs a buffer of the owner's own operation, if it lies in exposed memory.
func (o *Owner) AddLocal(buffer *model.Buffer, effect Effect) (added []*Access) {
	if buffer == nil || len(o.windows) == 0 || buffer.ByValue() {
		return nil
	}
	for _, segment := range buffer.Extents() {
		low, high := segment.Bounds()
		if buffer.Unknown && effect == Writes {
			o.shares = true
		}
		for _, region := range o.all {
			if region.died == order.Never && low < region.end() && region.start < high && low < high {
				access := new(Access).Begin(buffer.Op, effect|Local, region.window)
				access.lay(segment)
				access.region, access.located = region, true
				o.Add(access)
				buffer.Exposed = true
				added = append(added, access)
				break
			}
		}
	}
	return added
}

// learnedAt returns the first position at which the owner knew of a point.
func (o *Owner) learnedAt(point order.Point) order.Position {
	if point.Rank == o.process.Rank || point.Position == order.Never {
		return point.Position
	}
	if at := searchNear(&o.lastKnew, len(o.knew), func(i int) bool { return o.knew[i].Knows(point) }); at < len(o.knew) {
		return o.knew[at].Position
	}
	return order.Never
}
