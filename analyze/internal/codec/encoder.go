package codec

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Encoder writes the messages for one receiver, which must decode all of them in order. The zero value is an encoder
// for a finished trace.
type Encoder struct {
	// There are two buffers, because the last message is still in use while the next is written.
	data, lastMessage []byte
	written           byLayout[writtenValue]
	open              []openPointer
	// These have the numbers of the constants that have been sent. clocks is reset for each message.
	clocks, keptConstants map[unsafe.Pointer]int64
	carrier               *carrier
}

// writtenValue is the last value that was encoded with a layout. The next is sent as its difference from this one.
type writtenValue struct {
	words     []writtenWord
	constants []unsafe.Pointer
}

type writtenWord struct {
	word
	value int64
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
	if e.keptConstants == nil || len(e.keptConstants) > maxKeptConstants {
		e.keptConstants = map[unsafe.Pointer]int64{}
	}
	e.data, e.lastMessage = e.lastMessage[:0], e.data
	put(e, value)
	e.putCarried()
	// The decoder loads a bitmap as a whole word, so the message is padded with one.
	e.data = append(e.data, make([]byte, wordSize)...)
	return e.data
}

func put[T any](e *Encoder, value *T) { e.putValue(layoutOf[T](), unsafe.Pointer(value)) }

func (e *Encoder) putNumber(number int64) { e.data = appendNumber(e.data, number) }

func (e *Encoder) putBytes(data []byte) {
	e.putNumber(int64(len(data)))
	e.data = append(e.data, data...)
}

// firstValue makes the zero value that the first value of a layout is compared with.
func (e *Encoder) firstValue(l *layout) *writtenValue {
	last := &writtenValue{constants: make([]unsafe.Pointer, len(l.constants))}
	for _, w := range l.words {
		last.words = append(last.words, writtenWord{word: w})
	}
	return e.written.add(l, last)
}

// putValue writes the value at base, in the format that layout describes.
func (e *Encoder) putValue(l *layout, base unsafe.Pointer) {
	if l.isRaw {
		e.data = append(e.data, unsafe.Slice((*byte)(base), l.size)...)
		return
	}
	last := e.written.find(l)
	if last == nil {
		last = e.firstValue(l)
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
	e.putWords(last.words, base, (references<<len(l.constants)|constants)<<len(l.words), l.bitmapBytes)
	for ; constants != 0; constants &= constants - 1 {
		i := bits.TrailingZeros64(constants)
		pointer := *at[unsafe.Pointer](base, l.constants[i].offset)
		e.putConstant(l.constants[i].constant, pointer)
		last.constants[i] = pointer
	}
	for _, site := range l.sites {
		e.carrier.noteSite(*at[*op.Process](base, site[0]), *at[int64](base, site[1]))
	}
	for ; references != 0; references &= references - 1 {
		r := &l.references[bits.TrailingZeros64(references)]
		e.putReference(r, unsafe.Add(base, r.offset))
	}
}

// putWords writes a value's bitmap, and then the differences of the words that have changed. set has the bitmap's bits
// for constants and references.
func (e *Encoder) putWords(words []writtenWord, base unsafe.Pointer, set uint64, bitmapBytes int) {
	start := len(e.data)
	data := binary.LittleEndian.AppendUint64(e.data, 0)[:start+bitmapBytes]
	for i := range words {
		w := &words[i]
		difference := *at[int64](base, w.offset)&w.mask - w.value
		if difference != 0 {
			data = appendNumber(data, difference)
			w.value += difference
			set |= 1 << (i % maxBitmapBits)
		}
	}
	for i := range bitmapBytes {
		data[start+i], set = byte(set), set>>8
	}
	e.data = data
}

func (e *Encoder) putReference(r *reference, field unsafe.Pointer) {
	switch r.kind {
	case reflect.Pointer:
		e.putPointer(r.target, *(*unsafe.Pointer)(field))
	case reflect.Slice:
		elements := *(*[]byte)(field)
		e.putNumber(int64(len(elements)))
		for i := range uintptr(len(elements)) {
			e.putValue(r.target, unsafe.Add(unsafe.Pointer(&elements[0]), i*r.target.size))
		}
	case reflect.String:
		e.putBytes([]byte(*(*string)(field)))
	case reflect.Map:
		e.putMap(r, reflect.NewAt(r.of, field).Elem())
	default:
		step := *(*op.Step)(field)
		index := slices.Index(stepTypes, typeOf(step))
		e.putNumber(int64(index))
		e.carrier.notePayloadsOf(step)
		e.putValue(r.types[index], reflect.ValueOf(step).UnsafePointer())
	}
}

// putPointer writes the value that a pointer points at. Sharing is not preserved: the receiver gets a copy for each
// pointer. Only a pointer back to an enclosing value, as from a buffer to its operation, is written as a number, which
// is the depth of that value.
func (e *Encoder) putPointer(target *layout, pointer unsafe.Pointer) {
	open := openPointer{pointer, target.size}
	if depth := slices.Index(e.open, open); depth >= 0 {
		e.putNumber(firstNumber + int64(depth))
		return
	}
	e.putNumber(newPointer)
	if target.isBuffer {
		e.carrier.notePayloadsIn((*op.Buffer)(pointer))
	}
	e.open = append(e.open, open)
	e.putValue(target, pointer)
	e.open = e.open[:len(e.open)-1]
}

func (e *Encoder) putMap(r *reference, table reflect.Value) {
	key, value := reflect.New(r.key.of), reflect.New(r.target.of)
	e.putNumber(int64(table.Len()))
	for entries := table.MapRange(); entries.Next(); {
		key.Elem().SetIterKey(entries)
		value.Elem().SetIterValue(entries)
		e.putValue(r.key, key.UnsafePointer())
		e.putValue(r.target, value.UnsafePointer())
	}
}
