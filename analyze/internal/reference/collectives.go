package reference

import (
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
)

// together has each rank enter a call, and returns a node that comes after every entry and before every exit.
func (j *Job) together(enter func(*Rank) *call) node {
	all := j.history.add()
	var calls []*call
	for _, r := range j.ranks {
		c := enter(r)
		c.blocked = true
		j.history.order(c.entry, all)
		j.history.order(all, c.exit)
		calls = append(calls, c)
	}
	for _, c := range calls {
		c.blocked = false
	}
	j.entered = true
	return all
}

// EnterBarrier has the rank enter the job's next Barrier now.
func (r *Rank) EnterBarrier() {
	op, pending := &Op{rank: r}, r.pending(nil, Any)
	op.post(r.choose("MPI_Barrier", "shmem_barrier_all", ""), schema.Event{Object: world}, true)
	op.call.blocked, r.barrier = true, op
	if r.job.layer == schema.LayerSHMEM {
		op.call.atExit = func() {
			for _, access := range append(pending, op) {
				access.complete()
			}
		}
	}
}

// LeaveBarrier has the rank return from the barrier that it has entered, long before the others enter.
func (r *Rank) LeaveBarrier() {
	r.barrier.call.blocked = false
	r.resume()
	r.job.now += int64(time.Millisecond)
}

// Barrier synchronises all ranks. SHMEM's completes their accesses too. UCP has none, so its ranks flush and send messages.
func (j *Job) Barrier() {
	if j.layer == schema.LayerUCP {
		j.barrierOfMessages()
		return
	}
	all := j.together(func(r *Rank) *call {
		if r.barrier == nil {
			r.EnterBarrier()
		}
		return r.barrier.call
	})
	for _, r := range j.ranks {
		r.barrier = nil
		if j.layer == schema.LayerSHMEM {
			r.retire(r.pending(nil, Any), all)
		}
	}
}

func (j *Job) barrierOfMessages() {
	const tag = 1 << 20
	root := j.ranks[0]
	for _, r := range j.ranks {
		if len(r.accesses) > 0 {
			r.Flush(nil, Any)
		}
	}
	for _, r := range j.ranks[1:] {
		r.Send(0, tag+r.number, r.Room(0))
		root.Recv(Any, tag+r.number, root.Room(0))
	}
	for _, r := range j.ranks[1:] {
		root.Send(r.number, tag, root.Room(0))
		r.Recv(Any, tag, r.Room(0))
	}
}

// Collective makes every rank call MPI_Bcast, MPI_Gather, MPI_Scatter, MPI_Allgather or MPI_Alltoall, each with its own
// data. It returns their operations. Where only the root has a source, the others' data is not used. Each rank must
// Wait for a nonblocking form.
func (j *Job) Collective(name string, root int, data ...string) []*Op {
	return j.collective(name, schema.OperatorNone, Byte, root, data)
}

// Reduction is like Collective, for MPI_Reduce, MPI_Allreduce and MPI_Scan.
func (j *Job) Reduction(name string, operator schema.Operator, element Type, root int, operands ...string) []*Op {
	return j.collective(name, operator, element, root, operands)
}

func (j *Job) collective(name string, operator schema.Operator, element Type, root int, data []string) (ops []*Op) {
	operation := schema.Lookup(name)
	variant, keep := operation.Variant, j.keepsBytes() || operator != schema.OperatorNone && len(data[0]) <= tooShortToSketch
	e := schema.Event{Object: world, Operator: operator}
	if operation.Takes(schema.RolePeer) {
		e.Peer = int64(root)
	}
	fromRoot := variant == schema.VariantBroadcast || variant == schema.VariantScatter
	results, blocks := make([]string, j.Ranks), !strings.HasPrefix(name, "MPI_I")
	all := j.together(func(r *Rank) *call {
		op := &Op{rank: r, variant: variant}
		if r.number == root || !fromRoot {
			source := op.own(schema.SideSend, r.Buffer(data[r.number]).As(element), keep)
			if variant == schema.VariantScatter || variant == schema.VariantAlltoall {
				source.segments = j.Ranks
			}
		}
		segments := resultOf(variant, operator, element, root, r.number, data)
		if len(segments) > 0 {
			results[r.number] = strings.Join(segments, "")
			op.own(schema.SideRecv, r.Room(len(results[r.number])).As(element), keep).segments = len(segments)
		}
		ops = append(ops, op.post(name, e, blocks))
		return op.call
	})
	for i, op := range ops {
		if to := op.buffer(schema.SideRecv); to != nil {
			op.launch(&transfer{access: access{operator: schema.OperatorReplace, operand: []byte(results[i])}, target: to.Buffer})
		}
		if blocks {
			op.completeBy(all)
		}
	}
	return ops
}

// resultOf returns the segments that a collective gives a rank.
func resultOf(variant schema.Variant, operator schema.Operator, element Type, root, rank int, data []string) (segments []string) {
	share := func(of string) string { return of[rank*len(of)/len(data) : (rank+1)*len(of)/len(data)] }
	toRoot := variant == schema.VariantGather || variant == schema.VariantReduce
	onlySends := toRoot && rank != root || variant == schema.VariantBroadcast && rank == root
	if onlySends {
		return nil
	}
	switch variant {
	case schema.VariantBroadcast:
		return []string{data[root]}
	case schema.VariantScatter:
		return []string{share(data[root])}
	case schema.VariantGather, schema.VariantAllgather:
		return data
	case schema.VariantAlltoall:
		for _, source := range data {
			segments = append(segments, share(source))
		}
		return segments
	case schema.VariantScan:
		data = data[:rank+1]
	}
	result := []byte(data[0])
	for _, operand := range data[1:] {
		copy(result, combine(operator, element, result, []byte(operand)))
	}
	return []string{string(result)}
}
