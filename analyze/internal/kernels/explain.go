package kernels

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A plain store can explain any history, and stores are not logged. So a history with no legal order is reported only
// if it has a pattern that the stores of a correct program (resets, unlocks, pops) do not produce.

// lostUpdate is two concurrent atomics that found the same value and both changed it.
type lostUpdate struct{ first, second *op.KernelAtomic }

func (f lostUpdate) crossesProcessors() bool { return f.first.Device != f.second.Device }

// priority is lowest for the most convincing pairs: first a host thread with a kernel, and then two devices.
func (f lostUpdate) priority() int {
	switch {
	case f.first.OnHost() || f.second.OnHost():
		return 0
	case f.crossesProcessors():
		return 1
	}
	return 2
}

func (f lostUpdate) better(other lostUpdate) bool {
	return other.first == nil || f.priority() < other.priority() || f.priority() == other.priority() && f.second.Seq < other.second.Seq
}

// explain returns the finding for a history that has no legal order, or nil. whole is false if the log may have dropped
// changes of the word.
func (h *history) explain(flows map[uint64]*linearize.Flow, whole bool) *ledger.Finding {
	if h.sharesBytes() {
		return nil
	}
	if len(flows) > 1 && !slices.ContainsFunc(h.atomics, func(a op.KernelAtomic) bool { return a.Found != h.atomics[0].Found }) {
		return h.explainNoEffect(flows[h.atomics[0].Found].Departures)
	}
	var best lostUpdate
	var pairs, lost int64
	oneWay := h.movesOneWay()
	for _, flow := range flows {
		// A value that no atomic produced is the initial one, or was stored by a reset.
		if flow.Excess() == 0 || flow.Arrivals == 0 {
			continue
		}
		lost += int64(flow.Excess())
		// Unless the word moves one way, a value that was reached more than once, or by a dropped atomic, proves
		// nothing.
		if !oneWay && (flow.Arrivals > 1 || !whole) {
			continue
		}
		if found := h.lostUpdateAmong(flow.Departures, oneWay); found.first != nil {
			pairs++
			if found.better(best) {
				best = found
			}
		}
	}
	if pairs == 0 {
		return nil
	}
	finding := h.finding(best, "lost", "lost an update",
		fmt.Sprintf("both found %s %s and both changed it, so they were not atomic", best.first.Format(best.first.Found), h.where()))
	finding.Count = lost
	storeCouldExplain := !best.crossesProcessors() || !oneWay && pairs == 1 || !whole
	if finding.Cause == ledger.Library && storeCouldExplain {
		finding.Cause = ledger.Unclear
		finding.Explanation += "; a plain store that raced with them would explain it too"
	}
	return finding
}

// explainNoEffect handles a word in which every atomic found the same value, although some changed it. A lock that is
// released by a plain store looks the same, but not with minConcurrent takers at once that all succeed.
func (h *history) explainNoEffect(changes []int) *ledger.Finding {
	const minConcurrent = 8
	for start := 0; start+minConcurrent <= len(changes); start++ {
		first, last := &h.atomics[changes[start]], &h.atomics[changes[start+minConcurrent-1]]
		apart := func(i int) bool {
			return h.atomics[i].OnHost() || h.atomics[i].Device != first.Device || !h.atomics[i].Overlaps(first)
		}
		if slices.ContainsFunc(changes[start:start+minConcurrent], apart) {
			continue
		}
		finding := h.finding(lostUpdate{first, last}, "ignored", "had no effect",
			fmt.Sprintf("all %d atomics found %s %s, though %d of them changed it", len(h.atomics), first.Format(first.Found), h.where(), len(changes)))
		finding.Count = int64(len(changes) - 1)
		if lacks := h.lacksSupport(first.Device); lacks != "" && finding.Cause == ledger.Library {
			finding.Cause, finding.Explanation = ledger.Program, finding.Explanation+"; "+lacks
		}
		return finding
	}
	return nil
}

