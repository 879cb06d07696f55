package delivery

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Pending holds the buffers that one process's operations own, to find those that overlap.
type Pending struct {
	// Lenient is for a library that does not forbid an overlap. It still leaves the buffers unchecked.
	Lenient               bool
	sources, destinations index
	own                   index // the source of the operation that is beginning
}

// Begin reports an operation whose buffers overlap those of a pending one, and then files them.
func (p *Pending) Begin(op *model.Op, inPlace bool) {
	receives := owns(op.Recv)
	if receives {
		p.sources.check(op.Recv, p.Lenient)
		p.destinations.check(op.Recv, p.Lenient)
	}
	if owns(op.Send) && !inPlace {
		p.destinations.check(op.Send, p.Lenient)
		p.sources.add(op.Send)
		if receives {
			p.own.few = p.own.few[:0]
			p.own.add(op.Send)
			p.own.check(op.Recv, p.Lenient)
		}
	}
	if receives {
		p.destinations.add(op.Recv)
	}
}

// End hands an operation's buffers back.
func (p *Pending) End(op *model.Op) {
	if owns(op.Send) {
		p.sources.remove(op.Send)
	}
	if owns(op.Recv) {
		p.destinations.remove(op.Recv)
	}
}

// Free notes that a call frees a range of memory, which pending buffers may lie in.
func (p *Pending) Free(low, high int64, call model.Call) {
	for _, buffers := range []*index{&p.sources, &p.destinations} {
		buffers.near(low, high, func(buffer *model.Buffer, its *footprint) bool {
			if low <= its.low && its.high <= high {
				buffer.FreedBy, buffer.Shared = &call, true
			}
			return true
		})
	}
}

func owns(buffer *model.Buffer) bool {
	return buffer != nil && !buffer.Unknown && buffer.Size() > 0 && !buffer.ByValue()
}

func (x *index) check(buffer *model.Buffer, lenient bool) {
	if !x.clear(buffer.Bounds()) {
		x.compare(buffer, lenient)
	}
}

func (x *index) compare(buffer *model.Buffer, lenient bool) {
	own, reported := *footprintOf(buffer), lenient
	x.near(own.low, own.high, func(other *model.Buffer, its *footprint) bool {
		own.expand(buffer)
		its.expand(other)
		meets := own.meets(its)
		if meets || own.vague || its.vague {
			buffer.Shared, other.Shared = true, true
		}
		if meets && !lenient {
			buffer.Overlaps, other.Overlaps = cmp.Or(buffer.Overlaps, other), cmp.Or(other.Overlaps, buffer)
			other.Superseded = other.Superseded || buffer == buffer.Op.Recv && other == other.Op.Recv
		}
		if meets && !reported {
			reported = true
			buffer.Op.Process.Ledger.Defer(func() {
				if !other.Op.Faulted && used(buffer).meets(used(other)) {
					buffer.Op.Report(overlap(buffer.Op, other.Op, true))
				}
			})
		}
		return true
	})
}

// used leaves out the room that a receive did not need. Programs often state more than they have.
func used(buffer *model.Buffer) *footprint {
	f, status := footprintOf(buffer), buffer.Op.Status
	if f.expand(buffer); buffer != buffer.Op.Recv || buffer.Op.Operation.Kind != schema.KindMessage || !buffer.Op.Done {
		return f
	}
	if status.Outcome == schema.OutcomeCancelled {
		return &footprint{}
	}
	for i := 0; i < len(f.runs) && status.Bytes >= 0; i++ {
		f.runs[i].Length = min(f.runs[i].Length, status.Bytes-f.runs[i].Packed)
	}
	f.runs = slices.DeleteFunc(f.runs, func(run datatype.Run) bool { return run.Length <= 0 })
	return f
}

// OverlapsItself reports a destination that names a byte twice, which explains any wrong data in it.
func OverlapsItself(destination *model.Buffer) bool {
	runs := used(destination).runs
	for i := 1; i < len(runs); i++ {
		if runs[i].Address < runs[i-1].End() {
			destination.Op.Report(&model.Finding{
				Rule: model.Misuse, Cause: model.Program, Kind: "self-overlap", Message: "has a destination that overlaps itself",
				Explanation: fmt.Sprintf("its datatypes and displacements name byte %d twice", runs[i].Address-destination.First.Address),
				Lines:       []model.Line{destination.Op.Summary()},
			})
			return true
		}
	}
	return false
}

// checkOverlap makes an error of an overlap once it has cost an operation its bytes. Of two destinations, the
// program's own order gives the buffer to the later.
func checkOverlap(buffer *model.Buffer) {
	if buffer == nil || buffer.Overlaps == nil || buffer.Superseded || buffer.Op.Verdict() != model.SharedMismatch {
		return
	}
	if used(buffer).meets(used(buffer.Overlaps)) {
		buffer.Op.Report(overlap(buffer.Op, buffer.Overlaps.Op, false))
	}
}

func overlap(op, other *model.Op, harmless bool) *model.Finding {
	finding := &model.Finding{
		Rule: model.Misuse, Cause: model.Program, Harmless: harmless, Kind: "overlap", Message: "uses a buffer that another operation still owns",
		Explanation: "the two buffers overlap, and at least one of the operations writes its own",
		Lines:       []model.Line{other.Summary(), op.Summary()},
	}
	if op == other {
		finding.Message, finding.Lines = "has a source that overlaps its destination", finding.Lines[:1]
		finding.Explanation = "the library may write a byte before it has read it"
	} else if op.Operation.Kind == schema.KindAccess || other.Operation.Kind == schema.KindAccess {
		finding.Rule = model.Race
	}
	if !harmless {
		finding.Explanation += "; the bytes that arrived are not those that were sent"
	}
	return finding
}
