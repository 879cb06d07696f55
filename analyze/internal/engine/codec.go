package engine

import (
	"encoding/binary"
	"reflect"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Messages between processes are their exported fields in order, as variable-length numbers. encoding/gob does not serve:
// operations and their buffers point at each other, and what all processes have, such as the job's, must come out as the
// receiver's own. Both ends are one program, and the relay has checksums, so a message is not validated.

// steps lists the types that an op.Step can have.
var steps = []op.Step{
	nil, &op.At{}, &op.Enqueue{}, &op.Post{}, &op.Await{}, &op.Enter{}, &op.Leave{}, &op.Hint{}, &op.Connect{}, &op.Offer{}, &op.Withdraw{},
	&op.Take{}, &op.Finish{}, &op.Stranger{}, &op.LockWord{}, &op.Wait{}, &op.Join{}, &op.Free{}, &op.Attach{}, &op.Detach{},
	&op.WindowSnapshot{}, &op.Interval{}, &op.Issue{}, &op.UseBuffer{}, &op.Complete{}, &op.Scratch{}, &op.Share{},
	&order.HintRun{}, &order.Advance{}, &order.Blind{}, &order.Notify{}, &order.Waited{}, &op.FileStep{},
	&sequence.Entered{}, &sequence.Knowledge{}, &sequence.LockHold{}, &sequence.Lost{},
}

// A pointer is sent as one of these, or as its number among those that were sent before, after them.
const (
	nilPointer = iota
	newPointer
	firstNumber
)

// Datatypes keep their numbers from message to message, until there are this many.
const maxTypes = 1 << 16

type encoder struct {
	// The last message is still in use while the next is written.
	data, last []byte
	pointers   map[any]int64
	types      map[*datatype.Type]int64
	carrier    *carrier
}

func (e *encoder) encode(m *message) []byte {
	if e.pointers == nil {
		e.pointers = map[any]int64{}
	}
	clear(e.pointers)
	if e.types == nil || len(e.types) > maxTypes {
		e.types = map[*datatype.Type]int64{}
	}
	e.data, e.last = e.last[:0], e.data
	e.value(reflect.ValueOf(m).Elem())
	e.writeCarried()
	return e.data
}

func (e *encoder) put(numbers ...int64) {
	for _, number := range numbers {
		e.data = binary.AppendVarint(e.data, number)
	}
}

func (e *encoder) putBool(value bool) {
	if value {
		e.put(1)
	} else {
		e.put(0)
	}
}

func (e *encoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		e.put(v.Int())
	case v.CanUint():
		e.put(int64(v.Uint()))
	case kind == reflect.Bool:
		e.putBool(v.Bool())
	case kind == reflect.String:
		e.put(int64(v.Len()))
		e.data = append(e.data, v.String()...)
	case kind == reflect.Struct:
		e.fields(v)
	case kind == reflect.Array:
		e.elements(v)
	case kind == reflect.Interface:
		e.put(int64(slices.IndexFunc(steps, func(step op.Step) bool { return reflect.TypeOf(step) == reflect.TypeOf(v.Interface()) })))
		if !v.IsNil() {
			e.carrier.notePayloads(v.Interface())
			e.value(v.Elem().Elem())
		}
	case v.IsNil():
		e.put(nilPointer)
	case kind == reflect.Pointer:
		e.pointer(v)
	default:
		e.put(int64(v.Len()) + 1)
		e.elements(v)
	}
}

func (e *encoder) elements(v reflect.Value) {
	if v.Kind() != reflect.Map {
		for i := range v.Len() {
			e.value(v.Index(i))
		}
		return
	}
	for key, value := range v.Seq2() {
		e.value(key)
		e.value(value)
	}
}

func (e *encoder) pointer(v reflect.Value) {
	pointer := v.Interface()
	switch p := pointer.(type) {
	case *op.Process:
		e.put(firstNumber + int64(p.Index))
		return
	case *op.Semantics:
		e.put(firstNumber + int64(lower.SemanticsNumber(p)))
		return
	case *datatype.Type:
		e.datatype(p)
		return
	}
	if number, wasSent := e.pointers[pointer]; wasSent {
		e.put(number)
		return
	}
	e.pointers[pointer] = firstNumber + int64(len(e.pointers))
	e.put(newPointer)
	switch p := pointer.(type) {
	case *schema.Operation:
		e.value(reflect.ValueOf(p.Name))
	case *op.Group:
		e.value(reflect.ValueOf(p.Runs))
	case *datatype.Element:
		e.element(p)
	default:
		e.carrier.notePayloads(pointer)
		e.value(v.Elem())
	}
}

