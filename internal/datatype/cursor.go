package datatype

import "slices"

// Cursor iterates over the memory that holds a range of packed bytes, one contiguous run at a time. Unlike Runs, it
// uses no memory for each run.
type Cursor struct {
	frames []frame // a stack, with a frame for each level of the datatype
	// skip is how many packed bytes are still to be skipped, and left is how many to visit after those.
	skip, left int64
}

// frame is the remaining pieces of an item at an address. block and item are the next position in the first piece.
type frame struct {
	pieces      []Piece
	address     int64
	block, item int64
}

// Cursor returns a cursor over the packed bytes from start to start+length of an array of items at address.
func (t *Type) Cursor(address, start, length int64) *Cursor {
	c := &Cursor{skip: start, left: length}
	if length > 0 {
		c.enter(address, []Piece{{Blocks: 1, Items: (start+length-1)/t.Size + 1, Type: t}})
	}
	return c
}

// enter pushes a frame, positioned at the item of the first piece that holds the next byte.
func (c *Cursor) enter(address int64, pieces []Piece) {
	f := frame{pieces: pieces, address: address}
	if first := &pieces[0]; c.skip > 0 {
		items := c.skip / first.Type.Size
		f.block, f.item, c.skip = items/first.Items, items%first.Items, c.skip%first.Type.Size
	}
	c.frames = append(c.frames, f)
}

var packedByte = &Type{Size: 1, Extent: 1, High: 1, dense: true, ascending: true}

// enterItem pushes a frame for an item that has several runs.
func (c *Cursor) enterItem(t *Type, address int64) {
	pieces, starts := t.pieces, t.starts
	if pieces == nil { // a pair such as MPI_SHORT_INT: a value, a gap and an index
		pieces = []Piece{{Blocks: 1, Items: t.Size - 4, Type: packedByte}, {Displacement: t.High - 4, Blocks: 1, Items: 4, Type: packedByte}}
		starts = []int64{0, t.Size - 4}
	}
	first := 0
	if c.skip > 0 {
		after, _ := slices.BinarySearch(starts, c.skip+1)
		first = after - 1
		c.skip -= starts[first]
	}
	c.enter(address, pieces[first:])
}

// Next returns the next run, which may be adjacent to the previous one. Its length is 0 at the end.
func (c *Cursor) Next() (address, length int64) {
	for c.left > 0 {
		f := &c.frames[len(c.frames)-1]
		if len(f.pieces) == 0 {
			c.frames = c.frames[:len(c.frames)-1]
			continue
		}
		piece, items := &f.pieces[0], int64(1)
		t := piece.Type
		address = f.address + piece.Displacement + f.block*piece.Stride + f.item*t.Extent
		if t.isOneRun(piece.Items) {
			items = piece.Items - f.item
		}
		f.advance(items)
		if !t.isOneRun(1) {
			c.enterItem(t, address)
			continue
		}
		address, length = address+t.Low+c.skip, min(items*t.Size-c.skip, c.left)
		c.skip, c.left = 0, c.left-length
		return address, length
	}
	return 0, 0
}

func (f *frame) advance(items int64) {
	f.item += items
	if f.item < f.pieces[0].Items {
		return
	}
	f.item, f.block = 0, f.block+1
	if f.block == f.pieces[0].Blocks {
		f.pieces, f.block = f.pieces[1:], 0
	}
}
