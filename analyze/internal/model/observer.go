package model

// Observer is told which operations met, once each, in no particular order. It must not keep an Op,
// since those are used again.
type Observer interface {
	Message(send, receive *Op)
	Access(op *Op, target *Process)
	// Meeting gives the parts of a collective call, whether or not it moves data, in order of rank.
	Meeting(parts []Attendee)
	// Finding gives every finding, before repeats are folded.
	Finding(finding *Finding)
	Verdict(op *Op, verdict Verdict)
}

// Indifferent is an Observer that does nothing, for others to embed.
type Indifferent struct{}

func (Indifferent) Message(_, _ *Op)     {}
func (Indifferent) Access(*Op, *Process) {}
func (Indifferent) Meeting([]Attendee)   {}
func (Indifferent) Finding(*Finding)     {}
func (Indifferent) Verdict(*Op, Verdict) {}

// Attendee is one member's part in a collective call.
type Attendee struct {
	*Op
	Member *Member
}

// NoteMessage says that a receive got this send's message. The receive is nil if it was never made.
func (o *Op) NoteMessage(receive *Op) {
	if receive == nil {
		return
	}
	receive.partner = o.Process
	if observer := o.Process.Ledger.Observer; observer != nil {
		observer.Message(o, receive)
	}
}

// NoteAccess says whose memory this one-sided operation reads or writes.
func (o *Op) NoteAccess(target *Process) {
	o.partner = target
	if observer := o.Process.Ledger.Observer; observer != nil {
		observer.Access(o, target)
	}
}
