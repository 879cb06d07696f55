package rules

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

const undoneStoreWouldExplain = "a store that the target undid before its next snapshot would explain it too"

// WrongRead implements rma.Rules. It takes a get or a fetch that returned got, which is not what the range should hold.
// The first cases are those in which the mismatch proves nothing or the program is at fault, and the last two accuse
// the library. Some of the conditions report a finding themselves.
func (p Pass) WrongRead(h *rma.History, m rma.Member, got []byte) {
	if h.IsAllOf(m) && len(h.Fold.Terms) == 1 {
		m.Mismatch = explain.Describe(h.Fold.Terms[0], got, nil)
	}
	switch {
	case h.MayShowLaterWrite:
		m.Note(op.NoSnapshot)
	case !h.Sure && h.IsUnwritten():
		want := h.Scatter(m, m.Result(), h.Fold.Result())
		m.Note(p.suspectRead(h, m, wrongBytesOfRead(h.Target, m, h.View.After(h.Phase.From), want)))
	case !h.Sure:
		m.Note(h.MismatchAcrossGaps(m, rma.SnapshotGaps{Before: true}))
	case p.readRacesWithStore(h, m, got):
		m.Note(op.Erroneous)
	case !explain.IsUndone(h, got) && explain.LegalStoreFits(h, m, got):
		if len(h.Writers) > 0 && h.Semantics().TargetPolls != op.PollsFlags {
			h.NoteMaybeOverwritten(h.LastWriter().Access)
		}
		m.Note(op.TargetStores)
	case m.Faulted:
		h.AddDamage(m, got)
	case p.OverlapsItself(m.Recv):
	case p.blameProgramRace(h, got):
		m.Note(op.Erroneous)
	case h.WritesLate && len(h.Writers) == 0:
		m.Note(op.AfterEarlierFault)
	case len(h.Writers) > 0 && !explain.IsRefutedBySum(h, m, got) && p.blameWrite(h, m, got):
	default:
		p.blameRead(h, m, got)
	}
}

// blameWrite reports the range's last write if the value that a read returned shows that the write went wrong, rather
// than the read. It returns whether it reported one.
func (p Pass) blameWrite(h *rma.History, reader rma.Member, got []byte) bool {
	w, writer := &writeMismatch{History: h, got: got}, h.LastWriter()
	w.verdict, w.wrong = h.Judge(got)
	var finding *ledger.Finding
	// If the read left its buffer untouched, got is only the buffer's old content and says nothing about the target.
	if returnedNothing := reader.Recv.Marked(schema.MarkLate) != nil && reader.Recv.IsUntouched(); bytes.Equal(got, h.Prior) && !returnedNothing {
		finding = cmp.Or(overtakenByRead(writer, reader), notFoundByRead(h, reader))
	}
	finding = cmp.Or(finding, w.swappedOperands(), w.miscomputed())
	if finding == nil {
		return false
	}
	finding.Lines = []op.Line{writer.Summary(), reader.Line("seen by " + reader.Operation.Name)}
	finding.Values = valuesInTarget(h, writer, got, w.wrong)
	doubtSources(finding, h.Writers...)
	p.reportAccess(writer.Access, finding)
	h.Conclude(op.Checked)
	h.Expect(got, false)
	return true
}

// wrongBytesOfRead returns the finding for a read whose result is not want. Held is the target's first snapshot after
// the read began, or nil.
func wrongBytesOfRead(t *rma.Target, m rma.Member, held *shadow.Snapshot, want []byte) *ledger.Finding {
	got, result := m.Result(), explain.End{Buffer: m.Recv}
	finding := orUnexplained(cmp.Or(resultArrivedLate(result, want), misplacedRead(t, m, held, want)), explain.End{}, result, want, got)
	finding.Values, finding.Lines = explain.Show(m.Layout.Type, 0, want, got), m.Lines()
	return finding
}

