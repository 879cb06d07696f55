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
	for i, offset := range l.fieldOffsets {
		d.takeValue(last.child(i), unsafe.Add(base, offset))
	}
	if last.bySite != nil {
		last, d.data = last.forSite(d.data[0]), d.data[1:]
	}
	set := d.takeNumbers(last)
	// This copy has no write barrier, which is safe since the memory was zeroed and last keeps the constants alive. It
	// comes before the changed constants, since decoding one may decode another value at this place.
	copy(unsafe.Slice((*int64)(base), len(last.image)), last.image)
	for constants := set & l.constantWords; constants != 0; constants &= constants - 1 {
		word := bits.TrailingZeros64(constants)
		pointer := d.takeConstant(l.constants[word])
		*at[unsafe.Pointer](base, uintptr(word)*wordSize) = pointer
		last.setConstant(word, pointer)
	}
	for references := set & l.referenceWords; references != 0; references &= references - 1 {
		word := bits.TrailingZeros64(references)
		d.takeReference(last, &l.references[word], unsafe.Add(base, word*wordSize))
	}
}

// takeNumbers reads and returns a value's bitmap, and applies the differences of its numbers to the image.
func (d *Decoder) takeNumbers(last *previous) uint64 {
	set := binary.LittleEndian.Uint64(d.data) & (1<<len(last.image) - 1)
	image, data := last.image, d.data[last.bitmapBytes():]
	for numbers := set & last.numberWords; numbers != 0; numbers &= numbers - 1 {
		var difference int64
		difference, data = takeNumber(data)
		image[bits.TrailingZeros64(numbers)] += difference
	}
	d.data = data
	return set
}

func (d *Decoder) takeReference(owner *previous, r *reference, field unsafe.Pointer) {
	switch r.kind {
	case reflect.Pointer:
		*(*unsafe.Pointer)(field) = d.takePointer(owner.child(r.target))
	case reflect.Slice:
		length := int(d.takeNumber())
		elements := d.newElements(owner.child(r.target), length)
		*(*[]byte)(field) = unsafe.Slice((*byte)(elements), length)
		for i := range length {
			last := owner.child(r.target + min(i, 1))
			d.takeValue(last, unsafe.Add(elements, uintptr(i)*last.size))
		}
	case reflect.String:
		*(*string)(field) = string(d.takeBytes())
	case reflect.Map:
		reflect.NewAt(r.of, field).Elem().Set(d.takeMap(r.of, owner.child(r.target), owner.child(r.target+1)))
	default:
		index := int(d.takeNumber())
		step, pointer := stepTypes[index].new()
		*(*op.Step)(field) = step
		d.takeValue(owner.child(r.target+index), pointer)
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

// newElements returns zeroed memory for a slice, given the place of its first element.
func (d *Decoder) newElements(first *previous, length int) (elements unsafe.Pointer) {
	// A long-lived slice keeps its whole arena alive, so an arena is small.
	const arenaWords = 256
	words := (length*int(first.size) + wordSize - 1) / wordSize
	if words == 0 || !first.hasPointers && words <= arenaWords/4 {
		if len(d.arena) <= words {
			d.arena = make([]int64, arenaWords)
		}
		elements, d.arena = unsafe.Pointer(&d.arena[0]), d.arena[words:]
		return elements
	}
	// Growing an empty slice takes one allocation, where reflect.MakeSlice takes two.
	if !first.emptySlice.IsValid() {
		first.emptySlice = reflect.New(reflect.SliceOf(first.of)).Elem()
	}
	defer first.emptySlice.SetZero()
	first.emptySlice.Grow(length)
	return first.emptySlice.UnsafePointer()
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
