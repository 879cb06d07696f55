package codec

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// constant encodes and decodes the pointers to one immutable type. A value is sent once, and from then on only its
// number.
type constant struct {
	put  func(*Encoder, unsafe.Pointer)
	take func(*Decoder) unsafe.Pointer
	// isForOneMessage is set if a job keeps making new values of the type, such as vector clocks. Their numbers last
	// for one message, so that the values can be freed.
	isForOneMessage bool
}

// All other constants keep their numbers from message to message. Both ends reset their tables once those have more
// entries than this.
const maxKeptConstants = 1 << 16

func newConstant[T any](put func(*Encoder, *T), take func(*Decoder) *T) *constant {
	return &constant{
		put:  func(e *Encoder, pointer unsafe.Pointer) { put(e, (*T)(pointer)) },
		take: func(d *Decoder) unsafe.Pointer { return unsafe.Pointer(take(d)) },
	}
}

// copied returns the constant for a type of which the receiver simply gets a copy.
func copied[T any]() *constant {
	return newConstant(put[T], func(d *Decoder) *T { return new(take[T](d)) })
}

// constantOf returns how to send a pointer to an immutable type, or nil for any other type.
func constantOf(t reflect.Type) *constant {
	switch t {
	case reflect.TypeFor[*op.Process]():
		return newConstant(func(e *Encoder, p *op.Process) { e.putNumber(int64(p.Index)) },
			func(d *Decoder) *op.Process { return d.job.Processes[d.takeNumber()] })
	case reflect.TypeFor[*op.Semantics]():
		return newConstant(func(e *Encoder, s *op.Semantics) { e.putNumber(int64(lower.SemanticsNumber(s))) },
			func(d *Decoder) *op.Semantics { return lower.NumberedSemantics(int(d.takeNumber())) })
	case reflect.TypeFor[*schema.Operation]():
		return newConstant(func(e *Encoder, o *schema.Operation) { e.putBytes([]byte(o.Name)) },
			func(d *Decoder) *schema.Operation { return schema.Lookup(string(d.takeBytes())) })
	case reflect.TypeFor[*datatype.Type]():
		return newConstant(putDatatype, takeDatatype)
	case reflect.TypeFor[*datatype.Element]():
		return newConstant(func(e *Encoder, element *datatype.Element) { put(e, describeElement(element)) },
			func(d *Decoder) *datatype.Element { return take[elementParts](d).build(d.job, 0).Uniform })
	case reflect.TypeFor[*op.Group]():
		return newConstant(func(e *Encoder, g *op.Group) { put(e, &g.Runs) }, takeGroup)
	case reflect.TypeFor[*op.Comm]():
		return copied[op.Comm]()
	case reflect.TypeFor[*op.Window]():
		return copied[op.Window]()
	case reflect.TypeFor[*order.Clock]():
		clock := copied[order.Clock]()
		clock.isForOneMessage = true
		return clock
	}
	return nil
}

func (e *Encoder) putConstant(c *constant, pointer unsafe.Pointer) {
	numbers := e.keptConstants
	if c.isForOneMessage {
		numbers = e.clocks
	}
	number, isKnown := numbers[pointer]
	if isKnown || pointer == nil {
		e.putNumber(number)
		return
	}
	e.putNumber(newPointer)
	c.put(e, pointer)
	numbers[pointer] = firstNumber + int64(len(numbers))
}

func (d *Decoder) takeConstant(c *constant) unsafe.Pointer {
	known := &d.keptConstants
	if c.isForOneMessage {
		known = &d.clocks
	}
	switch number := d.takeNumber(); number {
	case nilPointer:
		return nil
	case newPointer:
		pointer := c.take(d)
		*known = append(*known, pointer)
		return pointer
	default:
		return (*known)[number-firstNumber]
	}
}

func takeGroup(d *Decoder) *op.Group {
	group, err := d.job.Group(take[[]int64](d))
	d.job.Fail(err)
	return group
}

// datatypeParts and elementParts have the arguments of package datatype's constructors, from which the receiver builds
// an equal datatype.
type datatypeParts struct {
	Extent  int64
	Element *elementParts // nil if it is made of pieces
	Pieces  []datatype.Piece
}

type elementParts struct {
	Index, Size int64
	AnyRounding bool
}

func describeElement(element *datatype.Element) *elementParts {
	return &elementParts{int64(slices.Index(schema.Elements(), element.Element)), element.Size, element.AnyRounding}
}

func (parts elementParts) build(job *op.Job, extent int64) *datatype.Type {
	t, err := datatype.NewElement(parts.Index, parts.Size, max(extent, parts.Size))
	job.Fail(err)
	if parts.AnyRounding {
		return t.WithAnyRounding()
	}
	return t
}

func putDatatype(e *Encoder, t *datatype.Type) {
	parts := datatypeParts{Extent: t.Extent, Pieces: t.Pieces()}
	if len(parts.Pieces) == 0 && t.Uniform != nil {
		parts.Element = describeElement(t.Uniform)
	}
	put(e, &parts)
}

func takeDatatype(d *Decoder) *datatype.Type {
	parts := take[datatypeParts](d)
	if parts.Element != nil {
		return parts.Element.build(d.job, parts.Extent)
	}
	t, err := datatype.New(parts.Pieces, parts.Extent)
	d.job.Fail(err)
	return t
}
