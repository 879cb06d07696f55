package analyze

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Coverage counts the operations that move data.
type Coverage struct {
	Operations int64 `json:"operations"`
	Checked    int64 `json:"checked"`
	Sampled    int64 `json:"sampled"` // the part of Checked that was checked only at some positions
	// Bounded is the part of Checked that passed within a bound on rounding error. Even the loosest of those bounds
	// detects an element that is wrong by Sharpness times a typical operand.
	Bounded   int64   `json:"bounded"`
	Sharpness float64 `json:"sharpness,omitempty"`
	// Checksummed is the part of Checked of which some words were compared only by their checksums.
	Checksummed int64            `json:"checksummed"`
	Unchecked   map[string]int64 `json:"unchecked"` // by reason
	// UncheckedCalls has the same operations by reason, call and site, the largest count first.
	UncheckedCalls []UncheckedCalls `json:"unchecked_calls"`
}

// UncheckedCalls counts the operations of one call site that went unchecked for one reason.
type UncheckedCalls struct {
	Reason string `json:"reason"`
	Kind   string `json:"kind"`
	// Call and Site are empty where the trace no longer tells them.
	Call   string `json:"call"`
	Site   string `json:"site"`
	Count  int64  `json:"count"`
	Remedy string `json:"remedy,omitempty"` // what would get them checked
}

// The kinds of unchecked operation.
const (
	KindUnexamined = "unexamined" // its bytes were never compared
	KindExcused    = "excused"    // they differed, but the library may be right
	KindExcluded   = "excluded"   // it does not count against the share that must be checked
)

func coverageOf(counts *ledger.Ledger, job *op.Job) Coverage {
	coverage := Coverage{Operations: counts.Operations, Checked: counts.Checked + counts.Sampled, Sampled: counts.Sampled,
		Bounded: counts.Bounded, Checksummed: counts.Checksummed}
	if counts.Bounded > 0 {
		coverage.Sharpness = counts.LoosestBound.Sharpness()
	}
	var rows []UncheckedCalls
	for key, count := range counts.Unchecked {
		row := uncheckedCalls(key.Verdict, job.Processes[0].Process, count)
		if key.Operation != nil {
			row.Call, row.Site = key.Operation.Name, key.Process.SiteOf(key.Site).String()
		}
		rows = append(rows, row)
	}
	for _, process := range job.Processes {
		discarded := process.Omissions.Operations
		coverage.Operations, rows = coverage.Operations+discarded, append(rows, uncheckedCalls(op.Discarded, process.Process, discarded))
	}
	coverage.setUnchecked(rows)
	return coverage
}

func uncheckedCalls(verdict op.Verdict, process *schema.Process, count int64) UncheckedCalls {
	row := UncheckedCalls{Reason: verdict.String(), Kind: KindUnexamined, Count: count, Remedy: verdict.Remedy()}
	if verdict.IsExcluded(process) {
		row.Kind = KindExcluded
	} else if verdict.IsExcusedMismatch() {
		row.Kind = KindExcused
	}
	return row
}

// setUnchecked adds up equal rows, and sets both Unchecked and UncheckedCalls from them.
func (c *Coverage) setUnchecked(rows []UncheckedCalls) {
	counts := map[UncheckedCalls]int64{}
	for _, row := range rows {
		count := row.Count
		row.Count = 0
		counts[row] += count
	}
	c.Unchecked, c.UncheckedCalls = map[string]int64{}, []UncheckedCalls{}
	for row, count := range counts {
		if count > 0 {
			row.Count = count
			c.Unchecked[row.Reason] += count
			c.UncheckedCalls = append(c.UncheckedCalls, row)
		}
	}
	slices.SortFunc(c.UncheckedCalls, func(a, b UncheckedCalls) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Site, b.Site),
			cmp.Compare(a.Call, b.Call), cmp.Compare(a.Kind, b.Kind))
	})
}

// Add adds the counts of another job, or of another part of the same one.
func (c *Coverage) Add(other Coverage) {
	c.Operations += other.Operations
	c.Checked += other.Checked
	c.Sampled += other.Sampled
	c.Bounded += other.Bounded
	c.Checksummed += other.Checksummed
	c.Sharpness = max(c.Sharpness, other.Sharpness)
	c.setUnchecked(slices.Concat(c.UncheckedCalls, other.UncheckedCalls))
}

// inexact returns a line for each way in which checked operations were checked less than exactly.
func (c Coverage) inexact() (lines []string) {
	if c.Bounded > 0 {
		lines = append(lines, fmt.Sprintf("%d within a bound on rounding, which shows an error of %.0e times a typical operand", c.Bounded, c.Sharpness))
	}
	if c.Checksummed > 0 {
		lines = append(lines, fmt.Sprintf("%d partly by checksums, which show any flipped bit and 15 of 16 wrong words", c.Checksummed))
	}
	if c.Sampled > 0 {
		lines = append(lines, fmt.Sprintf("%d only by samples, which do not count towards a pass", c.Sampled))
	}
	return lines
}

// required returns how many operations count towards the share that must be checked.
func (c Coverage) required() int64 {
	required := c.Operations
	for _, row := range c.UncheckedCalls {
		if row.Kind == KindExcluded {
			required -= row.Count
		}
	}
	return required
}

// byReason groups UncheckedCalls, the commonest reason first.
func (c Coverage) byReason() (groups [][]UncheckedCalls) {
	reasons := slices.SortedFunc(maps.Keys(c.Unchecked), func(a, b string) int {
		return cmp.Or(cmp.Compare(c.Unchecked[b], c.Unchecked[a]), cmp.Compare(a, b))
	})
	for _, reason := range reasons {
		groups = append(groups, slices.DeleteFunc(slices.Clone(c.UncheckedCalls), func(row UncheckedCalls) bool { return row.Reason != reason }))
	}
	return slices.DeleteFunc(groups, func(group []UncheckedCalls) bool { return len(group) == 0 })
}

// note returns a few words on what the row's Kind means, or "" for KindUnexamined.
func (u UncheckedCalls) note() string {
	switch u.Kind {
	case KindExcused:
		return " (a mismatch, excused)"
	case KindExcluded:
		return " (left out of the share)"
	}
	return ""
}
