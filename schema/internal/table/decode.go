package table

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"github.com/parquet-go/bitpack"
)

// The library decodes a page whole, into eight bytes a value. These decoders go on from where they
// stopped. They panic at the end of their input, which Recover reports.

func takeUvarint(input *[]byte) uint64 {
	value, length := binary.Uvarint(*input)
	if length <= 0 {
		panic("a number is cut off")
	}
	*input = (*input)[length:]
	return value
}

func takeVarint(input *[]byte) int64 {
	zigzag := takeUvarint(input)
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// unpack returns the 57 or more bits from a position on. The input's capacity has padding.
func unpack(input []byte, position uint) uint64 {
	return binary.LittleEndian.Uint64(input[position/8:position/8+8]) >> (position % 8)
}

// deltas is a position in a page of the encoding DELTA_BINARY_PACKED.
type deltas struct {
	value int64
	// The current miniblock starts the rest, and so many of its values have been taken.
	rest         []byte
	taken, width uint
	least        int64
	widths       []byte // of the block's other miniblocks

	miniblocks, miniblockSize uint
}

// start begins a page, and reports whether all of its values are the same.
func (d *deltas) start(data []byte, rows int) (constant bool, err error) {
	const maxBlockSize = 1 << 16
	size, miniblocks, count := takeUvarint(&data), takeUvarint(&data), takeUvarint(&data)
	if size == 0 || size > maxBlockSize || miniblocks == 0 || miniblocks > size || size%(32*miniblocks) != 0 || count != uint64(rows) {
		return false, errors.New("a page has a malformed header")
	}
	// The first value is as if it ended a miniblock of no width.
	first := takeVarint(&data)
	*d = deltas{value: first, rest: data, taken: uint(size/miniblocks) - 1, miniblocks: uint(miniblocks), miniblockSize: uint(size / miniblocks)}
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }), nil
}

func (d *deltas) nextMiniblock() {
	d.rest = d.rest[d.miniblockSize/8*d.width:]
	if len(d.widths) == 0 {
		d.least = takeVarint(&d.rest)
		d.widths, d.rest = d.rest[:d.miniblocks], d.rest[d.miniblocks:]
	}
	d.taken, d.width, d.widths = 0, uint(d.widths[0]), d.widths[1:]
	if d.width > 64 {
		panic("a value is wider than 64 bits")
	}
}

// unpacked is room for the differences of a miniblock, or of part of a long one.
type unpacked [32]int64

func (d *deltas) decode(into fields, room *unpacked) {
	for done := uintptr(0); done < into.count; {
		if d.taken == d.miniblockSize {
			d.nextMiniblock()
		}
		skip := d.taken % uint(len(room))
		count := min(uint(len(room))-skip, uint(into.count-done))
		span := fields{unsafe.Add(into.first, done*into.stride), into.stride, uintptr(count)}
		if d.width == 0 {
			d.value = span.step(d.value, d.least)
		} else {
			// Eight values start on a byte.
			bitpack.Unpack(room[skip&^7:(skip+count+7)&^7], d.rest[d.taken/8*d.width:], d.width)
			d.value = span.sum(d.value, d.least, room[skip:skip+count])
		}
		d.taken, done = d.taken+count, done+uintptr(count)
	}
}

func (f fields) step(value, by int64) int64 {
	for at, end := uintptr(0), f.count*f.stride; at != end; at += f.stride {
		value += by
		*f.at(at) = value
	}
	return value
}

// sum is where most of the time of reading goes. Inlined, its variables would not stay in registers.
//
//go:noinline
func (f fields) sum(value, least int64, differences []int64) int64 {
	at := uintptr(0)
	for _, difference := range differences {
		value += least + difference
		*f.at(at) = value
		at += f.stride
	}
	return value
}

// runs is a position in Parquet's hybrid of run lengths and bit packing.
type runs struct {
	rest            []byte
	left            uint64
	position, width uint
	packed          bool
	value           uint32
}

// fill takes the next values.
func fill[T uint8 | uint32](r *runs, values []T) {
	for len(values) > 0 {
		if r.left == 0 {
			r.nextRun()
		}
		run := values[:min(r.left, uint64(len(values)))]
		r.left, values = r.left-uint64(len(run)), values[len(run):]
		if !r.packed {
			for i := range run {
				run[i] = T(r.value)
			}
			continue
		}
		width, mask := r.width&63, uint64(1)<<r.width-1
		for word, held, i := uint64(0), uint(0), 0; i < len(run); i++ {
			if held < width {
				word, held = unpack(r.rest, r.position+uint(i)*width), 57
			}
			run[i], word, held = T(word&mask), word>>width, held-width
		}
		r.position += uint(len(run)) * width
	}
}

func (r *runs) nextRun() {
	r.rest = r.rest[(r.position+7)/8:]
	header := takeUvarint(&r.rest)
	if r.packed = header&1 != 0; r.packed {
		r.left, r.position = header>>1*8, 0
	} else {
		r.left, r.position, r.value = header>>1, r.width, uint32(unpack(r.rest, 0))&(1<<r.width-1)
	}
}
