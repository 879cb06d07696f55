package script

import (
	"errors"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// collectiveCall accumulates the collectiveArgs of the members that have made a collective call so far.
type collectiveCall struct {
	pairing         *Pairing
	members         int
	team            lowered.Scope
	signature       uint64
	size            int64
	balance         uint64
	total, capacity int64
}

// collectiveArgs is what the members of a collective call must agree on.
type collectiveArgs struct {
	signature uint64 // a hash of the arguments that must be equal on all members
	size      int64  // of one member's data, or -1 if this member does not know it
	balance   uint64 // hashes of (sender, receiver, size), added for sends and subtracted for receives; must sum to 0
	// total is this member's contribution to a SHMEM collect. The sum over all members must fit in each one's capacity.
	total, capacity int64
	// team tells apart the SHMEM teams that have the same members.
	team lowered.Scope
}

var (
	errDisagreement = errors.New("its ranks disagree about the call, its root or its sizes")
	errTeamOrder    = errors.New("its PEs call the collectives of two teams in different orders, and a replay has only one thread")
)

// enterCollective gives a collective call its sequence number in the group, and joins it with the other members' calls.
func (r *rank) enterCollective(op *Op, group *Group, own collectiveArgs) (Channel, error) {
	channel := Channel{Scope: group.Scope, Tag: group.calls}
	group.calls++
	return channel, r.joinCollective(op, channel, group.Size(), own)
}

// joinCollective adds a member to a collective call. It refuses arguments that disagree with the earlier members',
// since the library could then overrun a buffer or hang.
func (r *rank) joinCollective(op *Op, channel Channel, members int, own collectiveArgs) error {
	if r.unmatchedCollectives[channel] {
		r.note("collective calls that some rank of the communicator never made are left out")
		return errOmitted
	}
	for _, letter := range []byte(string(op.Operation.Kind) + string(op.Operation.Variant) + string(op.Operation.Form)) {
		own.signature = own.signature*31 + uint64(letter)
	}
	g := r.collectives[channel]
	if g == nil {
		g = &collectiveCall{pairing: &Pairing{}, team: own.team, signature: own.signature, size: -1, capacity: own.capacity}
		r.collectives[channel] = g
	}
	op.Matches = append(op.Matches, Match{Channel: channel, Pairing: g.pairing})
	agreed := g.signature == own.signature && (min(g.size, own.size) < 0 || g.size == own.size)
	g.members, g.size, g.balance = g.members+1, max(g.size, own.size), g.balance+own.balance
	g.total, g.capacity = g.total+own.total, min(g.capacity, own.capacity)
	agreed = agreed && g.total <= g.capacity
	if g.members == members {
		delete(r.collectives, channel)
		agreed = agreed && g.balance == 0
	}
	if g.team != own.team || r.isDeadlocked && op.IsIn(schema.LayerSHMEM) {
		return errTeamOrder
	}
	if !agreed {
		return errDisagreement
	}
	return nil
}
