package model

// A library that misplaces a window by a few bytes spoils every access to it, and most of those mismatches fit no
// hypothesis: an accumulate adds to its neighbour, a get finds zeros, a put overwrites the next. So the findings on a
// window are held until the end, and those of a window whose shift has been proven become one.

// WindowFindings is what has been found on one window.
type WindowFindings struct {
	MadeBy Call  // it has no Operation if that is not known
	shift  int64 // of its target addresses, in bytes, once that is proven
	held   map[foldKey]*Finding
}

// CallSite is a call's name and where it is made.
type CallSite struct{ Call, Site string }

// The kinds of offset-loss that are a plain shift.
const (
	KindShifted     = "shift"
	KindReadShifted = "shifted source"
)

// The findings of no more windows than this are held. A shift that is proven later does not take in the others'.
const maxHeldWindows = 1 << 14

// provesShift reports whether the right bytes were found at a distance that has no other reading, such as the base.
func (f *Finding) provesShift() bool {
	return f.Rule == OffsetLoss && f.Cause == Library && f.TargetShift != 0 && (f.Kind == KindShifted || f.Kind == KindReadShifted)
}

// mayComeOf reports whether a shift of the window's addresses can have caused the finding.
func (f *Finding) mayComeOf(shift int64) bool {
	return shift != 0 && f.Cause != Program && (f.Rule != OffsetLoss || f.TargetShift == shift)
}

func (l *Ledger) hold(finding *Finding) {
	window := finding.Window
	if window.held == nil {
		window.held = map[foldKey]*Finding{}
		l.heldWindows = append(l.heldWindows, window)
	}
	if window.shift == 0 && finding.provesShift() {
		window.shift = finding.TargetShift
	}
	key := keyOf(finding)
	key.targetShift = finding.TargetShift
	if !finding.provesShift() && finding.TargetShift != window.shift {
		key.targetShift = 0 // or each displacement that was lost would be held apart
	}
	fold(window.held, key, finding)
	if len(l.heldWindows) > maxHeldWindows {
		l.releaseWindows()
	}
}

// releaseWindows moves what is held to the findings: the proofs of a shift first, and then the rest.
func (l *Ledger) releaseWindows() {
	for _, areProofs := range []bool{true, false} {
		for _, window := range l.heldWindows {
			for _, finding := range window.held {
				isProof := finding.provesShift() && finding.TargetShift == window.shift
				if isProof == areProofs {
					l.release(finding, window.shift, isProof)
				}
			}
		}
	}
	for _, window := range l.heldWindows {
		window.held = nil
	}
	l.heldWindows = nil
}

func (l *Ledger) release(finding *Finding, shift int64, isProof bool) {
	if !finding.mayComeOf(shift) {
		fold(l.findings, keyOf(finding), finding)
		return
	}
	key := foldKey{rule: OffsetLoss, kind: string(finding.Call.Operation.Layer), targetShift: shift}
	sites := map[CallSite]int64{}
	if earlier := l.findings[key]; earlier != nil {
		sites = earlier.BySite
	}
	sites[CallSite{Call: finding.Call.Operation.Name, Site: finding.Call.Place()}] += finding.Count
	if isProof {
		fold(l.findings, key, finding)
	} else {
		l.findings[key].countIn(finding)
	}
	l.findings[key].BySite = sites
}
