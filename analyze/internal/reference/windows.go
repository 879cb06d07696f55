package reference

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Window is an MPI window, a symmetric object of SHMEM, or memory that each UCP process has mapped.
type Window struct {
	parts []*windowPart
	// These are for general active target synchronisation, by target: its last post, its origins' completes, and their
	// accesses.
	posted    []node
	completed [][]node
	arriving  [][]*Op
	started   map[int][]int // each origin's targets
}

// At returns bytes of a rank's part of the window.
func (w *Window) At(rank, offset, size int) Buffer { return w.parts[rank].Slice(offset, size) }

// Store makes the program write to its own window, between two calls.
func (r *Rank) Store(w *Window, offset int, data string) {
	w.At(r.number, offset, len(data)).Store(data)
}

// Window makes a window of zeros, with a displacement unit of one byte. Its size is a multiple of 8, up to 3 KiB.
// A UCP job can have only one.
func (j *Job) Window(size int) *Window {
	w := &Window{posted: make([]node, j.Ranks), completed: make([][]node, j.Ranks), arriving: make([][]*Op, j.Ranks), started: map[int][]int{}}
	for _, r := range j.ranks {
		b := r.Buffer(string(make([]byte, size)))
		w.parts = append(w.parts, &windowPart{Buffer: b, seen: make([]byte, len(b.bytes)), digestOnly: map[int]bool{}})
	}
	j.windows = append(j.windows, w)
	j.together(func(r *Rank) *call { return r.expose(w.parts[r.number]) })
	for _, r := range j.ranks {
		r.resume()
	}
	if j.layer != schema.LayerMPI {
		j.Barrier()
	}
	return w
}

func (r *Rank) expose(x *windowPart) *call {
	e, definition := schema.Event{Object: world}, schema.Event{Object: world}
	switch r.job.layer {
	case schema.LayerUCP:
		e, definition = schema.Event{}, schema.Event{Flags: schema.FlagDynamic | schema.FlagRelaxed}
	case schema.LayerSHMEM:
		e.Flags, definition.Flags = schema.FlagQuiet, schema.FlagRelaxed
		e.SetList(schema.RoleSize, int64(x.size))
	default:
		e.SetList(schema.RoleAddress, x.address)
		e.SetList(schema.RoleSize, int64(x.size))
		e.SetList(schema.RoleUnit, 1)
	}
	definition.SetList(schema.RoleUnit, 1)
	c := r.enter(r.choose("MPI_Win_create", "shmem_malloc", "ucp_mem_map"), e)
	c.atExit = func() {
		x.handle = r.define(schema.DefineWindow, definition)
		r.defineAllocation(x.Buffer, x.handle)
		if r.job.layer != schema.LayerUCP {
			c.event.Handle = x.handle
		}
	}
	return c
}

func (j *Job) free(w *Window) {
	if j.layer != schema.LayerMPI {
		j.Barrier()
	}
	j.together(func(r *Rank) *call {
		x := w.parts[r.number]
		e := schema.Event{Object: x.handle}
		switch j.layer {
		case schema.LayerUCP:
			e.SetList(schema.RoleAddress, x.address)
		case schema.LayerSHMEM:
			e.Object, e.Flags = world, schema.FlagQuiet
			e.SetList(schema.RoleWin, x.handle)
		}
		c := r.enter(r.choose("MPI_Win_free", "shmem_free", "ucp_mem_unmap"), e)
		c.atExit = func() {
			if j.layer == schema.LayerMPI {
				r.snapshotWindows()
			}
			r.define(schema.Undefine, schema.Event{Handle: x.allocation})
			if j.layer == schema.LayerSHMEM {
				r.define(schema.Undefine, schema.Event{Handle: x.handle})
			}
			x.handle = 0
		}
		return c
	})
	for _, r := range j.ranks {
		r.resume()
	}
	j.windows = slices.DeleteFunc(j.windows, func(other *Window) bool { return other == w })
}

func (r *Rank) syncEvent(w *Window, target int, group ...int) schema.Event {
	e := schema.Event{Object: w.parts[r.number].handle, Peer: int64(target)}
	var runs []int64
	for _, member := range group {
		runs = append(runs, int64(member), 0, 1)
	}
	if runs != nil {
		e.SetList(schema.RoleMembers, runs...)
	}
	return e
}

// Fence has every rank call MPI_Win_fence.
func (j *Job) Fence(w *Window) {
	all := j.together(func(r *Rank) *call { return r.completing("MPI_Win_fence", r.syncEvent(w, Any), r.pending(w, Any)) })
	for _, r := range j.ranks {
		r.retire(r.pending(w, Any), all)
	}
}

// Post exposes the window to some origins.
func (r *Rank) Post(w *Window, origins ...int) {
	w.posted[r.number] = r.enter("MPI_Win_post", r.syncEvent(w, Any, origins...)).entry
}

// StartEpoch calls MPI_Win_start, after the targets have posted.
func (r *Rank) StartEpoch(w *Window, targets ...int) {
	c := r.enter("MPI_Win_start", r.syncEvent(w, Any, targets...))
	for _, target := range targets {
		r.job.history.order(w.posted[target], c.exit)
	}
	w.started[r.number] = targets
}

