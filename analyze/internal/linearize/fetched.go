package linearize

import "container/heap"

// Each step of Check takes time proportional to the number of chains, so it is too slow for the threads of a GPU
// kernel.
const mostChainsToSearch = 64

// Flow counts the operations that changed a location to one value, and lists those that changed it from that value.
type Flow struct {
	Arrivals   int
	Departures []int
}

// Excess is how many more times the value was left than reached. In a legal history it is at most 1 for the initial
// value, and 0 for all others.
func (f *Flow) Excess() int { return max(len(f.Departures)-f.Arrivals, 0) }

// Flows returns the flow through each value, of a history in which every operation fetches.
func (h *History) Flows() map[uint64]*Flow {
	flows := map[uint64]*Flow{}
	at := func(value uint64) *Flow {
		if flows[value] == nil {
			flows[value] = &Flow{}
		}
		return flows[value]
	}
	for i, op := range h.Ops {
		from := at(op.Old)
		if left := h.Apply(i, op.Old); left != op.Old {
			from.Departures = append(from.Departures, i)
			at(left).Arrivals++
		}
	}
	return flows
}

// CheckFetched is Check for any number of chains. Every operation must fetch, and Before, Initial and Final must be
// unset. Each operation is then an edge from the value it found to the value it left, and a legal order is an Eulerian
// path that respects the chains.
//
//  1. If the flows require more than one starting value, the history is illegal.
//  2. Two greedy walks look for a path. They usually find one if the operations are listed roughly in order.
//  3. If both fail, Check decides, unless there are too many chains.
func CheckFetched(h *History) Verdict {
	if len(h.Ops) == 0 {
		return Legal
	}
	// A history that ends where it began could begin anywhere, but most likely did with its first change.
	first := 0
	for first < len(h.Ops)-1 && h.Apply(first, h.Ops[first].Old) == h.Ops[first].Old {
		first++
	}
	flows, initial, starts := h.Flows(), h.Ops[first].Old, 0
	for value, flow := range flows {
		if flow.Excess() > 0 || flow.Arrivals+len(flow.Departures) == 0 {
			initial, starts = value, starts+max(flow.Excess(), 1)
		}
	}
	if starts > 1 {
		return Illegal
	}
	chains := h.chains()
	switch {
	case h.walksGreedily(chains, initial, nil), h.walksGreedily(chains, initial, h.lastExits(flows, initial)):
		return Legal
	case len(chains) > mostChainsToSearch:
		return Undecided
	}
	return Check(h).Verdict
}

// walksGreedily reports whether always taking the first listed operation that fits the value gets through all
// operations. Those that change nothing go first, and the deferred ones last.
func (h *History) walksGreedily(chains [][]int, value uint64, deferred map[int]bool) bool {
	waiting, progress, count := map[uint64]*queue{}, make([]int, len(chains)), len(h.Ops)
	enqueueNext := func(chain int) {
		if progress[chain] == len(chains[chain]) {
			return
		}
		i := chains[chain][progress[chain]]
		progress[chain]++
		old, priority := h.Ops[i].Old, count+i
		if h.Apply(i, old) == old {
			priority -= count
		} else if deferred[i] {
			priority += count
		}
		if waiting[old] == nil {
			waiting[old] = &queue{}
		}
		heap.Push(waiting[old], priority)
	}
	for chain := range chains {
		enqueueNext(chain)
	}
	for range count {
		ready := waiting[value]
		if ready == nil || ready.Len() == 0 {
			return false
		}
		i := heap.Pop(ready).(int) % count
		value = h.Apply(i, value)
		enqueueNext(h.Ops[i].Chain)
	}
	return true
}

// lastExits picks, for each value, a late operation that leads towards the final value. A walk that defers these does
// not leave a value for good while another operation still has to start from it.
func (h *History) lastExits(flows map[uint64]*Flow, final uint64) map[int]bool {
	for value, flow := range flows {
		if flow.Arrivals > len(flow.Departures) {
			final = value
		}
	}
	exits, leadsOn, into := map[int]bool{}, map[uint64]bool{final: true}, map[uint64][]int{}
	for i := len(h.Ops) - 1; i >= 0; i-- {
		left := h.Apply(i, h.Ops[i].Old)
		into[left] = append(into[left], i)
	}
	for frontier := []uint64{final}; len(frontier) > 0; frontier = frontier[1:] {
		for _, i := range into[frontier[0]] {
			if old := h.Ops[i].Old; !leadsOn[old] {
				leadsOn[old], exits[i], frontier = true, true, append(frontier, old)
			}
		}
	}
	return exits
}

// queue is a min-heap of priorities.
type queue []int

func (q queue) Len() int           { return len(q) }
func (q queue) Less(a, b int) bool { return q[a] < q[b] }
func (q queue) Swap(a, b int)      { q[a], q[b] = q[b], q[a] }
func (q *queue) Push(number any)   { *q = append(*q, number.(int)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
