package reference

// This file models capture/recorder's word_sums.c, reduction_evidence.c and access_evidence.c: the sketches that are
// recorded in place of a buffer's bytes.

import (
	"encoding/binary"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A message or a reduction of up to so many bytes gets no sketch.
const tooShortToSketch = 256

func (t Type) kind(operator schema.Operator) sketch.Kind {
	class := [...]schema.Class{schema.ClassBytes, schema.ClassSigned, schema.ClassUnsigned, schema.ClassFloat}[t]
	return sketch.KindOf(&datatype.Element{Element: schema.Element{Class: class, Shape: schema.ShapeScalar}, Size: int64(t.size())}, operator)
}

func (r *Rank) recordSketch(s schema.Snapshot, data []byte) {
	s.Digest, s.Changed = 0, uint64(len(data))
	r.record(s, data, true)
}

// sketch records the sketch of data whose bytes are not recorded.
func (b *ownedBuffer) sketch(data []byte, marks schema.Marks) {
	switch isAccess := b.op.window != nil; {
	case isAccess && b.rank.job.Evidence != Sketches:
	case isAccess && b.op.operator == schema.OperatorSum && b.side == schema.SideSend:
		b.sketchOperand(data, marks)
	case isAccess:
		b.rank.recordSketch(b.snapshot(schema.PartChecksums, marks, 0, data), sketch.ChecksumsOf(data))
	case len(data) <= tooShortToSketch || b.segments > 1:
	case b.op.operator != schema.OperatorNone:
		b.sketchReduction(data, marks)
	default:
		var before []byte
		if b.side == schema.SideRecv {
			before = b.initial
		}
		sums := sketch.WordSumsOf(data, before)
		b.rank.recordSketch(b.snapshot(schema.PartWordSums, marks, int(sums.BlockSize), data), sums.Encode())
	}
}

func (b *ownedBuffer) sketchReduction(data []byte, marks schema.Marks) {
	const seed, bytesPerSegment = 7, 2048
	var operand, segments []byte
	if b.side == schema.SideRecv && b.op.variant != schema.VariantScan {
		operand = b.op.buffer(schema.SideSend).initial
	}
	sketched := b.element.kind(b.op.operator).OfReduction(data, operand, seed, max(len(data)/bytesPerSegment, 1))
	segments, _ = binary.Append(nil, binary.LittleEndian, sketched.Segments)
	b.rank.recordSketch(b.snapshot(schema.PartReduction, marks, seed, data), segments)
	if b.op.variant == schema.VariantReduce && b.element.kind(b.op.operator).SelectsWords() {
		b.rank.recordSketch(b.snapshot(schema.PartChecksums, marks, 0, data), sketch.ChecksumsOf(data))
	}
	if sketched.Equal != nil {
		b.rank.recordSketch(b.snapshot(schema.PartEqualElements, marks, seed, data), sketched.Equal)
	}
}

func (b *ownedBuffer) sketchOperand(data []byte, marks schema.Marks) {
	var sums []byte
	kind := b.element.kind(schema.OperatorSum)
	for offset, rest := int64(b.aligned), data; len(rest) > 0; {
		var total sketch.Total
		count := min(int64(len(rest)), schema.BlockSize-offset%schema.BlockSize)
		kind.AddNumbers(&total, rest[:count], offset%schema.BlockSize)
		sums = kind.AppendOperandSum(sums, offset/schema.BlockSize, total)
		offset += count
		rest = rest[count:]
	}
	b.rank.recordSketch(b.snapshot(schema.PartOperandSums, marks, b.aligned, data), sums)
}
