package ledger

import "github.com/verbatim-hpc/verbatim/internal/op"

// Observer is told which operations met, once each, in no particular order.
type Observer interface {
	Message(send, receive *op.Op)
	Access(access *op.Op, target *op.Process)
	// Collective gives the members' calls, whether or not they move data, in order of rank.
	Collective(participants []*op.Op)
	// Finding gives every finding, before repeats are folded.
	Finding(finding *Finding)
	Verdict(operation *op.Op, verdict op.Verdict)
}

// Indifferent is an Observer that does nothing, for others to embed.
type Indifferent struct{}

func (Indifferent) Message(_, _ *op.Op)        {}
func (Indifferent) Access(*op.Op, *op.Process) {}
func (Indifferent) Collective([]*op.Op)        {}
func (Indifferent) Finding(*Finding)           {}
func (Indifferent) Verdict(*op.Op, op.Verdict) {}
