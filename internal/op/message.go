package op

import "github.com/verbatim-hpc/verbatim/schema"

// Envelope is what a message is matched by. Ranks are the job's. A receive's From and Tag may be schema.Any.
type Envelope struct {
	Scope         Scope
	From, To, Tag int64
}

// HasWildcard reports whether a receive leaves its source or its tag open.
func (e Envelope) HasWildcard() bool { return e.From == schema.Any || e.Tag == schema.Any }

// Accepts reports whether a receive may take a message from the rank with the tag.
func (e Envelope) Accepts(from, tag int64) bool {
	return (e.From == schema.Any || e.From == from) && (e.Tag == schema.Any || e.Tag == tag)
}

// Posting gives a send or a receive its place in the order of matching.
type Posting struct {
	Envelope
	Serial    int64 // the Serial of its operation
	IsReceive bool
}

// Outcome says how a posting ended.
type Outcome struct {
	// Happened is set if a message left or arrived, and Unsure if that is not known.
	Happened, Unsure bool
	// From and Tag are those of the message that a receive got, or schema.Any if its status does not tell.
	From, Tag int64
}

// Probe is a probe that found a message. Its Posting has the envelope that its status names.
type Probe struct {
	Posting
	Call   Call
	Status schema.Completion
}
