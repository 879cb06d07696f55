package synthetic

import "github.com/verbatim-hpc/verbatim/schema"

// PingPong has pairs of ranks send a word there and back, in 2 events a step.
func PingPong(r *Rank) {
	for turn := range int64(2) {
		if other := r.number ^ 1; turn == r.number%2 {
			r.complete(r.send("MPI_Send", other, 0))
		} else {
			r.receive(r.post("MPI_Recv", other, 0), other, 0)
		}
	}
}

// Halo has a ring of ranks swap a word with each neighbour, and then all-reduce and scan in turn,
// in 6 events a step.
func Halo(r *Rank) {
	before, after := (r.number+r.job.Ranks-1)%r.job.Ranks, (r.number+1)%r.job.Ranks
	requests := [...]int64{r.post("MPI_Irecv", before, 0), r.post("MPI_Irecv", after, 1), r.send("MPI_Isend", after, 0), r.send("MPI_Isend", before, 1)}
	r.call("MPI_Waitall", 6).SetList(schema.RoleRequests, requests[:]...)
	r.receive(requests[0], before, 0)
	r.receive(requests[1], after, 1)
	r.complete(requests[2])
	r.complete(requests[3])
	if r.step%2 == 0 {
		r.reduce("MPI_Allreduce", 7, r.job.Ranks)
	} else {
		r.reduce("MPI_Scan", 8, r.number+1)
	}
}

// Fences has each rank put a word into the next one's window and then call a fence, in 2 events a step.
func Fences(r *Rank) { r.putAndFence(1) }

// HaloAndFences is both, so that the messages take part in the order of the accesses.
func HaloAndFences(r *Rank) {
	Fences(r)
	Halo(r)
}

// Flushes has each rank put a word into the next one's window under a lock of all, and then flush, and look at its own
// window between two barriers.
func Flushes(r *Rank) {
	if r.step == 0 {
		r.createWindow()
		r.synchronise("MPI_Win_lock_all")
	}
	put := r.put(1)
	r.synchronise("MPI_Win_flush_all")
	r.complete(put)
	r.barrier()
	r.synchronise("MPI_Win_sync")
	r.snapshotWindow(schema.MarkAtExit, r.deliver(r.putValue((r.number+r.job.Ranks-1)%r.job.Ranks)))
	r.barrier()
}

func (r *Rank) synchronise(name string) {
	e := r.call(name, 12)
	e.Object, e.Peer = window, schema.Any
}

func (r *Rank) barrier() {
	e := r.call("MPI_Barrier", 13)
	e.Object = world
	r.complete(e.Seq)
}

// RotatingFences is Fences with another origin for each window in each of seven steps.
func RotatingFences(r *Rank) { r.putAndFence(1 + r.step%7) }

// FenceLeftOut is Fences, but the last rank skips its last step, and the others leave that fence all the same.
func FenceLeftOut(r *Rank) {
	if r.number < r.job.Ranks-1 || r.step < r.job.Steps-1 {
		Fences(r)
	}
}

func (r *Rank) putAndFence(distance int64) {
	if r.step == 0 {
		r.createWindow()
	}
	put := r.put(distance)
	r.fence()
	r.complete(put)
	r.snapshotWindow(schema.MarkAtExit, r.deliver(r.putValue((r.number+r.job.Ranks-distance)%r.job.Ranks)))
}

func (r *Rank) put(distance int64) int64 {
	e := r.call("MPI_Put", 11)
	e.Object, e.Peer, e.Send, e.Target = window, (r.number+distance)%r.job.Ranks, buffer(0), schema.Buffer{Count: 1, Type: double}
	data := r.observe(e.Seq, schema.SideSend, given, r.putValue(r.number))
	r.keep(data[:])
	return e.Seq
}

// putValue never has the faulty bit. Otherwise a wrong byte could be that of the next put, which may have begun to land.
func (r *Rank) putValue(origin int64) uint64 { return noise(r.step, origin, 0) &^ faultyBit }

// snapshotWindow adds to the current event that the window holds a value.
func (r *Rank) snapshotWindow(marks schema.Marks, value uint64) {
	data := r.observe(memory, schema.SideExposed, marks, value)
	r.event.Snapshots[len(r.event.Snapshots)-1].Part = schema.PartChanged
	r.keep(data[:])
	r.look(marks)
}

func (r *Rank) look(marks schema.Marks) {
	r.event.Snapshots = append(r.event.Snapshots,
		schema.Snapshot{Owner: memory, Side: schema.SideExposed, Part: schema.PartCovered, Marks: marks, Length: size, Data: schema.NoData})
}

func (r *Rank) fence() {
	r.call("MPI_Win_fence", 10).Object = window
	r.look(0)
}

func (r *Rank) createWindow() {
	entry := r.call("MPI_Win_create", 9)
	entry.Object, entry.Phase = world, schema.PhaseEntry
	seq := entry.Seq
	e := r.define(schema.DefineWindow, window)
	e.Object = world
	e.SetList(schema.RoleUnit, size)
	e = r.define(schema.DefineAllocation, memory)
	e.Object = window
	e.SetList(schema.RoleAddress, buffer(8).Address)
	e.SetList(schema.RoleSize, size)
	exit := r.call("MPI_Win_create", 9)
	exit.Seq, exit.Phase, exit.Handle = seq, schema.PhaseExit, window
	r.look(schema.MarkAtExit)
	r.fence()
	r.look(schema.MarkAtExit)
}
