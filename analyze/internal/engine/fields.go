package engine

import (
	"encoding/binary"
	"math/bits"
	"reflect"
	"slices"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// fields codes the exported fields of a struct, with those of the structs and arrays in it. A job repeats itself, so a
// value is written as what differs from the last of its type: a bit for each word and constant, and then those whose
// bit is set.
type fields struct {
	number    uint8 // of its coder
	words     []word
	constants []field
	bytes     []uintptr // the offsets of those in a type that is shorter than a word
	others    []field
	// sites has the offsets of a process and of the number of one of its sites.
	sites [][2]uintptr
}

// word is eight bytes of a struct that hold numbers. The mask has the bits of those that are exported.
type word struct {
	offset uintptr
	mask   int64
}

type field struct {
	offset uintptr
	*coder
	// mayBeNil is set for a pointer, and for a slice, which begins with one. Nil is the commonest value of all.
	mayBeNil bool
}

// lastValues has the words and constants of the last value of each type, by the number of its coder.
type lastValues [mostCoders]*lastValue

type lastValue struct {
	words     []int64
	constants []unsafe.Pointer
}

func (all *lastValues) of(f *fields) *lastValue {
	if (*all)[f.number] == nil {
		(*all)[f.number] = &lastValue{make([]int64, len(f.words)), make([]unsafe.Pointer, len(f.constants))}
	}
	return (*all)[f.number]
}

// mostBits bounds the words and constants of a type. A shift is taken modulo that only to spare the compiler's check.
const mostBits = 64

func (all compiler) compileFields(c *coder, t reflect.Type) {
	f := &fields{number: c.number}
	f.add(all, t, 0, t.Align() == wordSize)
	if len(f.words)+len(f.constants) > mostBits {
		panic(t.String() + " has too many fields to be sent")
	}
	c.encode, c.decode = f.encode, f.decode
}

func (f *fields) add(all compiler, t reflect.Type, offset uintptr, isInWords bool) {
	if t == reflect.TypeFor[op.Call]() || t == reflect.TypeFor[ledger.UncheckedKey]() {
		process, _ := t.FieldByName("Process")
		site, _ := t.FieldByName("Site")
		f.sites = append(f.sites, [2]uintptr{offset + process.Offset, offset + site.Offset})
	}
	switch kind := t.Kind(); {
	case kind == reflect.Struct:
		for member := range t.Fields() {
			if member.IsExported() {
				f.add(all, member.Type, offset+member.Offset, isInWords)
			}
		}
	case kind == reflect.Array:
		for i := range uintptr(t.Len()) {
			f.add(all, t.Elem(), offset+i*t.Elem().Size(), isInWords)
		}
	case kind > reflect.Float64 && all.coderOf(t).isConstant:
		f.constants = append(f.constants, field{offset: offset, coder: all.coderOf(t)})
	case kind > reflect.Float64:
		f.others = append(f.others, field{offset, all.coderOf(t), kind == reflect.Pointer || kind == reflect.Slice})
	default:
		for i := range t.Size() {
			f.addByte(offset+i, isInWords)
		}
	}
}

func (f *fields) addByte(offset uintptr, isInWord bool) {
	if !isInWord {
		f.bytes = append(f.bytes, offset)
		return
	}
	start := offset - offset%wordSize
	if len(f.words) == 0 || f.words[len(f.words)-1].offset != start {
		f.words = append(f.words, word{offset: start})
	}
	(*[wordSize]byte)(unsafe.Pointer(&f.words[len(f.words)-1].mask))[offset-start] = 0xff
}

func (w word) in(base unsafe.Pointer) *int64 { return (*int64)(unsafe.Add(base, w.offset)) }

func (f field) in(base unsafe.Pointer) *unsafe.Pointer {
	return (*unsafe.Pointer)(unsafe.Add(base, f.offset))
}

func (f *fields) encode(e *encoder, base unsafe.Pointer) {
	if len(f.words)+len(f.constants) > 0 {
		f.encodeChanges(e, base)
	}
	for _, offset := range f.bytes {
		e.data = append(e.data, *(*byte)(unsafe.Add(base, offset)))
	}
	for _, site := range f.sites {
		e.carrier.noteSite(*(**op.Process)(unsafe.Add(base, site[0])), *(*int64)(unsafe.Add(base, site[1])))
	}
	for _, other := range f.others {
		if other.mayBeNil && *other.in(base) == nil {
			e.data = append(e.data, nilPointer)
		} else {
			other.encode(e, unsafe.Pointer(other.in(base)))
		}
	}
}

// encodeChanges writes the bits in a fixed number of bytes, so that they can be filled in afterwards.
func (f *fields) encodeChanges(e *encoder, base unsafe.Pointer) {
	last, bitsAt := e.lastValues.of(f), len(e.data)
	data := slices.Grow(e.data, 2*wordSize+longestNumber*len(f.words))
	data, at := data[:cap(data)], bitsAt+f.bytesOfBits()
	var words, constants uint64
	for i, w := range f.words {
		if value := *w.in(base) & w.mask; value != last.words[i] {
			at, last.words[i] = putNumber(data, at, value-last.words[i]), value
			words |= 1 << (i % mostBits)
		}
	}
	for i, constant := range f.constants {
		if *constant.in(base) != last.constants[i] {
			constants |= 1 << (i % mostBits)
		}
	}
	for i, changed := bitsAt, constants<<len(f.words)|words; i < bitsAt+f.bytesOfBits(); i, changed = i+1, changed>>8 {
		data[i] = byte(changed)
	}
	e.data = data[:at]
	for ; constants != 0; constants &= constants - 1 {
		i := bits.TrailingZeros64(constants)
		pointer := f.constants[i].in(base)
		f.constants[i].encode(e, unsafe.Pointer(pointer))
		last.constants[i] = *pointer
	}
}

func (f *fields) bytesOfBits() int { return (len(f.words) + len(f.constants) + 7) / 8 }

func (f *fields) decode(d *decoder, base unsafe.Pointer) {
	if len(f.words)+len(f.constants) > 0 {
		f.decodeChanges(d, base)
	}
	for i, offset := range f.bytes {
		*(*byte)(unsafe.Add(base, offset)) = d.data[d.at+i]
	}
	d.at += len(f.bytes)
	for _, other := range f.others {
		if other.mayBeNil && d.data[d.at] == nilPointer {
			d.at++
		} else {
			other.decode(d, unsafe.Pointer(other.in(base)))
		}
	}
}

func (f *fields) decodeChanges(d *decoder, base unsafe.Pointer) {
	last, changed := d.lastValues.of(f), binary.LittleEndian.Uint64(d.data[d.at:])
	words, constants := changed&(1<<len(f.words)-1), changed>>len(f.words)&(1<<len(f.constants)-1)
	data, at := d.data, d.at+f.bytesOfBits()
	for ; words != 0; words &= words - 1 {
		var difference int64
		difference, at = takeNumber(data, at)
		last.words[bits.TrailingZeros64(words)] += difference
	}
	d.at = at
	for i, w := range f.words {
		*w.in(base) = last.words[i]
	}
	// A constant that has changed may hold a value of this very type, and so comes after those that have not.
	for i, constant := range f.constants {
		if constants>>i&1 == 0 {
			*constant.in(base) = last.constants[i]
		}
	}
	for ; constants != 0; constants &= constants - 1 {
		i := bits.TrailingZeros64(constants)
		pointer := f.constants[i].in(base)
		f.constants[i].decode(d, unsafe.Pointer(pointer))
		last.constants[i] = *pointer
	}
}
