package analyze

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// findingOf converts a ledger's finding to its public form.
func findingOf(found *ledger.Finding) Finding {
	call, layer := found.Call, cmp.Or(found.Layer, found.Call.Operation.Layer)
	finding := Finding{
		Rule: found.Rule, Cause: found.Cause, Layer: string(layer), Rank: call.Process.Rank,
		Call: call.Operation.Name, Site: call.Place(), Function: call.Process.SiteOf(call.Site).Function, Host: call.Process.Host,
		Count: found.Count, Message: call.Operation.Name + " " + found.Message, Explanation: found.Explanation,
		Want: found.Want, Got: found.Got, Element: found.Element, Stack: stackAt(call.Process.Process, layer, found.Provider), Moment: momentOf(call),
		Steps: []Step{}, Severity: SeverityError, ProgramSite: call.ProgramPlace(),
	}
	for _, caller := range call.Stack()[1:] {
		finding.Callers = append(finding.Callers, Frame{caller.String(), caller.Function})
	}
	if found.IsWarning() {
		finding.Severity = SeverityWarning
	}
	for _, line := range found.Lines {
		finding.Steps = append(finding.Steps, stepOf(line))
	}
	if promise := found.Promise; promise.Operation != nil {
		step := stepOf(promise.Named())
		finding.Promise = &step
	}
	for _, row := range found.Rows {
		finding.Values = append(finding.Values, Value(row))
	}
	for _, place := range found.Places {
		finding.Places = append(finding.Places, Place(place))
	}
	var sites []CallSite
	for _, site := range found.BySite {
		sites = append(sites, CallSite{Call: site.Call, Site: site.Site, Count: site.Count})
	}
	finding.setCallSites(sites)
	sourceWrong := found.Wrong
	if found.Destination.Process != nil {
		sourceWrong = nil
	}
	finding.Source = rangeOf(found.Source, found.ReadAt, sourceWrong)
	finding.Destination = rangeOf(found.Destination, found.WrittenAt, found.Wrong)
	return finding
}

// setCallSites lists the sites, the most frequent first, if there are several.
func (f *Finding) setCallSites(sites []CallSite) {
	if len(sites) < 2 {
		return
	}
	slices.SortFunc(sites, func(a, b CallSite) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Call, b.Call))
	})
	f.CallSites = sites
}

func stepOf(line op.Line) Step {
	return Step{Rank: line.Call.Process.Rank, Site: line.Call.Place(), ProgramSite: line.Call.ProgramPlace(), Text: line.Text,
		Call: line.Call.Operation.Name, Moment: momentOf(line.Call)}
}

func momentOf(call op.Call) Moment {
	return Moment{Process: call.Process.Name, Seq: call.Seq, Time: call.UnixTime()}
}

// A layout with more runs than this is described by its bounds.
const maxSpans = 128

// rangeOf describes the memory at one end of an operation, or returns nil if there is none. shift is how many bytes
// from the right place the data was read or written, and wrong has offsets in the packed data.
func rangeOf(extent ledger.Extent, shift int64, wrong []op.Span) *Range {
	if extent.Process == nil || len(extent.Layout) == 0 {
		return nil
	}
	r := &Range{Process: extent.Process.Name, Rank: extent.Process.Rank, Address: extent.Layout[0].Address}
	if region := extent.Region; region.End > region.Start {
		r.Address, r.Allocation = region.Start, &Allocation{Size: region.End - region.Start, Exposed: true}
	} else if extent.Allocation != 0 {
		r.Allocation = &Allocation{Handle: extent.Allocation}
	}
	packed := int64(0)
	for _, segment := range extent.Layout[:min(len(extent.Layout), maxSpans)] {
		r.add(segment, packed, wrong)
		packed += segment.Size()
	}
	if len(r.Wanted) == 0 {
		return nil
	}
	for _, stray := range extent.Strays {
		r.Wrong = append(r.Wrong, Span{stray.Start - r.Address, stray.End - r.Address})
	}
	r.Wanted, r.Wrong = joined(r.Wanted), joined(r.Wrong)
	for _, span := range r.Wanted {
		if shift != 0 {
			r.Seen = append(r.Seen, Span{span.Start + shift, span.End + shift})
		}
	}
	return r
}

// add appends a segment's bytes to Wanted, and the wrong ones among them to Wrong. packed is the segment's offset in
// the packed data.
func (r *Range) add(segment op.Segment, packed int64, wrong []op.Span) {
	if segment.Size() == 0 {
		return
	}
	runs, complete := segment.Type.Runs(segment.Address-r.Address, segment.Count, maxSpans)
	if !complete {
		bounds := segment.Bounds()
		r.Wanted, r.Sparse = append(r.Wanted, Span{bounds.Start - r.Address, bounds.End - r.Address}), true
		return
	}
	for _, run := range runs {
		r.Wanted = append(r.Wanted, Span{run.Address, run.End()})
		for _, span := range wrong {
			if start, end := max(span.Start-packed-run.Packed, 0), min(span.End-packed-run.Packed, run.Length); start < end {
				r.Wrong = append(r.Wrong, Span{run.Address + start, run.Address + end})
			}
		}
	}
}

// joined sorts spans, and merges those that touch or overlap.
func joined(spans []Span) (result []Span) {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	for _, span := range spans {
		if last := len(result) - 1; last >= 0 && span.Start <= result[last].End {
			result[last].End = max(result[last].End, span.End)
		} else {
			result = append(result, span)
		}
	}
	return result
}
