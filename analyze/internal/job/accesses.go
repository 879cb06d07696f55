package job

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

func effectOf(op *model.Op) (effect exposed.Effect) {
	if op.Send != nil {
		effect |= exposed.Writes
	}
	if op.Recv != nil {
		effect |= exposed.Reads
	}
	if op.Operation.Variant == schema.VariantAtomic {
		effect |= exposed.Atomic
	}
	return effect
}

func (r *rank) startAccess(q *request) {
	op, w := q.op, q.window
	if op.Peer == schema.NoPeer {
		return
	}
	op.Expect(1)
	if w == nil {
		op.Resolve(model.UnknownGroup)
		return
	}
	op.Window = w.Number
	target, valid := w.comm.Peer(op.Peer)
	if !valid || op.Send == nil && op.Recv == nil {
		misuse(op, "target", "names a rank that is not in the window", "")
		op.Resolve(model.Erroneous)
		return
	}
	peer := r.job.rank(target)
	if peer != nil {
		op.NoteAccess(peer.Process)
	}
	access := r.job.spareAccesses.Take().Begin(op, effectOf(op), &w.Window)
	held := cmp.Or(w.locks.Get(target), w.lockOnAll)
	if held != nil {
		access.Lock, access.Epoch = held.kind, held.epoch
	} else if !w.fenced && !slices.Contains(w.targets, target) {
		misuse(op, "epoch", "is outside any epoch", "no fence, start or lock gives it access to that rank")
		access.Spoil(model.Erroneous)
	}
	checkAccessTypes(access)
	if !r.job.ordered {
		op.Resolve(model.NoOrder)
		return
	}
	if held != nil && op.Send != nil {
		r.job.exposed.Hints.Signal(r.Now, target)
	}
	if streak := r.streaks.place(access, target); access.Effect&exposed.Atomic != 0 {
		q.streak = streak
	}
	q.access = access
	w.unflushed.add(target, access)
	peer.owner.Add(access)
}

func misuse(op *model.Op, kind, message, explanation string) {
	op.Report(misuseOf(op, kind, message, explanation))
}

func misuseOf(op *model.Op, kind, message, explanation string) *model.Finding {
	return &model.Finding{Rule: model.Misuse, Cause: model.Program, Kind: kind, Message: message,
		Explanation: explanation, Lines: []model.Line{op.Summary()}}
}

// checkAccessTypes compares each side with the target, as for a message between them.
func checkAccessTypes(access *exposed.Access) {
	target := &access.Target
	for _, buffer := range []*model.Buffer{access.Send, access.Recv} {
		if buffer == nil || target.Type == nil {
			continue
		}
		if buffer.Unknown {
			access.Spoil(model.UnknownType)
			continue
		}
		sent, room := buffer.Size(), target.Size()
		if buffer == access.Recv {
			sent, room = room, sent
		}
		switch {
		case sent > room:
			misuse(access.Op, "size", "moves more data than its destination holds", "the origin has "+buffer.Describe())
			access.Spoil(model.Erroneous)
		case !datatype.Match(buffer.First.Type, target.Type, sent):
			// A copy moves the same bytes whatever they are called, so it is still checked.
			finding := misuseOf(access.Op, "types", "has datatypes that do not match", "the origin has "+buffer.Describe())
			finding.Harmless = access.Effect&exposed.Atomic == 0 && sent == room
			access.Report(finding)
			if !finding.Harmless {
				access.Spoil(model.Erroneous)
			}
		case sent < room && buffer == access.Send && access.Recv == nil && sent%target.Type.Size == 0:
			target.Count = sent / target.Type.Size
		case sent < room:
			access.Spoil(model.Unmodelled)
		}
	}
}

// endAccess is the access's completion at its origin.
func (r *rank) endAccess(c *call, q *request) {
	access := q.access
	if access == nil {
		return
	} else if access.Window.Discipline != exposed.Epochs {
		r.endPassive(c, access)
		return
	}
	if !q.op.Succeeded() {
		access.Spoil(model.Failed)
		access.Complete(r.Now, c.Call)
		return
	}
	if q.op.Recv == nil || access.Lock == exposed.NoLock {
		return
	}
	r.job.exposed.Hints.Acquire(r.Now)
	// Having the data proves that it has been read.
	if access.Fetched = r.Now.Point; q.op.Send == nil {
		access.Complete(r.Now, c.Call)
	}
}
