package reference

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Put writes to a target's window. In SHMEM and UCP, the source may be reused as soon as the call returns.
func (r *Rank) Put(w *Window, target, offset int, data string) *Op {
	return r.put(r.choose("MPI_Put", "shmem_putmem", "ucp_put_nbx"), w, target, offset, r.Buffer(data), r.job.layer != schema.LayerMPI)
}

// StartPut is a put that owns its source until a later call completes it.
func (r *Rank) StartPut(w *Window, target, offset int, source Buffer) *Op {
	return r.put(r.choose("MPI_Put", "shmem_putmem_nbi", "ucp_put_nbx"), w, target, offset, source, false)
}

func (r *Rank) put(name string, w *Window, target, offset int, source Buffer, completes bool) *Op {
	op, e := r.access(w, target, offset, source.size, source.element)
	op.ownAccessed(schema.SideSend, source, offset, false)
	op.post(name, e, completes)
	return op.write(offset)
}

func (o *Op) write(offset int) *Op {
	source := o.buffers[0]
	return o.issue(&transfer{access: access{operator: schema.OperatorReplace, operand: source.initial}, source: source.Buffer,
		target: o.window.At(o.peer, offset, source.size)})
}

// PutSignal is SHMEM's put that then sets a word of the same window.
func (r *Rank) PutSignal(w *Window, target, offset int, data string, signal int, value int64) *Op {
	op, e := r.access(w, target, offset, len(data), Byte)
	op.ownAccessed(schema.SideSend, r.Buffer(data), offset, false)
	e.SetList(schema.RoleSignal, e.Object, int64(signal), r.element(Uint64))
	e.SetList(schema.RoleSignalOp, int64(schema.OperatorReplace))
	operand := []byte(Int64s(value))
	op.post("shmem_putmem_signal", e, true, func() { r.value(schema.SideCompare, operand) }).write(offset)
	r.job.order(op.transfers[0], op.launch(&transfer{access: access{operator: schema.OperatorReplace, operand: operand, atomic: true},
		target: w.At(target, signal, word), fault: &fault{}}))
	return op
}

// Get reads from a target's window. Only in SHMEM is the data there when the call returns.
func (r *Rank) Get(w *Window, target, offset, size int) *Op {
	op, e := r.access(w, target, offset, size, Byte)
	result := r.Room(size)
	op.ownAccessed(schema.SideRecv, result, offset, false)
	op.post(r.choose("MPI_Get", "shmem_getmem", "ucp_get_nbx"), e, r.job.layer == schema.LayerSHMEM)
	return op.issue(&transfer{access: access{operator: schema.OperatorNoOp}, target: w.At(target, offset, size), result: result})
}

// Update applies an operator to a word of a target's window: OperatorSum, OperatorBxor or OperatorReplace.
func (r *Rank) Update(w *Window, target, offset int, operator schema.Operator, value int64) *Op {
	names := map[schema.Operator]string{schema.OperatorSum: "add", schema.OperatorBxor: "xor", schema.OperatorReplace: "set"}
	return r.atomic("MPI_Accumulate", names[operator], w, target, offset, access{operator: operator, operand: []byte(Int64s(value))}, false)
}

// Accumulate adds numbers to those in a target's window, by MPI.
func (r *Rank) Accumulate(w *Window, target, offset int, element Type, operand string) *Op {
	return r.accumulate("MPI_Accumulate", w, target, offset, access{operator: schema.OperatorSum, element: element, operand: []byte(operand)})
}

// GetAccumulate adds to numbers in a target's window or replaces them, and fetches the old ones.
func (r *Rank) GetAccumulate(w *Window, target, offset int, operator schema.Operator, element Type, operand string) *Op {
	return r.accumulate("MPI_Get_accumulate", w, target, offset, access{operator: operator, element: element, operand: []byte(operand)})
}

func (r *Rank) accumulate(name string, w *Window, target, offset int, a access) *Op {
	op, e := r.access(w, target, offset, len(a.operand), a.element)
	e.Operator, a.atomic = a.operator, true
	op.ownAccessed(schema.SideSend, r.Buffer(string(a.operand)).As(a.element), offset, true)
	t := &transfer{access: a, target: w.At(target, offset, len(a.operand)).As(a.element)}
	if name == "MPI_Get_accumulate" {
		t.result = r.Room(len(a.operand)).As(a.element)
		op.ownAccessed(schema.SideRecv, t.result, offset, true)
	}
	op.post(name, e, false)
	return op.issue(t)
}

// Fetch is an Update that returns the word's old value. It takes OperatorNoOp too.
func (r *Rank) Fetch(w *Window, target, offset int, operator schema.Operator, value int64) *Op {
	names := map[schema.Operator]string{schema.OperatorSum: "fetch_add", schema.OperatorBxor: "fetch_xor", schema.OperatorReplace: "swap"}
	a := access{operator: operator, operand: []byte(Int64s(value))}
	if operator == schema.OperatorNoOp {
		a.operand = nil
	}
	if operator == schema.OperatorNoOp && r.job.layer == schema.LayerUCP { // UCP reads atomically by adding zero
		a = access{operator: schema.OperatorSum, operand: make([]byte, word)}
	}
	return r.atomic("MPI_Fetch_and_op", cmp.Or(names[operator], "fetch"), w, target, offset, a, true)
}

