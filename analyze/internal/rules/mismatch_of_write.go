package rules

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// writeMismatch is a range of a window that does not hold what its writes should have left there.
type writeMismatch struct {
	*rma.History
	first  *shadow.Snapshot // the first snapshot after the writes
	got    []byte           // the range's bytes in that snapshot, or nil if they were not kept
	stores rma.LocalStores  // how free the target was to overwrite the range itself
	// verdict and wrong are the results of History.Judge: wrong has the offsets of the first few wrong elements.
	verdict arith.Verdict
	wrong   []int64
	// words has the wrong words by their checksums. It is set instead of verdict and wrong if the bytes cannot be
	// compared.
	words explain.WrongWords
}

const (
	storeWouldExplain  = "it changed outside any call, so a store by the target would explain it too"
	mayStillBeOnItsWay = "the target had not synchronised its window, although earlier writes were visible without that"
)

var targetDoesNotStore = fmt.Sprintf("; the target has stored nothing of its own there during %d writes or more", rma.ScatteredWrites)

// WrongWrite implements rma.Rules. It takes writes whose result is missing from every snapshot from first to due.
//
//  1. Decide how free the target was to overwrite the range itself (localStores).
//  2. Find a fault that fits, or a reason why the mismatch proves nothing (diagnose).
//  3. Blame the program if its own race may have caused the mismatch, and otherwise report the finding.
//  4. Expect the observed bytes from now on, so that later accesses are not blamed for the same fault.
func (p Pass) WrongWrite(h *rma.History, first, due *shadow.Snapshot) {
	w := &writeMismatch{History: h, first: first, got: h.View.Read(first)}
	if w.isComparable() {
		w.verdict, w.wrong = h.Judge(w.got)
	} else {
		w.words = explain.WrongWordsOf(rma.Comparison{Want: h.ExpectedChecksums(), Got: h.View.Checksums(first)})
	}
	w.stores = w.localStores()
	finding, verdict := w.diagnose()
	// Remember that the target may poll for this call site's writes. Where the standard forbids polling, a mere
	// mismatch is not taken as a sign of that.
	mayHavePolled := verdict == op.Checked || verdict == op.TargetStores && h.Semantics().TargetPolls != op.PollsFlags
	if finding == nil && mayHavePolled {
		h.NoteMaybeOverwritten(h.LastWriter().Access)
	}
	if verdict == op.TargetStores && w.isSeenLate() && !due.IsDue() {
		verdict = h.MismatchAcrossGaps(h.LastWriter(), rma.SnapshotGaps{After: true})
	}
	if verdict == op.TargetStores {
		h.DescribeMismatch(w.describe)
	}
	if finding != nil && p.blameProgramRace(h, w.got) {
		return
	}
	if finding != nil && !due.IsDue() && w.mayBeOnItsWay() {
		finding.MarkUnclear(mayStillBeOnItsWay)
	}
	if finding != nil {
		p.reportWrite(w, finding, due)
	}
	h.Conclude(verdict)
	h.Expect(w.got, false)
}

// reportWrite completes a finding and reports it against the write that is most likely at fault. A put may be wrong in
// several ranges, so its error is held back until all of them have been judged.
func (p Pass) reportWrite(w *writeMismatch, finding *ledger.Finding, due *shadow.Snapshot) {
	writer := w.LastWriter()
	if finding.Rule != race.Name {
		writer = w.blamed()
	}
	if writer.Refused {
		finding = changedAlthoughRefused()
	}
	finding.Lines = []op.Line{writer.Summary(), due.Call.SeenAt()}
	doubtSources(finding, w.Writers...)
	if w.isComparable() {
		finding.Values = valuesInTarget(w.History, writer, w.got, w.wrong)
	}
	if !w.isKnownPut() || finding.IsWarning() {
		p.reportAccess(writer.Access, finding)
		return
	}
	if !writer.Faulted {
		w.BeginDamage(writer, writer.Operand(), func(damage *rma.Damage) {
			p.ReportFaulted(writer.Op, withTarget(writer.Access, withDamage(finding, writer, damage)))
		})
	}
	w.AddDamage(writer, w.got)
}

