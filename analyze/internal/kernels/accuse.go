package kernels

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/atomics"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A plain store can explain any history, and stores are not logged. So a history with no legal order is
// reported only in shapes that the stores of a correct program (resets, unlocks, pops) do not make.

// fork is two atomics that were under way together, found the same value and both changed it.
type fork struct{ first, second *atomic }

func (f fork) crossesProcessors() bool { return f.first.device != f.second.device }

// rank puts first the forks that say most: those of a host thread and a kernel, and then those of two devices.
func (f fork) rank() int {
	switch {
	case f.first.device == nil || f.second.device == nil:
		return 0
	case f.crossesProcessors():
		return 1
	}
	return 2
}

func (f fork) better(other fork) bool {
	return other.first == nil || f.rank() < other.rank() || f.rank() == other.rank() && f.second.Seq < other.second.Seq
}

// accuse returns the finding for a history that has no legal order, or nil. If it is not whole, changes may be missing.
func (h *history) accuse(flows map[uint64]*atomics.Flow, whole bool) *model.Finding {
	if h.sharesBytes() {
		return nil
	}
	if len(flows) > 1 && !slices.ContainsFunc(h.atomics, func(a atomic) bool { return a.found != h.atomics[0].found }) {
		return h.accuseOfNoEffect(flows[h.atomics[0].found].Departures)
	}
	var best fork
	var forks, lost int64
	oneWay := h.movesOneWay()
	for _, flow := range flows {
		// A value that no atomic left is what a reset stores. One that can come back may have.
		if flow.Excess() == 0 || flow.Arrivals == 0 {
			continue
		}
		lost += int64(flow.Excess())
		if !oneWay && (flow.Arrivals > 1 || !whole) {
			continue
		}
		if found := h.forkAmong(flow.Departures, oneWay); found.first != nil {
			if forks++; found.better(best) {
				best = found
			}
		}
	}
	if forks == 0 {
		return nil
	}
	finding := h.finding(best, "lost", "lost an update",
		fmt.Sprintf("both found %s %s and both changed it, so they were not atomic", best.first.format(best.first.found), h.where()))
	finding.Count = lost
	if finding.Cause == model.Library && (!best.crossesProcessors() || !oneWay && forks == 1 || !whole) {
		finding.Cause = model.Unclear
		finding.Explanation += "; a plain store that raced with them would explain it too"
	}
	return finding
}

// accuseOfNoEffect is for a word that never changed. A lock that is released by a store looks the same, but not with
// so many takers at once and none of them turned away.
func (h *history) accuseOfNoEffect(changes []int) *model.Finding {
	const crowd = 8
	for start := 0; start+crowd <= len(changes); start++ {
		first, last := &h.atomics[changes[start]], &h.atomics[changes[start+crowd-1]]
		apart := func(i int) bool {
			return h.atomics[i].device == nil || h.atomics[i].device != first.device || !h.atomics[i].overlaps(first)
		}
		if slices.ContainsFunc(changes[start:start+crowd], apart) {
			continue
		}
		finding := h.finding(fork{first, last}, "ignored", "had no effect",
			fmt.Sprintf("all %d atomics found %s %s, though %d of them changed it", len(h.atomics), first.format(first.found), h.where(), len(changes)))
		finding.Count = int64(len(changes) - 1)
		if lacks := h.lacksSupport(first.device); lacks != "" && finding.Cause == model.Library {
			finding.Cause, finding.Explanation = model.Program, finding.Explanation+"; "+lacks
		}
		return finding
	}
	return nil
}

// sharesBytes reports whether atomics of another size touch the word, which to this history are stores.
func (h *history) sharesBytes() bool {
	for size := int64(1); size <= 8; size *= 2 {
		for offset := h.word.offset - size + 1; offset < h.word.offset+h.word.size; offset++ {
			if other := (word{offset, size}); other != h.word && h.words[other] != nil {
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
		if a := &h.atomics[i]; a.left != a.found {
			if !a.counts() {
				return false
			}
			rises, falls = rises || a.less(a.found, a.left), falls || a.less(a.left, a.found)
		}
	}
	return rises != falls
}

// forkAmong looks among atomics that changed the same value. The host's atomics are trusted among themselves, and
// two that set the same bits may be takers of a lock.
func (h *history) forkAmong(changes []int, oneWay bool) (best fork) {
	const reach = 16
	for at, i := range changes {
		for _, earlier := range changes[max(at-reach, 0):at] {
			f := fork{&h.atomics[earlier], &h.atomics[i]}
			likeALock := !oneWay && f.first.left == f.second.left && (!f.first.counts() || !f.second.counts())
			onHost := f.first.device == nil && f.second.device == nil
			if !likeALock && !onHost && f.first.thread != f.second.thread && f.first.overlaps(f.second) && f.better(best) {
				best = f
			}
		}
	}
	return best
}

func (h *history) where() string {
	kind := "pinned"
	if h.managed {
		kind = "managed"
	}
	return fmt.Sprintf("at byte %d of %d bytes of %s memory", h.word.offset, h.size, kind)
}

// finding names the kernel's atomic, and blames the program if nothing promised that the two were atomic.
func (h *history) finding(f fork, kind, message, explanation string) *model.Finding {
	named := f.second
	if named.device == nil {
		named = f.first
	}
	finding := &model.Finding{Rule: model.Atomicity, Cause: model.Library, Call: named.Call, Kind: kind, Message: message,
		Explanation: explanation, Lines: []model.Line{f.first.line(), f.second.line()}}
	if excuse := h.unpromised(f); excuse != "" {
		finding.Cause, finding.Explanation = model.Program, explanation+"; "+excuse
	}
	return finding
}

// unpromised says why the two atomics need not be atomic with each other, or returns "".
func (h *history) unpromised(f fork) string {
	pair := []*atomic{f.first, f.second}
	for _, a := range pair {
		if lacks := h.lacksSupport(a.device); lacks != "" && f.crossesProcessors() {
			return lacks
		}
	}
	sameBlock := !f.crossesProcessors() && f.first.launch == f.second.launch && f.first.block == f.second.block
	for _, a := range pair {
		if scope := a.Operation.Scope(); scope == schema.ScopeBlock && !sameBlock || scope == schema.ScopeDevice && f.crossesProcessors() {
			return fmt.Sprintf("%s is atomic only within its %s", a.Operation.Name, scope)
		}
	}
	if h.incoherent && f.crossesProcessors() {
		return "the memory was allocated as not coherent"
	}
	return ""
}

func (h *history) lacksSupport(d *device) string {
	switch {
	case d == nil:
	case !h.managed && !d.atomicWhenPinned:
		return "this device does not support host-native atomics, so it promises none on pinned memory that others use too"
	case h.managed && !d.atomicWhenManaged:
		return "this device does not support host-native atomics or concurrent access to managed memory"
	}
	return ""
}
