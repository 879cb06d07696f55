package ledger

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Conclude makes one finding of each bug, which takes the findings of the whole job. It returns them, the earliest
// first, and uses the ledger up.
func (l *Ledger) Conclude() []*Finding {
	findings := foldShifts(inOrder(l.Findings))
	return inOrder(byKey(l.attributeNested(withoutMootOverlaps(withoutSpoiled(findings)))))
}

func inOrder(findings map[Key]*Finding) []*Finding {
	return slices.SortedFunc(maps.Values(findings), compareFindings)
}

func byKey(findings []*Finding) map[Key]*Finding {
	folded := map[Key]*Finding{}
	for _, finding := range findings {
		key := keyOf(finding)
		if finding.BySite != nil {
			key.TargetShift = finding.TargetShift
		}
		fold(folded, key, finding)
	}
	return folded
}

// withoutSpoiled leaves out the wrong bytes in a destination that the program's own race wrote to. The two are found
// apart: the race at the exposed memory, and the bytes with the operation's source.
func withoutSpoiled(findings []*Finding) []*Finding {
	spoiled := map[CallSite]bool{}
	for _, finding := range findings {
		for _, site := range finding.RacedDestinations {
			spoiled[site] = true
		}
	}
	return slices.DeleteFunc(findings, func(f *Finding) bool {
		return f.Cause != Program && f.Rule != LibraryError && !f.InTarget && spoiled[SiteOf(f.Call)]
	})
}

// withoutMootOverlaps leaves out the warning of an overlap if one of the two operations has an error, which says more.
func withoutMootOverlaps(findings []*Finding) []*Finding {
	faulted := map[CallSite]bool{}
	for _, finding := range findings {
		faulted[SiteOf(finding.Call)] = faulted[SiteOf(finding.Call)] || !finding.IsWarning() && finding.Rule != LibraryError
	}
	return slices.DeleteFunc(findings, func(f *Finding) bool {
		return f.Overlaps && slices.ContainsFunc(f.Lines, func(line op.Line) bool { return faulted[SiteOf(line.Call)] })
	})
}

// attributeNested names the lower layer in each finding that its calls explain, and keeps the faults of its messages
// that did not show above. The upper library's use of its own memory is not known well enough to accuse the lower of
// anything else.
func (l *Ledger) attributeNested(findings []*Finding) []*Finding {
	above := slices.DeleteFunc(slices.Clone(findings), func(f *Finding) bool { return f.Nested })
	kept := slices.Clip(above)
	// Several faults may share a site, and each is best explained by one of its own kind.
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

// nameLayersOfExcusedMismatches gives each the layer that an error at its call site was laid on. Whether a repeat of
// that fault could be excused is a matter of timing.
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

func (f *Finding) nameLayerOf(nested *Finding) {
	if f.Layer == "" {
		f.Layer, f.Provider = nested.Call.Operation.Layer, nested.Provider
		f.Lines = append(f.Lines, nested.Call.Line("beneath it, "+nested.Call.Operation.Name+" "+nested.Message))
	}
}

// explains reports whether a nested finding and one above concern one call of the program's. A nested call has that
// one's site, and a message has the site of either end.
func (f *Finding) explains(above *Finding) bool {
	areErrors := !f.IsWarning() && !above.IsWarning() && f.Cause != Program && above.Cause != Program
	// A collective may itself write over what a put delivered, before any snapshot.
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
