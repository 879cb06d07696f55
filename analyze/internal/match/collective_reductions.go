package match

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// checkReductions checks the result of each member of a reduction or a scan, and that all members of an all-reduce
// agree.
func (c *collective) checkReductions() {
	verdict := c.checkAgreement()
	if verdict != op.Checked {
		c.excuse(verdict)
		return
	}
	isJudged := c.checkUserOperator()
	if isJudged {
		return
	}
	sides := [2]*operands{operandsOf(c.sides[0]), operandsOf(c.sides[1])}
	variant := c.participants[0].Operation.Variant
	if variant == schema.VariantScan || variant == schema.VariantExscan {
		sides[0].prefixes = map[op.Span]*arith.Prefix{}
	}
	// The ranks of an all-reduce should all have the same result, so each distinct digest is judged only once.
	passed, overall := [2]map[uint64]op.Judgement{{}, {}}, op.Judgement{}
	for _, o := range c.participants {
		if o.Recv == nil || o.Recv.Size == 0 {
			continue
		}
		result, digest := o.Recv.Payload(), uint64(0)
		isShared := result != nil && variant == schema.VariantAllreduce
		if isShared {
			digest = result.Digest
		}
		judged, isKnown := passed[o.Comm.Side][digest]
		if !isShared || !isKnown {
			judged = op.Judgement{Verdict: c.checkResult(o, sides[o.Comm.PeerSide()])}
			judged.Bound = o.Bound
		}
		if isShared && !isKnown && !o.Faulted {
			passed[o.Comm.Side][digest] = judged
		}
		o.Include(judged)
		overall.Include(judged)
	}
	// A member that gets no result counts as checked as far as the results that it contributes to are.
	for _, o := range c.participants {
		if o.Recv == nil || o.Recv.Size == 0 {
			o.Include(overall)
		}
		if o.Recv == nil && !c.isFull() {
			o.Note(op.PeerMissing)
		}
	}
	for side, digests := range passed {
		if len(digests) > 1 {
			c.checkIdentical(c.sides[side], sides)
		}
	}
}

// checkAgreement reports the first rank whose count or type differs from the others'. It returns Checked if there is
// none.
func (c *collective) checkAgreement() op.Verdict {
	var first *op.Op
	for _, o := range c.participants {
		switch {
		case o.Send == nil:
		case o.Send.Unknown:
			return op.UnknownType
		case first == nil:
			first = o
		case first.Send.First.Size() != o.Send.First.Size() || !datatype.Match(first.Send.First.Type, o.Send.First.Type, o.Send.First.Size()):
			c.rules.MismatchedCollective(o, first, "their counts or datatypes differ")
			return op.Erroneous
		}
	}
	return op.Checked
}

func (c *collective) checkResult(o *op.Op, all *operands) op.Verdict {
	terms := len(c.peersOf(o))
	switch o.Operation.Variant {
	case schema.VariantScan:
		terms = int(o.Comm.Rank) + 1
	case schema.VariantExscan:
		terms = int(o.Comm.Rank)
	}
	if terms > len(all.sources) {
		return all.absent
	}
	return reduction{c.rules, o.Recv, all, all.sources[:terms], o.Offset * o.Recv.First.Type.Size}.check()
}

// checkIdentical checks that all ranks of an all-reduce got the same result, and reports those in the minority. This
// needs only digests, and works for any operator.
func (c *collective) checkIdentical(members []*op.Op, sides [2]*operands) {
	members = slices.DeleteFunc(slices.Clone(members), func(o *op.Op) bool {
		return o == nil || o.Faulted || o.Recv.Shared || o.Recv.Payload() == nil
	})
	digestOf, votes := func(o *op.Op) uint64 { return o.Recv.Payload().Digest }, map[uint64]int{}
	for _, o := range members {
		votes[digestOf(o)]++
	}
	if len(votes) < 2 {
		return
	}
	usual := slices.MaxFunc(members, func(a, b *op.Op) int { return votes[digestOf(a)] - votes[digestOf(b)] })
	hasOneResult, isSketched := sides[usual.Comm.PeerSide()].hasOneResult(usual.Recv)
	if isSketched && !hasOneResult {
		return
	}
	for _, o := range members {
		if digestOf(o) != digestOf(usual) && !areEquivalent(o.Recv, usual.Recv) {
			c.rules.Disagreement(o, usual, hasOneResult)
		}
	}
}

// areEquivalent reports whether two results are known to differ only in NaNs and the signs of zeros.
func areEquivalent(a, b *op.Buffer) bool {
	element, first, second := a.First.Type.Uniform, a.Bytes(), b.Bytes()
	return element != nil && first != nil && second != nil && arith.Equivalent(element, first, second)
}
