package ledger

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Conclude reduces the findings to one for each bug, and returns them, the earliest first. The ledger must have the
// findings of the whole job, and cannot be concluded again.
func (l *Ledger) Conclude() []*Finding {
	findings := foldShifts(inOrder(l.Findings))
	return inOrder(byKey(l.attributeNested(withoutRedundantOverlaps(withoutRacedDestinations(findings)))))
}

func inOrder(findings map[Key]*Finding) []*Finding {
	return slices.SortedFunc(maps.Values(findings), compareFindings)
}

// byKey folds the findings again, now regardless of their windows. Only proven shifts of different sizes stay apart.
func byKey(findings []*Finding) map[Key]*Finding {
	folded := map[Key]*Finding{}
	for _, finding := range findings {
		key := keyOf(finding)
		key.TargetShift = finding.ProvenShift()
		fold(folded, key, finding)
	}
	return folded
}

// withoutRacedDestinations drops the findings of wrong bytes in a destination buffer that the program's own race wrote
// to. That cannot be decided earlier, because different units find the two: the race at the buffer's rank, and the
// wrong bytes where the operation's source is.
func withoutRacedDestinations(findings []*Finding) []*Finding {
	raced := map[CallSite]bool{}
	for _, finding := range findings {
		for _, site := range finding.RacedDestinations {
			raced[site] = true
		}
	}
	return slices.DeleteFunc(findings, func(f *Finding) bool {
		return f.Cause != Program && f.Rule != LibraryError && !f.InTarget && raced[SiteOf(f.Call)]
	})
}

// withoutRedundantOverlaps drops the warning that two operations share a buffer if one of them has an error, which says
// more.
func withoutRedundantOverlaps(findings []*Finding) []*Finding {
	faulted := map[CallSite]bool{}
	for _, finding := range findings {
		faulted[SiteOf(finding.Call)] = faulted[SiteOf(finding.Call)] || !finding.IsWarning() && finding.Rule != LibraryError
	}
	return slices.DeleteFunc(findings, func(f *Finding) bool {
		return f.Overlaps && slices.ContainsFunc(f.Lines, func(line op.Line) bool { return faulted[SiteOf(line.Call)] })
	})
}

// attributeNested merges the findings about nested calls, such as an MPI library's calls to UCX, with those about the
// program's calls.
//
// A nested finding that explains one of the program's gives it its layer, and is dropped. Any other is kept only if it
// is a library's fault in a message. How the upper library uses its own memory is not known well enough to accuse the
// lower one of anything else.
func (l *Ledger) attributeNested(findings []*Finding) []*Finding {
	above := slices.DeleteFunc(slices.Clone(findings), func(f *Finding) bool { return f.Nested })
	kept := slices.Clip(above)
	// Several faults may share a site, so a nested finding of the same kind is tried first.
	for _, finding := range above {
		for _, nested := range findings {
			if nested.Nested && nested.Kind == finding.Kind && nested.explains(finding) {
				finding.nameLayerOf(nested)
			}
		}
	}
	for _, nested := range findings {
		if !nested.Nested {
			continue
		}
		explained := false
		for _, finding := range above {
			if nested.explains(finding) {
				explained = true
				finding.nameLayerOf(nested)
			}
		}
		switch {
		case explained || nested.Cause != Library:
		case nested.Call.Operation.Kind == schema.KindMessage:
			kept = append(kept, nested)
		default:
			l.Count(op.Checked, nested.Call, -nested.Count)
			l.Count(op.LibrarysOwn, nested.Call, nested.Count)
		}
	}
	nameLayersOfExcusedMismatches(above)
	return kept
}

// nameLayersOfExcusedMismatches gives each excused mismatch the layer of an error at the same call site. It is probably
// a repeat of that fault, which only its timing excused.
func nameLayersOfExcusedMismatches(findings []*Finding) {
	explained := map[CallSite]*Finding{}
	for _, finding := range findings {
		if finding.Layer != "" {
			explained[SiteOf(finding.Call)] = finding
		}
	}
	for _, finding := range findings {
		fault := explained[SiteOf(finding.Call)]
		if fault != nil && finding.isExcusedMismatch() {
			finding.Layer, finding.Provider = fault.Layer, fault.Provider
		}
	}
}

// nameLayerOf attributes the finding to the layer of a nested one, unless it already has a layer.
func (f *Finding) nameLayerOf(nested *Finding) {
	if f.Layer == "" {
		f.Layer, f.Provider = nested.Call.Operation.Layer, nested.Provider
		f.Lines = append(f.Lines, nested.Call.Line("in the transport library beneath it, "+nested.Call.Operation.Name+" "+nested.Message))
	}
}

// explains reports whether a nested finding and an error in a higher layer concern the same call of the program's. They
// are matched by site: a nested call has the site of the program's call, and a message has the sites of both its ends.
func (f *Finding) explains(above *Finding) bool {
	areErrors := !f.IsWarning() && !above.IsWarning() && f.Cause != Program && above.Cause != Program
	// A collective may itself overwrite what a nested put delivered, before any snapshot is taken.
	mayBeOverwritten := above.Call.Operation.Kind == schema.KindCollective && f.Call.Operation.Kind == schema.KindAccess && f.Rule == WrongData
	if !areErrors || mayBeOverwritten || above.Call.Operation.Layer == f.Call.Operation.Layer {
		return false
	}
	its := above.sites()
	return slices.ContainsFunc(f.sites(), func(site string) bool { return slices.Contains(its, site) })
}

func (f *Finding) sites() []string {
	if len(f.Lines) == 0 {
		return []string{f.Call.Place()}
	}
	return []string{f.Call.Place(), f.Lines[0].Call.Place()}
}
