package lower

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// memory tracks the memory that a rank exposes for RMA.
type memory struct {
	windows handles[window]
	// regions are the allocations that are attached to a window.
	regions []region
	made    int64 // how many windows the program has created
	// closing are the windows that the current call frees.
	closing []*window
	// released is the allocation that was released last. For a call that frees memory, the release comes just before
	// the call's entry.
	released *Allocation
	// isPassive is set once the rank exposes memory in which a write is visible as soon as it is complete.
	isPassive   bool
	leftBarrier int64 // when the rank left the last job-wide barrier
	domains     handles[domain]
}

type region struct {
	op.Span
	handle int64
}

// window is a rank's handle on a window.
type window struct {
	*op.Window
	handle int64
	comm   *comm
	memory op.Span // the memory that was attached last
	epochs
	scratch []op.Span // the latest ranges that noteScratch has reported
}

// defineWindow lowers the definition of an MPI window, a symmetric object, a UCP mapping or a libfabric region.
func (r *Rank) defineWindow(event *schema.Event, madeBy op.Call) {
	if madeBy.Operation != nil && madeBy.Operation.Layer == schema.LayerUCP {
		r.join(event.Handle, nil, r.mappings(false))
		return
	}
	if madeBy.Operation != nil && madeBy.Operation.Layer == schema.LayerOFI {
		r.join(event.Handle, nil, r.regions(false))
		return
	}
	c := r.comms.get(event.Object)
	hasGroup := c != nil && !c.IsInter()
	if !hasGroup || madeBy.Operation == nil && !c.isTeam {
		return
	}
	isShared := event.Flags&schema.FlagShared != 0
	w := &op.Window{Scope: c.Scope.Child(scopeOfWindow, c.windows), Members: c.Groups[0], Unit: event.Arg(schema.RoleUnit), MadeBy: madeBy,
		Dynamic: event.Flags&schema.FlagDynamic != 0, Relaxed: event.Flags&schema.FlagRelaxed != 0}
	if c.isTeam {
		w.Semantics, w.Number, w.Kernels = shmemSemantics, c.windows, isShared
	} else {
		r.memory.made++
		w.Semantics, w.Number, w.Shared = mpiSemantics, r.memory.made, isShared
	}
	r.join(event.Handle, c, w)
}

func (r *Rank) join(handle int64, c *comm, w *op.Window) {
	r.memory.windows.set(handle, &window{Window: w, handle: handle, comm: c})
	r.memory.isPassive = r.memory.isPassive || w.Semantics.VisibleAtCompletion
	if r.job.IsOrdered() {
		r.step(&op.Join{At: r.now(false), Window: w})
	}
}

// attach exposes a newly defined allocation, if it belongs to a window.
func (r *Rank) attach(event *schema.Event) {
	w := r.memory.windows.get(event.Object)
	if w == nil {
		return
	}
	w.memory = r.allocations.get(event.Handle).Span
	if !r.job.IsOrdered() {
		return
	}
	r.memory.regions = append(r.memory.regions, region{w.memory, event.Handle})
	r.step(&op.Attach{At: r.now(false), Handle: event.Handle, Window: w.Window, Memory: w.memory})
	if r.hasNestedCalls() {
		r.step(&op.Attach{At: r.now(true), Handle: event.Handle, Window: r.mappings(true), Memory: w.memory})
	}
}

// undefine detaches the allocation, or closes the window, whose handle a call releases.
func (r *Rank) undefine(handle int64, by op.Call) {
	m := &r.memory
	m.released = r.allocations.get(handle)
	index := slices.IndexFunc(m.regions, func(exposed region) bool { return exposed.handle == handle })
	if index >= 0 {
		m.regions = slices.Delete(m.regions, index, index+1)
		r.step(&op.Detach{At: r.now(false), Handle: handle})
	}
	if w := m.windows.get(handle); w != nil {
		r.noteFreedObject(w, by)
		r.close(w)
	}
}

// close schedules a window to be freed when the current call returns, since that call may still take a snapshot of it.
func (r *Rank) close(w *window) {
	r.memory.windows.remove(w.handle)
	r.memory.closing = append(r.memory.closing, w)
}

