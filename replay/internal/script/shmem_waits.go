package script

import (
	"errors"
	"slices"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

func (r *rank) lock(op *Op) error {
	object := r.objects[r.call.Object]
	if object == nil || object.Class != ClassWindow || len(object.window.parts[r.index]) == 0 {
		return errors.New("its lock is not in a symmetric object")
	} else if op.Operation.Form == schema.FormPoll {
		op.Operation = schema.Lookup("shmem_set_lock") // it succeeded
	}
	op.Scratch = []SymmetricAddress{{object.window.parts[r.index][0].Number, r.call.Target.Address}}
	held := slices.IndexFunc(r.locked, func(other *Op) bool { return other.Scratch[0] == op.Scratch[0] })
	if (held >= 0) != (op.Operation.Variant == schema.VariantUnlock) {
		return errors.New("it takes a lock that it holds, or releases one that it does not")
	} else if held < 0 {
		r.locked, op.Needs = append(r.locked, op), append(op.Needs, &op.Ended)
		return nil
	}
	r.unlock(op, held)
	return nil
}

func (r *rank) unlock(op *Op, held int) {
	taker := r.locked[held]
	r.locked = slices.Delete(r.locked, held, held+1)
	taker.Ended.Op, op.Needs, op.Flags = op, append(op.Needs, &Link{taker}), schema.FlagQuiet
	r.completeRemotely(op, r.batchOf(op))
}

func (r *rank) finishSymmetric() {
	for len(r.locked) > 0 {
		op := r.newOp(schema.Lookup("shmem_clear_lock"))
		op.Group, op.Scratch = r.pes.group, r.locked[0].Scratch
		r.unlock(op, 0)
		r.emit(op)
	}
}

// watch puts the words in Compare, and a test's answer in Recv.
func (r *rank) watch(op *Op) error {
	c, operation := r.call, op.Operation
	words, err := segmentOf(op, c.Target.Count, schema.RoleSendStride)
	if err != nil {
		return err
	}
	op.TargetRank = r.index
	buffer, exposure, err := r.remote(op, c.Object, c.Target.Address, words)
	if err != nil {
		return err
	}
	op.Compare, op.Exposure, op.Answer = buffer.LocalCopy, exposure, c.Handle
	values := op.Args[schema.RoleValue]
	mask := op.Args[schema.RoleMask]
	comparison := schema.Comparison(op.Args.First(schema.RoleComparison))
	several := slices.ContainsFunc(operation.Params, func(param schema.Param) bool { return param.Array })
	valuesFit := len(values) == 1 || words.Count <= 1
	if several {
		valuesFit = int64(len(values)) == words.Count
	}
	listsFit := len(values) > 0 && valuesFit && (mask == nil || int64(len(mask)) == words.Count)
	isKnown := comparison >= 0 && comparison < schema.UnknownComparison && listsFit
	if operation.Variant != schema.VariantPeek && !isKnown {
		return unknown("a condition")
	}
	exposure.Usage.Watched, exposure.Usage.Numeric = true, true
	// What it waited for has arrived, so whatever changes there next is the target's doing.
	for _, f := range exposure.writes {
		f.remove(op.Compare.Bounds())
	}
	op.ConditionHeld = c.Handle != 0
	if data := r.recorded(op.Compare, op.Seq, schema.SideRecv, func(*schema.Snapshot) bool { return true }); data != nil && operation.Variant != schema.VariantPeek {
		seen, err := r.Payloads[r.index].Bytes(data[0], words.Size())
		r.fail(err)
		op.ConditionHeld = err == nil && op.IsSatisfiedBy(seen)
	}
	if operation.Returns == schema.ReturnAnswer && operation.Variant == schema.VariantAll {
		truth, _ := scalar(schema.Lookup("shmem_int_p").Element, 1)
		op.Recv = r.byValueBuffer(Segment{Count: 1, Type: truth})
	}
	return nil
}

// IsSatisfiedBy reports whether a wait or a test would end on these words.
func (o *Op) IsSatisfiedBy(words []byte) bool {
	wait := lowered.Wait{Op: &lowered.Op{Remote: &lowered.Remote{Target: lowered.Segment{Count: o.Compare.Count}}}, Element: o.Compare.Type.Layout.Uniform,
		Comparison: schema.Comparison(o.Args.First(schema.RoleComparison)), Values: o.Args[schema.RoleValue], Mask: o.Args[schema.RoleMask]}
	if len(wait.Values) == 0 {
		return true
	}
	all, waiting := o.Operation.Variant == schema.VariantAll, false
	for i := range wait.Indexes {
		if wait.Holds(words, i, wait.IsSigned()) != all {
			return !all
		}
		waiting = true
	}
	return all || !waiting
}
