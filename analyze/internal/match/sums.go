package match

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// For a buffer with many segments, the recorder keeps only one sum of their digests, each keyed by its sending and its
// receiving rank. The sums of what all members sent must add up to the sums of what they received. Checking that takes
// linear time in the size of the group, where comparing each segment would take quadratic time.

// foldedDigest returns the snapshot that stands for all of a buffer's segments, or nil.
func foldedDigest(b *op.Buffer) *schema.Snapshot {
	if b == nil || b.Content() == nil || b.Content().Snapshots[0].Part != schema.PartFolded {
		return nil
	}
	return &b.Content().Snapshots[0]
}

// sumOf returns a buffer's sum, as recorded or computed from its segments. Ends gives the two ranks that key a segment.
func sumOf(b *op.Buffer, ends func(segment int64) (from, to int64)) (digest uint64, verdict op.Verdict) {
	if b == nil {
		return 0, op.Checked
	}
	if folded := foldedDigest(b); folded != nil {
		return folded.Digest, op.Checked
	}
	for segment := range b.Segments {
		verdict = verdict.Worse(b.Missing(segment))
		if payload := b.Content().Payload(segment); payload != nil && payload.Length > 0 {
			from, to := ends(segment)
			digest += schema.Fold(payload.Digest, from, to)
		}
	}
	return digest, verdict
}

func sentSum(o *op.Op) (uint64, op.Verdict) {
	own := o.Comm.Rank
	return sumOf(o.Send, func(segment int64) (int64, int64) {
		switch o.Operation.Variant {
		case schema.VariantAllgather:
			return own, schema.Any
		case schema.VariantGather:
			return own, o.Peer
		}
		return own, segment
	})
}

// keepsOwnBlock reports whether o is a root that scatters in place, and has data in its own block. That block is in the
// sum of its source, although no member receives it.
func keepsOwnBlock(o *op.Op) bool {
	scattersInPlace := o.Operation.Variant == schema.VariantScatter && o.Recv == nil && o.Peer == o.Comm.Rank
	return scattersInPlace && o.Send != nil && o.Peer < o.Send.Segments && o.Send.Segment(o.Peer).Size() > 0
}

func receivedSum(o *op.Op) (uint64, op.Verdict) {
	return sumOf(o.Recv, func(segment int64) (int64, int64) {
		switch o.Operation.Variant {
		case schema.VariantAllgather:
			return segment, schema.Any
		case schema.VariantScatter:
			return o.Peer, o.Comm.Rank
		}
		return segment, o.Comm.Rank
	})
}

// checkSums checks a collective by its sums. In a gather or an all-gather, a wrong sum identifies the member. Otherwise
// it only shows that some member got wrong data.
func (c *collective) checkSums() {
	var sent, received [2]uint64
	verdict := op.Checked
	for _, o := range c.participants {
		verdict = verdict.Worse(c.whyNoSum(o))
		given, missing := sentSum(o)
		got, alsoMissing := receivedSum(o)
		sent[o.Comm.Side], received[o.Comm.Side] = sent[o.Comm.Side]+given, received[o.Comm.Side]+got
		verdict = verdict.Worse(missing).Worse(alsoMissing)
	}
	c.note(verdict)
	if verdict != op.Checked {
		return
	}
	var suspect *op.Op
	for _, o := range c.participants {
		variant, want, got := o.Operation.Variant, sent[o.Comm.PeerSide()], received[o.Comm.Side]
		if variant == schema.VariantAllgather {
			got, _ = receivedSum(o)
		}
		switch {
		case want == got || o.Recv == nil || o.Recv.Size == 0:
		case variant == schema.VariantAllgather || variant == schema.VariantGather:
			c.rules.WrongSum(o, true, c.participants)
		case suspect == nil || o.Recv.IsUntouched():
			suspect = o
		}
	}
	if suspect != nil {
		c.rules.WrongSum(suspect, false, c.participants)
	}
}

// whyNoSum returns the reason why a sum that includes this participant would prove nothing, or Checked.
func (c *collective) whyNoSum(o *op.Op) op.Verdict {
	isShared := o.Send != nil && o.Send.Shared || o.Recv != nil && o.Recv.Shared
	switch {
	case !c.isFull():
		return op.PeerMissing
	case !o.Done:
		return op.Unfinished
	case isShared:
		return op.SharedBuffer
	case o.Send != nil && o.Send.Altered() != nil:
		return op.Erroneous
	case keepsOwnBlock(o):
		return op.NoBytes
	case o.Recv == nil:
		return op.Checked
	}
	// Sizes and types must match too. If all segments are alike, it is enough to compare each source with one
	// destination, and each destination with one source.
	first, count := o.Comm.Rank%o.Recv.Segments, int64(1)
	if o.Recv.Listed != nil || o.Operation.Variant == schema.VariantGather {
		first, count = 0, o.Recv.Segments
	}
	verdict := c.whyNoDigest(o, 0)
	for segment := first; segment < first+count && verdict == op.Checked; segment++ {
		verdict = c.whyNoDigest(o, segment)
	}
	return verdict
}

// whyNoDigest returns the reason why even a right segment would not have the digest of its source, or Checked.
func (c *collective) whyNoDigest(o *op.Op, segment int64) op.Verdict {
	t, _, verdict := c.transferTo(o, segment)
	if t.To.Buffer != nil && t.From.Layout().Size() > 0 && t.From.Layout().Type.Extended != t.To.Layout().Type.Extended {
		return op.NoBytes
	}
	return verdict
}
