package match

import (
	"bytes"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// checkCopies checks a collective in which each segment of a destination is a copy of a segment of some source, such as
// a broadcast, a gather or an all-to-all.
func (c *collective) checkCopies() {
	for _, o := range c.participants {
		if !c.isFull() && o.Send != nil {
			o.Note(op.PeerMissing)
		}
	}
	if c.any(func(o *op.Op) bool { return foldedDigest(o.Send) != nil || foldedDigest(o.Recv) != nil }) {
		c.checkSums()
		return
	}
	for _, o := range c.participants {
		for segment := int64(0); o.Recv != nil && segment < o.Recv.Segments; segment++ {
			c.checkSegment(o, segment)
		}
	}
}

func (c *collective) rootOf(o *op.Op) *op.Op {
	if peers := c.peersOf(o); 0 <= o.Peer && o.Peer < int64(len(peers)) {
		return peers[o.Peer]
	}
	if o.Peer == schema.ThisRoot {
		return o
	}
	return nil
}

// origin returns the participant and the segment that a segment of a destination comes from. It returns false if
// nothing is to arrive there.
func (c *collective) origin(o *op.Op, segment int64) (from *op.Op, index int64, expected bool) {
	switch o.Operation.Variant {
	case schema.VariantBroadcast:
		return c.rootOf(o), 0, true
	case schema.VariantScatter:
		return c.rootOf(o), o.Comm.Rank, true
	case schema.VariantNeighborAllgather, schema.VariantNeighborAlltoall:
		return c.neighbour(o, segment)
	case schema.VariantAlltoall:
		index = o.Comm.Rank
	}
	if peers := c.peersOf(o); segment < int64(len(peers)) {
		return peers[segment], index, true
	}
	return nil, 0, false
}

// neighbour is origin for a neighbourhood collective.
func (c *collective) neighbour(o *op.Op, segment int64) (from *op.Op, index int64, expected bool) {
	sources, peers := o.Comm.Sources, c.peersOf(o)
	if segment >= int64(len(sources)) || sources[segment] < 0 || sources[segment] >= int64(len(peers)) {
		return nil, 0, false
	}
	from = peers[sources[segment]]
	switch {
	case from == nil || o.Operation.Variant == schema.VariantNeighborAllgather:
		return from, 0, true
	case o.Comm.Cartesian:
		// What is sent to the right arrives from the left, even when both neighbours are the same rank.
		return from, segment ^ 1, true
	}
	// If a graph has several edges between two ranks, the receiver's k-th such edge matches the sender's k-th.
	earlierEdges := 0
	for _, source := range sources[:segment] {
		if source == sources[segment] {
			earlierEdges++
		}
	}
	for index, destination := range from.Comm.Destinations {
		if destination != o.Comm.Rank {
			continue
		}
		if earlierEdges == 0 {
			return from, int64(index), true
		}
		earlierEdges--
	}
	return nil, 0, false
}

// transferTo returns the transfer into a segment of a destination, and the participant that sends it. If there is
// nothing to compare, the transfer is empty and the verdict says why. It reports mismatched sizes and types.
func (c *collective) transferTo(o *op.Op, segment int64) (t explain.Transfer, from *op.Op, verdict op.Verdict) {
	from, index, expected := c.origin(o, segment)
	switch {
	case !expected || from == o && o.Send == nil:
		return t, nil, op.Checked
	case from == nil:
		return t, nil, op.PeerMissing
	case from.Send == nil || index >= from.Send.Segments:
		return t, from, op.Erroneous
	case from.Send.Unknown || o.Recv.Unknown:
		return t, from, op.UnknownType
	}
	t = explain.Transfer{From: explain.End{Buffer: from.Send, Index: index}, To: explain.End{Buffer: o.Recv, Index: segment}}
	if t.From.Layout().Size() != t.To.Layout().Size() {
		c.rules.WrongAmount(&t)
		return explain.Transfer{}, from, op.Erroneous
	}
	if !c.rules.CheckTypes(&t) {
		return explain.Transfer{}, from, op.Erroneous
	}
	return t, from, op.Checked
}

func (c *collective) checkSegment(o *op.Op, segment int64) {
	t, from, verdict := c.transferTo(o, segment)
	wrong := false
	if t.To.Buffer != nil {
		verdict, wrong = t.Compare()
	}
	o.Note(verdict)
	if from != nil {
		from.Note(verdict)
	}
	if wrong && !o.Faulted {
		t.Others = c.confusableSegments(o, from, t.From.Index)
		c.rules.WrongTransfer(&t)
	}
}

// confusableSegments lists the source segments that a library could easily deliver instead of the right one.
func (c *collective) confusableSegments(o, from *op.Op, index int64) (others []explain.Other) {
	add := func(source *op.Op, index int64, kind, remark string) {
		if source == nil || source.Send == nil {
			return
		}
		if payload := source.Send.Content().Payload(index); payload != nil {
			others = append(others, explain.Other{Digest: payload.Digest, Length: payload.Length, Kind: kind,
				Describe: func() string {
					return fmt.Sprintf("block %d of what rank %d sent%s", index, source.Process.Rank, remark)
				}})
		}
	}
	if o.Comm.Cartesian && o.Operation.Variant == schema.VariantNeighborAlltoall {
		add(from, index^1, "its left and right halos swapped", ", which was meant for the other side")
	}
	for other := range from.Send.Segments {
		add(from, other, "the wrong block", "")
	}
	for _, peer := range c.peersOf(o) {
		add(peer, index, "another rank's data", "")
	}
	return others
}

// checkConcatenation checks an all-gather whose members do not know how much the others contribute. Each has recorded
// all the room that it had, and not just what it received, so digests cannot be compared and the bytes are needed.
func (c *collective) checkConcatenation() {
	want, verdict := c.concatenation()
	c.note(verdict)
	for i := 0; i < len(c.participants) && verdict == op.Checked && len(want) > 0; i++ {
		o := c.participants[i]
		switch got := o.Recv.Bytes(); {
		case len(got) < len(want):
			o.Note(o.Recv.Missing(0).Worse(op.NoBytes))
		case !bytes.Equal(want, got[:len(want)]):
			c.rules.WrongConcatenation(o, want, got[:len(want)])
		}
	}
}

func (c *collective) concatenation() (all []byte, verdict op.Verdict) {
	if !c.isFull() {
		return nil, op.PeerMissing
	}
	for _, o := range c.participants {
		given := o.Send.Bytes()
		switch {
		case o.Send.Altered() != nil || o.Send.Shared:
			return nil, op.SharedBuffer
		case given == nil && o.Send.Size > 0:
			return nil, o.Send.Missing(0).Worse(op.NoBytes)
		}
		all = append(all, given...)
	}
	return all, op.Checked
}
