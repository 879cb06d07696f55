package script

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/schema"
)

// epoch links to the calls that open and close an RMA epoch.
type epoch struct{ open, close Link }

// needEpoch makes the operation depend on the epoch in which it accesses a target.
func (w *window) needEpoch(op *Op, target int64) error {
	for _, e := range []*epoch{w.locks[target], w.locks[schema.Any], w.access, w.fence} {
		if e != nil {
			w.fenced, op.Needs = e == w.fence, append(op.Needs, &e.open, &e.close)
			return nil
		}
	}
	return errors.New("it is outside any epoch")
}

// synchronise lowers MPI's RMA synchronisation calls.
func (r *rank) synchronise(op *Op) (err error) {
	if err := r.setObject(op, ClassWindow); err != nil {
		return err
	}
	w, variant := op.On.window, op.Operation.Variant
	if !op.Operation.Takes(schema.RolePeer) {
		op.Peer = schema.Any
	} else if op.Peer == schema.NoPeer {
		return errOmitted
	} else if op.Peer < 0 || op.Peer >= int64(len(w.parts)) {
		return errNoSuchRank
	}
	waitsForPeers := variant == schema.VariantLock || variant == schema.VariantStart || variant == schema.VariantWait
	if waitsForPeers && !r.call.returned {
		return errUnsupported
	}
	switch variant {
	case schema.VariantFence:
		if _, err := r.enterCollective(op, op.Group, collectiveArgs{}); err != nil {
			return err
		}
		w.barriers = -1
		if w.fence != nil {
			w.fence.close.Op = op
		}
		w.fence = &epoch{open: Link{op}}
	case schema.VariantLock:
		w.locks[op.Peer] = openEpoch(op)
	case schema.VariantUnlock:
		err = w.locks[op.Peer].closeWith(op)
		delete(w.locks, op.Peer)
	case schema.VariantStart:
		w.access, err = openEpoch(op), r.matchEpochs(op, Receives)
	case schema.VariantPost:
		w.exposure, err = openEpoch(op), r.matchEpochs(op, Sends)
	case schema.VariantComplete:
		w.access, err = nil, w.access.closeWith(op)
	case schema.VariantWait:
		w.exposure, err = nil, w.exposure.closeWith(op)
	default:
		// A flush or an MPI_Win_sync needs the passive-target epochs that it applies to.
		for target, e := range w.locks {
			if target == op.Peer || min(target, op.Peer) == schema.Any {
				op.Needs = append(op.Needs, &e.open, &e.close)
			}
		}
	}
	r.completeAccesses(op, w)
	return err
}

// completeAccesses completes the batches that a synchronisation call applies to.
func (r *rank) completeAccesses(op *Op, w *window) {
	complete := r.completeRemotely
	switch op.Operation.Variant {
	case schema.VariantFlushLocal:
		complete = r.completeLocally
	case schema.VariantFence, schema.VariantComplete, schema.VariantUnlock, schema.VariantFlush:
	default:
		return
	}
	if pending := w.pending[op.Peer]; pending != nil {
		complete(op, pending)
	} else if op.Peer == schema.Any {
		for _, pending := range w.pending {
			complete(op, pending)
		}
	}
}

func openEpoch(op *Op) *epoch {
	e := &epoch{open: Link{op}}
	op.Needs = append(op.Needs, &e.close)
	return e
}

func (e *epoch) closeWith(op *Op) error {
	if e == nil {
		return errors.New("it ends an epoch that never began")
	}
	e.close.Op, op.Needs, op.Members = op, append(op.Needs, &e.open), e.open.Op.Members
	return nil
}

// matchEpochs ties MPI_Win_post to the MPI_Win_start of each rank that it names.
func (r *rank) matchEpochs(op *Op, side Side) error {
	group, err := r.lowering.Group(op.Args[schema.RoleMembers])
	if err == nil {
		err = r.checkMembers(group)
	}
	if err != nil {
		return err
	}
	op.Members = group.Ranks
	for _, member := range op.Members {
		channel := Channel{Scope: op.Group.Scope, From: int64(r.index), To: member, Tag: -1}
		if side == Receives {
			channel.From, channel.To = member, channel.From
		}
		op.Matches = append(op.Matches, Match{Channel: channel, Side: side})
	}
	return nil
}
