package oracle

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// deliver completes an operation: it writes the operation's results, and orders the rank after its partners.
func (r *simulation) deliver(own *rank, t *transfer) {
	op, partners := t.op, r.partners(t)
	r.answerStatus(op, partners)
	switch {
	case op.File != nil:
		r.leaveFile(own, t, partners)
		return
	case op.Is(schema.KindConvert):
		r.receive(own, op, 0, convert(op, t.source[0]))
	case op.Is(schema.KindQuery):
		r.answer(op, op.Question, op.Answer)
	case op.Is(schema.KindCollective) && op.Operation.Variant != schema.VariantBarrier:
		r.deliverCollective(own, t, partners)
		return
	case op.Operation.Variant == schema.VariantStream:
		r.deliverFromStream(own, t)
		return
	case op.Is(schema.KindLocal) && op.Calculates():
		r.receive(own, op, 0, fold(foldOf(op, op.Recv), t.source[0], own.read(r.runs(op.Recv, 0))))
	case op.Is(schema.KindLocal):
		r.receive(own, op, 0, t.source[0])
	case op.Is(schema.KindClaim) && len(partners) > 0:
		own.claims[op.Made] = partners[0]
	case op.Is(schema.KindMessage) && own.claims[op.Freed] != nil:
		partners = []*transfer{own.claims[op.Freed]}
	case op.Is(schema.KindCreateComm), op.Is(schema.KindCreateWindow) && op.Operation.Takes(schema.RoleAddressOut):
		return // the call need not synchronise its members
	}
	for _, partner := range partners {
		own.clock.join(partner.posted)
	}
	isMessage := op.Is(schema.KindMessage) || op.Is(schema.KindPartitioned)
	if op.Recv == nil || !isMessage {
		return
	}
	if len(partners) > 0 && len(partners[0].source) > 0 {
		r.receive(own, op, 0, partners[0].source[0])
	} else if op.Source == schema.Any || op.SourceTag == schema.Any {
		r.receive(own, op, 0, unknown(op.Recv.Size()))
	}
}

func foldOf(op *script.Op, buffer *script.Buffer) arith.Fold {
	return arith.Fold{Element: buffer.Type.Layout.Uniform, Operator: op.Operator}
}

// deliverCollective computes one rank's result of a collective call from the members' send buffers.
func (r *simulation) deliverCollective(own *rank, t *transfer, partners []*transfer) {
	op := t.op
	if op.Recv == nil {
		return
	} else if op.Operation.Variant == schema.VariantBroadcast && op.IsRoot() && !op.IsIn(schema.LayerNCCL) {
		own.write(r.runs(op.Recv, 0), unknown(op.Recv.Size()))
		return
	}
	byRank := map[int64]*transfer{}
	for _, partner := range partners {
		if partner.posted != nil && len(partner.source) > 0 {
			byRank[int64(partner.op.Rank)] = partner
		}
	}
	_, from := op.Neighbours()
	switch op.Operation.Variant {
	case schema.VariantScan:
		from = from[:op.Group.Rank+1]
	case schema.VariantExscan:
		from = from[:op.Group.Rank]
	}
	var terms []Value
	earlier := own.memoryWrites // before this call's own writes
	for segment, peer := range from {
		if peer < 0 {
			continue
		}
		value := unknown(op.Recv.At(min(int64(segment), op.Recv.Repeat-1)).Size())
		if sender := byRank[op.Group.Peers()[peer]]; sender != nil {
			own.clock.join(sender.posted)
			if isDestinationReady(earlier, op, sender) {
				value = sender.source[min(segmentFor(op, from, segment, sender.op), len(sender.source)-1)]
			}
		}
		terms = append(terms, value)
		if !op.Reduces() && op.Operation.Variant != schema.VariantCollect {
			r.receive(own, op, int64(segment), value)
		}
	}
	if op.Operation.Variant == schema.VariantCollect {
		var all Value
		for _, term := range terms {
			all = Value{append(all.Bytes, term.Bytes...), append(all.Known, term.Known...)}
		}
		r.receive(own, op, 0, all)
	}
	if op.Reduces() && len(terms) > 0 {
		start := resultOffset(op)
		result := fold(foldOf(op, op.Recv), terms...)
		element := op.Recv.Type.Layout.Uniform
		isNarrowFloat := element != nil && element.Class.IsFloating() && element.ValueSize() < 4
		if len(terms) > 2 && isNarrowFloat {
			result = unknown(op.Send.Size()) // the result depends on the order, and C has no such type in which to compare with a tolerance
		}
		if op.Operator == schema.OperatorUser && r.OrderedOperators {
			result = terms[len(terms)-1] // the stand-in operator returns its right operand
		}
		r.receive(own, op, 0, result.slice(start, start+op.Recv.Size())).Rounded = len(terms) > 2
	}
}

// isDestinationReady reports whether all writes to a destination happened before a sender entered the call. A SHMEM
// collective may write to another PE as soon as the sender has entered it, so a later store there could overwrite the
// result.
func isDestinationReady(writes []*access, op *script.Op, sender *transfer) bool {
	low, high := op.Recv.Bounds()
	return !op.IsIn(schema.LayerSHMEM) || !slices.ContainsFunc(writes, func(write *access) bool {
		return write.low < high && low < write.high && !write.precedes(sender.posted)
	})
}

// segmentFor returns which of a sender's segments arrives in the given segment of the receiver.
func segmentFor(op *script.Op, from []int64, segment int, sender *script.Op) int {
	if op.Operation.Variant != schema.VariantNeighborAlltoall {
		return int(op.Group.Rank)
	} else if op.Group.IsGrid() {
		return segment ^ 1 // what goes right arrives from the left
	}
	// In a graph with several edges between two ranks, the n-th receive edge matches the n-th send edge.
	earlier := 0
	for _, peer := range from[:segment] {
		if peer == from[segment] {
			earlier++
		}
	}
	for at, peer := range sender.Group.Destinations {
		if peer == op.Group.Rank {
			earlier--
			if earlier < 0 {
				return at
			}
		}
	}
	return 0
}

// resultOffset returns where a rank's part of a reduction's result begins.
func resultOffset(op *script.Op) (start int64) {
	if op.Operation.Variant != schema.VariantReduceScatter {
		return 0
	}
	shares := op.Args[schema.RoleShares]
	if !op.Operation.Takes(schema.RoleShares) {
		shares = slices.Repeat([]int64{op.Recv.Count}, len(op.Group.Members()))
	}
	for _, share := range shares[:op.Group.Rank] {
		start += share * op.Recv.Type.Layout.Size
	}
	return start
}
