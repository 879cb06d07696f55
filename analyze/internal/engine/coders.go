package engine

import (
	"math"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Reflecting on each value of a message took longer than checking it. So each type is compiled once, into functions that
// take the address of a value.

// steps lists the types that an op.Step can have.
var steps = []op.Step{
	nil, &op.At{}, &op.Enqueue{}, &op.Post{}, &op.Await{}, &op.Enter{}, &op.Leave{}, &op.Hint{}, &op.Connect{}, &op.Offer{}, &op.Withdraw{},
	&op.Take{}, &op.Finish{}, &op.Stranger{}, &op.LockWord{}, &op.Wait{}, &op.Join{}, &op.Free{}, &op.Attach{}, &op.Detach{},
	&op.WindowSnapshot{}, &op.Interval{}, &op.Issue{}, &op.UseBuffer{}, &op.Complete{}, &op.Scratch{}, &op.Share{},
	&order.HintRun{}, &order.HintSummary{}, &order.Advance{}, &order.Blind{}, &order.Notify{}, &order.Waited{}, &op.FileStep{},
	&op.Key{}, &op.Promise{}, &op.Count{},
	&sequence.Entered{}, &sequence.Knowledge{}, &sequence.LockHold{}, &sequence.Lost{},
}

// coder writes and reads the values of one type. It reads into a value that is zero.
type coder struct {
	encode func(*encoder, unsafe.Pointer)
	decode func(*decoder, unsafe.Pointer)
	number uint8 // tells it from the others
	// isConstant is set for a pointer to what never changes.
	isConstant bool
}

const mostCoders = math.MaxUint8 + 1

// compiler has the coders so far, by their types.
type compiler map[reflect.Type]*coder

var (
	coders    = compiler{}
	compiling sync.Mutex
)

func coderOf(t reflect.Type) *coder {
	compiling.Lock()
	defer compiling.Unlock()
	return coders.coderOf(t)
}

// coderOf may return one that is still being compiled, since a type can lead back to itself.
func (all compiler) coderOf(t reflect.Type) *coder {
	if known := all[t]; known != nil {
		return known
	}
	if len(all) == mostCoders {
		panic("a message has too many types")
	}
	c := &coder{number: uint8(len(all))}
	all[t] = c
	switch t.Kind() {
	case reflect.String:
		c.encode = func(e *encoder, at unsafe.Pointer) { e.putBytes([]byte(*(*string)(at))) }
		c.decode = func(d *decoder, at unsafe.Pointer) { *(*string)(at) = string(d.takeBytes()) }
	case reflect.Pointer:
		all.compilePointer(c, t)
	case reflect.Slice:
		all.compileSlice(c, t)
	case reflect.Map:
		all.compileMap(c, t)
	case reflect.Interface:
		all.compileStep(c)
	default:
		all.compileFields(c, t)
	}
	return c
}

// compileSlice writes one more than the length, so that nil differs from an empty slice.
func (all compiler) compileSlice(c *coder, t reflect.Type) {
	elementType := t.Elem()
	element, size := all.coderOf(elementType), int(elementType.Size())
	c.encode = func(e *encoder, at unsafe.Pointer) {
		header := *(*[]byte)(at)
		if header == nil {
			e.put(nilPointer)
			return
		}
		e.put(int64(len(header)) + 1)
		for i := range len(header) {
			element.encode(e, unsafe.Add(unsafe.Pointer(unsafe.SliceData(header)), i*size))
		}
	}
	c.decode = func(d *decoder, at unsafe.Pointer) {
		length := int(d.take()) - 1
		if length < 0 {
			return
		}
		// One element is the commonest case, and needs no header of reflect's.
		if length == 1 {
			*(*[]byte)(at) = unsafe.Slice((*byte)(reflect.New(elementType).UnsafePointer()), 1)
		} else {
			*(*[]byte)(at) = unsafe.Slice((*byte)(reflect.MakeSlice(t, length, length).UnsafePointer()), length)
		}
		for i := range length {
			element.decode(d, unsafe.Add(*(*unsafe.Pointer)(at), i*size))
		}
	}
}

func (all compiler) compileMap(c *coder, t reflect.Type) {
	keys, values := all.coderOf(t.Key()), all.coderOf(t.Elem())
	c.encode = func(e *encoder, at unsafe.Pointer) {
		table, key, value := reflect.NewAt(t, at).Elem(), reflect.New(t.Key()), reflect.New(t.Elem())
		e.putBool(!table.IsNil())
		e.put(int64(table.Len()))
		for entries := table.MapRange(); entries.Next(); {
			key.Elem().SetIterKey(entries)
			value.Elem().SetIterValue(entries)
			keys.encode(e, key.UnsafePointer())
			values.encode(e, value.UnsafePointer())
		}
	}
	c.decode = func(d *decoder, at unsafe.Pointer) {
		table, exists, length := reflect.NewAt(t, at).Elem(), d.take() != 0, d.take()
		if exists {
			table.Set(reflect.MakeMap(t))
		}
		for range length {
			key, value := reflect.New(t.Key()), reflect.New(t.Elem())
			keys.decode(d, key.UnsafePointer())
			values.decode(d, value.UnsafePointer())
			table.SetMapIndex(key.Elem(), value.Elem())
		}
	}
}

// compileStep is for op.Step, the one interface that a message has.
func (all compiler) compileStep(c *coder) {
	types, ofTypes := make([]reflect.Type, len(steps)), make([]*coder, len(steps))
	for i := 1; i < len(steps); i++ {
		types[i] = reflect.TypeOf(steps[i])
		ofTypes[i] = all.coderOf(types[i].Elem())
	}
	c.encode = func(e *encoder, at unsafe.Pointer) {
		step := *(*op.Step)(at)
		index := slices.Index(types, reflect.TypeOf(step))
		e.put(int64(index))
		if step != nil {
			e.carrier.notePayloadsOf(step)
			ofTypes[index].encode(e, reflect.ValueOf(step).UnsafePointer())
		}
	}
	c.decode = func(d *decoder, at unsafe.Pointer) {
		index := d.take()
		if index > 0 {
			step := reflect.New(types[index].Elem())
			ofTypes[index].decode(d, step.UnsafePointer())
			*(*op.Step)(at) = step.Interface().(op.Step)
		}
	}
}

// byNumber makes a coder for the pointers that are sent as a number other than nilPointer, and maybe more after it.
func byNumber[T any](c *coder, encode func(*encoder, *T), decode func(*decoder, int64) *T) {
	c.encode = func(e *encoder, at unsafe.Pointer) {
		if pointer := *(**T)(at); pointer != nil {
			encode(e, pointer)
		} else {
			e.put(nilPointer)
		}
	}
	c.decode = func(d *decoder, at unsafe.Pointer) {
		number := d.take()
		if number != nilPointer {
			*(**T)(at) = decode(d, number)
		}
	}
}

// lasting is byNumber for the values that never change, and so are written only once.
func lasting[T any](c *coder, encode func(*encoder, *T), decode func(*decoder) *T) {
	byNumber(c, func(e *encoder, pointer *T) {
		if number := e.lasting[unsafe.Pointer(pointer)]; number != nilPointer {
			e.put(number)
			return
		}
		e.put(newPointer)
		encode(e, pointer)
		e.lasting[unsafe.Pointer(pointer)] = firstNumber + int64(len(e.lasting))
	}, func(d *decoder, number int64) *T {
		if number != newPointer {
			return (*T)(d.lasting[number-firstNumber])
		}
		pointer := decode(d)
		d.lasting = append(d.lasting, unsafe.Pointer(pointer))
		return pointer
	})
}

func (all compiler) compilePointer(c *coder, t reflect.Type) {
	c.isConstant = true
	switch t {
	case reflect.TypeFor[*op.Process]():
		byNumber(c, func(e *encoder, p *op.Process) { e.put(firstNumber + int64(p.Index)) },
			func(d *decoder, number int64) *op.Process { return d.job.Processes[number-firstNumber] })
	case reflect.TypeFor[*op.Semantics]():
		byNumber(c, func(e *encoder, s *op.Semantics) { e.put(firstNumber + int64(lower.SemanticsNumber(s))) },
			func(_ *decoder, number int64) *op.Semantics {
				return lower.NumberedSemantics(int(number - firstNumber))
			})
	case reflect.TypeFor[*datatype.Type]():
		lasting(c, (*encoder).datatype, (*decoder).datatype)
	case reflect.TypeFor[*datatype.Element]():
		byNumber(c, func(e *encoder, element *datatype.Element) {
			e.put(newPointer)
			e.element(element)
		}, func(d *decoder, _ int64) *datatype.Element { return d.element(0).Uniform })
	case reflect.TypeFor[*schema.Operation]():
		lasting(c, func(e *encoder, o *schema.Operation) { e.putBytes([]byte(o.Name)) },
			func(d *decoder) *schema.Operation { return schema.Lookup(string(d.takeBytes())) })
	case reflect.TypeFor[*op.Group]():
		lasting(c, func(e *encoder, g *op.Group) { encode(e, &g.Runs) }, func(d *decoder) *op.Group {
			group, err := d.job.Group(decoded[[]int64](d))
			d.job.Fail(err)
			return group
		})
	case reflect.TypeFor[*op.Comm]():
		lasting(c, encode[op.Comm], func(d *decoder) *op.Comm { return new(decoded[op.Comm](d)) })
	case reflect.TypeFor[*op.Window]():
		lasting(c, encode[op.Window], func(d *decoder) *op.Window { return new(decoded[op.Window](d)) })
	case reflect.TypeFor[*order.Clock]():
		compileClock(c, all.coderOf(t.Elem()))
	default:
		c.isConstant = false
		all.compileOwnPointer(c, t.Elem())
	}
}

// compileClock writes each clock once in a message, since many steps share one and it may be long.
func compileClock(c, value *coder) {
	byNumber(c, func(e *encoder, clock *order.Clock) {
		if number := e.clocks[clock]; number != nilPointer {
			e.put(number)
			return
		}
		e.clocks[clock] = firstNumber + int64(len(e.clocks))
		e.put(newPointer)
		value.encode(e, unsafe.Pointer(clock))
	}, func(d *decoder, number int64) *order.Clock {
		if number != newPointer {
			return d.clocks[number-firstNumber]
		}
		clock := &order.Clock{}
		d.clocks = append(d.clocks, clock)
		value.decode(d, unsafe.Pointer(clock))
		return clock
	})
}

// openPointer is one whose value is being written. The coder tells apart a struct and its first field.
type openPointer struct {
	coder *coder
	at    *byte
}

// compileOwnPointer is for a value of which the receiver gets a copy wherever it is pointed at. Only a pointer back to a
// value that it is part of, as from a buffer to its operation, is written as a number: the depth of that value.
func (all compiler) compileOwnPointer(c *coder, t reflect.Type) {
	value, isBuffer := all.coderOf(t), t == reflect.TypeFor[op.Buffer]()
	byNumber(c, func(e *encoder, pointer *byte) {
		if depth := slices.Index(e.open, openPointer{c, pointer}); depth >= 0 {
			e.put(firstNumber + int64(depth))
			return
		}
		e.put(newPointer)
		if isBuffer {
			e.carrier.notePayloadsIn((*op.Buffer)(unsafe.Pointer(pointer)))
		}
		e.open = append(e.open, openPointer{c, pointer})
		value.encode(e, unsafe.Pointer(pointer))
		e.open = e.open[:len(e.open)-1]
	}, func(d *decoder, number int64) *byte {
		if number != newPointer {
			return (*byte)(d.open[number-firstNumber])
		}
		pointer := reflect.New(t).UnsafePointer()
		d.open = append(d.open, pointer)
		value.decode(d, pointer)
		d.open = d.open[:len(d.open)-1]
		return (*byte)(pointer)
	})
}
