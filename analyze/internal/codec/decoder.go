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
	job  *op.Job
	data []byte // what is left of the message
	read byLayout[readValue]
	// These mirror the Encoder's fields of the same names, and are indexed by a pointer's number.
	open, clocks, keptConstants []unsafe.Pointer
	// arena is where small slices without pointers are allocated, since there are many of them.
	arena []int64
}

// readValue is the last value that was decoded with a layout. The next is sent as its difference from this one.
type readValue struct {
	// image has all of the value's words, with zeros in place of the pointers.
	image     []int64
	constants []unsafe.Pointer
}

// NewDecoder returns a decoder whose values refer to the processes of a job.
func NewDecoder(job *op.Job) *Decoder { return &Decoder{job: job} }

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
	d.takeValue(layoutOf[T](), unsafe.Pointer(&value))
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
func (d *Decoder) takeValue(l *layout, base unsafe.Pointer) {
	if l.isRaw {
		d.data = d.data[copy(unsafe.Slice((*byte)(base), l.size), d.data):]
		return
	}
	last := d.read.find(l)
	if last == nil {
		last = d.read.add(l, &readValue{make([]int64, l.size/wordSize), make([]unsafe.Pointer, len(l.constants))})
	}
	set := d.takeWords(l, last.image)
	// Copying plain words skips the garbage collector's write barrier. That is safe, since it only writes nil over nil
	// pointers.
	copy(unsafe.Slice((*int64)(base), len(last.image)), last.image)
	// The unchanged constants are set first. Decoding a changed one may decode another value of this layout, which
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
		d.takeReference(r, unsafe.Add(base, r.offset))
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

func (d *Decoder) takeReference(r *reference, field unsafe.Pointer) {
	switch r.kind {
	case reflect.Pointer:
		*(*unsafe.Pointer)(field) = d.takePointer(r.target)
	case reflect.Slice:
		length := int(d.takeNumber())
		elements := d.newElements(r, length)
		*(*[]byte)(field) = unsafe.Slice((*byte)(elements), length)
		for i := range uintptr(length) {
			d.takeValue(r.target, unsafe.Add(elements, i*r.target.size))
		}
	case reflect.String:
		*(*string)(field) = string(d.takeBytes())
	case reflect.Map:
		reflect.NewAt(r.of, field).Elem().Set(d.takeMap(r))
	default:
		l := r.types[d.takeNumber()]
		step := reflect.New(l.of)
		d.takeValue(l, step.UnsafePointer())
		*(*op.Step)(field) = step.Interface().(op.Step)
	}
}

func (d *Decoder) takePointer(target *layout) unsafe.Pointer {
	number := d.takeNumber()
	if number != newPointer {
		return d.open[number-firstNumber]
	}
	pointer := reflect.New(target.of).UnsafePointer()
	d.open = append(d.open, pointer)
	d.takeValue(target, pointer)
	d.open = d.open[:len(d.open)-1]
	return pointer
}

// newElements returns zeroed memory for a slice.
func (d *Decoder) newElements(r *reference, length int) unsafe.Pointer {
	// A long-lived slice keeps its whole arena alive, so an arena is small.
	const arenaWords = 256
	words := (length*int(r.target.size) + wordSize - 1) / wordSize
	switch {
	case !r.target.hasPointers && 0 < words && words <= arenaWords/4:
		if len(d.arena) < words {
			d.arena = make([]int64, arenaWords)
		}
		elements := unsafe.Pointer(&d.arena[0])
		d.arena = d.arena[words:]
		return elements
	case length == 1: // this saves the slice header that MakeSlice allocates
		return reflect.New(r.target.of).UnsafePointer()
	}
	return reflect.MakeSlice(r.of, length, length).UnsafePointer()
}

func (d *Decoder) takeMap(r *reference) reflect.Value {
	table := reflect.MakeMap(r.of)
	for range d.takeNumber() {
		key, value := reflect.New(r.key.of), reflect.New(r.target.of)
		d.takeValue(r.key, key.UnsafePointer())
		d.takeValue(r.target, value.UnsafePointer())
		table.SetMapIndex(key.Elem(), value.Elem())
	}
	return table
}
