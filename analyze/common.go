package analyze

import (
	"fmt"
	"math"

	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
)

// trait is something that every repeat of a finding had.
type trait struct {
	text string // follows "every one was"
	has  func(ledger.Traits) bool
}

// traitsOf lists the traits that all repeats of a finding share.
func traitsOf(f *ledger.Finding) []trait {
	common := f.Traits
	traits := []trait{{fmt.Sprintf("of %d bytes or more", common.Size), func(t ledger.Traits) bool { return t.Size >= common.Size }}}
	if common.Window != ledger.NoWindow && f.Window != nil && f.Window.MadeBy.Operation != nil {
		text := fmt.Sprintf("on the memory that %s exposed at %s", f.Window.MadeBy.Operation.Name, f.Window.MadeBy.Place())
		traits = append(traits, trait{text, func(t ledger.Traits) bool { return t.Window == common.Window }})
	}
	if common.Hosts != ledger.NoHosts {
		hosts := f.Call.Process.Job.Hosts
		text := fmt.Sprintf("between %s and %s", hosts[common.Hosts[0]], hosts[common.Hosts[1]])
		if common.Hosts[0] == common.Hosts[1] {
			text = "within " + hosts[common.Hosts[0]]
		}
		traits = append(traits, trait{text, func(t ledger.Traits) bool { return t.Hosts == common.Hosts }})
	}
	if name, isCommon := calls.MemoryNames[common.Memory]; isCommon {
		traits = append(traits, trait{"in " + name + " memory", func(t ledger.Traits) bool { return t.Memory == common.Memory }})
	}
	return traits
}

// A trait is reported only if faults that struck at random would all have it with no more than this probability.
const significance = 0.01

// commonTraits describes what sets a finding's operations apart from those of the same call that passed. It reports a
// trait that fewer than half of those have, if it is significant.
func commonTraits(f *ledger.Finding, result *engine.Result) (common []string) {
	if f.IsWarning() || f.Cause == ledger.Program || f.Rule == ledger.LibraryError {
		return nil
	}
	for _, trait := range traitsOf(f) {
		var total, alike int64
		for passed, count := range result.Ledger.Passed {
			if passed.Operation != f.Call.Operation {
				continue
			}
			total += *count
			if trait.has(passed.Traits) {
				alike += *count
			}
		}
		share := float64(alike+f.Count) / float64(total+f.Count)
		if 2*alike < total && math.Pow(share, float64(f.Count)) <= significance {
			common = append(common, fmt.Sprintf("every one was %s; of the %d %s that passed, %d were", trait.text, total, f.Call.Operation.Name, alike))
		}
	}
	return common
}
