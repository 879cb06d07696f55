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
	data  []byte
	roots roots
	open  []openPointer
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

// Encode returns the message for a value. The next call overwrites it.
func Encode[T any](e *Encoder, value *T) []byte {
	e.clocks = map[unsafe.Pointer]int64{}
	if len(e.keptConstants) > maxKeptConstants {
		e.keptConstants = map[unsafe.Pointer]int64{}
	}
	e.data = e.data[:0]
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
	for i, offset := range l.fieldOffsets {
		e.putValue(last.child(i), unsafe.Add(base, offset))
	}
	if last.bySite != nil {
		index := byte(*at[uint64](base, l.sites[0][1]) % sitesPerPlace)
		e.data, last = append(e.data, index), last.forSite(index)
	}
	words := unsafe.Slice((*int64)(base), len(l.masks))
	set := differences(words, last.image) & (l.numberWords | l.constantWords | l.referenceWords)
	e.putNumbers(last, words, set)
	for constants := set & l.constantWords; constants != 0; constants &= constants - 1 {
		word := bits.TrailingZeros64(constants)
		pointer := *(*unsafe.Pointer)(unsafe.Pointer(&words[word]))
		e.putConstant(l.constants[word], pointer)
		last.setConstant(word, pointer)
	}
	if set&l.siteWords != 0 {
		for _, offsets := range l.sites {
			e.carrier.noteSite(*at[*op.Process](base, offsets[0]), *at[int64](base, offsets[1]))
		}
	}
	for references := set & l.referenceWords; references != 0; references &= references - 1 {
		word := bits.TrailingZeros64(references)
		e.putReference(last, &l.references[word], unsafe.Pointer(&words[word]))
	}
}

// differences returns the bitmap of the words that differ from an image. It has no branch for each word, since the
// processor could not predict it.
func differences(words, image []int64) (set uint64) {
	image = image[:len(words)]
	for i := len(words) - 1; i >= 0; i-- {
		_, differs := bits.Sub64(0, uint64(words[i]^image[i]), 0)
		set, _ = bits.Add64(set, set, differs)
	}
	return set
}

// putNumbers writes a value's bitmap, and then the differences of the numbers that have changed.
func (e *Encoder) putNumbers(last *previous, words []int64, set uint64) {
	data := binary.LittleEndian.AppendUint64(e.data, set)[:len(e.data)+last.bitmapBytes()]
	for numbers := set & last.numberWords; numbers != 0; numbers &= numbers - 1 {
		word := bits.TrailingZeros64(numbers)
		number := words[word] & last.masks[word]
		data, last.image[word] = appendNumber(data, number-last.image[word]), number
	}
	e.data = data
}

func (e *Encoder) putReference(owner *previous, r *reference, field unsafe.Pointer) {
	switch r.kind {
	case reflect.Pointer:
		e.putPointer(owner.child(r.target), *(*unsafe.Pointer)(field))
	case reflect.Slice:
		elements := *(*[]byte)(field)
		e.putNumber(int64(len(elements)))
		for i := range len(elements) {
			last := owner.child(r.target + min(i, 1))
			e.putValue(last, unsafe.Add(unsafe.Pointer(&elements[0]), uintptr(i)*last.size))
		}
	case reflect.String:
		e.putBytes([]byte(*(*string)(field)))
	case reflect.Map:
		e.putMap(owner.child(r.target), owner.child(r.target+1), reflect.NewAt(r.of, field).Elem())
	default:
		step := *(*op.Step)(field)
		index := slices.Index(stepDescriptors, descriptorOf(step))
		e.putNumber(int64(index))
		e.carrier.notePayloadsOf(step)
		e.putValue(owner.child(r.target+index), reflect.ValueOf(step).UnsafePointer())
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
