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

// A receive gets the data of the message that it matches (MPI 4.1, section 3.2.4), and a put or a get moves data as
// such a message would (section 12.3).
var wrongData = Rule{ledger.WrongData, "What arrived is not what was sent: corrupt, stale, missing, or another message's"}

const kindCorrupt = "corrupt"

func deliveredWrongData(explanation string) *ledger.Finding {
	return wrongData.accuse(kindCorrupt, "delivered wrong data", explanation)
}

var untouched = &explain.Explanation{Kind: "missing", Message: "delivered nothing", Text: "the buffer still holds what it held before"}

// corrupt returns the finding for a wrong destination that no hypothesis fits. The arguments are as for explain.Damage.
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

// statusWithoutSend returns the finding for a status that fits its call, but no message that was sent.
func statusWithoutSend(o *op.Op) *ledger.Finding {
	finding := wrongStatus(o)
	finding.Message = "returned a status that fits no message"
	finding.Explanation += ", but that rank sent no such message that was left to receive"
	return finding
}

// WrongEnvelope reports a receive that has the data of a send, and whose status names another source or tag.
func (p Pass) WrongEnvelope(send, receive *op.Op) {
	finding := statusWithoutSend(receive)
	finding.Explanation += "; its data is that of the send above"
	finding.Lines = linesOfTransfer(send, receive)
	p.Report(receive, finding)
}

// ProbeWithoutSend reports a probe that found a message which was not sent.
func (p Pass) ProbeWithoutSend(probe *op.Probe) {
	finding := statusWithoutSend(&op.Op{Call: probe.Call, Status: probe.Status})
	finding.Call = probe.Call
	p.ReportCall(finding)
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

// wrongWordsInTarget returns the finding for a write whose checksums differ from its target's. Unchanged is set if the
// first wrong word is known not to have changed.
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

// wrongResultOfRead returns the finding for a get that could be compared only by digests or checksums.
func wrongResultOfRead(h *rma.History, m rma.Member, words explain.WrongWords) *ledger.Finding {
	finding := corrupt(explain.End{}, explain.End{Buffer: m.Recv}, nil, nil)
	if len(words.Indexes) == 0 || finding.Kind != kindCorrupt {
		return finding
	}
	start := h.PackedOffset(m, words.Bytes().Start)
	appeared := explain.AppearanceWithin(explain.End{Buffer: m.Recv}, op.Span{Start: start, End: start + 1})
	return cmp.Or(shiftedWords(words), withCause(deliveredWrongData(words.Describe(h, m)), appeared))
}

// excusedMismatch returns the warning for an access whose bytes differ, where a legal store by the target may explain
// that.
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
	finding.Lines = linesOfTransfer(send, receive)
	p.Report(receive, finding)
}

// WrongTag reports a receive that got a message whose tag does not match the receive's under its mask.
func (p Pass) WrongTag(send, receive *op.Op, mask int64) {
	p.reportWrongMessage(send, receive, "tag", "got a message that it does not match",
		fmt.Sprintf("the message's tag is %#x, and it asked for %#x under the mask %#x", uint64(send.Tag), uint64(receive.SourceTag), uint64(mask)))
}

// Misdirected reports a message that arrived somewhere other than where it was sent.
func (p Pass) Misdirected(send, receive *op.Op, sentTo, arrivedAt string) {
	p.reportWrongMessage(send, receive, "misdirected", "got a message that was not meant for it",
		fmt.Sprintf("its data was sent to %s, and nothing was sent to %s", sentTo, arrivedAt))
}

// Repeated reports a message that was delivered twice.
func (p Pass) Repeated(send, receive *op.Op) {
	p.reportWrongMessage(send, receive, "repeated", "got a message a second time", "it was sent once, and an earlier receive had it too")
}

// WrongHeader reports an active message whose data is right and whose header is not.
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

// WrongPartOfStream reports wrong bytes in a receive from a byte stream. They are the part that one send supplied,
// which starts at offset in the receive's buffer.
func (p Pass) WrongPartOfStream(send, receive *op.Op, offset int64, want, got []byte) {
	finding := deliveredWrongData(fmt.Sprintf("from byte %d of its buffer on, %s", offset, explain.Describe(want, got, nil)))
	finding = withCause(finding, explain.AppearanceAt(explain.End{Buffer: receive.Recv}, offset, want))
	finding.Values, finding.Lines = explain.Show(receive.Recv.First.Type, offset, want, got), linesOfTransfer(send, receive)
	p.Report(receive, finding)
}

// WrongConcatenation reports a destination that is not the concatenation of all members' sources.
func (p Pass) WrongConcatenation(o *op.Op, want, got []byte) {
	finding := deliveredWrongData(explain.Describe(want, got, nil))
	finding.Values, finding.Lines = explain.Show(o.Recv.First.Type, 0, want, got), o.Lines()
	p.Report(o, finding)
}

// WrongSum reports a collective in which the digests of what was received do not add up to those of what was sent.
// isSure is set if the suspect is known to be the member that got wrong data. Otherwise any member may be.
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