// sharesBytes reports whether atomics with another size or offset overlap the word. To this history, those are like
// plain stores.
func (h *history) sharesBytes() bool {
	for size := int64(1); size <= 8; size *= 2 {
		for offset := h.word.Start - size + 1; offset < h.word.End; offset++ {
			if other := (op.Span{Start: offset, End: offset + size}); other != h.word && h.Words[other] != nil {
				return true
			}
		}
	}
	return false
}

// movesOneWay reports whether the word is a counter that only rises or only falls, so that no value comes back.
func (h *history) movesOneWay() bool {
	rises, falls := false, false
	for i := range h.atomics {
		if a := &h.atomics[i]; a.Left != a.Found {
			if !a.Counts {
				return false
			}
			rises, falls = rises || a.Less(a.Found, a.Left), falls || a.Less(a.Left, a.Found)
		}
	}
	return rises != falls
}

// lostUpdateAmong returns the best pair among atomics that changed the same value. It skips two host atomics, which are
// trusted with each other, and two that set the same bits, which may be successive takers of a lock.
func (h *history) lostUpdateAmong(changes []int, oneWay bool) (best lostUpdate) {
	const lookBack = 16
	for at, i := range changes {
		for _, earlier := range changes[max(at-lookBack, 0):at] {
			f := lostUpdate{&h.atomics[earlier], &h.atomics[i]}
			likeALock := !oneWay && f.first.Left == f.second.Left && (!f.first.Counts || !f.second.Counts)
			onHost := f.first.OnHost() && f.second.OnHost()
			areConcurrent := !onHost && f.first.Thread != f.second.Thread && f.first.Overlaps(f.second)
			if areConcurrent && !likeALock && f.better(best) {
				best = f
			}
		}
	}
	return best
}

func (h *history) where() string {
	kind := "pinned"
	if h.Managed {
		kind = "managed"
	}
	return fmt.Sprintf("at byte %d of %d bytes of %s memory", h.word.Start, h.Size(), kind)
}

// finding reports a pair at the kernel's atomic. It blames the program if nothing guaranteed that the two were atomic
// with each other.
func (h *history) finding(f lostUpdate, kind, message, explanation string) *ledger.Finding {
	named := f.second
	if named.OnHost() {
		named = f.first
	}
	finding := rules.NotAtomicInKernel(named.Call, kind, message, explanation)
	finding.Lines = []op.Line{f.first.Line(h.Describe(f.first)), f.second.Line(h.Describe(f.second))}
	if excuse := h.whyNotAtomic(f); excuse != "" {
		finding.Cause, finding.Explanation = ledger.Program, explanation+"; "+excuse
	}
	return finding
}

// whyNotAtomic says why the two atomics need not be atomic with each other, or returns "".
func (h *history) whyNotAtomic(f lostUpdate) string {
	pair := []*op.KernelAtomic{f.first, f.second}
	for _, a := range pair {
		if lacks := h.lacksSupport(a.Device); lacks != "" && f.crossesProcessors() {
			return lacks
		}
	}
	sameBlock := !f.crossesProcessors() && f.first.Launch == f.second.Launch && f.first.Block == f.second.Block
	for _, a := range pair {
		scope := a.Operation.Scope()
		isOutOfScope := scope == schema.ScopeBlock && !sameBlock || scope == schema.ScopeDevice && f.crossesProcessors()
		if isOutOfScope {
			return fmt.Sprintf("%s is atomic only within its %s", a.Operation.Name, scope)
		}
	}
	if h.Incoherent && f.crossesProcessors() {
		return "the memory was allocated as not coherent"
	}
	return ""
}

// lacksSupport says why a device's atomics on this memory need not be atomic with those of other processors, or returns
// "".
func (h *history) lacksSupport(device int64) string {
	switch d := h.Devices[device]; {
	case device == 0:
	case !h.Managed && !d.AtomicWhenPinned:
		return "this device does not support host-native atomics, so it promises none on pinned memory that others use too"
	case h.Managed && !d.AtomicWhenManaged:
		return "this device does not support host-native atomics or concurrent access to managed memory"
	}
	return ""
}
