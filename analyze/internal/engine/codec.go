package engine

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Messages between processes are their exported fields, as variable-length numbers (fields.go). encoding/gob does not serve:
// operations and their buffers point at each other, and what all processes have, such as the job's, must come out as the
// receiver's own. Both ends are one program, and the relay has checksums, so a message is not validated.

// A number is its length in a byte, and then so many bytes. It is written and read as a whole word, so a message ends in
// padding.
const wordSize, longestNumber = 8, 1 + wordSize

// A pointer is sent as one of these, or as its number among those that were sent before, after them.
const (
	nilPointer = iota
	newPointer
	firstNumber
)

// Datatypes and other values that never change keep their numbers from message to message, until there are this many.
const maxLasting = 1 << 16

type encoder struct {
	// The last message is still in use while the next is written.
	data, last []byte
	open       []openPointer
	clocks     map[*order.Clock]int64
	lasting    map[unsafe.Pointer]int64
	lastValues lastValues
	carrier    *carrier
}

func (e *encoder) encode(m *message) []byte {
	e.clocks = map[*order.Clock]int64{}
	if e.lasting == nil || len(e.lasting) > maxLasting {
		e.lasting = map[unsafe.Pointer]int64{}
	}
	e.data, e.last = e.last[:0], e.data
	encode(e, m)
	e.writeCarried()
	e.data = append(e.data, make([]byte, wordSize)...)
	return e.data
}

func encode[T any](e *encoder, value *T) {
	coderOf(reflect.TypeFor[T]()).encode(e, unsafe.Pointer(value))
}

// putNumber writes at an index of some bytes that have the room, and returns the index after it.
func putNumber(data []byte, at int, number int64) int {
	zigzag := uint64(number<<1 ^ number>>63)
	length, room := (bits.Len64(zigzag)+7)/8, (*[longestNumber]byte)(data[at:])
	room[0] = byte(length)
	binary.LittleEndian.PutUint64(room[1:], zigzag)
	return at + 1 + length
}

func takeNumber(data []byte, at int) (number int64, next int) {
	room := (*[longestNumber]byte)(data[at:])
	zigzag := binary.LittleEndian.Uint64(room[1:]) & (1<<(8*uint(room[0])) - 1)
	return int64(zigzag>>1) ^ -int64(zigzag&1), at + 1 + int(room[0])
}

func (e *encoder) put(number int64) {
	data := slices.Grow(e.data, longestNumber)
	e.data = data[:putNumber(data[:cap(data)], len(data), number)]
}

func (e *encoder) putBool(value bool) {
	if value {
		e.put(1)
	} else {
		e.put(0)
	}
}

func (e *encoder) putBytes(data []byte) {
	e.put(int64(len(data)))
	e.data = append(e.data, data...)
}

func (e *encoder) element(element *datatype.Element) {
	e.put(int64(slices.Index(schema.Elements(), element.Element)))
	e.put(element.Size)
	e.putBool(element.AnyRounding)
}

func (e *encoder) datatype(t *datatype.Type) {
	pieces := t.Pieces()
	isElement := len(pieces) == 0 && t.Uniform != nil
	e.put(t.Extent)
	e.putBool(isElement)
	if isElement {
		e.element(t.Uniform)
	} else {
		encode(e, new(pieces))
	}
}

type decoder struct {
	job        *op.Job
	data       []byte
	at         int
	open       []unsafe.Pointer
	clocks     []*order.Clock
	lasting    []unsafe.Pointer
	lastValues lastValues
}

func (d *decoder) decode(data []byte) message {
	if len(d.lasting) > maxLasting {
		d.lasting = nil
	}
	d.data, d.at = data, 0
	m := decoded[message](d)
	d.readCarried()
	d.data, d.clocks = nil, emptied(d.clocks)
	return m
}

func decoded[T any](d *decoder) (value T) {
	coderOf(reflect.TypeFor[T]()).decode(d, unsafe.Pointer(&value))
	return value
}

func (d *decoder) take() (number int64) {
	number, d.at = takeNumber(d.data, d.at)
	return number
}

func (d *decoder) takeBytes() []byte {
	length := int(d.take())
	d.at += length
	return d.data[d.at-length : d.at]
}

func (d *decoder) hasMore() bool { return d.at < len(d.data)-wordSize }

func (d *decoder) element(extent int64) *datatype.Type {
	index, size, anyRounding := d.take(), d.take(), d.take() != 0
	t, err := datatype.NewElement(index, size, max(extent, size))
	d.job.Fail(err)
	if anyRounding {
		return t.WithAnyRounding()
	}
	return t
}

func (d *decoder) datatype() *datatype.Type {
	extent, isElement := d.take(), d.take() != 0
	if isElement {
		return d.element(extent)
	}
	t, err := datatype.New(decoded[[]datatype.Piece](d), extent)
	d.job.Fail(err)
	return t
}
