package script

import (
	"errors"
	"slices"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// lock lowers shmem_set_lock, shmem_test_lock and shmem_clear_lock.
func (r *rank) lock(op *Op) error {
	object := r.objects[r.call.Object]
	if object == nil || object.Class != ClassWindow || len(object.window.parts[r.index]) == 0 {
		return errors.New("its lock is not in a symmetric object")
	} else if op.Operation.Form == schema.FormPoll {
		op.Operation = schema.Lookup("shmem_set_lock") // the test succeeded in the job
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

// clearHeldLocks releases the locks that the rank still held when its trace ended.
func (r *rank) clearHeldLocks() {
	for len(r.locked) > 0 {
		op := r.newOp(schema.Lookup("shmem_clear_lock"))
		op.Group, op.Scratch = r.pes.group, r.locked[0].Scratch
		r.unlock(op, 0)
		r.emit(op)
	}
}

// watch lowers shmem_wait_until, shmem_test and their variants. Compare gets the watched words, and Recv a test's
// result.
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
	// The awaited writes have arrived, so the next change to these words is a store by this rank.
	for _, f := range exposure.writes {
		f.remove(op.Compare.Bounds())
	}
	op.ConditionHeld = c.Handle != 0
	if data := r.payloadOffsets(op.Compare, op.Seq, schema.SideRecv, func(*schema.Snapshot) bool { return true }); data != nil && operation.Variant != schema.VariantPeek {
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

// IsSatisfiedBy reports whether the condition of a wait or a test holds for the given values of its words.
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
