package linearize

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// The search gives up after this many steps, and this many more for each operation. A step that has to compare many
// chains with each other counts as several.
const (
	baseSteps          = 200_000
	stepsPerOp         = 8
	comparisonsPerStep = 64
)

// search is a depth-first search over which operation takes effect next.
//
//  1. The candidates are the next operations of the chains that nothing must precede, and that fetched the current
//     value if they fetch.
//  2. It takes the most promising candidate, and remembers the others as a choice.
//  3. At a dead end, or in a state that it has branched from before, it backtracks to the latest choice.
type search struct {
	*History
	chains      [][]int
	progress    []int    // how many of each chain's operations have been taken
	next        []uint64 // see History.nextFetched
	value       Value
	fetches     int // how many fetching operations are not yet taken
	comparisons int

	path    []move
	choices []choice
	hash    uint64 // of the set of operations taken
	seed    maphash.Seed
	visited map[state]bool

	// stuck describes the dead end with the longest path so far, and deepest is that length.
	deepest int
	stuck   Result
}

// move is an operation on the path, with the value to restore when it is undone.
type move struct {
	op     int
	before Value
}

// choice is a point on the path at which other chains are left to try.
type choice struct {
	depth  int
	chains []int
}

// state is all that the rest of the search depends on: the hash of the operations taken, and the value.
type state struct {
	taken uint64
	value Value
}

func newSearch(h *History) *search {
	s := &search{History: h, chains: h.chains(), value: h.Initial, seed: maphash.MakeSeed(), deepest: -1}
	for _, op := range h.Ops {
		if op.Fetches {
			s.fetches++
		}
	}
	s.progress = make([]int, len(s.chains))
	s.next = h.nextFetched(s.chains)
	s.path = make([]move, 0, len(h.Ops))
	return s
}

func (s *search) run() Result {
	var candidates []int
	for steps := baseSteps + stepsPerOp*len(s.Ops); steps > s.comparisons/comparisonsPerStep; steps-- {
		if len(s.path) == len(s.Ops) && s.mayEndWith(s.value) {
			s.legalOrder = s.legalOrder[:0]
			for _, taken := range s.path {
				s.legalOrder = append(s.legalOrder, taken.op)
			}
			return Result{Verdict: Legal, Value: s.value}
		}
		candidates = s.candidates(candidates[:0])
		if len(candidates) > 1 && !s.firstVisit() {
			candidates = candidates[:0]
		}
		if len(candidates) > 1 {
			s.choices = append(s.choices, choice{len(s.path), slices.Clone(candidates[1:])})
		}
		if len(candidates) > 0 {
			s.take(candidates[0])
			continue
		}
		s.noteStuck()
		if !s.backtrack() {
			return s.stuck
		}
	}
	return Result{Verdict: Undecided}
}

func (s *search) firstVisit() bool {
	if s.visited == nil {
		s.visited = map[state]bool{}
	}
	here := state{s.hash, s.value}
	first := !s.visited[here]
	s.visited[here] = true
	return first
}

// head returns a chain's next operation, or -1.
func (s *search) head(chain int) int {
	if s.progress[chain] == len(s.chains[chain]) {
		return -1
	}
	return s.chains[chain][s.progress[chain]]
}

// blocked reports whether another chain's next operation must precede this chain's.
func (s *search) blocked(chain int) bool {
	for other := 0; s.Before != nil && other < len(s.chains); other++ {
		s.comparisons++
		if other != chain && s.head(other) >= 0 && s.Before(s.head(other), s.head(chain)) {
			return true
		}
	}
	return false
}

// candidates lists the chains that can move, the most promising first.
func (s *search) candidates(chains []int) []int {
	for chain := range s.chains {
		i := s.head(chain)
		if i < 0 {
			continue
		}
		op := &s.Ops[i]
		// The value has passed one that this chain has yet to fetch, and cannot come back.
		if s.Grows && s.value.Known && s.next[i] < s.value.Bits {
			return chains[:0]
		}
		if s.fetchedOtherThan(i, s.value) || s.blocked(chain) {
			continue
		}
		// There is no need to branch for a read that fits now, or for any update once no fetch or final value depends
		// on the order.
		changesNothing := op.Fetches && s.value.Known && s.Apply(i, op.Old) == op.Old
		anyOrderWillDo := s.fetches == 0 && (s.Commutes || !s.Final.Known)
		if changesNothing || anyOrderWillDo {
			return append(chains[:0], chain)
		}
		chains = append(chains, chain)
	}
	slices.SortStableFunc(chains, func(a, b int) int {
		i, j := s.head(a), s.head(b)
		if s.Grows {
			return cmp.Or(cmp.Compare(s.next[i], s.next[j]), s.priority(i)-s.priority(j))
		}
		return cmp.Or(s.priority(i)-s.priority(j), i-j)
	})
	return chains
}

// priority is 0 for an operation that fetches, which is tried first, and 1 otherwise.
func (s *search) priority(i int) int {
	if s.Ops[i].Fetches {
		return 0
	}
	return 1
}

func (s *search) take(chain int) {
	i := s.head(chain)
	s.path = append(s.path, move{i, s.value})
	s.progress[chain]++
	s.hash ^= maphash.Comparable(s.seed, i)
	s.value = s.after(i, s.value)
	if s.Ops[i].Fetches {
		s.fetches--
	}
}

// backtrack returns to the latest choice and takes its next chain. It returns false if no choice is left.
func (s *search) backtrack() bool {
	if len(s.choices) == 0 {
		return false
	}
	last := &s.choices[len(s.choices)-1]
	for len(s.path) > last.depth {
		undone := s.path[len(s.path)-1]
		s.path, s.value = s.path[:len(s.path)-1], undone.before
		s.progress[s.Ops[undone.op].Chain]--
		s.hash ^= maphash.Comparable(s.seed, undone.op)
		s.fetches += 1 - s.priority(undone.op)
	}
	chain := last.chains[0]
	last.chains = last.chains[1:]
	if len(last.chains) == 0 {
		s.choices = s.choices[:len(s.choices)-1]
	}
	s.take(chain)
	return true
}

// noteStuck keeps the dead end that got furthest, with the earliest fetch that was waiting there.
func (s *search) noteStuck() {
	if len(s.path) <= s.deepest {
		return
	}
	s.deepest, s.stuck = len(s.path), Result{Verdict: Illegal, Value: s.value, Steps: len(s.path)}
	for chain, ops := range s.chains {
		rest := ops[s.progress[chain]:]
		at := slices.IndexFunc(rest[:min(len(rest), 64)], func(i int) bool { return s.Ops[i].Fetches })
		if at >= 0 && (s.stuck.Witness == nil || rest[at] < s.stuck.Witness[0]) {
			s.stuck.Witness = []int{rest[at]}
		}
	}
}
