// Package live holds what has been read of a process that is still running: the events that wait for their check,
// and the sites and latest bytes that they refer to. A finished trace has those in its files.
package live

import (
	"maps"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Store has one process's sites, and some ranges of its payloads. Any number of goroutines may read it, while none
// changes it.
type Store struct {
	Sites map[int64]schema.Site

	pieces []*piece // in order, and without overlap
	size   int64
	age    int64
}

type piece struct {
	start  int64
	bytes  []byte
	usedAt atomic.Int64 // the store's age
}

func (p *piece) end() int64 { return p.start + int64(len(p.bytes)) }

// Bytes are added to the piece before them until it is this long. A piece is forgotten as a whole.
const pieceSize = 64 << 10

// NewStore returns an empty store.
func NewStore() *Store { return &Store{Sites: map[int64]schema.Site{}} }

// firstAfter returns the index of the first piece that ends after an offset.
func (s *Store) firstAfter(offset int64) int {
	return sort.Search(len(s.pieces), func(i int) bool { return s.pieces[i].end() > offset })
}

// Put copies a range of the payloads, as far as the store lacks it.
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
			s.pieces[index].usedAt.Store(s.age)
		}
		start, data = start+length, data[length:]
	}
}

func (s *Store) insert(index int, start int64, data []byte) {
	if index > 0 && s.pieces[index-1].end() == start && len(s.pieces[index-1].bytes)+len(data) <= pieceSize {
		index--
	} else {
		s.pieces, s.size = slices.Insert(s.pieces, index, &piece{start: start}), s.size+pieceOverhead
	}
	p := s.pieces[index]
	p.bytes, s.size = append(p.bytes, data...), s.size+int64(len(data))
	p.usedAt.Store(s.age)
}

const pieceOverhead = 64

// Read returns a range, which the caller must not change; or nil if the store lacks some of it.
func (s *Store) Read(start, length int64) []byte {
	if length <= 0 {
		return []byte{}
	}
	var joined []byte
	for _, p := range s.pieces[s.firstAfter(start):] {
		if p.start > start {
			break
		}
		p.usedAt.Store(s.age)
		part := p.bytes[start-p.start:]
		if int64(len(part)) >= length && joined == nil {
			return part[:length:length]
		} else if int64(len(part)) >= length {
			return append(joined, part[:length]...)
		}
		joined, start, length = append(joined, part...), p.end(), length-int64(len(part))
	}
	return nil
}

// use counts a range as used now.
func (s *Store) use(start, length int64) {
	for index := s.firstAfter(start); index < len(s.pieces) && s.pieces[index].start-start < length; index++ {
		s.pieces[index].usedAt.Store(s.age)
	}
}

// A piece outlasts so many calls of Age, whatever the allowance. Operations are judged sooner, unless they stay pending.
const leastLifetime = 4

// Age forgets the pieces that have gone unused for longest, until the store is within an allowance of bytes.
func (s *Store) Age(allowance int64) {
	s.age++
	if s.size <= allowance {
		return
	}
	sizes := map[int64]int64{}
	for _, p := range s.pieces {
		sizes[p.usedAt.Load()] += int64(len(p.bytes)) + pieceOverhead
	}
	oldestKept := int64(0)
	for _, age := range slices.Sorted(maps.Keys(sizes)) {
		if s.size <= allowance || age >= s.age-leastLifetime {
			break
		}
		s.size, oldestKept = s.size-sizes[age], age+1
	}
	s.pieces = slices.DeleteFunc(s.pieces, func(p *piece) bool { return p.usedAt.Load() < oldestKept })
}
