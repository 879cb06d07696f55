package exposed

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// scratch is memory that one walk after another uses, so that it stays in the cache.
type scratch struct {
	phases        []phase
	finishes      []finish
	nextWriter    []int
	before, after [schema.BlockSize]byte
	unused        []byte
	walk          walk
	glance        glance
	byLayout      map[model.Segment]*shape
	bySet         map[uint64]*strand
	cursors       []cursor
	spotStrand    strand
	lastSpot      int // that was searched for

	// These last for one settling.
	footprints slab[footprint]
	spots      slab[spot]
	leads      slab[int32]
	writers    slab[writers]
	shapes     slab[shape]
	strands    slab[strand]
	runs       slab[datatype.Run]
	pieces     slab[piece]
	members    slab[member]
	accesses   slab[*Access]
	lists      slab[*shape]
	offsets    slab[int64]
	tables     slab[[]int64]
}

func (s *scratch) endSettling() {
	for _, slab := range [...]interface{ reset() }{
		&s.footprints, &s.spots, &s.leads, &s.writers, &s.shapes, &s.strands, &s.runs, &s.pieces, &s.members, &s.accesses, &s.lists, &s.offsets, &s.tables,
	} {
		slab.reset()
	}
}

// slab hands out parts of one allocation, since most strands have one of everything.
type slab[T any] struct {
	room []T
	used int
}

// take returns so many zero values, which are valid until the reset.
func (s *slab[T]) take(count int) []T {
	if s.used+count > len(s.room) {
		s.room, s.used = make([]T, max(len(s.room), count)*5/4+16), 0
	}
	s.used += count
	return s.room[s.used-count : s.used : s.used]
}

func (s *slab[T]) reset() {
	clear(s.room[:s.used])
	s.used = 0
}

// emptied returns a map with no entries, which is the same one unless clearing that would take long.
func emptied[K comparable, V any](m map[K]V, expected int) map[K]V {
	const largest = 1 << 13 // a map keeps its room however little it holds later
	if m == nil || len(m) > min(4*expected+64, largest) {
		return map[K]V{}
	}
	clear(m)
	return m
}

// bytes returns new memory, which is never used again. Short values share an allocation.
func (s *scratch) bytes(size int64) (value []byte) {
	const short, chunk = 64, 1024
	if size > short {
		return make([]byte, size)
	} else if size > int64(len(s.unused)) {
		s.unused = make([]byte, chunk)
	}
	value, s.unused = s.unused[:size:size], s.unused[size:]
	return value
}
