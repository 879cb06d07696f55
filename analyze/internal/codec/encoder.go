package codec

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Encoder writes the messages for one receiver, which must decode all of them in order.
type Encoder struct {
	// There are two buffers, because the last message is still in use while the next is written.
	data, lastMessage []byte
	roots             roots
	open              []openPointer
	// These have the numbers of the constants that have been sent. clocks is reset for each message.
	clocks, keptConstants map[unsafe.Pointer]int64
	carrier               *carrier
}

// NewEncoder returns an encoder for a finished trace.
func NewEncoder() *Encoder {
	return &Encoder{roots: roots{}, keptConstants: map[unsafe.Pointer]int64{}}
}

// openPointer is a pointer whose value is being written, which is how a cycle is detected. The size tells a struct from
// its first field.
type openPointer struct {
	at   unsafe.Pointer
	size uintptr
}

// Encode returns the message for a value. Its bytes stay valid during the next call, and are overwritten by the call
// after that.
func Encode[T any](e *Encoder, value *T) []byte {
	e.clocks = map[unsafe.Pointer]int64{}
	if len(e.keptConstants) > maxKeptConstants {
		e.keptConstants = map[unsafe.Pointer]int64{}
	}
	e.data, e.lastMessage = e.lastMessage[:0], e.data
	put(e, value)
	e.putCarried()
	// The decoder loads a bitmap as a whole word, so the message is padded with one.
	e.data = append(e.data, make([]byte, wordSize)...)
	return e.data
}

func put[T any](e *Encoder, value *T) { e.putValue(rootFor[T](e.roots), unsafe.Pointer(value)) }

func (e *Encoder) putNumber(number int64) { e.data = appendNumber(e.data, number) }

func (e *Encoder) putBytes(data []byte) {
	e.putNumber(int64(len(data)))
	e.data = append(e.data, data...)
}

// putValue writes the value at base, in the format that layout describes.
func (e *Encoder) putValue(last *previous, base unsafe.Pointer) {
	l := last.layout
	if l.isRaw {
		e.data = append(e.data, unsafe.Slice((*byte)(base), l.size)...)
		return
	}
	if last.bySite != nil {
		index := byte(*at[uint64](base, l.sites[0][1]) % sitesPerPlace)
		e.data, last = append(e.data, index), last.forSite(index)
	}
	var constants, references uint64
	for i, pointer := range last.constants {
		if *at[unsafe.Pointer](base, l.constants[i].offset) != pointer {
			constants |= 1 << (i % maxBitmapBits)
		}
	}
	for i := range l.references {
		if *at[uintptr](base, l.references[i].offset) != 0 {
			references |= 1 << (i % maxBitmapBits)
		}
	}
	e.putWords(last, base, (references<<len(l.constants)|constants)<<len(l.words))
	for ; constants != 0; constants &= constants - 1 {
		i := bits.TrailingZeros64(constants)
		pointer := *at[unsafe.Pointer](base, l.constants[i].offset)
		e.putConstant(l.constants[i].constant, pointer)
		last.constants[i] = pointer
	}
	for i := range l.sites {
		e.carrier.noteSite(*at[*op.Process](base, l.sites[i][0]), *at[int64](base, l.sites[i][1]))
	}
	for ; references != 0; references &= references - 1 {
		r := &l.references[bits.TrailingZeros64(references)]
		e.putReference(last, r, unsafe.Add(base, r.offset))
	}
}

// putWords writes a value's bitmap, and then the differences of the words that have changed. set has the bitmap's bits
// for constants and references.
func (e *Encoder) putWords(last *previous, base unsafe.Pointer, set uint64) {
	start, image := len(e.data), unsafe.Pointer(unsafe.SliceData(last.image))
	data := binary.LittleEndian.AppendUint64(e.data, 0)[:start+last.bitmapBytes]
	for i, w := range last.words {
		old := at[int64](image, w.offset)
		difference := *at[int64](base, w.offset)&w.mask - *old
		if difference != 0 {
			data = appendNumber(data, difference)
			*old += difference
			set |= 1 << (i % maxBitmapBits)
		}
	}
	for i := range last.bitmapBytes {
		data[start+i], set = byte(set), set>>8
	}
	e.data = data
}

func (e *Encoder) putReference(owner *previous, r *reference, field unsafe.Pointer) {
	switch r.kind {
	case reflect.Pointer:
		e.putPointer(owner.child(r, 0), *(*unsafe.Pointer)(field))
	case reflect.Slice:
		elements, last := *(*[]byte)(field), owner.child(r, 0)
		e.putNumber(int64(len(elements)))
		for i := range uintptr(len(elements)) {
			e.putValue(last, unsafe.Add(unsafe.Pointer(&elements[0]), i*last.size))
		}
	case reflect.String:
		e.putBytes([]byte(*(*string)(field)))
	case reflect.Map:
		e.putMap(owner.child(r, 0), owner.child(r, 1), reflect.NewAt(r.of, field).Elem())
	default:
		step := *(*op.Step)(field)
		index := slices.Index(stepTypes, typeOf(step))
		e.putNumber(int64(index))
		e.carrier.notePayloadsOf(step)
		e.putValue(owner.child(r, index), reflect.ValueOf(step).UnsafePointer())
	}
}

// putPointer writes the value that a pointer points at. Sharing is not preserved: the receiver gets a copy for each
// pointer. Only a pointer back to an enclosing value, as from a buffer to its operation, is written as a number, which
// is the depth of that value.
func (e *Encoder) putPointer(last *previous, pointer unsafe.Pointer) {
	open := openPointer{pointer, last.size}
	if depth := slices.Index(e.open, open); depth >= 0 {
		e.putNumber(firstNumber + int64(depth))
		return
	}
	e.putNumber(newPointer)
	if last.isBuffer {
		e.carrier.notePayloadsIn((*op.Buffer)(pointer))
	}
	e.open = append(e.open, open)
	e.putValue(last, pointer)
	e.open = e.open[:len(e.open)-1]
}

func (e *Encoder) putMap(lastKey, lastValue *previous, table reflect.Value) {
	key, value := reflect.New(lastKey.of), reflect.New(lastValue.of)
	e.putNumber(int64(table.Len()))
	for entries := table.MapRange(); entries.Next(); {
		key.Elem().SetIterKey(entries)
		value.Elem().SetIterValue(entries)
		e.putValue(lastKey, key.UnsafePointer())
		e.putValue(lastValue, value.UnsafePointer())
	}
}