// CompareSwap stores value in a word if the word equals compare, and fetches what it held.
func (r *Rank) CompareSwap(w *Window, target, offset int, compare, value int64) *Op {
	a := access{operator: schema.OperatorCompareSwap, operand: []byte(Int64s(value)), compare: []byte(Int64s(compare))}
	return r.atomic("MPI_Compare_and_swap", "compare_swap", w, target, offset, a, true)
}

func (r *Rank) roomForResult() Buffer {
	if r.Results != nil {
		return *r.Results
	}
	return r.Room(word)
}

// atomic passes operands in buffers for MPI, and as values otherwise. Only SHMEM returns a result as a value.
func (r *Rank) atomic(mpiName, shmemName string, w *Window, target, offset int, a access, fetches bool) *Op {
	layer, element := r.job.layer, Int64
	if layer == schema.LayerUCP {
		element = Uint64
	}
	op, e := r.access(w, target, offset, word, element)
	e.Operator, a.atomic = a.operator, true
	t, value := &transfer{access: a, target: w.At(target, offset, word)}, schema.Buffer{Count: 1, Type: e.Target.Type, Segments: 1}
	var values []func()
	give := func(side schema.Side, data []byte) {
		if data != nil && layer == schema.LayerMPI {
			op.ownAccessed(side, r.Buffer(string(data)).As(element), offset, true)
		} else if data != nil {
			e.Send, values = value, append(values, func() { r.value(side, data) })
		}
	}
	give(schema.SideSend, a.operand)
	if fetches {
		t.result = r.roomForResult().As(element)
		e.Recv = value
	}
	if fetches && layer != schema.LayerSHMEM {
		op.ownAccessed(schema.SideRecv, t.result, offset, true)
	}
	give(schema.SideCompare, a.compare)
	completes := layer == schema.LayerSHMEM || layer == schema.LayerUCP && !fetches
	op.post(r.choose(mpiName, "shmem_int64_atomic_"+shmemName, "ucp_atomic_op_nbx"), e, completes, values...)
	if fetches && layer == schema.LayerSHMEM {
		op.call.atExit = func() {
			t.fetched = t.result.read()
			r.value(schema.SideRecv, t.fetched)
			op.complete()
		}
	}
	return op.issue(t)
}

func (r *Rank) access(w *Window, target, offset, size int, element Type) (*Op, schema.Event) {
	r.resume()
	e := schema.Event{Object: w.parts[r.number].handle, Peer: int64(target),
		Target: schema.Buffer{Address: int64(offset), Count: int64(size / element.size()), Type: r.element(element)}}
	if r.job.layer == schema.LayerUCP {
		e.Object, e.Peer = firstEndpoint+int64(target), 0
		e.Target.Address += w.parts[target].address
	}
	return &Op{rank: r, window: w, peer: target}, e
}

// ownAccessed gives a one-sided operation a buffer. The bytes of a short buffer are always recorded.
func (o *Op) ownAccessed(side schema.Side, b Buffer, offset int, atomic bool) {
	j := o.rank.job
	buffer, isWord := o.own(side, b, b.size <= schema.HeadSize || j.keepsBytesOfWindows()), b.size <= word
	hasAlignedDigests := j.layer == schema.LayerMPI && (!atomic || !isWord) || j.layer == schema.LayerSHMEM && !isWord
	if hasAlignedDigests {
		buffer.aligned = offset
	}
}

// issue launches an access, ordered after those that it may not overtake: the accesses before a fence, and in MPI the
// origin's earlier atomics on the same word.
func (o *Op) issue(t *transfer) *Op {
	r := o.rank
	o.launch(t)
	for _, earlier := range r.pending(nil, o.peer) {
		for _, first := range earlier.transfers {
			sameWord := first.atomic && t.atomic && first.target == t.target
			if earlier.fenced || sameWord && r.job.layer == schema.LayerMPI {
				r.job.order(first, t)
			}
		}
	}
	if r.job.layer == schema.LayerSHMEM && t.result.memory != nil {
		o.completeBy(o.call.exit)
	} else {
		r.accesses = append(r.accesses, o)
	}
	return o
}

// pending returns the rank's incomplete accesses to a window, or to all if it is nil, at a target or at Any.
func (r *Rank) pending(w *Window, target int) []*Op {
	return slices.DeleteFunc(slices.Clone(r.accesses), func(op *Op) bool {
		return w != nil && op.window != w || target != Any && op.peer != target
	})
}

// retire completes accesses at their targets by a node.
func (r *Rank) retire(ops []*Op, by node) {
	for _, op := range ops {
		op.completeBy(by)
	}
	r.forget(ops)
}

func (r *Rank) forget(ops []*Op) {
	r.accesses = slices.DeleteFunc(r.accesses, func(op *Op) bool { return slices.Contains(ops, op) })
}