func (e *encoder) element(element *datatype.Element) {
	e.put(int64(slices.Index(schema.Elements(), element.Element)), element.Size)
	e.putBool(element.AnyRounding)
}

func (e *encoder) datatype(t *datatype.Type) {
	if number, wasSent := e.types[t]; wasSent {
		e.put(number)
		return
	}
	isElement := len(t.Pieces()) == 0 && t.Uniform != nil
	e.put(newPointer, t.Extent)
	e.putBool(isElement)
	if isElement {
		e.element(t.Uniform)
	} else {
		e.value(reflect.ValueOf(t.Pieces()))
	}
	e.types[t] = firstNumber + int64(len(e.types))
}

type decoder struct {
	job      *op.Job
	data     []byte
	pointers []reflect.Value
	types    []*datatype.Type
}

func (d *decoder) decode(data []byte) (m message) {
	if len(d.types) > maxTypes {
		d.types = nil
	}
	d.data, d.pointers = data, emptied(d.pointers)
	d.value(reflect.ValueOf(&m).Elem())
	d.readCarried()
	return m
}

func (d *decoder) take() int64 {
	if first := int64(d.data[0]); first < 0x80 {
		d.data = d.data[1:]
		return first>>1 ^ -(first & 1)
	}
	number, size := binary.Varint(d.data)
	d.data = d.data[size:]
	return number
}

func decoded[T any](d *decoder) (value T) {
	d.value(reflect.ValueOf(&value).Elem())
	return value
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(d.take())
	case v.CanUint():
		v.SetUint(uint64(d.take()))
	case kind == reflect.Bool:
		v.SetBool(d.take() != 0)
	case kind == reflect.String:
		length := d.take()
		v.SetString(string(d.data[:length]))
		d.data = d.data[length:]
	case kind == reflect.Struct:
		d.fields(v)
	case kind == reflect.Array:
		d.elements(v)
	case kind == reflect.Interface:
		if step := steps[d.take()]; step != nil {
			v.Set(reflect.New(reflect.TypeOf(step).Elem()))
			d.value(v.Elem().Elem())
		}
	case kind == reflect.Pointer:
		d.pointer(v)
	default:
		d.collection(v, int(d.take())-1)
	}
}

func (d *decoder) elements(v reflect.Value) {
	for i := range v.Len() {
		d.value(v.Index(i))
	}
}

// collection reads a slice or a map, which is nil if its length is negative.
func (d *decoder) collection(v reflect.Value, length int) {
	switch {
	case length < 0:
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		d.elements(v)
	default:
		v.Set(reflect.MakeMap(v.Type()))
		for range length {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			d.value(key)
			d.value(value)
			v.SetMapIndex(key, value)
		}
	}
}

func (d *decoder) pointer(v reflect.Value) {
	number := d.take()
	if number == nilPointer {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case **op.Process:
		*p = d.job.Processes[number-firstNumber]
	case **op.Semantics:
		*p = lower.NumberedSemantics(int(number - firstNumber))
	case **datatype.Type:
		*p = d.datatype(number)
	default:
		if number == newPointer {
			d.newPointer(v)
		} else {
			v.Set(d.pointers[number-firstNumber])
		}
	}
}

func (d *decoder) newPointer(v reflect.Value) {
	var err error
	switch p := v.Addr().Interface().(type) {
	case **schema.Operation:
		*p = schema.Lookup(decoded[string](d))
	case **op.Group:
		*p, err = d.job.Group(decoded[[]int64](d))
	case **datatype.Element:
		*p = d.element(0).Uniform
	default:
		// What it points at may point back at it.
		pointer := reflect.New(v.Type().Elem())
		v.Set(pointer)
		d.pointers = append(d.pointers, pointer)
		d.value(pointer.Elem())
		return
	}
	d.job.Fail(err)
	d.pointers = append(d.pointers, reflect.ValueOf(v.Interface()))
}

func (d *decoder) element(extent int64) *datatype.Type {
	index, size, anyRounding := d.take(), d.take(), d.take() != 0
	t, err := datatype.NewElement(index, size, max(extent, size))
	d.job.Fail(err)
	if anyRounding {
		return t.WithAnyRounding()
	}
	return t
}

func (d *decoder) datatype(number int64) (t *datatype.Type) {
	if number != newPointer {
		return d.types[number-firstNumber]
	}
	if extent, isElement := d.take(), d.take() != 0; isElement {
		t = d.element(extent)
	} else {
		var err error
		t, err = datatype.New(decoded[[]datatype.Piece](d), extent)
		d.job.Fail(err)
	}
	d.types = append(d.types, t)
	return t
}
