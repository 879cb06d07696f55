package table

import (
	"encoding/binary"
	"errors"
	"slices"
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
	// The current miniblock starts the rest, and has some values left from a bit position on.
	rest            []byte
	left            int
	position, width uint
	least           int64
	widths          []byte // of the block's other miniblocks

	miniblocks, miniblockSize int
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
	*d = deltas{value: first, rest: data, left: 1, miniblocks: int(miniblocks), miniblockSize: int(size / miniblocks)}
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }), nil
}

func (d *deltas) nextMiniblock() {
	d.rest = d.rest[d.position/8:]
	if len(d.widths) == 0 {
		d.least = takeVarint(&d.rest)
		d.widths, d.rest = d.rest[:d.miniblocks], d.rest[d.miniblocks:]
	}
	d.left, d.position, d.width, d.widths = d.miniblockSize, 0, uint(d.widths[0]), d.widths[1:]
	if d.width > 64 {
		panic("a value is wider than 64 bits")
	}
}

func (d *deltas) decode(into fields, row, end int) {
	for row < end {
		if d.left == 0 {
			d.nextMiniblock()
		}
		stop := min(row+d.left, end)
		d.left -= stop - row
		value, least, position, width, rest := d.value, d.least, d.position, d.width, d.rest
		switch mask := uint64(1)<<width - 1; {
		case width == 0:
			for ; row < stop; row++ {
				value += least
				into.set(row, value)
			}
		case width <= 57:
			for ; row < stop; row, position = row+1, position+width {
				value += least + int64(unpack(rest, position)&mask)
				into.set(row, value)
			}
		default:
			for ; row < stop; row, position = row+1, position+width {
				value += least + int64((unpack(rest, position)&(1<<32-1)|unpack(rest, position+32)<<32)&mask)
				into.set(row, value)
			}
		}
		d.value, d.position = value, position
	}
}

// runs is a position in Parquet's hybrid of run lengths and bit packing.
type runs struct {
	rest            []byte
	left            uint64
	position, width uint
	packed          bool
	value           uint32
}

func (r *runs) next() uint32 {
	for r.left == 0 {
		r.nextRun()
	}
	if r.left--; r.packed {
		r.value = uint32(unpack(r.rest, r.position)) & (1<<r.width - 1)
		r.position += r.width
	}
	return r.value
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
