package subset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ErrImpossible is the error for a subset that cannot be made into a valid program.
var ErrImpossible = errors.New("the calls around the finding cannot run without the rest of the job")

// Apply returns copies of the operations that a subset keeps, with the ranks renumbered from 0.
func (p *Program) Apply(c Subset) ([]*script.Op, error) {
	closure := p.Closure(c)
	v := newProjection(c, p.Size)
	var ops []*script.Op
	for _, i := range closure {
		op := p.Ops[i]
		if op.Refusal != "" {
			return nil, fmt.Errorf("%w: they need %s, but %s", ErrImpossible, op.Name(), op.Refusal)
		}
		if p.lacksPartner[i] {
			return nil, fmt.Errorf("%w: they need %s, whose matching call on another rank is too long before or after the finding", ErrImpossible, op.Name())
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

// copy returns an operation adapted to the subset, or nil if it has nothing left to do there.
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

// isInPlaceSegment reports whether one buffer of an NCCL call is the rank's own segment of the other. Its address would
// have to change with the count or the ranks, so such a call cannot be shrunk.
func isInPlaceSegment(op *script.Op) bool {
	isInPlace := op.IsIn(schema.LayerNCCL) && op.Flags&schema.FlagInPlace != 0
	return isInPlace && op.Operation.Variant != schema.VariantAllreduce && op.Operation.Variant != schema.VariantReduce && op.Operation.Variant != schema.VariantBroadcast
}

// applyCap shrinks an operation's buffers to the cap. All members of a match arrive at the same size independently.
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
	if copiesInPlace && !op.IsIn(schema.LayerNCCL) {
		source := *op.Send
		op.SetSourceInPlace()
		op.Send.Fill, op.Send.Data, op.Send.Shared = source.Fill, source.Data, source.Shared
	}
}

// choosePayloads replaces the user's bytes with made-up ones, unless the subset is Private or a SHMEM wait depends on
// them.
func (v *projection) choosePayloads(op *script.Op) {
	writesWord := op.Target != nil && op.Signal == nil && op.Target.Size() <= 8
	isAwaited := op.Exposure != nil && op.Exposure.Usage.Watched && (op.Operation == nil || writesWord)
	for buffer := range op.Buffers {
		switch {
		case op.Signal != nil && buffer == op.Compare:
		case buffer == op.Recv && op.Operation.Kind != schema.KindLocal:
			buffer.Fill = script.FillNone
		case isAwaited, v.Private:
		case buffer.Fill == script.FillRecorded && buffer.Shared:
			buffer.Fill = script.FillNone
		case buffer.Fill == script.FillRecorded, buffer.Fill == script.FillZero && (!op.Exposure.Usage.Numeric || v.Operands != 0):
			buffer.Fill = script.FillMadeUp
		}
	}
}

// fillUnsharedSources gives made-up bytes to a send buffer that was left unfilled because it was shared with operations
// that the subset has dropped. It would otherwise hold zeros, which expose few faults.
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
			op.Send.Fill = script.FillMadeUp
		}
		own.Add(op.Send.Bounds())
	}
}

func hasUnfilledSource(op *script.Op) bool {
	return op.Send != nil && op.Send.Shared && op.Send.Fill == script.FillNone && op.Operation.Form != schema.FormPersistent
}

// clipStores trims each store into exposed memory to the bytes that some call uses.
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

// dropOverwritten removes the stores that their rank overwrites before its next call.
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
			if !replaced && store.Type == script.Bytes && store.Fill != script.FillNone {
				stored.Add(store.Bounds())
			}
			return replaced
		})
	}
	return slices.DeleteFunc(ops, func(op *script.Op) bool { return op.Operation == nil && len(op.Stores) == 0 })
}

// appendStore appends a store. It merges made-up stores across a small gap, where the job's bytes happened not to
// change.
func appendStore(stores []*script.Buffer, next *script.Buffer) []*script.Buffer {
	const smallGap = 8
	if n := len(stores) - 1; n >= 0 && next.Fill == script.FillMadeUp && stores[n].Fill == script.FillMadeUp {
		if gap := next.Address - stores[n].Address - stores[n].Count; gap >= 0 && gap < smallGap {
			stores[n].Count += gap + next.Count
			return stores
		}
	}
	return append(stores, next)
}
