package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

func (a *Access) setLayout(layout op.Segment) { a.Layout, a.Bounds = layout, layout.Bounds() }

// place works out which of the target's bytes an access touches, from the memory that has been exposed so far. It
// returns the access's window, or nil if the window or the datatype is not known.
func (t *Target) place(a *Access) *window {
	w := t.windows[a.Window.Scope]
	if w == nil || w.Window == nil || a.Target.Type == nil {
		return nil
	}
	layout := a.Target
	layout.Address *= w.Unit
	if !w.Dynamic && len(w.regions) > 0 {
		layout.Address += w.regions[0].Start
	}
	a.setLayout(layout)
	a.Region = nil
	if a.Bounds.Size() == 0 {
		a.located = true
		return w
	}
	hasValidDisplacement := a.Target.Address >= 0 || w.Dynamic
	for _, region := range slices.Backward(w.regions) {
		if hasValidDisplacement && a.mayReach(region) && region.Contains(a.Bounds) {
			// A dynamic window may yet get other memory at these addresses.
			a.Region, a.located = region, !w.Dynamic
			break
		}
	}
	return w
}

// firstExposure returns the earliest position at which memory that the access may have reached was attached. Several
// regions may have had those addresses in turn, and the origin may know too little to tell them apart.
func (t *Target) firstExposure(a *Access) op.Position {
	w := t.windows[a.Window.Scope]
	if w == nil || a.Is(op.OwnBuffer) {
		return a.Region.AttachedAt
	}
	earliest := a.Region.AttachedAt
	for _, region := range w.regions {
		if a.mayReach(region) && region.Contains(a.Bounds) {
			earliest = min(earliest, region.AttachedAt)
		}
	}
	return earliest
}

func (a *Access) mayReach(region *shadow.Region) bool {
	return region.DetachedAt > a.From && region.AttachedAt <= a.Until
}

// locate places an access that is about to be judged, and reports it if it is not in exposed memory by now.
func (t *Target) locate(a *Access) {
	w := t.place(a)
	a.located = true
	switch {
	case a.Region != nil || w != nil && a.Bounds.Size() == 0:
		return
	case a.Semantics.Nested && a.Target.Type != nil:
		a.Note(op.LibrarysOwn)
		return
	case w == nil:
		a.Note(op.UnknownType)
	case w.Dynamic && w.holdsBothEnds(a):
		a.Note(op.TooManyPieces)
	case w.Dynamic || len(w.regions) == 0:
		t.Rules.Outside(t, a, op.Span{})
	default:
		t.Rules.Outside(t, a, w.regions[0].Span)
	}
	if a.Is(op.Writes) {
		t.markUntracedWrites(a.From, a.Until)
	}
}

// holdsBothEnds reports whether an access's first and last bytes are both attached, perhaps in different regions.
func (w *window) holdsBothEnds(a *Access) bool {
	holds := func(address int64) bool {
		return slices.ContainsFunc(w.regions, func(r *shadow.Region) bool { return a.mayReach(r) && r.Start <= address && address < r.End })
	}
	return holds(a.Bounds.Start) && holds(a.Bounds.End-1)
}
