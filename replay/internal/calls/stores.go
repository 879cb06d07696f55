package calls

import (
	"encoding/binary"
	"math"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// store makes the stores that come before an operation.
func (r *rank) store(op *script.Op) {
	if op.Operation == nil && op.Stores[0].Block != nil && op.Stores[0].Block.Name == script.Statics {
		op = r.usedStatics(op)
	}
	for buffer := range op.Buffers {
		if buffer.ByValue && buffer == op.Send && !op.Operation.Takes(schema.RoleValue) {
			one := &plan.Store{Imaginary: true, Content: plan.Content{Tile: []byte{1, 0, 0, 0, 0, 0, 0, 0}}} // an increment's
			one.Add(datatype.Run{Address: buffer.Address, Length: buffer.Size()})
			r.steps = append(r.steps, one)
		}
		if buffer.Fill == script.Leave || buffer.ByValue {
			continue
		}
		found := r.regionOf(buffer)
		if found == nil {
			continue
		}
		numeric := isNumeric(op, buffer)
		takesPattern := buffer.Fill == script.Invent && !numeric && found.origin >= madeUpBelow
		if r.Terse && takesPattern && len(found.used.Overlapping(buffer.Bounds())) == 0 {
			continue
		}
		found.used.Add(buffer.Bounds())
		if buffer.Fill == script.Invent {
			r.round++
		}
		if buffer.Listed == nil && buffer.Fill != script.Recorded {
			whole := *buffer
			whole.Count, whole.Repeat = buffer.Count*buffer.Repeat, 1
			buffer = &whole
		}
		for segment := range buffer.Repeat {
			r.storeSegment(op, buffer, segment, found, numeric)
		}
	}
}

// usedStatics returns the part of a store into global variables that any operation uses.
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

// operand returns what is passed by value.
func (r *rank) operand(buffer *script.Buffer) plan.Content {
	r.round++
	store := &plan.Store{Imaginary: true, Content: r.content(buffer, 0, buffer.Type.Layout.Uniform, true)}
	store.Add(datatype.Run{Address: buffer.Address, Length: buffer.Size()})
	r.steps = append(r.steps, store)
	return store.Content
}

func isNumeric(op *script.Op, buffer *script.Buffer) bool {
	if op.Operation == nil {
		return op.Exposure != nil && op.Exposure.Usage.Numeric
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

// content returns nothing where the pattern will do.
func (r *rank) content(buffer *script.Buffer, segment int64, element *datatype.Element, numeric bool) plan.Content {
	switch {
	case buffer.Fill == script.Recorded:
		return plan.Content{Payloads: r.Job.Payloads[r.Ranks[r.index]], Start: buffer.Data[segment]}
	case buffer.Fill == script.Zero || numeric && element == nil:
		return plan.Content{Tile: []byte{0}}
	case numeric:
		return plan.Content{Tile: smallNumbers(element, int64(r.index)+r.round)}
	}
	return plan.Content{}
}

// smallNumbers returns three elements that any operator can combine exactly, in any order.
func smallNumbers(element *datatype.Element, seed int64) []byte {
	const count = 3
	tile := make([]byte, count*element.Size)
	for i := range int64(count) {
		item, value := tile[i*element.Size:][:element.Size], 1+(seed+i)%count
		if element.Class == schema.ClassLogical {
			value %= 2
		}
		size := element.ValueSize()
		putNumber(item[:size], element.Class, value)
		switch element.Shape {
		case schema.ShapeWithInt:
			putNumber(item[size:], schema.ClassSigned, seed%100)
		case schema.ShapeTwin:
			putNumber(item[size:], element.Class, seed%3+1)
		}
	}
	return tile
}

// putNumber writes an integer below 128. Formats that cannot be checked stay zero.
func putNumber(into []byte, class schema.Class, value int64) {
	switch {
	case class == schema.ClassExtended && len(into) >= 10:
		fraction, exponent := math.Frexp(float64(value))
		binary.LittleEndian.PutUint64(into, uint64(math.Ldexp(fraction, 53))<<11)
		binary.LittleEndian.PutUint16(into[8:], uint16(exponent+16382))
	case class != schema.ClassFloat && class != schema.ClassExtended:
		into[0] = byte(value)
	case len(into) == 4:
		binary.LittleEndian.PutUint32(into, math.Float32bits(float32(value)))
	case len(into) == 8:
		binary.LittleEndian.PutUint64(into, math.Float64bits(float64(value)))
	}
}

var streamClass = &plan.Class{Name: "stream", CType: "gpuStream_t"}

func (r *rank) stream(object *script.Object) *plan.Variable {
	if r.objects[object] == nil {
		into(r.helper("create_stream"), r.bind(object, streamClass)).Support = createStream
	}
	return r.objects[object]
}

// awaitOtherStream keeps the order in which the job's work was seen to end. Each stream had got
// this far before anything later began elsewhere, so waiting for it cannot block for good.
func (r *rank) awaitOtherStream(op *script.Op) {
	if r.busy != nil && r.busy != op.Stream {
		r.steps = append(r.steps, r.Await(r.index, r.busy))
	}
	r.busy = op.Stream
	if r.GPU == NoGPU {
		r.busy = nil
	} else if r.busy != nil {
		r.stream(r.busy)
	}
}

// Await returns the step that waits for one of a rank's streams.
func (p *Planner) Await(rank int, stream *script.Object) plan.Step {
	return &plan.Call{Function: "await_stream", Helper: true, Support: awaitStream, Args: []plan.Arg{plan.Value(p.ranks[rank].objects[stream])}}
}
