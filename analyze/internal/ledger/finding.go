// Package ledger collects what a check finds: its findings, folded by site, and the verdict on each operation.
// Ledgers add up to the same in any order, so a report does not depend on how a check was split.
package ledger

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The rules and causes, as docs/rules.md defines them.
const (
	OffsetLoss      = "offset-loss"
	WrongData       = "wrong-data"
	StrayWrite      = "stray-write"
	WrongResult     = "wrong-result"
	Atomicity       = "atomicity"
	EarlyCompletion = "early-completion"
	Ordering        = "ordering"
	BufferReuse     = "buffer-reuse"
	Race            = "race"
	Misuse          = "misuse"
	LibraryError    = "library-error"

	Library     = "library"
	Program     = "program"
	Unclear     = "unclear"
	Unspecified = "unspecified"
)

// Finding is a broken promise.
type Finding struct {
	Rule, Cause string
	// Harmless is set if no wrong byte is known to have come of it.
	Harmless bool
	// AwaitsAbort is set for a warning that is an error if the program stopped at the wrong bytes.
	AwaitsAbort bool
	Call        op.Call
	// Nested is set if a library made the call. Layer is set if such a call explains a finding about the program's.
	Nested bool
	Layer  schema.Layer
	// Provider is the libfabric provider that carried the data, if that is known.
	Provider string
	// Kind tells apart faults of one rule at one site. Repeats of a kind fold into the first.
	Kind        string
	Message     string // follows the call's name
	Explanation string
	Lines       []op.Line
	Values
	Evidence

	// Window is set for an access to a window, and TargetShift if it touched its target so many bytes from the right
	// place. IsShift is set if that distance has no other reading, such as the window's base.
	Window      *op.Window
	TargetShift int64
	IsShift     bool
	// IsFlippedBit is set if all of the data is right but for one bit, as no kernel would leave it.
	IsFlippedBit bool
	// RacedDestinations has the calls whose destinations a race wrote to, which explains any wrong bytes in those.
	RacedDestinations []CallSite
	// Overlaps is set for a warning that the operations of its Lines share a buffer.
	Overlaps bool

	Count  int64
	BySite []SiteCount // the parts of Count, if it takes in other call sites
	Traits Traits      // of every repeat
	Places []Place     // that had a part in every repeat
}

// CallSite is a call's name and where it is made.
type CallSite struct{ Call, Site string }

// SiteOf returns a call's name and where it is made.
func SiteOf(call op.Call) CallSite { return CallSite{call.Operation.Name, call.Place()} }

// SiteCount counts a finding's repeats at one call site.
type SiteCount struct {
	CallSite
	Count int64
}

// IsWarning reports whether it is less than an error.
func (f *Finding) IsWarning() bool { return f.Harmless || f.Cause == Unspecified }

func (f *Finding) isExcusedMismatch() bool { return f.Harmless && f.Cause == Unclear }

// MarkUnclear says that the library need not be the cause, and why.
func (f *Finding) MarkUnclear(reason string) {
	f.Cause = Unclear
	f.Explanation += "; " + reason
}

// MarkUnclearIfUnsettled withdraws an accusation of the library that rests on a buffer which GPU work may have been writing. A kernel
// can change a buffer and change it back between two readings, but hardly into the bytes at another offset.
func (f *Finding) MarkUnclearIfUnsettled(buffers ...*op.Buffer) {
	for _, b := range buffers {
		if b.Unsettled() && (f.Rule != OffsetLoss || endedBlank(b)) {
			f.MarkUnclearForGPU("the buffer")
		}
	}
}

// MarkUnclearForGPU withdraws an accusation of the library, because of what the GPU may have written.
func (f *Finding) MarkUnclearForGPU(what string) {
	if f.Cause == Library && !f.IsFlippedBit {
		f.MarkUnclear("but GPU work that the program had not waited for may have been writing " + what)
	}
}

// endedBlank reports whether a destination was left starting with zeros, as a late memset leaves it.
func endedBlank(b *op.Buffer) bool {
	if b != b.Op.Recv {
		return false
	}
	head := b.Payload()
	if heads := b.Around(schema.PartHead); len(heads) > 0 {
		head = &heads[0]
	}
	return head == nil || head.Length > schema.HeadSize || head.Digest == op.DigestOfZeros(head.Length)
}

// compareFindings puts the earliest first. It does not depend on the order in which they were found.
func compareFindings(a, b *Finding) int {
	return cmp.Or(cmp.Compare(a.Call.UnixTime(), b.Call.UnixTime()), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Call.Process.Rank, b.Call.Process.Rank), cmp.Compare(a.Call.Seq, b.Call.Seq),
		cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Explanation, b.Explanation))
}
