package datatype

import "slices"

// Cursor steps through the memory of a range of packed bytes, a run at a time. Its size does not depend on their number.
type Cursor struct {
	frames []frame
	// skip is how many packed bytes are still to be passed over, and left how many to be visited after those.
	skip, left int64
}

// frame is some pieces at an address, with the block and the item that is next in the first of them.
type frame struct {
	pieces      []Piece
	address     int64
	block, item int64
}

// Cursor returns one for length packed bytes from start on, of as many items at an address as that takes.
func (t *Type) Cursor(address, start, length int64) *Cursor {
	c := &Cursor{skip: start, left: length}
	if length > 0 {
		c.enter(address, []Piece{{Blocks: 1, Items: (start+length-1)/t.Size + 1, Type: t}})
	}
	return c
}

// enter begins some pieces, at the item of the first that holds the next byte.
func (c *Cursor) enter(address int64, pieces []Piece) {
	f := frame{pieces: pieces, address: address}
	if first := &pieces[0]; c.skip > 0 {
		items := c.skip / first.Type.Size
		f.block, f.item, c.skip = items/first.Items, items%first.Items, c.skip%first.Type.Size
	}
	c.frames = append(c.frames, f)
}

var packedByte = &Type{Size: 1, Extent: 1, High: 1, dense: true, ascending: true}

// enterItem begins an item that has several runs.
func (c *Cursor) enterItem(t *Type, address int64) {
	pieces, starts := t.pieces, t.starts
	if pieces == nil { // a value, a gap and an index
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

// Next returns the next run, which may touch the last. Its length is 0 if there is none.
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
		f.pass(items)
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

func (f *frame) pass(items int64) {
	f.item += items
	if f.item < f.pieces[0].Items {
		return
	}
	f.item, f.block = 0, f.block+1
	if f.block == f.pieces[0].Blocks {
		f.pieces, f.block = f.pieces[1:], 0
	}
}