// withDamage adds the wrong bytes from all of a put's ranges to its finding.
func withDamage(finding *ledger.Finding, put rma.Member, damage *rma.Damage) *ledger.Finding {
	if finding.Kind == kindCorrupt {
		finding.Explanation = explain.Describe(damage.Want, damage.Got, damage.Prior) + finding.Explanation
	}
	finding.Values = explain.Show(put.Layout.Type, 0, damage.Want, damage.Got)
	finding.InTarget = true
	return finding
}

// isKnownPut reports whether the range should hold the operand of a single put, and both the expected and the observed
// bytes were kept.
func (w *writeMismatch) isKnownPut() bool {
	return w.isComparable() && len(w.Writers) == 1 && w.LastWriter().Overwrites() && w.LastWriter().Operand() != nil
}

// isComparable reports whether both the expected and the observed bytes are known.
func (w *writeMismatch) isComparable() bool { return w.got != nil && w.IsKnown() }

// isSeenLate reports whether the first snapshot was taken later than the call at which the target learned that the
// writes were complete. The target may have stored in between.
func (w *writeMismatch) isSeenLate() bool { return w.first.At != w.Phase.Until }

// describe says where one of the writes is wrong. It returns "" if that is not known.
func (w *writeMismatch) describe(m rma.Member) string {
	switch {
	case len(w.words.Indexes) > 0:
		return w.words.Describe(w.History, m)
	case !w.isComparable():
		return ""
	case len(w.Fold.Terms) == 1 && w.IsAllOf(m):
		return explain.Describe(w.Fold.Terms[0], w.got, nil)
	}
	return fmt.Sprintf("the first wrong byte is byte %d", w.PackedOffset(m, int64(w.firstWrongByte())))
}

// mayBeOnItsWay reports whether the mismatch may only mean that some of the writes are not visible yet.
func (w *writeMismatch) mayBeOnItsWay() bool {
	changed, _ := explain.LastChange(w.History, w.Since.From, w.first, w.firstWrongByte())
	return changed == nil || w.Updates() > 1
}

// localStores returns how free the target was to store the observed bytes itself. It starts from what the
// synchronisation allows, and adjusts that by whether a target that polls would plausibly leave these bytes.
func (w *writeMismatch) localStores() rma.LocalStores {
	ranOnBeforeSnapshot := w.isSeenLate() || !w.first.AtExit && w.Semantics().TargetPolls == op.PollsFreely
	switch stores := w.LocalStores(w.Since, w.Phase); {
	case ranOnBeforeSnapshot:
		return rma.AnyStores
	case w.isUnlikePolling() || explain.WordsRuleOutPolling(w.History, w.first, w.words, stores):
		return rma.NoStores
	case stores == rma.StoresAfterPolling && !explain.PollingTargetFits(w.History, w.first, w.got):
		return rma.NoStores
	case stores == rma.NoStores && explain.MayHaveBeenReset(w.History, w.Phase, w.got):
		return rma.StoresAfterPolling
	default:
		return stores
	}
}

// isUnlikePolling reports whether the target has never overwritten this call site's writes by polling, and nothing
// shows that it did so this time.
func (w *writeMismatch) isUnlikePolling() bool {
	if !w.NeverPolls(w.LastWriter().Access, w.Since, w.Phase, w.mayBeBlank()) {
		return false
	}
	// A counter may be reset only rarely, so the target's past behaviour does not rule out a reset.
	if w.Updates() > 1 && w.blamedTerm() <= 0 {
		return false
	}
	return w.SeenEarly(w.first.At) == nil && !explain.AppliedToLocalStore(w.History, w.first, w.got)
}

// mayBeBlank reports whether the wrong bytes may be what a flag or a mailbox is reset to.
func (w *writeMismatch) mayBeBlank() bool {
	if !w.isComparable() {
		return w.words.MayBeBlank()
	}
	word := w.firstWrongByte() &^ (shadow.Word - 1)
	return explain.IsBlank(w.got[word:min(word+shadow.Word, len(w.got))])
}

