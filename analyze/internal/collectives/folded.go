package collectives

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// foldedDigest returns the snapshot that stands for all of a buffer's segments, or nil.
func foldedDigest(buffer *model.Buffer) *schema.Snapshot {
	if buffer == nil || buffer.Content() == nil || buffer.Content().Snapshots[0].Part != schema.PartFolded {
		return nil
	}
	return &buffer.Content().Snapshots[0]
}

// sum folds a buffer's segments, each keyed by the ranks that route gives for it.
func sum(buffer *model.Buffer, route func(segment int64) (from, to int64)) (digest uint64, verdict model.Verdict) {
	if buffer == nil {
		return 0, model.Checked
	}
	if folded := foldedDigest(buffer); folded != nil {
		return folded.Digest, model.Checked
	}
	for segment := range buffer.Segments {
		verdict = verdict.Worse(buffer.Missing(segment))
		if payload := buffer.Content().Payload(segment); payload != nil && payload.Length > 0 {
			from, to := route(segment)
			digest += schema.Fold(payload.Digest, from, to)
		}
	}
	return digest, verdict
}

func (p *Part) sentSum() (uint64, model.Verdict) {
	digest, verdict := sum(p.Send, func(segment int64) (int64, int64) {
		switch p.Operation.Variant {
		case schema.VariantAllgather:
			return p.Member.Rank, schema.Any
		case schema.VariantGather:
			return p.Member.Rank, p.Peer
		}
		return p.Member.Rank, segment
	})
	// A root that scatters in place delivers its own block to nobody.
	if p.Operation.Variant == schema.VariantScatter && p.Send != nil && p.Recv == nil && p.Peer >= 0 {
		if own := p.Send.Content().Payload(p.Member.Rank); own != nil {
			digest -= schema.Fold(own.Digest, p.Member.Rank, p.Member.Rank)
		}
	}
	return digest, verdict
}

func (p *Part) receivedSum() (uint64, model.Verdict) {
	return sum(p.Recv, func(segment int64) (int64, int64) {
		switch p.Operation.Variant {
		case schema.VariantAllgather:
			return segment, schema.Any
		case schema.VariantScatter:
			return p.Peer, p.Member.Rank
		}
		return segment, p.Member.Rank
	})
}

// checkFolded compares sums, in a time that does not grow with the square of the group.
func (m *Meeting) checkFolded() {
	var sent, received [2]uint64
	verdict := model.Checked
	m.each(func(part *Part) {
		verdict = verdict.Worse(part.foldable())
		digest, missing := part.sentSum()
		sent[part.Member.Side], verdict = sent[part.Member.Side]+digest, verdict.Worse(missing)
		digest, missing = part.receivedSum()
		received[part.Member.Side], verdict = received[part.Member.Side]+digest, verdict.Worse(missing)
	})
	var suspect *Part
	m.each(func(part *Part) {
		part.note(verdict)
		want, got := sent[part.Member.Across(part.Member.Side)], received[part.Member.Side]
		if part.Operation.Variant == schema.VariantAllgather {
			got, _ = part.receivedSum()
		}
		if verdict != model.Checked || want == got || part.Recv == nil || part.Recv.Size() == 0 {
			return
		}
		if part.Operation.Variant == schema.VariantAllgather || part.Operation.Variant == schema.VariantGather {
			part.reportFolded("the digests differ")
		} else if suspect == nil || part.Recv.Content().Has(schema.MarkUntouched) {
			suspect = part
		}
	})
	if suspect != nil {
		suspect.reportFolded("the ranks' digests do not add up, on this rank or on another; --data full tells which")
	}
}

// foldable returns why a sum that includes the part would prove nothing, or Checked.
func (p *Part) foldable() model.Verdict {
	switch {
	case !p.Meeting.Full():
		return model.PeerMissing
	case !p.Done:
		return model.Unfinished
	case p.Send != nil && p.Send.Shared || p.Recv != nil && p.Recv.Shared:
		return model.SharedBuffer
	case p.Send != nil && p.Send.Altered() != nil:
		return model.Erroneous
	case p.Recv == nil:
		return model.Checked
	}
	// Where all segments are alike, each source need be compared with only one destination.
	first, count := p.Member.Rank%p.Recv.Segments, int64(1)
	if p.Recv.Listed != nil || p.Operation.Variant == schema.VariantGather {
		first, count = 0, p.Recv.Segments
	}
	for _, segment := range append([]int64{0}, rangeOf(first, count)...) {
		d, _, verdict := p.fits(segment)
		if verdict != model.Checked {
			return verdict
		}
		if d != nil && d.From.Layout().Size() > 0 && d.From.Layout().Type.Extended != d.To.Layout().Type.Extended {
			return model.NoBytes
		}
	}
	return model.Checked
}

func rangeOf(first, count int64) []int64 {
	values := make([]int64, count)
	for i := range values {
		values[i] = first + int64(i)
	}
	return values
}

func (p *Part) reportFolded(explanation string) {
	finding := delivery.Accuse(model.WrongData, "corrupt", "delivered wrong data", explanation)
	finding.Lines = delivery.Story(p.Op)
	erroneous := false
	p.Meeting.each(func(part *Part) {
		if part.Recv != nil && !changedOnlyInCalls(part.Recv) {
			finding.Cause = model.Unclear
		}
		finding.Doubt(part.Send, part.Recv)
		erroneous = erroneous || part.Recv != nil && (part == p || p.Operation.Variant != schema.VariantAllgather) && delivery.OverlapsItself(part.Recv)
	})
	if !erroneous {
		p.Report(finding)
	}
}

func changedOnlyInCalls(destination *model.Buffer) bool {
	for i := range destination.Versions {
		if version := &destination.Versions[i]; version.Interim() && !version.InsideCall() {
			return false
		}
	}
	final := destination.Content()
	return destination.Op.Operation.Form == schema.FormBlocking || final == nil || final.Has(schema.MarkWatched)
}
