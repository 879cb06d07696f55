package collectives

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// terms returns how many of its peers' sources make up a part's result.
func (p *Part) terms() int {
	switch p.Operation.Variant {
	case schema.VariantScan:
		return int(p.Member.Rank) + 1
	case schema.VariantExscan:
		return int(p.Member.Rank)
	}
	return len(p.peers())
}

func (m *Meeting) checkReductions() {
	overall := m.hindrance()
	if overall == model.Checked && m.unlike {
		overall = m.checkAgreement()
	}
	if overall != model.Checked {
		m.each(func(part *Part) {
			part.note(overall)
			part.disown()
		})
		return
	}
	var sides [2]operands
	for side, parts := range m.parts {
		sides[side].gather(parts)
	}
	if variant := m.first.Operation.Variant; variant == schema.VariantScan || variant == schema.VariantExscan {
		sides[0].prefixes = map[window]*arith.Prefix{}
	}
	// Every rank of an all-reduce should have the same result, which then needs judging only once.
	passed := [2]map[uint64]model.Verdict{{}, {}}
	var emptyHanded []*Part
	m.each(func(part *Part) {
		if part.Recv == nil || part.Recv.Size() == 0 {
			emptyHanded = append(emptyHanded, part)
			return
		}
		result := part.Recv.Content().Payload(0)
		shared := result != nil && part.Operation.Variant == schema.VariantAllreduce
		verdict, known := model.Checked, false
		if shared {
			verdict, known = passed[part.Member.Side][result.Digest]
		}
		if !known {
			verdict = part.checkResult(&sides[part.Member.Across(part.Member.Side)])
		}
		if shared && !known && !part.Faulted {
			passed[part.Member.Side][result.Digest] = verdict
		}
		part.note(verdict)
		overall = overall.Worse(verdict)
	})
	for _, part := range emptyHanded {
		if part.note(overall); !m.Full() && part.Recv == nil {
			part.note(model.PeerMissing)
		}
	}
	for side, digests := range passed {
		if len(digests) > 1 {
			checkIdentical(m.parts[side])
		}
	}
}

// checkAgreement reports ranks that reduce different amounts or types.
func (m *Meeting) checkAgreement() (verdict model.Verdict) {
	var first *Part
	m.each(func(part *Part) {
		if part.Send == nil || verdict != model.Checked {
			return
		}
		if first == nil {
			first = part
		}
		if part.Send.Unknown {
			verdict = model.UnknownType
		} else if !agree(first.Send.First, part.Send.First) {
			part.mismatch(first, "their counts or datatypes differ")
			verdict = model.Erroneous
		}
	})
	return verdict
}

func agree(a, b model.Segment) bool {
	return a.Size() == b.Size() && datatype.Match(a.Type, b.Type, a.Size())
}

func (p *Part) checkResult(shared *operands) model.Verdict {
	if p.terms() > len(shared.sources) {
		return shared.absent
	}
	reduction := Reduction{Result: p.Recv, Operands: shared.sources[:p.terms()], Operator: p.Operator, Offset: p.Share * p.Recv.First.Type.Size, shared: shared}
	return reduction.Check()
}

// checkIdentical applies the one promise that holds whatever the operator and the level: the
// standard requires all ranks of an all-reduce to get the same result.
func checkIdentical(parts []*Part) {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part *Part) bool {
		return part == nil || part.Faulted || part.Recv.Shared || part.Recv.Content().Payload(0) == nil
	})
	digest := func(part *Part) uint64 { return part.Recv.Content().Payload(0).Digest }
	votes := map[uint64]int{}
	for _, part := range parts {
		votes[digest(part)]++
	}
	if len(votes) < 2 {
		return
	}
	usual := slices.MaxFunc(parts, func(a, b *Part) int { return votes[digest(a)] - votes[digest(b)] })
	for _, part := range parts {
		layout := part.Recv.First.Type
		// The program's own operator may leave padding undefined, or round by the order of its operands.
		if digest(part) == digest(usual) || part.Operator == schema.OperatorUser && (layout.Untyped || layout.Uniform == nil) {
			continue
		}
		finding := delivery.Accuse(model.WrongResult, "disagreement", fmt.Sprintf("has another result than on rank %d", usual.Process.Rank),
			"every rank of an all-reduce must get the same result")
		finding.Lines = append([]model.Line{usual.Summary()}, delivery.Story(part.Op)...)
		if want, got := usual.Recv.Bytes(), part.Recv.Bytes(); want != nil && got != nil {
			if finding.Values = delivery.Show(layout, 0, want, got); layout.Uniform != nil && arith.Equivalent(layout.Uniform, want, got) {
				continue
			}
		}
		if !arith.Commutes(layout.Uniform, part.Operator) || !changedOnlyInCalls(part.Recv) || !changedOnlyInCalls(usual.Recv) {
			finding.Cause = model.Unclear
		}
		finding.Doubt(usual.Recv)
		part.Report(finding)
	}
}
