package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// This file is for APIs such as libfabric. An access there names its target's memory by a key, which is resolved by
// what the target had registered when the access was made. And a message may guarantee that earlier writes have been
// delivered, on which only the message's receiver may rely.

func (r *rank) noteKey(key *op.Key) {
	if r.keys == nil {
		r.keys = map[op.Scope]*op.Key{}
	}
	r.keys[key.Name] = key
	if key.Closed {
		delete(r.keys, key.Name)
	}
}

// resolveKey turns an access's key and remote address into an address in the rank's memory. If the rank has no such
// key, the access's extent becomes unknown.
func (r *rank) resolveKey(o *op.Op) {
	if o.Remote.Key == 0 || o.Remote.Target.Size() == 0 {
		return
	}
	remote := *o.Remote
	o.Remote, remote.LastReceivedSend = &remote, r.lastReceivedSend
	if key := r.keys[remote.Key]; key != nil {
		remote.Target.Address, remote.OnDevice = remote.Target.Address+key.Base, key.OnDevice
		return
	}
	remote.Target.Type, remote.Effect = nil, remote.Effect|op.Unknown
	if !o.Semantics.Nested {
		o.Note(op.UnknownGroup)
	}
}

// applyGuarantees tells a rank's target of the writes that a message which it has just received guarantees to be
// delivered.
func (s *Sequencer) applyGuarantees(r *rank, receive *op.ReceiveByContent, receipt match.Receipt) {
	for _, sender := range receipt.Senders {
		if from := s.own(s.job.Process(sender.Rank)); from != nil {
			from.lastReceivedSend = max(from.lastReceivedSend, sender.Position)
		}
		guarantee := s.content.guarantees[sender.Point]
		if guarantee == nil || guarantee.Target != r.Rank {
			continue
		}
		delete(s.content.guarantees, sender.Point)
		guarantee.At, guarantee.Call, guarantee.AtTarget = receive.At, receive.Op.Ended, true
		guarantee.Time += r.offset
		// The rank may have received an equal message instead, so the write that came with this one is not guaranteed.
		if receipt.HasEqualCandidate {
			guarantee.Signal = 0
		}
		s.tellTarget(r, r.now, guarantee)
	}
}
