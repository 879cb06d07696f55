package collectives

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// origin returns the part and segment that a segment of a destination comes from. It returns false
// if nothing is to arrive there.
func (p *Part) origin(segment int64) (from *Part, index int64, expected bool) {
	peers := p.peers()
	switch p.Operation.Variant {
	case schema.VariantBroadcast:
		return p.Root(), 0, true
	case schema.VariantScatter:
		return p.Root(), p.Member.Rank, true
	case schema.VariantNeighborAllgather, schema.VariantNeighborAlltoall:
		return p.neighbour(segment)
	case schema.VariantAlltoall:
		index = p.Member.Rank
	}
	if segment >= int64(len(peers)) {
		return nil, 0, false
	}
	return peers[segment], index, true
}

func (p *Part) neighbour(segment int64) (from *Part, index int64, expected bool) {
	sources := p.Member.Sources
	if segment >= int64(len(sources)) || sources[segment] < 0 || sources[segment] >= int64(len(p.peers())) {
		return nil, 0, false
	}
	if from = p.peers()[sources[segment]]; from == nil || p.Operation.Variant == schema.VariantNeighborAllgather {
		return from, 0, true
	}
	// What goes right arrives from the left, even when both neighbours are one rank.
	if p.Member.Grid {
		return from, segment ^ 1, true
	}
	earlier := 0
	for _, source := range sources[:segment] {
		if source == sources[segment] {
			earlier++
		}
	}
	for index, destination := range from.Member.Destinations {
		if destination == p.Member.Rank {
			if earlier--; earlier < 0 {
				return from, int64(index), true
			}
		}
	}
	return nil, 0, false
}

// checkMoves returns what will explain the deliveries that went wrong.
func (m *Meeting) checkMoves() (explanations []func()) {
	hindrance, folded := m.hindrance(), false
	m.each(func(part *Part) {
		part.note(hindrance)
		folded = folded || foldedDigest(part.Send) != nil || foldedDigest(part.Recv) != nil
		if !m.Full() && part.Send != nil {
			part.note(model.PeerMissing)
		}
	})
	if hindrance != model.Checked {
		return nil
	}
	if folded {
		m.checkFolded()
		return nil
	}
	m.each(func(part *Part) {
		for segment := int64(0); part.Recv != nil && segment < part.Recv.Segments; segment++ {
			if d := part.checkSegment(segment); d != nil && len(explanations) < m.group.Size() {
				explanations = append(explanations, d.Report)
			}
		}
	})
	return explanations
}

// fits returns the delivery to a segment, or nil with the reason why there is none to check.
func (p *Part) fits(segment int64) (d *delivery.Delivery, from *Part, verdict model.Verdict) {
	from, index, expected := p.origin(segment)
	switch {
	case !expected || from == p && p.Send == nil:
		return nil, nil, model.Checked
	case from == nil:
		return nil, nil, model.PeerMissing
	case from.Send == nil || index >= from.Send.Segments:
		return nil, from, model.Erroneous
	case from.Send.Unknown || p.Recv.Unknown:
		return nil, from, model.UnknownType
	}
	d = &delivery.Delivery{From: delivery.End{Buffer: from.Send, Index: index}, To: delivery.End{Buffer: p.Recv, Index: segment}}
	if d.From.Layout().Size() != d.To.Layout().Size() {
		d.Misuse("size", fmt.Sprintf("expects another amount of data than rank %d sends", from.Process.Rank))
		return nil, from, model.Erroneous
	}
	if !d.CheckTypes() {
		return nil, from, model.Erroneous
	}
	return d, from, model.Checked
}

// checkSegment returns the delivery if it went wrong.
func (p *Part) checkSegment(segment int64) *delivery.Delivery {
	d, from, verdict := p.fits(segment)
	wrong := false
	if d != nil {
		verdict, wrong = d.Compare()
	}
	p.note(verdict)
	from.note(verdict)
	if !wrong || p.wrong {
		return nil
	}
	p.wrong, d.Others = true, p.othersThan(from, d.From.Index)
	return d
}

// othersThan lists the segments that are easily mistaken for the one that should have come.
func (p *Part) othersThan(from *Part, index int64) (others []delivery.Other) {
	add := func(source *Part, index int64, kind, remark string) {
		if source == nil || source.Send == nil {
			return
		}
		if payload := source.Send.Content().Payload(index); payload != nil {
			others = append(others, delivery.Other{Digest: payload.Digest, Length: payload.Length, Kind: kind,
				Text: fmt.Sprintf("block %d of what rank %d sent%s", index, source.Process.Rank, remark)})
		}
	}
	if p.Member.Grid && p.Operation.Variant == schema.VariantNeighborAlltoall {
		add(from, index^1, "its left and right halos swapped", ", which was meant for the other side")
	}
	for other := range from.Send.Segments {
		add(from, other, "the wrong block", "")
	}
	for _, peer := range p.peers() {
		add(peer, index, "another rank's data", "")
	}
	return others
}
