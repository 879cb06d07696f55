package order

import "github.com/verbatim-hpc/verbatim/internal/op"

// Event is a step that concerns a target's exposed memory, with what its rank knew as it took it. A target gets its
// events in an order that respects happens-before. The Time of a Complete, a Notify or an Advance is by one clock for the whole job.
type Event struct {
	Target *op.Process // nil if it is for all in the partition of the stamp's rank
	Stamp  Stamp
	// Step is a rank's own, a HintRun, a HintSummary, or one of those below. It is nil if the target has only learned more.
	Step op.Step
}

// Advance says that every access still to come will come after a position of the target's, and after its Time.
type Advance struct {
	op.At
	Horizon op.Position
	// Urgency is set if the target is to judge what it can now, although waiting might explain a fault better.
	Urgency Urgency
}

// Urgency is why a target should not wait for more.
type Urgency uint8

// The reasons for haste.
const (
	NotUrgent Urgency = iota
	JobRuns           // the job is still running, and should be stopped soon after a fault
	OrderEnds         // nothing that comes later can be put in order
)

// Unrecorded says that some accesses or some order went unrecorded, so that nothing can be proved wrong.
type Unrecorded struct {
	op.At
	// OrderIsLost is set if later steps say nothing of happens-before.
	OrderIsLost bool
}

// Notification is why a target that has waited for a word may rely on a write.
type Notification uint8

// The notifications.
const (
	NotNotified Notification = iota
	ByItself                 // the write is to that word
	ByFence                  // a fence put it before the write to that word
	BySignal                 // that word is its signal
	// ByPart says only that the word is part of the write, and MayBePart that it may be.
	ByPart
	MayBePart
)

// Notify says that the target has seen a word that vouches for a write, whose origin need not have completed it.
type Notify struct {
	op.At
	Origin, Domain, Serial int64
	By                     Notification
	Wait                   op.Call
}

// Waited is a wait that has returned. The event's stamp is that of its entry.
type Waited struct {
	op.At
	Wait *op.Wait
}
