package rules

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A receive gets the message that it matches (MPI 4.1, section 3.2.4), and a put or a get is as such a message would be
// (section 12.3).
var wrongData = Rule{ledger.WrongData, "What arrived is not what was sent: corrupt, stale, missing, or another message's"}

const kindCorrupt = "corrupt"

func deliveredWrongData(explanation string) *ledger.Finding {
	return wrongData.accuse(kindCorrupt, "delivered wrong data", explanation)
}

var untouched = &explain.Explanation{Kind: "missing", Message: "delivered nothing", Text: "the buffer still holds what it held before"}

// corrupt is for a destination that no hypothesis fits. The arguments are as for explain.Damage.
func corrupt(from, to explain.End, want, got []byte) *ledger.Finding {
	if to.IsUntouched() {
		return wrongData.explainedBy(untouched)
	}
	damage, wrong, appeared := explain.Damage(from, to, want, got)
	finding := withCause(deliveredWrongData(damage), appeared)
	finding.IsFlippedBit = explain.IsFlippedBit(want, got) || (want == nil || got == nil) && explain.SumsShowFlippedBit(from, to)
	if wrong.Size() < to.Payload().Length {
		finding.Wrong = []op.Span{wrong}
	}
	return finding
}

func wrongLength(t *explain.Transfer) *ledger.Finding {
	if sent, got := t.From.Payload(), t.To.Payload(); sent != nil && got != nil && sent.Length == got.Length {
		return nil
	}
	return wrongData.accuse("length", "got a message of the wrong length",
		fmt.Sprintf("%d bytes were sent, and its status says %d", t.From.Layout().Size(), t.To.Op.Status.Bytes))
}

func staleSource(t *explain.Transfer) *ledger.Finding {
	return wrongData.explainedBy(explain.StaleSource(t))
}

func staleOperand(r *explain.Reduction) *ledger.Finding {
	return wrongData.explainedBy(explain.StaleOperand(r))
}

func otherPayload(t *explain.Transfer) *ledger.Finding {
	return wrongData.explainedBy(explain.OtherPayload(t))
}

func wrongStatus(o *op.Op) *ledger.Finding {
	finding := wrongData.accuse("status", "returned a status that does not fit it",
		fmt.Sprintf("the status names source %d and tag %d", o.Status.Source, o.Status.Tag))
	finding.Lines = []op.Line{o.Summary()}
	return finding
}

func neverArrived() *ledger.Finding {
	return wrongData.accuse("missing", "never arrived", "the target still holds what it held before")
}

func corruptTarget(h *rma.History, got []byte) *ledger.Finding {
	if got == nil || !h.IsKnown() {
		return deliveredWrongData("the digests differ")
	}
	return deliveredWrongData(explain.Describe(h.Fold.Terms[0], got, h.Prior))
}

// wrongWordsInTarget is for a write whose checksums differ. The first wrong word may be known not to have changed.
func wrongWordsInTarget(h *rma.History, words explain.WrongWords, unchanged bool) *ledger.Finding {
	text := words.Describe(h, h.LastWriter())
	switch changed, _ := explain.LastChange(h, h.Since.From, h.View.After(h.Phase.Until), explain.AnyByte); {
	case changed == nil:
		return neverArrived()
	case unchanged:
		text += "; the target holds there what it held before"
	}
	return deliveredWrongData(text)
}

// wrongResultOfRead is for a get whose bytes, or whose target's, were not kept.
func wrongResultOfRead(h *rma.History, m rma.Member, words explain.WrongWords) *ledger.Finding {
	finding := corrupt(explain.End{}, explain.End{Buffer: m.Recv}, nil, nil)
	if len(words.Indexes) == 0 || finding.Kind != kindCorrupt {
		return finding
	}
	start := h.PackedOffset(m, words.Bytes().Start)
	appeared := explain.AppearanceWithin(explain.End{Buffer: m.Recv}, op.Span{Start: start, End: start + 1})
	return cmp.Or(shiftedWords(words), withCause(deliveredWrongData(words.Describe(h, m)), appeared))
}

