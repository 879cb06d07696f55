package analyze

import (
	"fmt"
	"math"

	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// passedCalls counts the operations of one call, with the same traits, that were checked and were right.
type passedCalls struct {
	Call string
	model.Traits
	Count int64
}

// trait is something that every repeat of a finding had.
type trait struct {
	text string // follows "every one was"
	has  func(model.Traits) bool
}

func (f *foldable) traits() []trait {
	common := f.Traits
	traits := []trait{{fmt.Sprintf("of %d bytes or more", common.Size), func(t model.Traits) bool { return t.Size >= common.Size }}}
	if common.Window != model.NoWindow && f.Window != "" {
		traits = append(traits, trait{"on " + f.Window, func(t model.Traits) bool { return t.Window == common.Window }})
	}
	if hosts := common.Hosts; hosts != [2]string{} {
		text := fmt.Sprintf("between %s and %s", hosts[0], hosts[1])
		if hosts[0] == hosts[1] {
			text = "within " + hosts[0]
		}
		traits = append(traits, trait{text, func(t model.Traits) bool { return t.Hosts == hosts }})
	}
	if name, isCommon := calls.MemoryNames[common.Memory]; isCommon {
		traits = append(traits, trait{"in " + name + " memory", func(t model.Traits) bool { return t.Memory == common.Memory }})
	}
	return traits
}

// A trait is named if faults that struck at random would all have it with no more than this probability.
const significance = 0.01

// nameCommonTraits says what sets a finding's operations apart from those of the same call that passed.
func (f *foldable) nameCommonTraits(passed []passedCalls) {
	if !f.IsError() || f.Cause == model.Program || f.Rule == model.LibraryError {
		return
	}
	for _, trait := range f.traits() {
		var total, alike int64
		for _, group := range passed {
			if group.Call != f.Call {
				continue
			}
			total += group.Count
			if trait.has(group.Traits) {
				alike += group.Count
			}
		}
		share := float64(alike+f.Count) / float64(total+f.Count)
		if 2*alike < total && math.Pow(share, float64(f.Count)) <= significance {
			f.Common = append(f.Common, fmt.Sprintf("every one was %s; of the %d %s that passed, %d were", trait.text, total, f.Call, alike))
		}
	}
}

// windowOf names a finding's window by the call that made it, or returns "".
func windowOf(found *model.Finding) string {
	if found.Window == nil || found.Window.MadeBy.Operation == nil {
		return ""
	}
	return fmt.Sprintf("the memory that %s exposed at %s", found.Window.MadeBy.Operation.Name, found.Window.MadeBy.Place())
}
