package oracle

import (
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ErrStuck is the error for a program that waits for a value that nothing writes.
var ErrStuck = errors.New("a rank would wait for ever for a value that no other rank writes")

// completesInSHMEMOrUCP is the part of completes for SHMEM and UCP, where the target makes no call.
func (r *simulation) completesInSHMEMOrUCP(op *script.Op, a *access) (local, remote bool) {
	if op == a.op {
		blocking := op.Operation.Form == schema.FormBlocking
		return blocking, blocking && op.Recv != nil
	} else if op.IsIn(schema.LayerSHMEM) {
		quiets := op.Flags&schema.FlagQuiet != 0 || op.Is(schema.KindSync) && op.Operation.Variant != schema.VariantOrder
		quiets = quiets && op.Context == a.op.Context && op.Stream == a.op.Stream
		return quiets, quiets
	}
	for _, ended := range op.Ends {
		if ended == a.op {
			return true, a.op.Recv != nil
		} else if posted := r.transfer(ended).posted; ended.Is(schema.KindSync) && (ended.On == a.op.On || ended.On == a.op.On.Worker) {
			flushed := posted[a.origin] > a.issued[a.origin]
			return flushed, flushed
		}
	}
	return false, false
}

// signal updates the signal word of a put-with-signal.
func (r *simulation) signal(own *rank, a *access) {
	op := a.op
	if op.Signal == nil {
		return
	}
	word := r.newAccess(own, op, op.TargetRank, r.runs(op.Signal, 0))
	word.signalOf, word.checked, word.remote, own.pending = a, true, true, append(own.pending, word)
	value := own.read(r.runs(op.Compare, 0))
	if op.SignalOperator == schema.OperatorSum {
		value = fold(arith.Fold{Element: op.Signal.Type.Layout.Uniform, Operator: schema.OperatorSum}, r.ranks[op.TargetRank].read(word.runs), value)
	}
	word.lastFence = own.lastFence
	r.write(word, value)
}

// isSatisfied reports whether a wait or a test can return. One that did not hold in the job, or whose words are
// unknown, always can.
func (r *simulation) isSatisfied(own *rank, op *script.Op) bool {
	words := own.read(r.runs(op.Compare, 0))
	canBlock, isKnown := op.ConditionHeld && op.Operation.Variant != schema.VariantPeek, r.err == nil && !slices.Contains(words.Known, false)
	return !canBlock || !isKnown || op.IsSatisfiedBy(words.Bytes)
}

// watch completes a SHMEM wait or test. A wait that sees a remote write orders the rank after the writer. That write
// has then arrived, as have the put that it signals and the writes that a fence ordered before it.
func (r *simulation) watch(own *rank, op *script.Op) {
	if !r.isSatisfied(own, op) {
		r.err = ErrStuck
	}
	runs := r.runs(op.Compare, 0)
	reading := r.newAccess(own, op, op.Rank, runs)
	waits := op.Operation.Form != schema.FormPoll || op.Answer != 0 && op.ConditionHeld
	for _, write := range own.memoryWrites {
		isUnseen := write.remote && write.overlaps(reading) && !write.precedes(own.clock)
		if waits && op.Operation.Variant == schema.VariantAll && isUnseen {
			own.clock.join(write.issued)
			for _, arrived := range own.memoryWrites {
				isFencedBefore := arrived.remote && arrived.origin == write.origin && arrived.issued[write.origin] < write.lastFence
				if arrived == write || arrived == write.signalOf || isFencedBefore {
					arrived.notifiedAt = write.issued[write.origin]
				}
			}
		}
	}
	reading.issued, reading.completed = slices.Clone(own.clock), own.clock[op.Rank]
	words := own.read(runs)
	switch {
	case r.err != nil || slices.Contains(words.Known, false):
	case waits:
		r.check(own, op, op.Compare.Block, runs, op.Compare.Type).reading = reading
	case op.Recv != nil:
		answer := known(make([]byte, op.Recv.Size()))
		if op.IsSatisfiedBy(words.Bytes) {
			answer.Bytes[0] = 1
		}
		r.receive(own, op, 0, answer).reading = reading
	}
}