// firstWrongByte returns the offset of the first wrong byte in the range, or explain.AnyByte if that is not known.
func (w *writeMismatch) firstWrongByte() int {
	if len(w.words.Indexes) > 0 {
		return int(w.words.Bytes().Start)
	}
	if !w.isComparable() {
		return explain.AnyByte
	}
	from := 0
	if len(w.wrong) > 0 {
		from = int(w.wrong[0])
	}
	return min(from+op.FirstDifference(w.Fold.Result()[from:], w.got[from:]), len(w.got)-1)
}

// blamed returns the write whose operand was left out or applied twice, or else the last write.
func (w *writeMismatch) blamed() rma.Member {
	if term := w.blamedTerm(); term > 0 && len(w.Writers) > 2 {
		return w.Writers[term]
	}
	return w.LastWriter()
}

// blamedTerm returns the index in Writers of the write whose operand was left out or applied twice, or -1.
func (w *writeMismatch) blamedTerm() int {
	hasTermEach := len(w.Writers) > 1 && len(w.Fold.Terms) == len(w.Writers) && w.Allows == nil
	if hasTermEach && w.got != nil {
		if mistake := w.Fold.Explain(w.got, w.wrong); mistake != nil && mistake.Term > 0 && w.Writers[mistake.Term].Access != nil {
			return mistake.Term
		}
	}
	return -1
}

// valuesInTarget formats the expected and the observed elements of a range for a finding, numbered as in the writer's
// operand where that is known. Wrong has the offsets of wrong elements, or is nil.
func valuesInTarget(h *rma.History, writer rma.Member, got []byte, wrong []int64) (values ledger.Values) {
	switch want, operand := h.Fold.Result(), writer.Operand(); {
	case writer.Carried != nil && len(wrong) > 0:
		values = explain.ShowAt(writer.Layout.Type, 0, want, got, wrong[0])
	case operand == nil:
	case len(wrong) > 0 && len(h.Pieces) == 1:
		values = explain.ShowAt(writer.Layout.Type, writer.Offsets[0], want, got, wrong[0])
	default:
		values = explain.Show(writer.Layout.Type, 0, h.Scatter(writer, operand, want), h.Scatter(writer, operand, got))
	}
	values.InTarget = true
	return values
}

// diagnose returns the finding for the mismatch. If there is none, the verdict says why the mismatch is not an error.
func (w *writeMismatch) diagnose() (*ledger.Finding, op.Verdict) {
	h, writer := w.History, w.LastWriter()
	switch {
	case !w.Sure:
		return nil, h.MismatchAcrossGaps(writer, rma.SnapshotGaps{Before: true, After: w.isSeenLate()})
	case w.HasUnrecordedAccesses:
		return nil, op.NoOrder
	}
	changed, insideCall := explain.LastChange(h, w.Since.From, w.first, w.firstWrongByte())
	// A later write may have made that change. The bytes that it does not explain may then come from a store.
	if insideCall && changed.At > h.LaterWritesFrom() && w.stores != rma.NoStores {
		insideCall = !w.ChangedOutsideCalls(w.first)
	}
	storeIsARace := w.stores == rma.NoStores && w.ShowsAllOrder()
	// If the right data was seen and then changed outside any call, the write did arrive.
	if seen := w.SeenEarly(w.first.At); seen != nil && !insideCall {
		if !storeIsARace {
			return nil, op.Checked
		}
		// An earlier write that arrives late would overwrite the data just as a store would, and is not the program's
		// race.
		if !explain.Reordered(h, w.got) {
			return raceWithStore(h, "its data was there at "+seen.Call.String()+", and was overwritten before it had to be complete"), op.Erroneous
		}
	}
	if explain.AppliedToLocalStore(h, w.first, w.got) {
		if !storeIsARace {
			return nil, op.TargetStores
		}
		return raceWithStore(h, "the operation was applied to a value that the target stored while it was under way"), op.Erroneous
	}
	// An accumulate builds on the value that it finds, so any earlier change outside a call may be the cause too.
	insideCall = insideCall && (writer.Overwrites() || !w.ChangedOutsideCalls(w.first))
	changedOutside := changed != nil && !insideCall
	// A small number that the target stored is easily found near the source by chance, which would pass for a lost
	// offset.
	mayBeChance := changedOutside && w.got != nil && !explain.Distinctive(w.got)
	if finding := w.hypothesis(); finding != nil && (finding.Rule != offsetLoss.Name || !mayBeChance) {
		// A target that knows of a put may shift its words, as when it takes the head of a queue.
		isFreeToStore := changedOutside && w.stores == rma.AnyStores
		if finding.IsShift && isFreeToStore && explain.MayHaveSeenFlag(h) {
			finding.Harmless = true
			finding.MarkUnclear(storeWouldExplain)
		}
		return finding, op.Checked
	}
	if w.stores != rma.NoStores && !insideCall && !w.isUnlikeAReset() {
		return nil, op.TargetStores
	}
	return w.unexplained(changed == nil, changedOutside)
}

