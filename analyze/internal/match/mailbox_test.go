package match

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// action posts or ends one operation.
type action struct {
	posting op.Posting
	outcome *op.Outcome // nil for the post
}

// program is what each of two senders and their receiver does, with the send that the standard gives each receive.
type program struct {
	ranks [3][]action
	pairs map[int64]int64 // by Serial
}

const receiver = 2

func randomProgram(random *rand.Rand) (p program) {
	p.pairs = map[int64]int64{}
	var ends []action
	for serial := int64(1); serial < 200; serial += 2 {
		envelope := op.Envelope{From: random.Int64N(receiver), To: receiver, Tag: random.Int64N(3)}
		send, receive := op.Posting{Envelope: envelope, Serial: serial}, op.Posting{Envelope: envelope, Serial: serial + 1, IsReceive: true}
		outcome := &op.Outcome{Happened: random.IntN(8) > 0, From: envelope.From, Tag: envelope.Tag}
		if random.IntN(3) == 0 {
			receive.From = schema.Any
		}
		if random.IntN(3) == 0 {
			receive.Tag = schema.Any
		}
		if outcome.Happened {
			p.pairs[receive.Serial] = send.Serial
		}
		p.ranks[send.From] = append(p.ranks[send.From], action{send, nil}, action{send, outcome})
		p.ranks[receiver], ends = append(p.ranks[receiver], action{receive, nil}), append(ends, action{receive, outcome})
		// Receives complete in any order.
		if random.IntN(4) == 0 || serial == 199 {
			random.Shuffle(len(ends), func(i, j int) { ends[i], ends[j] = ends[j], ends[i] })
			p.ranks[receiver], ends = append(p.ranks[receiver], ends...), nil
		}
	}
	return p
}

// pairsBySerial is a judge that only notes each receive's send.
type pairsBySerial map[int64]int64

func (p pairsBySerial) Paired(send, receive *Entry[struct{}]) { p[receive.Serial] = send.Serial }
func (pairsBySerial) Taken(*Entry[struct{}])                  {}
func (pairsBySerial) Unpaired(*Entry[struct{}])               {}
func (pairsBySerial) MayHaveGot(_, _ *Entry[struct{}]) bool   { return true }

func TestPairsDoNotDependOnHowRanksAreInterleaved(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		p, pairs := randomProgram(random), pairsBySerial{}
		m := Mailbox[struct{}]{judge: pairs}
		for len(p.ranks[0])+len(p.ranks[1])+len(p.ranks[receiver]) > 0 {
			actions := &p.ranks[random.IntN(len(p.ranks))]
			for range min(random.IntN(20), len(*actions)) {
				if next := (*actions)[0]; next.outcome == nil {
					m.Post(next.posting)
				} else {
					m.End(m.Find(next.posting), *next.outcome)
				}
				*actions = (*actions)[1:]
			}
		}
		if !maps.Equal(pairs, p.pairs) {
			t.Fatalf("seed %d: got %v, want %v", seed, pairs, p.pairs)
		}
	}
}
