package script

import (
	"slices"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
)

// Side is an operation's role in a match.
type Side uint8

// The sides. On a channel, the n-th operation that sends matches the n-th that receives.
const (
	Collective Side = iota // a member of a collective call
	Sends
	Receives
	Peeks // a probe, which sees the message that the next receive gets
)

// Channel is the envelope on which operations match. For a collective call, Tag is its sequence number in the scope.
type Channel = lowered.Envelope

// Match ties an operation to its partners: the other end of a message, or the other members of a collective call.
type Match struct {
	Channel
	Side Side
	// Pairing is shared by the operation and its partners. Read sets it.
	Pairing *Pairing
}

// Pairing identifies one message or collective call, even after the earlier operations on its channel have been
// discarded. It has no pointers to its operations, since those would keep the whole job in memory.
type Pairing struct {
	Size int // how many operations it has, not counting probes
}

// openPairings is a channel's pairings that still lack a send or a receive, oldest first.
type openPairings struct {
	list           []*Pairing
	sent, received int // how many in the list have their send, and their receive
}

// pair gives each match of an operation its pairing.
func (p *pass) pair(op *Op) {
	for match := range op.AllMatches {
		if match.Pairing == nil {
			match.Pairing = p.nextPairing(match.Channel, match.Side)
		}
		if match.Side != Peeks {
			match.Pairing.Size++
		}
	}
}

// nextPairing returns the pairing of a channel's next send or receive. A probe shares that of the next receive.
func (p *pass) nextPairing(channel Channel, side Side) *Pairing {
	open := p.pairings[channel]
	if open == nil {
		open = &openPairings{}
		p.pairings[channel] = open
	}
	turn := open.received
	switch side {
	case Sends:
		turn, open.sent = open.sent, open.sent+1
	case Receives:
		open.received++
	}
	if turn == len(open.list) {
		open.list = append(open.list, &Pairing{})
	}
	pairing := open.list[turn]
	if open.sent > 0 && open.received > 0 {
		open.list, open.sent, open.received = open.list[1:], open.sent-1, open.received-1
	}
	if len(open.list) == 0 {
		delete(p.pairings, channel)
	}
	return pairing
}

// Participant is one operation's part in a match.
type Participant struct {
	Index int // of the call, in the list given to Matches
	Op    *Op // that call, or one of the runs that it starts
	Match
}

// Matches groups operations by message or collective call, and returns the participants of each.
func Matches(ops []*Op) (matches [][]Participant) {
	found := map[*Pairing]int{}
	for index, call := range ops {
		for op := range call.Parts {
			for _, match := range op.Matches {
				at, known := found[match.Pairing]
				if !known {
					at, found[match.Pairing], matches = len(matches), len(matches), append(matches, nil)
				}
				matches[at] = append(matches[at], Participant{index, op, match})
			}
		}
	}
	return matches
}

// IsWhole reports whether these are all the members that a match had in the job.
func IsWhole(members []Participant) bool {
	parties := slices.DeleteFunc(slices.Clone(members), func(member Participant) bool { return member.Side == Peeks })
	return len(parties) == members[0].Pairing.Size
}
