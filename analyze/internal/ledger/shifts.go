package ledger

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A library that misplaces a window by a few bytes spoils every access to it, and most of those mismatches fit no
// hypothesis: an accumulate adds to its neighbour, a get finds zeros, a put overwrites the next. So the findings on a
// window whose shift has been proven become one.

// MaxShift is the furthest, in bytes, that misplaced data is searched for.
const MaxShift = 4096

// plausibleShift leaves out a distance that no whole window has, or each lost displacement would be kept apart.
func (f *Finding) plausibleShift() int64 {
	if f.IsShift || max(f.TargetShift, -f.TargetShift) <= MaxShift {
		return f.TargetShift
	}
	return 0
}

func (f *Finding) provesShift() bool {
	return f.Window != nil && f.IsShift && f.Cause == Library && f.TargetShift != 0
}

// mayComeOf reports whether a shift of the window's addresses can have caused the finding.
func (f *Finding) mayComeOf(shift int64) bool {
	return shift != 0 && f.Cause != Program && (f.Rule != OffsetLoss || f.TargetShift == shift)
}

// foldShifts takes findings in order. The first proof of a shift stands for all that the shift explains in its layer.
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
		if f.Window != nil && f.mayComeOf(shifts[f.Window.Scope]) {
			proof = proofs[fault{f.Call.Operation.Layer, shifts[f.Window.Scope]}]
		}
		if proof == nil || proof == f {
			others = append(others, f)
		} else {
			proof.takeIn(f)
		}
	}
	// A program that makes many windows has some with too few accesses for a proof of their own.
	proven := slices.DeleteFunc(slices.Clone(others), func(f *Finding) bool { return f.BySite == nil })
	for _, f := range others {
		at := slices.IndexFunc(proven, f.isUnclearRepeatOf)
		if at >= 0 {
			proven[at].takeIn(f)
		} else {
			folded = append(folded, f)
		}
	}
	return folded
}

// isUnclearRepeatOf reports whether it proves nothing itself, but fits a shift that has spoiled its call site elsewhere.
func (f *Finding) isUnclearRepeatOf(proof *Finding) bool {
	isItsSite := func(its SiteCount) bool { return its.CallSite == SiteOf(f.Call) }
	// At the right place, data that landed early looks like data that was read late.
	isSameShift := f.Rule == OffsetLoss && f.Cause == Unclear && (f.TargetShift == proof.TargetShift || f.ReadAt == -proof.TargetShift)
	return (f.isExcusedMismatch() || isSameShift) && f.Window != nil && slices.ContainsFunc(proof.BySite, isItsSite)
}

func (f *Finding) takeIn(other *Finding) {
	f.countIn(other)
	site := SiteOf(other.Call)
	if at := slices.IndexFunc(f.BySite, func(its SiteCount) bool { return its.CallSite == site }); at >= 0 {
		f.BySite[at].Count += other.Count
	} else {
		f.BySite = append(f.BySite, SiteCount{site, other.Count})
	}
}
