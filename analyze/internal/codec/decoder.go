package codec

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Decoder reads the messages of one Encoder.
type Decoder struct {
	job   *op.Job
	data  []byte // what is left of the message
	roots roots
	// These mirror the Encoder's fields of the same names, and are indexed by a pointer's number.
	open, clocks, keptConstants []unsafe.Pointer
	// arena is where small slices without pointers are allocated, since there are many of them.
	arena []int64
}

// NewDecoder returns a decoder whose values refer to the processes of a job.
func NewDecoder(job *op.Job) *Decoder { return &Decoder{job: job, roots: roots{}} }

// Decode returns the value of the next message.
func Decode[T any](d *Decoder, message []byte) T {
	if len(d.keptConstants) > maxKeptConstants {
		d.keptConstants = nil
	}
	d.data = message
	value := take[T](d)
	d.takeCarried()
	d.data, d.clocks = nil, nil
	return value
}

func take[T any](d *Decoder) (value T) {
	d.takeValue(rootFor[T](d.roots), unsafe.Pointer(&value))
	return value
}

func (d *Decoder) takeNumber() (number int64) {
	number, d.data = takeNumber(d.data)
	return number
}

func (d *Decoder) takeBytes() (data []byte) {
	length := d.takeNumber()
	data, d.data = d.data[:length], d.data[length:]
	return data
}

// takeValue decodes into the memory at base, which must be zeroed.
func (d *Decoder) takeValue(last *previous, base unsafe.Pointer) {
	l := last.layout
	if l.isRaw {
		d.data = d.data[copy(unsafe.Slice((*byte)(base), l.size), d.data):]
		return
	}
	if last.bySite != nil {
		last, d.data = last.forSite(d.data[0]), d.data[1:]
	}
	set := d.takeWords(l, last.image)
	// Copying plain words skips the garbage collector's write barrier. That is safe, since it only writes nil over nil
	// pointers.
	copy(unsafe.Slice((*int64)(base), len(last.image)), last.image)
	// The unchanged constants are set first. Decoding a changed one may decode another value at this place, which
	// overwrites last.
	for i, pointer := range last.constants {
		*at[unsafe.Pointer](base, l.constants[i].offset) = pointer
	}
	for constants := set & (1<<len(l.constants) - 1); constants != 0; constants &= constants - 1 {
		i := bits.TrailingZeros64(constants)
		pointer := d.takeConstant(l.constants[i].constant)
		*at[unsafe.Pointer](base, l.constants[i].offset), last.constants[i] = pointer, pointer
	}
	for references := set >> len(l.constants); references != 0; references &= references - 1 {
		r := &l.references[bits.TrailingZeros64(references)]
		d.takeReference(last, r, unsafe.Add(base, r.offset))
	}
}

// takeWords reads a value's bitmap and applies the differences of its words to image. It returns the rest of the
// bitmap: the bits of the constants, and then those of the references.
func (d *Decoder) takeWords(l *layout, image []int64) uint64 {
	set := binary.LittleEndian.Uint64(d.data) & (1<<(8*l.bitmapBytes) - 1)
	words, data := l.words, d.data[l.bitmapBytes:]
	for changed := set & (1<<len(words) - 1); changed != 0; changed &= changed - 1 {
		var difference int64
		difference, data = takeNumber(data)
		image[words[bits.TrailingZeros64(changed)].offset/wordSize] += difference
	}
	d.data = data
	return set >> len(words)
}

func (d *Decoder) takeReference(owner *previous, r *reference, field unsafe.Pointer) {
	switch r.kind {
	case reflect.Pointer:
		*(*unsafe.Pointer)(field) = d.takePointer(owner.child(r, 0))
	case reflect.Slice:
		length, last := int(d.takeNumber()), owner.child(r, 0)
		elements := d.newElements(r.of, last.layout, length)
		*(*[]byte)(field) = unsafe.Slice((*byte)(elements), length)
		for i := range uintptr(length) {
			d.takeValue(last, unsafe.Add(elements, i*last.size))
		}
	case reflect.String:
		*(*string)(field) = string(d.takeBytes())
	case reflect.Map:
		reflect.NewAt(r.of, field).Elem().Set(d.takeMap(r.of, owner.child(r, 0), owner.child(r, 1)))
	default:
		last := owner.child(r, int(d.takeNumber()))
		step := reflect.New(last.of)
		d.takeValue(last, step.UnsafePointer())
		*(*op.Step)(field) = step.Interface().(op.Step)
	}
}

func (d *Decoder) takePointer(last *previous) unsafe.Pointer {
	number := d.takeNumber()
	if number != newPointer {
		return d.open[number-firstNumber]
	}
	pointer := reflect.New(last.of).UnsafePointer()
	d.open = append(d.open, pointer)
	d.takeValue(last, pointer)
	d.open = d.open[:len(d.open)-1]
	return pointer
}

// newElements returns zeroed memory for a slice.
func (d *Decoder) newElements(slice reflect.Type, element *layout, length int) unsafe.Pointer {
	// A long-lived slice keeps its whole arena alive, so an arena is small.
	const arenaWords = 256
	words := (length*int(element.size) + wordSize - 1) / wordSize
	switch {
	case !element.hasPointers && 0 < words && words <= arenaWords/4:
		if len(d.arena) < words {
			d.arena = make([]int64, arenaWords)
		}
		elements := unsafe.Pointer(&d.arena[0])
		d.arena = d.arena[words:]
		return elements
	case length == 1: // this saves the slice header that MakeSlice allocates
		return reflect.New(element.of).UnsafePointer()
	}
	return reflect.MakeSlice(slice, length, length).UnsafePointer()
}

func (d *Decoder) takeMap(of reflect.Type, lastKey, lastValue *previous) reflect.Value {
	table := reflect.MakeMap(of)
	for range d.takeNumber() {
		key, value := reflect.New(lastKey.of), reflect.New(lastValue.of)
		d.takeValue(lastKey, key.UnsafePointer())
		d.takeValue(lastValue, value.UnsafePointer())
		table.SetMapIndex(key.Elem(), value.Elem())
	}
	return table
}
