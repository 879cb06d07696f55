package order

import "github.com/verbatim-hpc/verbatim/internal/op"

// Event is a step that concerns a target's exposed memory, stamped with what the step's rank knew then. A target gets
// its events in an order that respects happens-before. The Time of a Complete, a Notify or an Advance is on a clock
// common to the whole job.
type Event struct {
	Target *op.Process // nil if the event is for all targets in the partition of the stamp's rank
	Stamp  Stamp
	// Step is a rank's own step, a PossibleSyncRun, a PossibleSyncSummary, or one of the types below. It is nil for an
	// update of the target's clock.
	Step op.Step
}

// Advance tells a target that every future access begins after the target's position Horizon, and after Time.
type Advance struct {
	op.At
	Horizon op.Position
	// Urgency is set if the target is to judge what it can now, although waiting might explain a fault better.
	Urgency Urgency
}

// Urgency is why a target should judge its accesses without waiting for more events.
type Urgency uint8

// The urgencies.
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

// The notifications. "That word" is the one that the target waited for.
const (
	NotNotified Notification = iota
	ByItself                 // the write is to that word
	ByFence                  // a fence ordered the write before the write to that word
	BySignal                 // that word is the write's signal
	// ByPart means only that the word is part of the write, and MayBePart that it may be. Neither guarantees the rest.
	ByPart
	MayBePart
)

// Notify says that the target's wait saw a word which shows that a write has arrived, even if its origin has not
// completed it.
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