// isUnlikeAReset reports whether a target that polls and then resets the range is unlikely to have left this value
// after several updates.
func (w *writeMismatch) isUnlikeAReset() bool {
	cannotHaveToldOrigins := w.Updates() > 1 && !bytes.Equal(w.got, w.Prior) && !w.MayHaveSignalled()
	return w.stores == rma.StoresAfterPolling && (cannotHaveToldOrigins || explain.KeepsNearlyAllUpdates(w.History, w.got, w.wrong))
}

// hypothesis returns the finding for a known fault that fits the observed bytes exactly, or nil. If the target may have
// stored to the range, a fault counts only if a store is unlikely to look the same.
func (w *writeMismatch) hypothesis() *ledger.Finding {
	if w.Region.Shared {
		return nil // the origin may have stored there directly, whatever it had sent
	}
	if finding := w.arrivedLate(); finding != nil {
		return finding
	}
	if !w.isComparable() {
		return cmp.Or(w.misplacedByDigest(), shiftedWords(w.words))
	}
	if finding := w.reordered(); finding != nil {
		return finding
	}
	if w.Updates() <= 1 && w.Allows == nil {
		if finding := w.hypothesisForOneWrite(); finding != nil {
			return finding
		}
	}
	return w.miscomputed()
}

func (w *writeMismatch) hypothesisForOneWrite() *ledger.Finding {
	if finding := w.sourceReadLate(); finding != nil {
		// If the program gets the target's data back into the source, a misplaced write looks like a source that was
		// read late, so try that first.
		return cmp.Or(w.misplaced(), finding)
	}
	for _, try := range []func() *ledger.Finding{w.swappedOperands, w.lateAsBefore, w.misplaced, w.changedLater} {
		if finding := try(); finding != nil {
			return finding
		}
	}
	return nil
}

