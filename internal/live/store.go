// Package live holds what has been read of a process that is still running: the events that wait to be checked, and the
// call sites and recent payloads that they refer to. For a finished trace, those are read from its files.
package live

import (
	"bytes"
	"iter"
	"maps"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Store has one process's call sites, and a cache of ranges of its payloads, from which the least recently used are
// dropped. Any number of goroutines may read it while none changes it.
type Store struct {
	Sites map[int64]schema.Site

	pieces []piece // in order, and without overlap
	blocks []*block
	size   int64
	age    int64 // how often Age has been called
	// filling is set while new bytes may go into the last block.
	filling bool
}

// piece is a range of the payloads. It has no pointer, since the garbage collector would follow hundreds of thousands.
type piece struct {
	start, length int64
	// The piece's bytes are at offset in Store.blocks[block].
	block, offset int32
}

func (p piece) end() int64 { return p.start + p.length }

// block has bytes that were added at about the same time. It is dropped as a whole.
type block struct {
	bytes  []byte
	size   int64        // including the overhead of its pieces
	usedAt atomic.Int64 // the store's age at the block's last use
}

// A block takes more bytes until it has blockSize. Each piece adds pieceOverhead to the store's size.
const blockSize, pieceOverhead = 64 << 10, 32

// NewStore returns an empty store.
func NewStore() *Store { return &Store{Sites: map[int64]schema.Site{}} }

// firstAfter returns the index of the first piece that ends after an offset. It searches backwards in doubling steps,
// since that piece is usually among the last.
func (s *Store) firstAfter(offset int64) int {
	low := len(s.pieces)
	for step := 1; low > 0 && s.pieces[low-1].end() > offset; step *= 2 {
		low = max(low-step, 0)
	}
	rest := s.pieces[low:]
	return low + sort.Search(len(rest), func(i int) bool { return rest[i].end() > offset })
}

// blockInUse returns a piece's block, and marks it as used now.
func (s *Store) blockInUse(p piece) *block {
	b := s.blocks[p.block]
	if b.usedAt.Load() != s.age {
		b.usedAt.Store(s.age)
	}
	return b
}

// Put copies those parts of a range of the payloads that the store does not have yet.
func (s *Store) Put(start int64, data []byte) {
	for len(data) > 0 {
		index, length := s.firstAfter(start), int64(len(data))
		switch {
		case index == len(s.pieces):
			s.insert(index, start, data)
		case s.pieces[index].start > start:
			length = min(length, s.pieces[index].start-start)
			s.insert(index, start, data[:length])
		default:
			length = min(length, s.pieces[index].end()-start)
			s.blockInUse(s.pieces[index])
		}
		start, data = start+length, data[length:]
	}
}

func (s *Store) insert(index int, start int64, data []byte) {
	b := s.blockWithRoom(len(data))
	added := piece{start, int64(len(data)), int32(len(s.blocks) - 1), int32(len(b.bytes))}
	b.bytes = append(b.bytes, data...)
	size := added.length
	if index > 0 && s.pieces[index-1].block == added.block && s.pieces[index-1].leadsTo(added) {
		s.pieces[index-1].length += added.length
	} else {
		s.pieces, size = slices.Insert(s.pieces, index, added), size+pieceOverhead
	}
	b.size, s.size = b.size+size, s.size+size
}

// leadsTo reports whether next directly follows the piece, both in the payloads and in its block.
func (p piece) leadsTo(next piece) bool {
	return p.end() == next.start && int64(p.offset)+p.length == int64(next.offset)
}

func (s *Store) blockWithRoom(length int) *block {
	var room []byte
	if s.filling {
		last := s.blocks[len(s.blocks)-1]
		if len(last.bytes)+length <= blockSize {
			return last
		}
		// A process that has filled one block since the last call of Age is likely to fill the next.
		if length < blockSize/2 {
			room = make([]byte, 0, blockSize)
		}
	}
	b := &block{bytes: room}
	b.usedAt.Store(s.age)
	s.blocks, s.filling = append(s.blocks, b), true
	return b
}

// Parts yields the parts in which the store has a range, in order, up to the first byte that it lacks. The caller must
// not change them.
func (s *Store) Parts(start, length int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		at, end := start, start+length
		for _, p := range s.pieces[s.firstAfter(start):] {
			if at == end || p.start > at {
				return
			}
			part := s.blockInUse(p).bytes[p.offset:][at-p.start : min(end, p.end())-p.start]
			if !yield(slices.Clip(part)) {
				return
			}
			at += int64(len(part))
		}
	}
}

// Read returns a range, which the caller must not change; or nil if the store lacks some of it.
func (s *Store) Read(start, length int64) []byte {
	if length <= 0 {
		return []byte{}
	}
	var parts [][]byte
	missing := length
	for part := range s.Parts(start, length) {
		if int64(len(part)) == length {
			return part
		}
		parts, missing = append(parts, part), missing-int64(len(part))
	}
	if missing > 0 {
		return nil
	}
	return bytes.Join(parts, nil)
}

// use marks a range as used now.
func (s *Store) use(start, length int64) {
	for index := s.firstAfter(start); index < len(s.pieces) && s.pieces[index].start-start < length; index++ {
		s.blockInUse(s.pieces[index])
	}
}

// A block survives this many calls of Age after its last use, whatever the allowance. Operations are judged sooner than
// that, unless they stay pending.
const leastLifetime = 4

// Age advances the store's age, and drops the least recently used blocks until the store is within an allowance of
// bytes.
func (s *Store) Age(allowance int64) {
	s.age, s.filling = s.age+1, false
	if s.size <= allowance {
		return
	}
	sizes := map[int64]int64{}
	for _, b := range s.blocks {
		sizes[b.usedAt.Load()] += b.size
	}
	oldestKept := int64(0)
	for _, age := range slices.Sorted(maps.Keys(sizes)) {
		if s.size <= allowance || age >= s.age-leastLifetime {
			break
		}
		s.size, oldestKept = s.size-sizes[age], age+1
	}
	s.forget(func(b *block) bool { return b.usedAt.Load() < oldestKept })
}

func (s *Store) forget(isOld func(*block) bool) {
	newIndexes, kept := make([]int32, len(s.blocks)), int32(0)
	for i, b := range s.blocks {
		newIndexes[i] = -1
		if !isOld(b) {
			newIndexes[i], kept = kept, kept+1
		}
	}
	for i := range s.pieces {
		s.pieces[i].block = newIndexes[s.pieces[i].block]
	}
	s.blocks = slices.DeleteFunc(s.blocks, isOld)
	s.pieces = slices.DeleteFunc(s.pieces, func(p piece) bool { return p.block < 0 })
}
