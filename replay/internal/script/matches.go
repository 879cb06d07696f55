package script

import (
	"slices"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
)

// Side is an operation's part in a match.
type Side uint8

// The sides. On a channel, the n-th operation that sends matches the n-th that receives.
const (
	Together Side = iota // a collective call
	Sends
	Receives
	Peeks // at the message that the next receive gets
)

// Channel is where operations match. For a collective call, Tag is its number in the scope.
type Channel = lowered.Envelope

// Match ties an operation to those of other ranks.
type Match struct {
	Channel
	Side Side
	// Pairing is the same for all of them. Read sets it.
	Pairing *Pairing
}

// Pairing stands for one message or one collective call, so that its operations can be told apart from the others of
// their channel after those are gone. It refers to none of them, which would keep a whole job in memory.
type Pairing struct {
	Size int // how many operations it has, without those that peek
}

// openPairings is the pairings of a channel that an operation may still join.
type openPairings struct {
	list           []*Pairing
	sent, received int
}

// pair gives each match of an operation its pairing.
func (p *pass) pair(op *Op) {
	for part := range op.Parts {
		for i := range part.Matches {
			match := &part.Matches[i]
			if match.Pairing == nil {
				match.Pairing = p.nextPairing(match.Channel, match.Side)
			}
			if match.Side != Peeks {
				match.Pairing.Size++
			}
		}
	}
}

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
	Index int // of the call that makes it
	Op    *Op // that call, or one of the runs that it starts
	Match
}

// Matches returns the members of each match of the operations: a collective call, or a message.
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