// unexplained returns the finding for a mismatch that no hypothesis fits. Unchanged is set if the first wrong byte was
// never seen to change, and changedOutside if it changed while the target may have run its own code. In that case the
// cause may be unclear, or a store may excuse the mismatch after all.
func (w *writeMismatch) unexplained(unchanged, changedOutside bool) (*ledger.Finding, op.Verdict) {
	h := w.History
	var finding *ledger.Finding
	mayBeAsBefore := w.got == nil || w.Prior == nil || bytes.Equal(w.got, w.Prior)
	switch {
	case w.Updates() > 1 && !unchanged:
		finding = lostUpdate(h)
	case len(w.words.Indexes) > 0:
		finding = wrongWordsInTarget(h, w.words, unchanged)
	case unchanged && mayBeAsBefore:
		finding = neverArrived()
	case len(w.Fold.Terms) > 1:
		finding = noOrderGives()
	case w.isKnownPut():
		finding = deliveredWrongData("") // withDamage describes all of its ranges together
	default:
		finding = corruptTarget(h, w.got)
	}
	mayHaveReset := w.stores == rma.StoresAfterPolling && w.MayHaveSignalled()
	finding.IsFlippedBit = explain.HasFlippedBit(h, w.got)
	switch {
	case !changedOutside || finding.IsFlippedBit:
	case h.LastWriter().IsClearOfStores:
		finding.Explanation += targetDoesNotStore
	case h.Semantics().TargetPolls == op.PollsFreely && !explain.PartlyArrived(h, w.got) && !w.isUnlikePolling():
		return nil, op.TargetStores
	case finding.Rule == atomicity.Name && mayHaveReset:
		finding.MarkUnclear("an early reset by the target would explain it too")
	case finding.Rule == atomicity.Name || w.Region.Window.Kernels:
	case w.isComparable() && len(w.Fold.Terms) == 1 && !explain.PartlyArrived(h, w.got):
		finding = raceWithStore(h, "the target holds neither its data nor what was there before; a store by the target would explain that")
		finding.Cause = ledger.Unclear
	default:
		finding.MarkUnclear(storeWouldExplain)
	}
	return finding, op.Checked
}

// WrongPut implements rma.Rules. The target may have learned of the put and stored over it, so the mismatch is an error
// only if it could not have. Blank words may be a flag that the target polls and clears.
func (p Pass) WrongPut(h *rma.History, s *shadow.Snapshot, compared rma.Comparison, stores rma.LocalStores) op.Verdict {
	put, words := h.LastWriter(), explain.WrongWordsOf(compared)
	put.Mismatch = words.Describe(h, put)
	finding := shiftedWords(words)
	// Words that are no nearer to this put than to the previous one may be the target's work on the previous one.
	mayBeWorkOnPrevious := finding == nil && !h.HasMostlyArrived(compared)
	mayBeStore := stores == rma.AnyStores || stores == rma.StoresAfterPolling && (words.MayBeBlank() || mayBeWorkOnPrevious)
	switch {
	case finding == nil && mayBeStore:
		return op.TargetStores
	case finding == nil:
		finding = deliveredWrongData(put.Mismatch)
	}
	finding.Harmless = mayBeStore // a target may shift the words too, as when it takes the head of a queue
	return p.reportAnnouncedPut(put, finding, s, stores)
}

// MissingPut implements rma.Rules. A flush completes a put at its target (MPI 4.1, section 12.5.4), so a target that
// knows of that, and then synchronises its window, must find the put, unless it has stored the old contents back.
func (p Pass) MissingPut(h *rma.History, s *shadow.Snapshot, stores rma.LocalStores) op.Verdict {
	put, finding := h.LastWriter(), neverArrived()
	if stores == rma.AnyStores {
		put.Mismatch = finding.Explanation
		return op.TargetStores
	}
	finding.Message = "had not arrived when its target knew that it was complete"
	return p.reportAnnouncedPut(put, finding, s, stores)
}

func (p Pass) reportAnnouncedPut(put rma.Member, finding *ledger.Finding, s *shadow.Snapshot, stores rma.LocalStores) op.Verdict {
	switch stores {
	case rma.AnyStores:
		finding.MarkUnclear(storeWouldExplain)
	case rma.StoresAfterPolling:
		finding.MarkUnclear("the target had not seen its flag, so a store explains it only if the target polls these very bytes")
	}
	finding.Lines = []op.Line{put.Summary(), s.Call.SeenAt()}
	doubtSources(finding, put)
	p.reportAccess(put.Access, finding)
	return op.Checked
}

// LateWrite implements rma.Rules. For a range that a single put writes, it reports the put if it arrived late, and
// returns whether it did.
func (p Pass) LateWrite(h *rma.History) bool {
	isOnePut := len(h.Writers) == 1 && h.LastWriter().Overwrites() && h.LastWriter().Send != nil
	if !isOnePut || h.HasUnseenWrites() {
		return false
	}
	return p.checkQueuedPut(h) || p.checkFence(h)
}
