package linearize

import "container/heap"

// Check's steps cost as much as there are chains, so it cannot follow the threads of a kernel.
const mostChainsToSearch = 64

// Flow counts the operations that changed a location to a value, and lists those that changed it from it.
type Flow struct {
	Arrivals   int
	Departures []int
}

// Excess is how often the value was left without having been reached. In a legal history only the
// initial value has any, and that has one.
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

// CheckFetched is Check for any number of chains, where every operation fetches, only chains order
// and neither end is known. It is most often decided if the operations are listed roughly in order.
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
	case h.walks(chains, initial, nil), h.walks(chains, initial, h.lastExits(flows, initial)):
		return Legal
	case len(chains) > mostChainsToSearch:
		return Undecided
	}
	return Check(h).Verdict
}

// walks reports whether always taking the first listed operation that fits gets through them all.
// Reads go before changes, and an operation that is saved goes last.
func (h *History) walks(chains [][]int, value uint64, saved map[int]bool) bool {
	waiting, progress, count := map[uint64]*queue{}, make([]int, len(chains)), len(h.Ops)
	offer := func(chain int) {
		if progress[chain] == len(chains[chain]) {
			return
		}
		i := chains[chain][progress[chain]]
		progress[chain]++
		old, priority := h.Ops[i].Old, count+i
		if h.Apply(i, old) == old {
			priority -= count
		} else if saved[i] {
			priority += count
		}
		if waiting[old] == nil {
			waiting[old] = &queue{}
		}
		heap.Push(waiting[old], priority)
	}
	for chain := range chains {
		offer(chain)
	}
	for range count {
		ready := waiting[value]
		if ready == nil || ready.Len() == 0 {
			return false
		}
		i := heap.Pop(ready).(int) % count
		value = h.Apply(i, value)
		offer(h.Ops[i].Chain)
	}
	return true
}

// lastExits picks for each value a late operation that leads on towards the final value. A walk
// that saves these cannot leave a value for good while something else still has to start from it.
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

// queue gives the least number first.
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
