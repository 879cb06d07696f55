package subset

import (
	"slices"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// projection adapts operations to a subset: it drops the other ranks, and renumbers the rest.
type projection struct {
	Subset
	whole   bool            // the subset keeps every rank
	numbers map[int64]int64 // the new number of each world rank that is kept
	groups  map[*script.Group]*script.Group
	rebuilt map[*script.Object]bool // communicators that have lost their topology
	copies  map[*script.Op]*script.Op
	err     error
}

func newProjection(c Subset, size int) *projection {
	v := &projection{Subset: c, whole: len(c.Ranks) == size, numbers: map[int64]int64{}, groups: map[*script.Group]*script.Group{},
		rebuilt: map[*script.Object]bool{}, copies: map[*script.Op]*script.Op{}}
	for number, rank := range c.Ranks {
		v.numbers[int64(rank)] = int64(number)
	}
	return v
}

func (v *projection) renumber(members []int64) (kept []int64) {
	for _, member := range members {
		if number, found := v.numbers[member]; found {
			kept = append(kept, number)
		}
	}
	return kept
}

func (v *projection) group(original *script.Group) *script.Group {
	if original == nil {
		return nil
	}
	if v.groups[original] == nil {
		group := *original
		group.Groups = [2]*lowered.Group{{Ranks: v.renumber(original.Groups[0].Ranks)}, {Ranks: v.renumber(original.Groups[1].Ranks)}}
		group.Rank = int64(len(v.renumber(original.Members()[:original.Rank])))
		v.groups[original] = &group
		if original.IsInter() && lostRanks(original, &group) {
			v.err = ErrImpossible
		}
	}
	return v.groups[original]
}

func lostRanks(before, after *script.Group) bool {
	return before != nil && before.Size() != after.Size()
}

// peer returns the new number of a rank in a group, or NoPeer if the subset drops it.
func (v *projection) peer(group *script.Group, peer int64) int64 {
	if group == nil || peer < 0 || peer >= int64(len(group.Peers())) {
		return peer
	} else if _, kept := v.numbers[group.Peers()[peer]]; !kept {
		return schema.NoPeer
	}
	return int64(len(v.renumber(group.Peers()[:peer])))
}

// project renumbers an operation's ranks, and reports whether it has anything left to do.
func (v *projection) project(op *script.Op) bool {
	if v.whole {
		return true
	}
	before, made, targetIsGone := op.Group, op.MadeGroup, !v.has(op.TargetRank)
	op.Rank, op.TargetRank = int(v.numbers[int64(op.Rank)]), int(v.numbers[int64(op.TargetRank)])
	op.Group, op.MadeGroup, op.Members = v.group(before), v.group(made), v.renumber(op.Members)
	peer := op.Peer
	op.Peer, op.Source = v.peer(before, op.Peer), v.peer(before, op.Source)
	peerIsGone := op.Peer == schema.NoPeer && peer != schema.NoPeer && op.Operation != nil && op.Operation.Takes(schema.RolePeer)
	switch {
	case op.Operation == script.HandOver || op.Operation == script.TakeOver:
		return !targetIsGone
	case op.IsIn(schema.LayerUCP):
		return true
	case op.Is(schema.KindMessage) || op.Is(schema.KindPartitioned):
		if op.Peer == schema.NoPeer {
			op.Send = nil
		}
		if op.Source == schema.NoPeer {
			op.Recv, op.AnySource = nil, false
		}
		op.Matches = slices.DeleteFunc(slices.Clone(op.Matches), func(m script.Match) bool { return !v.has(int(m.From)) || !v.has(int(m.To)) })
	case op.Is(schema.KindCreateComm) && op.IsIn(schema.LayerMPI):
		return v.rebuild(op, lostRanks(before, op.Group) || lostRanks(made, op.MadeGroup))
	case op.Is(schema.KindCollective):
		if peerIsGone {
			v.err = ErrImpossible
		}
		v.dropSegments(op, before)
	case op.Is(schema.KindCreateComm):
		v.err = ErrImpossible
	}
	return !peerIsGone || op.Is(schema.KindMessage) || op.Is(schema.KindPartitioned)
}

var worldObject = &script.Object{Class: script.ClassComm, Name: "MPI_COMM_WORLD"}

// rebuild replaces a constructor whose arguments no longer fit the remaining ranks, such as MPI_Cart_create, with
// MPI_Comm_create_group. It reports whether this rank still makes the call.
func (v *projection) rebuild(op *script.Op, smaller bool) bool {
	switch op.Operation.Name {
	case "MPI_Comm_split", "MPI_Comm_split_type", "MPI_Comm_create", "MPI_Comm_create_group", "MPI_Intercomm_create", "MPI_Intercomm_merge":
		return true
	}
	if op.Operation.Variant == schema.VariantDuplicate {
		v.rebuilt[op.Made] = v.rebuilt[op.On]
		return true
	} else if !smaller && !v.rebuilt[op.On] {
		return true
	}
	v.rebuilt[op.Made] = true
	op.Operation, op.On, op.Tag = schema.Lookup("MPI_Comm_create_group"), worldObject, 0
	return op.MadeGroup != nil
}

// dropSegments removes the segments of dropped ranks from a collective call's buffers.
func (v *projection) dropSegments(op *script.Op, before *script.Group) {
	variant := op.Operation.Variant
	if variant == schema.VariantNeighborAllgather || variant == schema.VariantNeighborAlltoall {
		if v.rebuilt[op.On] || lostRanks(before, op.Group) {
			v.err = ErrImpossible
		}
		return
	}
	if !lostRanks(before, op.Group) {
		return
	}
	if variant == schema.VariantReduceScatter || variant == schema.VariantCollect || isInPlaceSegment(op) {
		v.err = ErrImpossible
		return
	}
	for _, buffer := range []*script.Buffer{op.Send, op.Recv} {
		if buffer != nil && buffer.Repeat == int64(len(before.Members())) {
			buffer.Repeat = int64(len(op.Group.Members()))
			buffer.Listed, buffer.Data = ofKept(v, before, buffer.Listed), ofKept(v, before, buffer.Data)
		}
	}
}

func ofKept[T any](v *projection, group *script.Group, items []T) (kept []T) {
	for i, item := range items {
		if v.has(int(group.Members()[i])) {
			kept = append(kept, item)
		}
	}
	return kept
}

// SortedUnion returns the numbers in all the lists, sorted and without duplicates.
func SortedUnion(lists ...[]int) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
