package subset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ErrImpossible is the error for a subset that makes no program.
var ErrImpossible = errors.New("the subset makes no program")

// Apply returns copies of the operations that a subset keeps, for ranks numbered from 0.
func (p *Program) Apply(c Subset) ([]*script.Op, error) {
	closure := p.Closure(c)
	v := newProjection(c, p.Size)
	var ops []*script.Op
	for _, i := range closure {
		op := p.Ops[i]
		if op.Refusal != "" {
			return nil, fmt.Errorf("%w: it needs %s, but %s", ErrImpossible, op.Name(), op.Refusal)
		}
		if p.lacksPartner[i] {
			return nil, fmt.Errorf("%w: it needs an %s whose other half lies too far away in the job", ErrImpossible, op.Name())
		}
		if kept := v.copy(op); kept != nil {
			ops = append(ops, kept)
		}
	}
	if v.err != nil {
		return nil, v.err
	}
	ops = dropOverwritten(clipStores(ops))
	fillUnsharedSources(ops)
	return ops, nil
}

// copy returns nil for an operation that has nothing left to do.
func (v *projection) copy(original *script.Op) *script.Op {
	op := *original
	for _, side := range []**script.Buffer{&op.Send, &op.Recv, &op.Compare, &op.Target} {
		if *side != nil {
			buffer := **side
			*side = &buffer
		}
	}
	op.Runs, op.Ends, op.Stores = nil, nil, nil
	for _, run := range original.Runs {
		if kept := v.copy(run); kept != nil && (cmp.Or(kept.Send, kept.Recv) != nil || kept.Is(schema.KindCollective)) {
			op.Runs = append(op.Runs, kept)
		} else {
			delete(v.copies, run)
		}
	}
	for _, ended := range original.Ends {
		if kept := v.copies[ended]; kept != nil {
			op.Ends = append(op.Ends, kept)
		}
	}
	for _, store := range original.Stores {
		buffer := *store
		op.Stores = append(op.Stores, &buffer)
	}
	if len(original.Runs)+len(original.Ends) > 0 && len(op.Runs)+len(op.Ends) == 0 || !v.project(&op) {
		return nil
	}
	v.applyCap(&op)
	v.choosePayloads(&op)
	v.copies[original] = &op
	return &op
}

// hasOneCount reports whether a call takes a single count for each buffer, which alone decides how much it moves.
func hasOneCount(operation *schema.Operation) bool {
	switch {
	case operation.Variant == schema.VariantReduceScatter, operation.Variant == schema.VariantCollect, operation.Kind == schema.KindWatch:
		return false
	case operation.Kind == schema.KindConvert:
		return false
	case operation.Kind == schema.KindAccess:
		return operation.Takes(schema.RoleTargetCount) || operation.Takes(schema.RoleCount)
	}
	return !slices.ContainsFunc([]schema.Role{schema.RolePartitions, schema.RoleSendCounts, schema.RoleRecvCounts}, operation.Takes)
}

// isInPlaceSegment reports whether one buffer of an NCCL call is the rank's own part of the other. The part would have
// to move with any change to the count or the ranks.
func isInPlaceSegment(op *script.Op) bool {
	isInPlace := op.Operation.Layer == schema.LayerNCCL && op.Flags&schema.FlagInPlace != 0
	return isInPlace && op.Operation.Variant != schema.VariantAllreduce && op.Operation.Variant != schema.VariantReduce && op.Operation.Variant != schema.VariantBroadcast
}

// applyCap cuts buffers down to the cap. Every member of a match comes to the same size by itself.
func (v *projection) applyCap(op *script.Op) {
	for _, buffer := range []*script.Buffer{op.Send, op.Recv, op.Target} {
		fits := buffer == nil || buffer.Listed == nil && buffer.Size() <= v.Cap
		if v.Cap == 0 || fits {
			continue
		}
		item := buffer.Type.Layout.Size
		oneCountGivesTheCap := buffer.Listed == nil && v.Cap%item == 0 && hasOneCount(op.Operation)
		if !oneCountGivesTheCap || isInPlaceSegment(op) {
			v.err = ErrImpossible
			return
		}
		buffer.Count = v.Cap / item
	}
	copiesInPlace := op.Is(schema.KindCollective) && !op.Reduces() && op.Flags&schema.FlagInPlace != 0
	if copiesInPlace && op.Operation.Layer != schema.LayerNCCL {
		source := *op.Send
		op.SetSourceInPlace()
		op.Send.Fill, op.Send.Data, op.Send.Shared = source.Fill, source.Data, source.Shared
	}
}

