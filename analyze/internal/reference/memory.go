package reference

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Type is a predefined datatype.
type Type int

// The types. All but Byte are 8 bytes long.
const (
	Byte Type = iota
	Int64
	Uint64
	Double
)

const (
	word  = 8
	guard = schema.HeadSize
	page  = 4096
)

func (t Type) size() int {
	if t == Byte {
		return 1
	}
	return word
}

// Int64s returns the bytes of some integers.
func Int64s(values ...int64) string {
	var data []byte
	for _, value := range values {
		data = binary.LittleEndian.AppendUint64(data, uint64(value))
	}
	return string(data)
}

// Doubles returns the bytes of some floating-point numbers.
func Doubles(values ...float64) (data string) {
	for _, value := range values {
		data += Int64s(int64(math.Float64bits(value)))
	}
	return data
}

// memory is one object in a rank's address space, between guard bytes that no other object shares.
type memory struct {
	rank         *Rank
	address      int64
	bytes        []byte // starts with the guard bytes before the address
	allocation   int64  // the handle of its definition, if the library knows it
	history      *objectHistory
	destinations []*ownedBuffer
}

// Buffer is the memory that a call is given.
type Buffer struct {
	*memory
	offset, size int // the size counts packed bytes
	element      Type
	segments     int
	vector       int64 // the handle of a datatype that leaves out every other word, or 0
}

// fill returns pseudo-random bytes, which will not occur elsewhere by chance.
func (j *Job) fill(size int) []byte {
	data := make([]byte, 0, size+word)
	for len(data) < size {
		j.noise++
		data = binary.LittleEndian.AppendUint64(data, schema.Fold(j.noise, 0, 0))
	}
	return data[:size]
}

// Buffer returns new memory that holds the data.
func (r *Rank) Buffer(data string) Buffer {
	m := &memory{rank: r, address: r.address + 2*guard, bytes: r.job.fill(len(data) + 2*guard)}
	r.address += int64(1+(len(data)+4*guard)/page) * page
	copy(m.bytes[guard:], data)
	m.history = r.job.history.track(m.bytes)
	return Buffer{memory: m, size: len(data), segments: 1}
}

// Room returns new memory with arbitrary contents.
func (r *Rank) Room(size int) Buffer { return r.Buffer(string(r.job.fill(size))) }

// Allocate is Buffer, with memory from MPI_Alloc_mem.
func (r *Rank) Allocate(data string) Buffer {
	b := r.Buffer(data)
	var e schema.Event
	e.SetList(schema.RoleSize, int64(b.size))
	r.enter("MPI_Alloc_mem", e).atExit = func() { r.defineAllocation(b, 0) }
	r.resume()
	return b
}

// Slice returns part of the buffer.
func (b Buffer) Slice(offset, size int) Buffer {
	b.offset, b.size = b.offset+offset, size
	return b
}

// As returns the buffer with a datatype other than Byte.
func (b Buffer) As(element Type) Buffer {
	b.element = element
	return b
}

// EveryOtherWord returns the buffer's first, third, fifth word and so on, as an MPI_Type_vector.
func (b Buffer) EveryOtherWord() Buffer {
	r, blocks := b.rank, int64(b.size+word)/(2*word)
	b.size, b.element = int(blocks)*word, Int64
	item := r.element(Int64)
	c := r.enter("MPI_Type_vector", schema.Event{})
	c.atExit = func() {
		var e schema.Event
		e.SetList(schema.RoleLowerBound, 0)
		e.SetList(schema.RoleExtent, int64(b.span()))
		e.SetList(schema.RolePieces, 0, blocks, 2*word, 1, item)
		b.vector = r.define(schema.DefineType, e)
		c.event.Handle = b.vector
	}
	b.vector = -1 // span needs the layout before the handle exists
	r.resume()
	return b
}

// flat returns a contiguous buffer of the same size and address, ignoring the datatype.
func (b Buffer) flat() Buffer {
	b.vector = 0
	return b
}

// span returns the distance from the buffer's first byte to its end, with the gaps.
func (b Buffer) span() int {
	if b.vector != 0 {
		return 2*b.size - word
	}
	return b.size
}

// read returns the packed bytes.
func (b Buffer) read() []byte {
	from := b.bytes[guard+b.offset:]
	if b.vector == 0 {
		return slices.Clone(from[:b.size])
	}
	var data []byte
	for at := 0; at < b.size; at += word {
		data = append(data, from[2*at:2*at+word]...)
	}
	return data
}

// write unpacks data into the start of the buffer.
func (b Buffer) write(data []byte) {
	to := b.bytes[guard+b.offset:]
	if b.vector == 0 {
		copy(to, data)
		return
	}
	for at := 0; at < len(data); at += word {
		copy(to[2*at:], data[at:at+word])
	}
}

// Store makes the program write to the buffer, between two calls of the buffer's rank.
func (b Buffer) Store(data string) {
	b.rank.resume()
	b.write([]byte(data))
	b.stored([]byte(data))
}

// stored tells the oracle that the buffer now legally holds the data.
func (b Buffer) stored(data []byte) {
	at := b.rank.step()
	b.history.add(&access{begin: at, end: at, offset: b.offset, size: len(data), operator: schema.OperatorReplace, operand: data})
}
