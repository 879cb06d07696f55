package parcel

import (
	"sync"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// numbers has each operation's place in the table, counted from 1.
var numbers = sync.OnceValue(func() map[*schema.Operation]int64 {
	numbers := map[*schema.Operation]int64{}
	for i, operation := range schema.Operations() {
		numbers[operation] = int64(i) + 1
	}
	return numbers
})

func (w *Writer) putCall(call *model.Call) {
	w.Put(numbers()[call.Operation], call.Seq, call.Site, call.Time)
}

func (r *Reader) takeCall(process *model.Process) model.Call {
	number, call := r.Take(), model.Call{Seq: r.Take(), Site: r.Take(), Time: r.Take()}
	if number > 0 {
		call.Process, call.Operation = process, schema.Operations()[number-1]
	}
	return call
}

// PutOp writes a message or a collective, with all that was seen of its buffers.
func (w *Writer) PutOp(op *model.Op) {
	w.putCall(&op.Call)
	w.putCall(&op.Ended)
	w.PutFlags(op.Done, op.Overlap, op.Faulted)
	w.Put(op.Peer, op.Tag, op.Source, op.SourceTag, int64(op.Operator), int64(op.Status.Outcome), op.Status.Source, op.Status.Tag, op.Status.Bytes)
	w.putBuffer(op.Send)
	w.putBuffer(op.Recv)
}

// TakeOp reads one of a process's into an empty operation.
func (r *Reader) TakeOp(op *model.Op, process *model.Process, spares *model.SpareBuffers) {
	op.Call, op.Ended = r.takeCall(process), r.takeCall(process)
	r.TakeFlags(&op.Done, &op.Overlap, &op.Faulted)
	op.Peer, op.Tag, op.Source, op.SourceTag, op.Operator = r.Take(), r.Take(), r.Take(), r.Take(), schema.Operator(r.Take())
	op.Status = schema.Completion{Outcome: schema.Outcome(r.Take()), Source: r.Take(), Tag: r.Take(), Bytes: r.Take()}
	op.Send, op.Recv = r.takeBuffer(op, spares), r.takeBuffer(op, spares)
}

func (w *Writer) putBuffer(b *model.Buffer) {
	if b == nil {
		w.Put(0)
		return
	}
	w.Put(b.Segments, b.Allocation, int64(b.Memory), int64(len(b.Listed)))
	for _, segment := range b.Listed {
		w.putSegment(segment)
	}
	w.putSegment(b.First)
	w.PutFlags(b.Unknown, b.Shared)
	w.Put(int64(len(b.Versions)) + 1)
	for i := range b.Versions {
		w.putSnapshots(&b.Versions[i].Seen, b.Versions[i].Snapshots)
	}
	w.putSnapshots(&model.Call{}, b.Surroundings())
	w.putBytes(b.Fetched())
}

func (r *Reader) takeBuffer(op *model.Op, spares *model.SpareBuffers) *model.Buffer {
	segments := r.Take()
	if segments == 0 {
		return nil
	}
	b := spares.Take(op, segments, r.Take())
	b.Memory = schema.Memory(r.Take())
	for range r.Take() {
		b.Listed = append(b.Listed, r.takeSegment())
	}
	b.First = r.takeSegment()
	b.Measure()
	r.TakeFlags(&b.Unknown, &b.Shared)
	for range r.Take() {
		seen := r.takeCall(op.Process)
		for range r.Take() {
			b.Observe(&schema.Snapshot{Part: schema.Part(r.Take()), Marks: schema.Marks(r.Take()), Segment: r.Take(), Offset: r.Take(),
				Length: r.Take(), Digest: uint64(r.Take()), Changed: uint64(r.Take()), Data: r.Take()}, &seen)
		}
	}
	b.SetFetched(r.takeBytes())
	return b
}

func (w *Writer) putSnapshots(seen *model.Call, snapshots []schema.Snapshot) {
	w.putCall(seen)
	w.Put(int64(len(snapshots)))
	for i := range snapshots {
		s := &snapshots[i]
		w.Put(int64(s.Part), int64(s.Marks), s.Segment, s.Offset, s.Length, int64(s.Digest), int64(s.Changed), s.Data)
	}
}

// PutVerdict writes what became of a copy.
func (w *Writer) PutVerdict(op *model.Op, verdict model.Verdict) {
	w.PutFlags(op.Faulted, op.Send != nil && op.Send.Shared, op.Recv != nil && op.Recv.Shared)
	w.putBytes([]byte(verdict))
}

// TakeVerdict gives it to the original.
func (r *Reader) TakeVerdict(op *model.Op) {
	var faulted, sendShared, recvShared bool
	r.TakeFlags(&faulted, &sendShared, &recvShared)
	if op.Faulted = op.Faulted || faulted; sendShared {
		op.Send.Shared = true
	}
	if recvShared {
		op.Recv.Shared = true
	}
	op.Resolve(model.Verdict(r.takeBytes()))
}
