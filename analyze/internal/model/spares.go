package model

import "github.com/verbatim-hpc/verbatim/schema"

// Spares holds values that are no longer in use. Filling one that is still in the cache is several
// times quicker than making a new one.
type Spares[T any] []*T

// Take returns a spare value, with whatever is in it, or else a new one.
func (s *Spares[T]) Take() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	value := (*s)[last]
	*s = (*s)[:last]
	return value
}

// Give adds a value, unless it is nil.
func (s *Spares[T]) Give(value *T) {
	if value != nil {
		*s = append(*s, value)
	}
}

// deepSpares is for values of which a large collective leaves more than the cache holds.
type deepSpares[T any] struct {
	Spares[T]
	cold int // of the first ones
}

// warm has the next few brought into the cache, if they are likely to have left it.
func (s *deepSpares[T]) warm(bring func([]*T) int64) {
	const cached, warmed = 256, 32
	if s.cold = max(s.cold, len(s.Spares)-cached); s.cold >= len(s.Spares) && s.cold > 0 {
		s.cold = max(len(s.Spares)-warmed, 0)
		bring(s.Spares[s.cold:])
	}
}

// SpareOps holds operations that are no longer in use.
type SpareOps struct{ deepSpares[Op] }

// Take returns an empty operation.
func (s *SpareOps) Take() *Op {
	s.warm(WarmOps)
	op := s.Spares.Take()
	*op = Op{}
	return op
}

// SpareBuffers holds buffers that are no longer in use.
type SpareBuffers struct{ deepSpares[Buffer] }

// Take returns an empty buffer of an operation.
func (s *SpareBuffers) Take(op *Op, segments, allocation int64) (b *Buffer) {
	if s.warm(WarmBuffers); len(s.Spares) == 0 {
		b = bufferWithRoom()
	} else {
		b = s.Spares.Take()
	}
	versions, context := b.Versions[:0], b.context[:0]
	*b = Buffer{}
	b.Op, b.Segments, b.Allocation, b.Versions, b.context = op, segments, allocation, versions, context
	return b
}

// bufferWithRoom has room for what most hold, in one piece of memory, which is fetched much sooner than several.
func bufferWithRoom() *Buffer {
	room := new(struct {
		Buffer
		versions  [2]Version
		snapshots [2]schema.Snapshot
	})
	room.Versions = room.versions[:0]
	room.versions[0].Snapshots, room.versions[1].Snapshots = room.snapshots[:0:1], room.snapshots[1:1]
	return &room.Buffer
}