// choosePayloads replaces the user's bytes, unless they are wanted or a wait depends on them.
func (v *projection) choosePayloads(op *script.Op) {
	writesWord := op.Target != nil && op.Signal == nil && op.Target.Size() <= 8
	isAwaited := op.Exposure != nil && op.Exposure.Usage.Watched && (op.Operation == nil || writesWord)
	for buffer := range op.Buffers {
		switch {
		case op.Signal != nil && buffer == op.Compare:
		case buffer == op.Recv && op.Operation.Kind != schema.KindLocal:
			buffer.Fill = script.Leave
		case isAwaited, v.Private:
		case buffer.Fill == script.Recorded && buffer.Shared:
			buffer.Fill = script.Leave
		case buffer.Fill == script.Recorded, buffer.Fill == script.Zero && (!op.Exposure.Usage.Numeric || v.Operands != 0):
			buffer.Fill = script.Invent
		}
	}
}

// fillUnsharedSources makes up the bytes of a source that the job shared with operations which the subset has dropped.
// It would otherwise be blank, and zeros show few faults.
func fillUnsharedSources(ops []*script.Op) {
	used := footprint{}
	for _, op := range ops {
		others := *op
		if hasUnfilledSource(op) {
			others.Send = nil
		}
		used.add(&others)
	}
	for _, op := range ops {
		if !hasUnfilledSource(op) {
			continue
		}
		own := used.of(op.Rank)
		if !own.Overlaps(op.Send.Bounds()) {
			op.Send.Fill = script.Invent
		}
		own.Add(op.Send.Bounds())
	}
}

func hasUnfilledSource(op *script.Op) bool {
	return op.Send != nil && op.Send.Shared && op.Send.Fill == script.Leave && op.Operation.Form != schema.FormPersistent
}

// clipStores keeps of each store into exposed memory only what some operation uses.
func clipStores(ops []*script.Op) []*script.Op {
	used := footprint{}
	for _, op := range ops {
		if op.Operation != nil {
			used.add(op)
		}
	}
	return slices.DeleteFunc(ops, func(op *script.Op) bool {
		if op.Operation != nil || op.Exposure == nil {
			return false
		}
		var clipped []*script.Buffer
		for _, store := range op.Stores {
			for _, part := range used.of(op.Rank).Overlapping(store.Bounds()) {
				clipped = appendStore(clipped, store.Clipped(part.Low, part.High))
			}
		}
		op.Stores = clipped
		return len(clipped) == 0
	})
}

// dropOverwritten removes the stores that their rank's very next stores replace.
func dropOverwritten(ops []*script.Op) []*script.Op {
	later := footprint{}
	for _, op := range slices.Backward(ops) {
		if op.Operation != nil {
			delete(later, op.Rank)
			continue
		}
		stored := later.of(op.Rank)
		op.Stores = slices.DeleteFunc(op.Stores, func(store *script.Buffer) bool {
			_, replaced := stored.Find(store.Bounds())
			if !replaced && store.Type == script.Bytes && store.Fill != script.Leave {
				stored.Add(store.Bounds())
			}
			return replaced
		})
	}
	return slices.DeleteFunc(ops, func(op *script.Op) bool { return op.Operation == nil && len(op.Stores) == 0 })
}

// appendStore appends a store. Made-up bytes also cover a small gap, where the job's happened not to change.
func appendStore(stores []*script.Buffer, next *script.Buffer) []*script.Buffer {
	const smallGap = 8
	if n := len(stores) - 1; n >= 0 && next.Fill == script.Invent && stores[n].Fill == script.Invent {
		if gap := next.Address - stores[n].Address - stores[n].Count; gap >= 0 && gap < smallGap {
			stores[n].Count += gap + next.Count
			return stores
		}
	}
	return append(stores, next)
}
