package exposed

import (
	"sort"

	"github.com/verbatim-hpc/verbatim/schema"
)

// scratch is memory that one walk after another uses, so that it stays in the cache.
type scratch struct {
	phases        []phase
	finishes      []finish
	nextWriter    []int
	before, after [schema.BlockSize]byte
	unused        []byte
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

// searchNear is sort.Search for an answer that is likely to be near the last, which it replaces.
func searchNear(last *int, count int, reached func(int) bool) int {
	const steps = 6
	at := min(*last, count)
	low, high := max(at-steps, 0), min(at+steps, count)
	for at < high && !reached(at) {
		at++
	}
	if at <= *last {
		for at > low && reached(at-1) {
			at--
		}
	}
	if at == high && at < count || at == low && at > 0 {
		at = sort.Search(count, reached)
	}
	*last = at
	return at
}
