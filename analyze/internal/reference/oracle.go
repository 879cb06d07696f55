package reference

// The oracle judges a run from all of its bytes, slowly and without the checker's code:
//
//  1. Happens-before is an explicit graph. Each access takes effect between two nodes of its own, and the edges are
//     program order and the guarantees of the standard.
//  2. Each object is cut into ranges wherever an access begins or ends.
//  3. A range is legal if its accesses have an order that respects the graph, and explains what each of them fetched
//     and what each snapshot showed. Only atomics are indivisible, so elsewhere each byte may have its own order.

import (
	"bytes"
	"math/big"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Verdict is the oracle's answer.
type Verdict int

// The verdicts. A run is Unknown if a search was too long, or if its only wrong bytes were in snapshots taken where the
// standard does not require the window to be up to date.
const (
	Legal Verdict = iota
	Unknown
	Illegal
)

func (v Verdict) String() string { return [...]string{"legal", "unknown", "illegal"}[v] }

// node is an event in the happens-before graph.
type node int

// history is the oracle's input. It is paused during a warm-up, which has no lasting effect.
type history struct {
	paused    bool
	edges     [][]node   // for each node, its direct predecessors
	ancestors []*big.Int // for each node, a cached bit set of all that precede it
	objects   []*objectHistory
}

// objectHistory is all that happened to one object. Its contents include the guard bytes.
type objectHistory struct {
	history      *history
	initial      []byte
	accesses     []*access
	observations []observation // in its rank's program order
}

// access is a store by the program or by the library, a get, or an atomic.
type access struct {
	begin, end                node
	offset, size              int
	operator                  schema.Operator
	element                   Type // if it is not Int64
	operand, compare, fetched []byte
	atomic                    bool
	site                      int64 // 0 for the program's store
}

// observation is an object's contents at one node.
type observation struct {
	at         node
	bytes      []byte
	isLoadable bool // the program could have loaded these bytes
}

func (h *history) add(before ...node) node {
	if !h.paused {
		h.edges = append(h.edges, slices.Clone(before))
	} else if len(before) > 0 {
		return before[0]
	}
	return node(len(h.edges) - 1)
}

func (h *history) order(first, second node) {
	if !h.paused {
		h.edges[second] = append(h.edges[second], first)
	}
}

func (h *history) track(contents []byte) *objectHistory {
	p := &objectHistory{history: h}
	if !h.paused {
		p.initial = slices.Clone(contents)
		h.objects = append(h.objects, p)
	}
	return p
}

func (p *objectHistory) add(a *access) {
	if !p.history.paused {
		p.accesses = append(p.accesses, a)
	}
}

func (p *objectHistory) observe(at node, contents []byte, isLoadable bool) {
	if p.history.paused {
		return
	}
	if last := len(p.observations) - 1; last >= 0 && bytes.Equal(p.observations[last].bytes, contents) {
		contents = p.observations[last].bytes
	} else {
		contents = slices.Clone(contents)
	}
	p.observations = append(p.observations, observation{at, contents, isLoadable})
}

func (h *history) ancestorsOf(n node) *big.Int {
	if h.ancestors[n] == nil {
		set := new(big.Int)
		for _, before := range h.edges[n] {
			set.Or(set, h.ancestorsOf(before)).SetBit(set, int(before), 1)
		}
		h.ancestors[n] = set
	}
	return h.ancestors[n]
}

func (h *history) happensBefore(first, second node) bool {
	return h.ancestorsOf(second).Bit(int(first)) == 1
}

// Judge returns the oracle's verdict on what the library did. The program must be free of races, and its buffers
// contiguous. If the verdict is Illegal, suspects has the call sites of the operations on the wrong ranges.
func (j *Job) Judge() (verdict Verdict, suspects []string) {
	j.history.ancestors = make([]*big.Int, len(j.history.edges))
	for _, p := range j.history.objects {
		cuts := []int{-guard, len(p.initial) - guard}
		for _, a := range p.accesses {
			cuts = append(cuts, a.offset, a.offset+a.size)
		}
		slices.Sort(cuts)
		cuts = slices.Compact(cuts)
		loadable := slices.DeleteFunc(slices.Clone(p.observations), func(o observation) bool { return !o.isLoadable })
		for i, start := range cuts[:len(cuts)-1] {
			end := cuts[i+1]
			accesses := slices.DeleteFunc(slices.Clone(p.accesses), func(a *access) bool { return a.offset >= end || a.offset+a.size <= start })
			if p.judge(start, end, accesses, p.observations) == Legal {
				continue
			}
			here := max(p.judge(start, end, accesses, loadable), Unknown)
			verdict = max(verdict, here)
			for _, a := range accesses {
				if here == Illegal && a.site != 0 {
					suspects = append(suspects, siteOf(a.site).String())
				}
			}
		}
	}
	return verdict, suspects
}

// judge decides a range that each of the accesses covers completely.
func (p *objectHistory) judge(start, end int, accesses []*access, observations []observation) Verdict {
	s := search{observations: observations}
	for _, a := range accesses {
		next := step{access: a}
		next.earliest = sort.Search(len(observations), func(i int) bool { return !p.history.happensBefore(observations[i].at, a.begin) })
		next.due = sort.Search(len(observations), func(i int) bool { return p.history.happensBefore(a.end, observations[i].at) })
		for i, other := range accesses {
			if p.history.happensBefore(other.end, a.begin) {
				next.needs = append(next.needs, i)
			}
		}
		s.steps = append(s.steps, next)
	}
	verdict := s.run(p.initial, start, end)
	if verdict == Legal || slices.ContainsFunc(accesses, func(a *access) bool { return a.atomic }) {
		return verdict
	}
	verdict = Legal
	for at := start; at < end && verdict != Illegal; at++ {
		verdict = max(verdict, s.run(p.initial, at, at+1))
	}
	return verdict
}

// step is an access with its place in happens-before.
type step struct {
	*access
	needs         []int // the steps that come before it
	earliest, due int   // how many observations precede it, and the index of the first that follows it
}

// search tries the orders of the steps on one range, depth first.
type search struct {
	steps        []step
	observations []observation
	start, end   int
	done         []byte // 1 for each step that has taken effect
	visited      map[state]bool
}

type state struct {
	done, value string
	observed    int
}

const mostStates = 20_000

func (s *search) run(initial []byte, start, end int) Verdict {
	s.start = start
	s.end = end
	s.done = make([]byte, len(s.steps))
	s.visited = map[state]bool{}
	switch {
	case s.explains(initial[guard+start:guard+end], 0):
		return Legal
	case len(s.visited) >= mostStates:
		return Unknown
	}
	return Illegal
}

// explains reports whether the remaining steps can explain the remaining observations, starting from a value.
func (s *search) explains(value []byte, observed int) bool {
	// An observation changes nothing, so it is never better to put it off.
	limit := len(s.observations)
	for i, step := range s.steps {
		if s.done[i] == 0 {
			limit = min(limit, step.due)
		}
	}
	for observed < limit && bytes.Equal(value, s.observations[observed].bytes[guard+s.start:guard+s.end]) {
		observed++
	}
	if !slices.Contains(s.done, 0) {
		return observed == len(s.observations)
	}
	here := state{string(s.done), string(value), observed}
	if s.visited[here] || len(s.visited) >= mostStates {
		return false
	}
	s.visited[here] = true
	for i, step := range s.steps {
		if s.done[i] == 1 || step.earliest > observed || slices.ContainsFunc(step.needs, func(other int) bool { return s.done[other] == 0 }) {
			continue
		}
		at := s.start - step.offset
		if step.fetched != nil && !bytes.Equal(value, step.fetched[at:at+len(value)]) {
			continue
		}
		s.done[i] = 1
		if s.explains(step.apply(value, at), observed) {
			return true
		}
		s.done[i] = 0
	}
	return false
}
