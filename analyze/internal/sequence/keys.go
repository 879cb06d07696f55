package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// An access with a key gets its address from what its target had registered when it was made. A message may vouch for
// the writes before it, which only the rank that receives it may then rely on.

func (r *rank) noteKey(key *op.Key) {
	if r.keys == nil {
		r.keys = map[op.Scope]*op.Key{}
	}
	r.keys[key.Name] = key
	if key.Closed {
		delete(r.keys, key.Name)
	}
}

// resolveKey makes an address of the target's out of an access's key and remote address.
func (r *rank) resolveKey(o *op.Op) {
	if o.Remote.Key == 0 || o.Remote.Target.Size() == 0 {
		return
	}
	remote := *o.Remote
	o.Remote, remote.LastReceivedSend = &remote, r.heard
	if key := r.keys[remote.Key]; key != nil {
		remote.Target.Address, remote.OnDevice = remote.Target.Address+key.Base, key.OnDevice
		return
	}
	remote.Target.Type, remote.Effect = nil, remote.Effect|op.Unknown
	if !o.Semantics.Nested {
		o.Note(op.UnknownGroup)
	}
}

// keepPromises tells a rank of the writes that the message which it has received vouches for.
func (s *Sequencer) keepPromises(r *rank, take *op.ReceiveByContent, receipt match.Receipt) {
	for _, sender := range receipt.Senders {
		if from := s.own(s.job.Process(sender.Rank)); from != nil {
			from.heard = max(from.heard, sender.Position)
		}
		promise := s.content.promises[sender.Point]
		if promise == nil || promise.Target != r.Rank {
			continue
		}
		delete(s.content.promises, sender.Point)
		promise.At, promise.Call, promise.AtTarget = take.At, take.Op.Ended, true
		promise.Time += r.offset
		if receipt.HasTwin {
			promise.Signal = 0
		}
		s.tell(r, r.now, promise)
	}
}