// excusedMismatch warns of bytes that differ where the target was free to store.
func excusedMismatch(a *rma.Access) *ledger.Finding {
	return &ledger.Finding{Rule: wrongData.Name, Cause: ledger.Unclear, Harmless: true, Kind: "excused", Message: "does not match its target",
		Explanation: fmt.Sprintf("%s, but rank %d may legally have stored there meanwhile", cmp.Or(a.Mismatch, "the bytes differ"), a.Rank),
		Lines:       []op.Line{a.Summary()}}
}

func noOrderOfLocks(explanation string) *ledger.Finding {
	return wrongData.accuse("history", "returned a value that no order of the locked accesses explains", explanation)
}

func (p Pass) reportWrongMessage(send, receive *op.Op, kind, message, explanation string) {
	finding := wrongData.accuse(kind, message, explanation)
	finding.Lines = storyOf(send, receive)
	p.Report(receive, finding)
}

// WrongTag reports a receive that got a message whose tag does not fit its own under a mask.
func (p Pass) WrongTag(send, receive *op.Op, mask int64) {
	p.reportWrongMessage(send, receive, "tag", "got a message that it does not match",
		fmt.Sprintf("the message's tag is %#x, and it asked for %#x under the mask %#x", uint64(send.Tag), uint64(receive.SourceTag), uint64(mask)))
}

// Misdirected reports a message that was sent to one place and came out at another.
func (p Pass) Misdirected(send, receive *op.Op, sentTo, arrivedAt string) {
	p.reportWrongMessage(send, receive, "misdirected", "got a message that was not meant for it",
		fmt.Sprintf("its data was sent to %s, and nothing was sent to %s", sentTo, arrivedAt))
}

// Repeated reports a message that an earlier receive had too.
func (p Pass) Repeated(send, receive *op.Op) {
	p.reportWrongMessage(send, receive, "repeated", "got a message a second time", "it was sent once, and an earlier receive had it too")
}

// WrongHeader reports an active message whose data is right.
func (p Pass) WrongHeader(send, receive *op.Op) {
	finding := wrongData.accuse("header", "got a wrong header", "its data is right, and its header is not the one that was sent")
	if send.Compare != nil && receive.Compare != nil {
		if want, got := send.Compare.Bytes(), receive.Compare.Bytes(); want != nil && len(want) == len(got) && !bytes.Equal(want, got) {
			finding.Values = explain.Show(send.Compare.First.Type, 0, want, got)
		}
	}
	finding.Lines = []op.Line{send.Summary(), receive.Summary()}
	p.Report(receive, finding)
}

// WrongPartOfStream reports the bytes from an offset of a receive's buffer on, which one send was to give it.
func (p Pass) WrongPartOfStream(send, receive *op.Op, offset int64, want, got []byte) {
	finding := deliveredWrongData(fmt.Sprintf("from byte %d of its buffer on, %s", offset, explain.Describe(want, got, nil)))
	finding = withCause(finding, explain.AppearanceAt(explain.End{Buffer: receive.Recv}, offset, want))
	finding.Values, finding.Lines = explain.Show(receive.Recv.First.Type, offset, want, got), storyOf(send, receive)
	p.Report(receive, finding)
}

// WrongConcatenation reports a destination that was to have all members' sources in a row.
func (p Pass) WrongConcatenation(o *op.Op, want, got []byte) {
	finding := deliveredWrongData(explain.Describe(want, got, nil))
	finding.Values, finding.Lines = explain.Show(o.Recv.First.Type, 0, want, got), o.Lines()
	p.Report(o, finding)
}

// WrongSum reports a collective whose digests do not add up. If the suspect is not sure to be the member that got wrong
// data, any may be.
func (p Pass) WrongSum(suspect *op.Op, isSure bool, members []*op.Op) {
	finding := deliveredWrongData("the digests differ")
	if !isSure {
		finding.Explanation = "the ranks' digests do not add up, on this rank or on another; --data full tells which"
	}
	finding.Lines = suspect.Lines()
	isErroneous := false
	for _, member := range members {
		if member.Recv != nil && !explain.ChangedOnlyInCalls(member.Recv) {
			finding.Cause = ledger.Unclear
		}
		finding.MarkUnclearIfUnsettled(member.Send, member.Recv)
		mayBeTheOne := member.Recv != nil && (member == suspect || !isSure)
		isErroneous = isErroneous || mayBeTheOne && p.OverlapsItself(member.Recv)
	}
	if !isErroneous {
		p.Report(suspect, finding)
	}
}
