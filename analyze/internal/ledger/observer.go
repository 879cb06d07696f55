package ledger

import "github.com/verbatim-hpc/verbatim/internal/op"

// Observer is told of each matched message, access and collective, once and in no particular order.
type Observer interface {
	Message(send, receive *op.Op)
	Access(access *op.Op, target *op.Process)
	// Collective gets the participants' calls in order of rank, whether or not they move data.
	Collective(participants []*op.Op)
	// Finding gets every finding, before repeats are folded.
	Finding(finding *Finding)
	Verdict(operation *op.Op, verdict op.Verdict)
}

// NopObserver is an Observer that does nothing, for others to embed.
type NopObserver struct{}

func (NopObserver) Message(_, _ *op.Op)        {}
func (NopObserver) Access(*op.Op, *op.Process) {}
func (NopObserver) Collective([]*op.Op)        {}
func (NopObserver) Finding(*Finding)           {}
func (NopObserver) Verdict(*op.Op, op.Verdict) {}
