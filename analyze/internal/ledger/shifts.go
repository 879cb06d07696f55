package ledger

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A library that misplaces a window by a few bytes corrupts every access to it, and most of those mismatches have no
// explanation of their own: an accumulate adds to the neighbouring element, a get reads zeros, a put overwrites the
// next put. So once one finding proves that a window is shifted, the others on that window are merged into it.

// MaxShift is the furthest, in bytes, that misplaced data is searched for.
const MaxShift = 4096

// plausibleShift returns the shift to put in the finding's Key. It is 0 for a distance that cannot be the shift of a
// whole window, or else the repeats of a lost displacement would each get a key of their own.
func (f *Finding) plausibleShift() int64 {
	if f.IsShift || max(f.TargetShift, -f.TargetShift) <= MaxShift {
		return f.TargetShift
	}
	return 0
}

func (f *Finding) provesShift() bool {
	return f.Window != nil && f.IsShift && f.Cause == Library && f.TargetShift != 0
}

// ProvenShift returns the shift of a window whose mismatches Conclude has merged into the finding, or 0.
func (f *Finding) ProvenShift() int64 {
	if f.BySite == nil {
		return 0
	}
	return f.TargetShift
}

// mayBeCausedBy reports whether a shift of the window's addresses can have caused the finding.
func (f *Finding) mayBeCausedBy(shift int64) bool {
	return shift != 0 && f.Cause != Program && (f.Rule != OffsetLoss || f.TargetShift == shift)
}

// foldShifts merges into the first proof of each shift all findings that the shift explains in the same layer. The
// findings must be in order of time.
func foldShifts(findings []*Finding) (folded []*Finding) {
	type fault struct {
		layer schema.Layer
		shift int64
	}
	shifts, proofs := map[op.Scope]int64{}, map[fault]*Finding{}
	for _, f := range findings {
		if !f.provesShift() || shifts[f.Window.Scope] != 0 {
			continue
		}
		shifts[f.Window.Scope] = f.TargetShift
		if key := (fault{f.Call.Operation.Layer, f.TargetShift}); proofs[key] == nil {
			proofs[key], f.BySite = f, []SiteCount{{SiteOf(f.Call), f.Count}}
		}
	}
	var others []*Finding
	for _, f := range findings {
		var proof *Finding
		if f.Window != nil && f.mayBeCausedBy(shifts[f.Window.Scope]) {
			proof = proofs[fault{f.Call.Operation.Layer, shifts[f.Window.Scope]}]
		}
		if proof == nil || proof == f {
			others = append(others, f)
		} else {
			proof.absorb(f)
		}
	}
	// A program that makes many windows has some with too few accesses for a proof of their own.
	proven := slices.DeleteFunc(slices.Clone(others), func(f *Finding) bool { return f.BySite == nil })
	for _, f := range others {
		at := slices.IndexFunc(proven, f.isUnclearRepeatOf)
		if at >= 0 {
			proven[at].absorb(f)
		} else {
			folded = append(folded, f)
		}
	}
	return folded
}

// isUnclearRepeatOf reports whether a finding proves nothing itself, but fits a shift that its call site has shown on
// another window.
func (f *Finding) isUnclearRepeatOf(proof *Finding) bool {
	isItsSite := func(its SiteCount) bool { return its.CallSite == SiteOf(f.Call) }
	// Seen from the right place, data that was written n bytes too low looks like data that was read n bytes too high.
	isSameShift := f.Rule == OffsetLoss && f.Cause == Unclear && (f.TargetShift == proof.TargetShift || f.ReadAt == -proof.TargetShift)
	return (f.isExcusedMismatch() || isSameShift) && f.Window != nil && slices.ContainsFunc(proof.BySite, isItsSite)
}

// absorb counts a finding, which may be of another call site, as repeats of this one.
func (f *Finding) absorb(other *Finding) {
	f.addRepeat(other)
	site := SiteOf(other.Call)
	if at := slices.IndexFunc(f.BySite, func(its SiteCount) bool { return its.CallSite == site }); at >= 0 {
		f.BySite[at].Count += other.Count
	} else {
		f.BySite = append(f.BySite, SiteCount{site, other.Count})
	}
}