// suspectRead takes the finding for a get that does not match an old snapshot, after which the target may have stored.
// It holds the finding back until the next snapshot. The finding stands if the region turns out never to change, and is
// otherwise at most a warning.
func (p Pass) suspectRead(h *rma.History, m rma.Member, finding *ledger.Finding) op.Verdict {
	if h.HasUnrecordedAccesses || m.Faulted {
		return op.NoSnapshot
	}
	mayBePolled := explain.MayHaveChangedBack(h) && !h.NeverPolls(m.Access, h.Phase, h.Phase, false)
	mayBeWritten := h.HasUnseenWrites() || h.WritesLate
	hasExcuse := mayBePolled || mayBeWritten || p.OverlapsItself(m.Recv)
	if finding.Kind == kindCorrupt {
		finding.MarkUnclear(undoneStoreWouldExplain)
	}
	h.AwaitNextSnapshot(m, func(region rma.Constancy) {
		switch {
		case hasExcuse || region == rma.HasChanged:
			finding = excusedMismatch(m.Access)
		case region == rma.ConstantWhenLastSeen:
			finding.Harmless, finding.AwaitsAbort = true, true
			finding.MarkUnclear("the job ended before the target read those bytes again")
		}
		p.reportAccess(m.Access, finding)
	})
	return op.NoSnapshot
}

// blameRead reports the read itself. It may be wrong in several ranges, so the finding is made once all of them have
// been judged.
func (p Pass) blameRead(h *rma.History, m rma.Member, got []byte) {
	target, held, storeFits := h.Target, h.View.After(h.Phase.From), explain.RacingStoreFits(h, m)
	writers := slices.Clone(h.Writers)
	h.BeginDamage(m, m.Result(), func(damage *rma.Damage) {
		finding := wrongBytesOfRead(target, m, held, damage.Want)
		doubtSources(finding, writers...)
		switch {
		case finding.Kind != kindCorrupt || finding.Cause != ledger.Library:
		case storeFits:
			finding.MarkUnclear("the target changed outside any call, so a store of its own would explain it too")
		default:
			finding.Explanation = "it returned junk, not what the target held: " + finding.Explanation
		}
		p.ReportFaulted(m.Op, withTarget(m.Access, finding))
	})
	h.AddDamage(m, got)
}

// WrongReadDigest implements rma.Rules. It takes a get whose digest or checksums differ from those of the snapshot s.
// That is an error only if the target cannot have changed the range between the snapshot and the get.
func (p Pass) WrongReadDigest(h *rma.History, m rma.Member, s *shadow.Snapshot, words rma.Comparison) op.Verdict {
	phase := h.Phase
	isTimely := !s.IsOld && s.At <= phase.Until && (s.At >= phase.From || s.SameCall(phase.From))
	mayMissEarlierWrite, mayShowLaterWrite := s.At < h.InFlightUntil, s.At > h.LaterWritesFrom()
	if mayMissEarlierWrite || mayShowLaterWrite {
		return op.NoSnapshot
	}
	wrong := explain.WrongWordsOf(words)
	if len(wrong.Indexes) > 0 {
		m.Mismatch = wrong.Describe(h, m)
	}
	if !isTimely && !h.IsUnwritten() {
		return h.MismatchAcrossGaps(m, rma.SnapshotGaps{Before: true})
	}
	finding := wrongResultOfRead(h, m, wrong)
	finding.Lines = m.Lines()
	if !isTimely {
		return p.suspectRead(h, m, finding)
	}
	if !explain.IsReadUndisturbed(h, m, s, wrong) {
		return op.TargetStores
	}
	if p.OverlapsItself(m.Recv) || p.blameProgramRace(h, nil) {
		return op.Erroneous
	}
	p.reportAccess(m.Access, finding)
	return op.Checked
}

// WrongReadBack implements rma.Rules. It takes a get whose digest or checksums differ from those of the put before it.
// Digests cannot tell which of the two went wrong, so the finding names both.
func (p Pass) WrongReadBack(h *rma.History, m rma.Member, words rma.Comparison) op.Verdict {
	put, wrong := h.LastWriter(), explain.WrongWordsOf(words)
	if len(wrong.Indexes) > 0 {
		m.Mismatch = wrong.Describe(h, m)
	}
	switch {
	case !h.Sure:
		return op.NoSnapshot
	case put.Faulted || h.WritesLate:
		return op.AfterEarlierFault
	case !h.IsLeftAlone() || explain.RacingStoreFits(h, m):
		return op.TargetStores
	case p.blameProgramRace(h, nil):
		return op.Erroneous
	}
	finding := wrongResultOfRead(h, m, wrong)
	finding.Lines = append(m.Lines(), put.Line("it was to return what this "+put.Operation.Name+" sent"))
	doubtSources(finding, put)
	finding.MarkUnclearIfUnsettled(m.Recv)
	p.reportAccess(m.Access, finding)
	h.Conclude(op.Checked)
	return op.Checked
}
