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

// wrongTarget is a range that is not as its writes were to leave it.
type wrongTarget struct {
	*rma.History
	first  *shadow.Snapshot // after the writes
	got    []byte           // nil if it was not kept
	stores rma.LocalStores
	// verdict and wrong are as History.Judge gives them.
	verdict arith.Verdict
	wrong   []int64
	// words is for a mismatch whose bytes cannot be compared.
	words explain.WrongWords
}

const (
	storeWouldExplain  = "it changed outside any call, so a store by the target would explain it too"
	mayStillBeOnItsWay = "the target had not synchronised its window, although earlier writes were visible without that"
)

var targetDoesNotStore = fmt.Sprintf("; the target has stored nothing of its own there during %d writes or more", rma.ScatteredWrites)

// WrongWrite implements rma.Rules.
func (p Pass) WrongWrite(h *rma.History, first, due *shadow.Snapshot) {
	w := &wrongTarget{History: h, first: first, got: h.View.Read(first)}
	if w.isComparable() {
		w.verdict, w.wrong = h.Judge(w.got)
	} else {
		w.words = explain.WrongWordsOf(rma.Comparison{Want: h.ExpectedChecksums(), Got: h.View.Checksums(first)})
	}
	w.stores = w.localStores()
	finding, verdict := w.diagnose()
	// Where the standard forbids polling, a mismatch is no sign that the target does.
	mayHavePolled := verdict == op.Checked || verdict == op.TargetStores && h.Semantics().TargetPolls != op.PollsFlags
	if finding == nil && mayHavePolled {
		h.NoteConsumed(h.LastWriter().Access)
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

func (p Pass) reportWrite(w *wrongTarget, finding *ledger.Finding, due *shadow.Snapshot) {
	author := w.LastWriter()
	if finding.Rule != race.Name {
		author = w.blamed()
	}
	if author.Refused {
		finding = changedAlthoughRefused()
	}
	finding.Lines = []op.Line{author.Summary(), due.Call.SeenAt()}
	for _, m := range w.Writers {
		if m.Access != nil {
			finding.MarkUnclearIfUnsettled(m.Send)
		}
	}
	if w.isComparable() {
		finding.Values = valuesInTarget(w.History, author, w.got, w.wrong)
	}
	if !w.isKnownPut() || finding.IsWarning() {
		p.reportAccess(author.Access, finding)
		return
	}
	if !author.Faulted {
		w.BeginDamage(author, author.Operand(), func(damage *rma.Damage) {
			p.ReportFaulted(author.Op, withTarget(author.Access, withDamage(finding, author, damage)))
		})
	}
	w.AddDamage(author, w.got)
}

// withDamage completes the finding for a put.
func withDamage(finding *ledger.Finding, put rma.Member, damage *rma.Damage) *ledger.Finding {
	if finding.Kind == kindCorrupt {
		finding.Explanation = explain.Describe(damage.Want, damage.Got, damage.Prior) + finding.Explanation
	}
	finding.Values = explain.Show(put.Layout.Type, 0, damage.Want, damage.Got)
	finding.InTarget = true
	return finding
}

// isKnownPut reports whether the range was to hold one access's operand, and both sets of bytes were kept.
func (w *wrongTarget) isKnownPut() bool {
	return w.isComparable() && len(w.Writers) == 1 && w.LastWriter().Overwrites() && w.LastWriter().Operand() != nil
}

func (w *wrongTarget) isComparable() bool { return w.got != nil && w.IsKnown() }

func (w *wrongTarget) isSeenLate() bool { return w.first.At != w.Phase.Until }

// describe says where one of the writes is wrong, or nothing.
func (w *wrongTarget) describe(m rma.Member) string {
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

// mayBeOnItsWay reports whether the range would be right if more of its writes became visible.
func (w *wrongTarget) mayBeOnItsWay() bool {
	changed, _ := explain.LastChange(w.History, w.Since.From, w.first, w.firstWrongByte())
	return changed == nil || w.Updates() > 1
}

// localStores returns how free the target was to leave just what it holds.
func (w *wrongTarget) localStores() rma.LocalStores {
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

// isUnlikePolling reports whether the target has never polled such writes, and nothing shows that it did so now.
func (w *wrongTarget) isUnlikePolling() bool {
	if !w.NeverPolls(w.LastWriter().Access, w.Since, w.Phase, w.mayBeBlank()) {
		return false
	}
	// A counter may be reset once in a long while.
	if w.Updates() > 1 && w.blamedTerm() <= 0 {
		return false
	}
	return w.SeenEarly(w.first.At) == nil && !explain.BuiltOnAStore(w.History, w.first, w.got)
}

// mayBeBlank reports whether the wrong bytes may be what a flag or a mailbox is reset to.
func (w *wrongTarget) mayBeBlank() bool {
	if !w.isComparable() {
		return w.words.MayBeBlank()
	}
	word := w.firstWrongByte() &^ (shadow.Word - 1)
	return explain.IsBlank(w.got[word:min(word+shadow.Word, len(w.got))])
}

// firstWrongByte returns its offset in the range, or explain.AnyByte.
func (w *wrongTarget) firstWrongByte() int {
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

// blamed returns the author whose operand a mistake concerns, or else the last.
func (w *wrongTarget) blamed() rma.Member {
	if term := w.blamedTerm(); term > 0 && len(w.Writers) > 2 {
		return w.Writers[term]
	}
	return w.LastWriter()
}

// blamedTerm returns the index of the author whose operand was left out or taken twice, or -1.
func (w *wrongTarget) blamedTerm() int {
	hasTermEach := len(w.Writers) > 1 && len(w.Fold.Terms) == len(w.Writers) && w.Allows == nil
	if hasTermEach && w.got != nil {
		if mistake := w.Fold.Explain(w.got, w.wrong); mistake != nil && mistake.Term > 0 && w.Writers[mistake.Term].Access != nil {
			return mistake.Term
		}
	}
	return -1
}

func valuesInTarget(h *rma.History, author rma.Member, got []byte, wrong []int64) (values ledger.Values) {
	switch want, operand := h.Fold.Result(), author.Operand(); {
	case author.Carried != nil && len(wrong) > 0:
		values = explain.ShowAt(author.Layout.Type, 0, want, got, wrong[0])
	case operand == nil:
	case len(wrong) > 0 && len(h.Pieces) == 1:
		values = explain.ShowAt(author.Layout.Type, author.Offsets[0], want, got, wrong[0])
	default:
		values = explain.Show(author.Layout.Type, 0, h.Scatter(author, operand, want), h.Scatter(author, operand, got))
	}
	values.InTarget = true
	return values
}

// diagnose returns the finding, or nil with the reason why the mismatch proves nothing.
func (w *wrongTarget) diagnose() (*ledger.Finding, op.Verdict) {
	h, author := w.History, w.LastWriter()
	switch {
	case !w.Sure:
		return nil, h.MismatchAcrossGaps(author, rma.SnapshotGaps{Before: true, After: w.isSeenLate()})
	case w.HasUnrecordedAccesses:
		return nil, op.NoOrder
	}
	changed, insideCall := explain.LastChange(h, w.Since.From, w.first, w.firstWrongByte())
	storeIsARace := w.stores == rma.NoStores && w.ShowsAllOrder()
	if seen := w.SeenEarly(w.first.At); seen != nil && !insideCall {
		if !storeIsARace {
			return nil, op.Checked
		}
		// An earlier write that lands late overwrites it just as a store would.
		if !explain.Reordered(h, w.got) {
			return raceWithStore(h, "its data was there at "+seen.Call.String()+", and was overwritten before it had to be complete"), op.Erroneous
		}
	}
	if explain.BuiltOnAStore(h, w.first, w.got) {
		if !storeIsARace {
			return nil, op.TargetStores
		}
		return raceWithStore(h, "the operation was applied to a value that the target stored while it was under way"), op.Erroneous
	}
	// An update carries forward whatever it finds, so an earlier change can be to blame too.
	insideCall = insideCall && (author.Overwrites() || !w.ChangedOutsideCalls(w.first))
	changedOutside := changed != nil && !insideCall
	// A small number that the target stored is too easily found somewhere near the source.
	mayBeChance := changedOutside && w.got != nil && !explain.Distinctive(w.got)
	if finding := w.hypothesis(); finding != nil && (finding.Rule != offsetLoss.Name || !mayBeChance) {
		return finding, op.Checked
	}
	if w.stores != rma.NoStores && !insideCall && !w.isUnlikeAReset() {
		return nil, op.TargetStores
	}
	return w.unexplained(changed == nil, changedOutside)
}

// isUnlikeAReset reports whether several updates left a value that a polling target's reset would not.
func (w *wrongTarget) isUnlikeAReset() bool {
	cannotHaveToldOrigins := w.Updates() > 1 && !bytes.Equal(w.got, w.Prior) && !w.MayHaveSignalled()
	return w.stores == rma.StoresAfterPolling && (cannotHaveToldOrigins || explain.KeepsNearlyAllUpdates(w.History, w.got, w.wrong))
}

// hypothesis returns the fault that fits exactly, or nil. Where the target may have stored, only what no store is likely
// to imitate counts.
func (w *wrongTarget) hypothesis() *ledger.Finding {
	if w.Region.Shared {
		return nil // the origin itself may have stored there, whatever it had sent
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

func (w *wrongTarget) hypothesisForOneWrite() *ledger.Finding {
	if finding := w.sourceReadLate(); finding != nil {
		// A program that gets the data back into its source makes a misplaced write look the same.
		return cmp.Or(w.misplaced(), finding)
	}
	for _, try := range []func() *ledger.Finding{w.swappedOperands, w.lateAsBefore, w.misplaced, w.changedLater} {
		if finding := try(); finding != nil {
			return finding
		}
	}
	return nil
}

// unexplained is for a mismatch that no hypothesis fits and no legal store explains.
func (w *wrongTarget) unexplained(unchanged, changedOutside bool) (*ledger.Finding, op.Verdict) {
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

// LateWrite implements rma.Rules.
func (p Pass) LateWrite(h *rma.History) bool {
	isOnePut := len(h.Writers) == 1 && h.LastWriter().Overwrites() && h.LastWriter().Send != nil
	if !isOnePut || h.HasUnseenWrites() {
		return false
	}
	return p.checkQueuedPut(h) || p.checkFence(h)
}