// Complete ends the access epoch. An access that fetches nothing may stay in flight until its target's WaitEpoch.
func (r *Rank) Complete(w *Window) {
	ops := r.pending(w, Any)
	c := r.completing("MPI_Win_complete", r.syncEvent(w, Any), ops)
	for _, op := range ops {
		op.await(c)
		w.arriving[op.peer] = append(w.arriving[op.peer], op)
	}
	for _, target := range w.started[r.number] {
		w.completed[target] = append(w.completed[target], c.entry)
	}
	r.forget(ops)
}

// WaitEpoch calls MPI_Win_wait, after the origins have completed.
func (r *Rank) WaitEpoch(w *Window) {
	c := r.enter("MPI_Win_wait", r.syncEvent(w, Any))
	for _, completed := range w.completed[r.number] {
		r.job.history.order(completed, c.exit)
	}
	r.retire(w.arriving[r.number], c.exit)
	w.completed[r.number], w.arriving[r.number] = nil, nil
}

// Lock takes a shared lock on a target, or with Any on all.
func (r *Rank) Lock(w *Window, target int) {
	r.enter(forAll("MPI_Win_lock", target), r.syncEvent(w, target))
}

// LockExclusive takes an exclusive lock. The trace does not tell in which order ranks held it, so the oracle is not told.
func (r *Rank) LockExclusive(w *Window, target int) {
	e := r.syncEvent(w, target)
	e.Flags = schema.FlagExclusive
	r.enter("MPI_Win_lock", e)
}

// Unlock releases what Lock or LockExclusive took.
func (r *Rank) Unlock(w *Window, target int) {
	ops := r.pending(w, target)
	r.retire(ops, r.completing(forAll("MPI_Win_unlock", target), r.syncEvent(w, target), ops).exit)
}

func forAll(name string, target int) string {
	if target == Any {
		return name + "_all"
	}
	return name
}

// Sync calls MPI_Win_sync.
func (r *Rank) Sync(w *Window) { r.enter("MPI_Win_sync", r.syncEvent(w, Any)) }

// Flush completes the rank's accesses to a target, or to Any. For SHMEM it is shmem_quiet, which covers all targets.
func (r *Rank) Flush(w *Window, target int) {
	switch r.job.layer {
	case schema.LayerMPI:
		ops := r.pending(w, target)
		r.retire(ops, r.completing(forAll("MPI_Win_flush", target), r.syncEvent(w, target), ops).exit)
	case schema.LayerSHMEM:
		ops := r.pending(nil, Any)
		r.retire(ops, r.completing("shmem_quiet", schema.Event{}, ops).exit)
	default:
		name, e := "ucp_ep_flush_nbx", schema.Event{Object: firstEndpoint + int64(target)}
		if target == Any {
			name, e.Object = "ucp_worker_flush_nbx", worker
		}
		ops, flush := r.pending(nil, target), &Op{rank: r}
		flush.post(name, e, true).call.atExit = func() {
			for _, op := range append(ops, flush) {
				op.complete()
			}
		}
		r.retire(ops, flush.call.exit)
	}
}

// Fence orders the rank's accesses to each target, in SHMEM and UCP.
func (r *Rank) Fence() {
	var e schema.Event
	if r.job.layer == schema.LayerUCP {
		e.Object = worker
	}
	r.enter(r.choose("", "shmem_fence", "ucp_worker_fence"), e)
	for _, op := range r.accesses {
		op.fenced = true
	}
}

// WaitUntil is SHMEM's wait for a word of the rank's own to equal a value. It returns even if no write supplies that
// value.
func (r *Rank) WaitUntil(w *Window, offset int, value int64) {
	j, flag := r.job, w.At(r.number, offset, word)
	e := schema.Event{Object: w.parts[r.number].handle, Handle: 1, Target: schema.Buffer{Address: int64(offset), Count: 1, Type: r.element(Int64)}}
	e.SetList(schema.RoleComparison, int64(schema.Equal))
	e.SetList(schema.RoleValue, value)
	var before []byte
	c := r.enter("shmem_int64_wait_until", e, func() { before = flag.read() })
	c.atExit = func() {
		r.value(schema.SideSend, before)
		r.value(schema.SideRecv, flag.read())
	}
	for _, origin := range j.ranks {
		for _, op := range origin.pending(w, r.number) {
			if t := op.transfers[len(op.transfers)-1]; t.offset == offset && string(t.operand) == Int64s(value) {
				j.completeBy(t, c.exit)
			}
		}
	}
}

func (r *Rank) lockEvent(w *Window, offset int) schema.Event {
	return schema.Event{Object: w.parts[r.number].handle, Target: schema.Buffer{Address: int64(offset)}}
}

// SetLock takes SHMEM's lock at an offset, whether or not another PE holds it. Only a shared clock can show the order
// of the holders, so the oracle is told that order only on a single host.
func (r *Rank) SetLock(w *Window, offset int) {
	c := r.enter("shmem_set_lock", r.lockEvent(w, offset))
	if released, held := r.job.lastLock[offset]; held && !r.job.SeparateHosts {
		r.job.history.order(released, c.exit)
	}
}

// ClearLock completes the rank's accesses, and releases the lock.
func (r *Rank) ClearLock(w *Window, offset int) {
	ops := r.pending(nil, Any)
	c := r.completing("shmem_clear_lock", r.lockEvent(w, offset), ops)
	released := r.job.history.add(c.entry)
	r.job.history.order(released, c.exit)
	r.retire(ops, released)
	r.job.lastLock[offset] = released
}
