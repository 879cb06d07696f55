package exposed

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// locate works out which of the owner's bytes an access touches.
func (o *Owner) locate(a *Access) {
	a.located, a.region = true, nil
	part := o.partIn(a.Window)
	if part == nil && a.Window.Discipline == Beneath {
		a.note(model.LibrarysOwn)
		return
	} else if part == nil || a.Target.Type == nil {
		a.note(model.UnknownType)
		o.shares = o.shares || a.is(Writes)
		return
	}
	layout := a.Target
	if layout.Address *= part.unit; !a.Window.Dynamic && len(part.regions) > 0 {
		layout.Address += part.regions[0].start
	}
	a.lay(layout)
	low, high := a.bounds.start, a.bounds.end
	if low == high {
		return
	}
	var touched bool
	if a.region, touched = part.holder(a); a.region != nil {
		return
	}
	if a.Window.Discipline == Beneath {
		a.note(model.LibrarysOwn)
		return
	}
	if a.Window.Dynamic && touched && o.spansRegions(a, part) {
		a.note(model.TooIntricate)
		o.shares = o.shares || a.is(Writes)
		return
	}
	o.reportOutside(a, part, low, high)
}

// holder returns the region that holds all of an access, or nil; and whether any holds some of it.
func (p *windowPart) holder(a *Access) (holder *Region, touched bool) {
	low, high := a.bounds.start, a.bounds.end
	for _, region := range slices.Backward(p.regions) {
		alive := region.died > a.from && region.born <= a.until
		touched = touched || alive && low < region.end() && region.start < high
		if alive && region.start <= low && high <= region.end() && (a.Target.Address >= 0 || a.Window.Dynamic) {
			return region, true
		}
	}
	return nil, touched
}

// guess places a later access to a dynamic window, whose memory may be still to come, since looks may show it.
func (o *Owner) guess(a *Access) {
	if part := o.partIn(a.Window); part != nil && a.Target.Size() > 0 {
		a.lay(a.Target)
		a.region, _ = part.holder(a)
	}
}

// spansRegions reports whether an access to a dynamic window has both its ends in attached memory.
func (o *Owner) spansRegions(a *Access, part *windowPart) bool {
	low, high := a.bounds.start, a.bounds.end
	holds := func(address int64) bool {
		return slices.ContainsFunc(part.regions, func(r *Region) bool { return r.start <= address && address < r.end() })
	}
	return holds(low) && holds(high-1)
}

func (o *Owner) reportOutside(a *Access, part *windowPart, low, high int64) {
	explanation := fmt.Sprintf("no memory that rank %d exposes holds addresses %#x to %#x", o.process.Rank, low, high-1)
	if !a.Window.Dynamic {
		start, size := int64(0), int64(0)
		if len(part.regions) > 0 {
			start, size = part.regions[0].start, part.regions[0].size
		}
		explanation = fmt.Sprintf("it touches bytes %d to %d, and rank %d exposes %d bytes", low-start, high-1-start, o.process.Rank, size)
	}
	a.note(model.Erroneous)
	a.Report(&model.Finding{Rule: model.Misuse, Cause: model.Program, Kind: "bounds", Message: "reaches outside the " + a.Window.Noun(),
		Explanation: explanation, Lines: []model.Line{a.Summary()}})
	// It may have written any of the owner's bytes.
	o.shares = o.shares || a.is(Writes)
}