func (r *Rank) freeWindows() {
	for _, w := range r.memory.closing {
		// A mapping or a region has no communicator. All of them form one window, which is never freed.
		if r.job.IsOrdered() && w.comm != nil {
			r.step(&op.Free{At: r.now(false), Window: w.Window})
		}
	}
	r.memory.closing = nil
}

// moment is when a call took a snapshot of exposed memory.
type moment uint8

const (
	onEntry moment = iota
	// beforeExposure is the entry of the call that exposes the memory, although the snapshot is written with its exit.
	beforeExposure
	onExit
)

func momentOf(s *schema.Snapshot) moment {
	switch {
	case s.Has(schema.MarkInitial):
		return beforeExposure
	case s.Has(schema.MarkAtExit):
		return onExit
	}
	return onEntry
}

// observeWindows emits the window snapshots that a call took at the given moment.
func (r *Rank) observeWindows(c *call, event *schema.Event, when moment) {
	if !r.job.IsOrdered() {
		return
	}
	isWanted := func(s *schema.Snapshot) bool { return s.Side == schema.SideExposed && momentOf(s) == when }
	count := 0
	for i := range event.Snapshots {
		if isWanted(&event.Snapshots[i]) {
			count++
		}
	}
	if count == 0 {
		return
	}
	seen := &op.WindowSnapshot{At: r.now(false), Call: c.Call, AtExit: when == onExit, Snapshots: make([]schema.Snapshot, 0, count)}
	for i := range event.Snapshots {
		if isWanted(&event.Snapshots[i]) {
			seen.Snapshots = append(seen.Snapshots, event.Snapshots[i])
		}
	}
	seen.WritesResults = c.Operation.Layer == schema.LayerMPI || c.Operation.Kind == schema.KindOpen
	if synchronisesWindow(c, when == onExit) {
		seen.Synchronised = c.window.Scope
	}
	r.step(seen)
}

// useBuffers emits a step for each part of an operation's own buffers that lies in exposed memory.
func (r *Rank) useBuffers(c *call, q *request) {
	if len(r.memory.regions) == 0 {
		return
	}
	o, sourceEffect := q.op, op.Reads
	if q.inPlace {
		sourceEffect = op.Writes
	}
	r.useBuffer(c, q, o.Send, sourceEffect)
	r.useBuffer(c, q, o.Recv, op.Writes)
}

func (r *Rank) useBuffer(c *call, q *request, b *op.Buffer, effect op.Effect) {
	if b == nil || b.ByValue {
		return
	}
	if b.Unknown && effect == op.Writes {
		r.step(&op.Share{At: r.now(false), Rank: r.process.Rank})
	}
	for _, segment := range b.Extents() {
		bounds := segment.Bounds()
		index := slices.IndexFunc(r.memory.regions, func(exposed region) bool { return exposed.Overlaps(bounds) })
		if index < 0 {
			continue
		}
		use := &op.UseBuffer{At: c.entered, Op: q.op.Clone(), Handle: r.memory.regions[index].handle, Layout: segment, Effect: effect, From: op.Never}
		b.Exposed, q.usesWindow = true, true
		if q.op.Operation.Layer == schema.LayerSHMEM && b == q.op.Recv {
			r.useSymmetricDestination(b, use)
		}
		r.step(use)
	}
}

// endUse says that an operation no longer uses its buffers in exposed memory.
func (r *Rank) endUse(c *call, o *op.Op) {
	done := r.completion(c, r.process.Rank, op.OwnBuffers)
	done.First, done.Last = o.Serial, o.Serial
	// Whoever sees a signal that follows a put knows that its source has been read.
	isPut := o.Operation.Variant == schema.VariantPut && o.Seq == c.Seq
	countsFromEntry := synchronisesAtEntry(c) && o.Seq != c.Seq || isPut && o.Operation.Layer == schema.LayerSHMEM
	if countsFromEntry {
		done.At, done.Returns = c.entered, r.position
	}
	r.step(done)
}

// share says that this rank has obtained a pointer into another's memory, so that it can write there in ways that no
// trace shows.
func (r *Rank) share(rank, endpoint int64) {
	if r.job.IsOrdered() {
		r.step(&op.Share{At: r.now(false), Rank: rank, Endpoint: endpoint, ByPointer: true})
	}
}
