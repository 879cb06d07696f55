package calls

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// store plans the stores that fill an operation's buffers before its call.
func (r *rank) store(op *script.Op) {
	if op.Operation == nil && op.Stores[0].Block != nil && op.Stores[0].Block.Name == script.Statics {
		op = r.usedStatics(op)
	}
	for buffer := range op.Buffers {
		if buffer.ByValue && buffer == op.Send && !op.Operation.Takes(schema.RoleValue) {
			one := &plan.Store{ByValue: true, Content: plan.Content{Tile: []byte{1, 0, 0, 0, 0, 0, 0, 0}}} // the operand of an atomic increment
			one.Add(datatype.Run{Address: buffer.Address, Length: buffer.Size()})
			r.steps = append(r.steps, one)
		}
		if buffer.Fill == script.FillNone || buffer.ByValue {
			continue
		}
		found := r.regionOf(buffer)
		if found == nil {
			continue
		}
		numeric := isNumeric(op, buffer)
		takesPattern := buffer.Fill == script.FillMadeUp && !numeric && found.origin >= madeUpBelow
		if r.IsSubset && takesPattern && !found.used.Overlaps(buffer.Bounds()) {
			continue
		}
		found.used.Add(buffer.Bounds())
		if buffer.Fill == script.FillMadeUp {
			r.round++
		}
		if buffer.Listed == nil && buffer.Fill != script.FillRecorded {
			whole := *buffer
			whole.Count, whole.Repeat = buffer.Count*buffer.Repeat, 1
			buffer = &whole
		}
		for segment := range buffer.Repeat {
			r.storeSegment(op, buffer, segment, found, numeric)
		}
	}
}

// usedStatics trims a store into global variables to the bytes that some call uses.
func (r *rank) usedStatics(op *script.Op) *script.Op {
	used := *op
	used.Stores = nil
	for _, store := range op.Stores {
		for _, part := range r.statics.Overlapping(store.Address-r.staticsStart, store.Address+store.Count-r.staticsStart) {
			used.Stores = append(used.Stores, store.Clipped(part.Low+r.staticsStart, part.High+r.staticsStart))
		}
	}
	return &used
}

// operand returns the content of a by-value operand, and adds a step that tells package oracle what it is.
func (r *rank) operand(buffer *script.Buffer) plan.Content {
	r.round++
	store := &plan.Store{ByValue: true, Content: r.content(buffer, 0, buffer.Type.Layout.Uniform, true)}
	store.Add(datatype.Run{Address: buffer.Address, Length: buffer.Size()})
	r.steps = append(r.steps, store)
	return store.Content
}

// isNumeric reports whether a buffer's made-up content must be valid numbers, as opposed to the pattern.
func isNumeric(op *script.Op, buffer *script.Buffer) bool {
	if op.Operation == nil {
		return op.Exposure != nil && op.Exposure.Usage.Numeric
	}
	if op.Is(schema.KindConvert) {
		return buffer == op.Send && op.Operation.Variant == schema.VariantPack
	}
	return op.Calculates() && (buffer != op.Recv || op.Is(schema.KindLocal))
}

func (r *rank) storeSegment(op *script.Op, buffer *script.Buffer, segment int64, found *region, numeric bool) {
	runs, complete := buffer.Runs(segment)
	if !complete {
		r.refuse("a datatype has more than 4,194,304 separate ranges")
	}
	if len(runs) == 0 || !complete {
		return
	}
	store := &plan.Store{Place: found.place()}
	store.Add(runs...)
	store.Element = buffer.At(segment).Type.Layout.Uniform
	if op.Operation == nil && op.Exposure != nil {
		store.Element = op.Exposure.Usage.Element
		if store.Element != nil && buffer.Count%store.Element.Size != 0 {
			store.Element = nil
		}
	}
	if op.Stream != nil && found.Memory != schema.MemoryHost {
		store.Stream = r.stream(op.Stream)
	}
	store.Content = r.content(buffer, segment, store.Element, numeric)
	if store.Content.Payloads == nil && store.Content.Tile == nil {
		store.Content = plan.Pattern(r.index, found.Variable.Slot, runs[0].Address-found.origin, r.round)
	}
	r.steps = append(r.steps, store)
}

// content returns what a segment is filled with, or the zero Content if the pattern will do.
func (r *rank) content(buffer *script.Buffer, segment int64, element *datatype.Element, numeric bool) plan.Content {
	switch {
	case buffer.Fill == script.FillRecorded:
		return plan.Content{Payloads: r.Job.Payloads[r.Ranks[r.index]], Start: buffer.Data[segment]}
	case buffer.Fill == script.FillZero || numeric && element == nil:
		return plan.Content{Tile: []byte{0}}
	case numeric:
		return plan.Content{Tile: r.Operands.tile(element, int64(r.index), r.round)}
	}
	return plan.Content{}
}
