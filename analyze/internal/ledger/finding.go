// Package ledger collects the results of a check: the findings, and a count of the operations by their verdict.
//
//  1. Each unit of a check reports to a Ledger of its own. Repeats of a finding at one call site are folded into the
//     earliest (ledger.go).
//  2. The ledgers are added up. The sum is the same in any order, so a report does not depend on how the check was
//     split.
//  3. Conclude merges the findings that have one cause, and drops those that another explains (conclude.go, shifts.go).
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

// Finding is a violation of a rule. Once repeats have been folded into it, it describes the earliest.
type Finding struct {
	Rule, Cause string
	// Harmless is set if the violation is not known to have caused a wrong byte. The finding is then a warning.
	Harmless bool
	// AwaitsAbort is set for a warning that becomes an error if the program turns out to have stopped at the wrong
	// bytes.
	AwaitsAbort bool
	Call        op.Call
	// Nested is set if a library made the call, rather than the program. Layer is set on a finding about the program's
	// call if such a nested call explains it.
	Nested bool
	Layer  schema.Layer
	// Provider is the libfabric provider that carried the data, if that is known.
	Provider string
	// Kind tells apart different faults of one rule at one site. Only findings of the same Kind are folded.
	Kind        string
	Message     string // follows the call's name
	Explanation string
	Lines       []op.Line
	Values
	Evidence

	// Window is set for an access to a window. TargetShift is how many bytes from the right place the access touched
	// its target. IsShift is set if nothing but a shift explains that distance; one that leads to the window's base,
	// say, could be a lost displacement.
	Window      *op.Window
	TargetShift int64
	IsShift     bool
	// IsFlippedBit is set if the data is right except for one bit, which a GPU kernel is unlikely to have caused.
	IsFlippedBit bool
	// RacedDestinations is set for a race. It has the calls whose destination buffers the race wrote to, which explains
	// any wrong bytes in those.
	RacedDestinations []CallSite
	// Overlaps is set for a warning that the operations of its Lines share a buffer.
	Overlaps bool

	Count  int64
	BySite []SiteCount // Count by call site, if the finding has absorbed those of other sites
	Traits Traits      // common to all repeats
	Places []Place     // involved in every repeat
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

// IsWarning reports whether the finding is a warning rather than an error.
func (f *Finding) IsWarning() bool { return f.Harmless || f.Cause == Unspecified }

// isExcusedMismatch reports whether the finding is a warning of wrong bytes that need not be the library's fault.
func (f *Finding) isExcusedMismatch() bool { return f.Harmless && f.Cause == Unclear }

// MarkUnclear records that the library need not be the cause, and adds the reason to the explanation.
func (f *Finding) MarkUnclear(reason string) {
	f.Cause = Unclear
	f.Explanation += "; " + reason
}

// MarkUnclearIfUnsettled marks the cause as unclear if GPU work may have been writing one of the buffers. A kernel can
// change a buffer and change it back between two snapshots. But it would hardly produce the bytes of another offset, so
// an offset loss stands unless those bytes may be zeros.
func (f *Finding) MarkUnclearIfUnsettled(buffers ...*op.Buffer) {
	for _, b := range buffers {
		if b.HasPendingGPUWrite() && (f.Rule != OffsetLoss || mayStartWithZeros(b)) {
			f.MarkUnclearForGPU("the buffer")
		}
	}
}

// MarkUnclearForGPU changes the cause from library to unclear, because GPU work may have been writing what is named.
func (f *Finding) MarkUnclearForGPU(what string) {
	if f.Cause == Library && !f.IsFlippedBit {
		f.MarkUnclear("but GPU work that the program had not waited for may have been writing " + what)
	}
}

// mayStartWithZeros reports whether a buffer is a destination that may have been left starting with zeros, as a late
// memset would leave it.
func mayStartWithZeros(b *op.Buffer) bool {
	if b != b.Op.Recv {
		return false
	}
	head := b.Payload()
	if heads := b.Around(schema.PartHead); len(heads) > 0 {
		head = &heads[0]
	}
	return head == nil || head.Length > schema.HeadSize || head.Digest == op.DigestOfZeros(head.Length)
}

// compareFindings puts the earliest finding first. It breaks ties so that the order does not depend on which was found
// first.
func compareFindings(a, b *Finding) int {
	return cmp.Or(cmp.Compare(a.Call.UnixTime(), b.Call.UnixTime()), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Call.Process.Rank, b.Call.Process.Rank), cmp.Compare(a.Call.Seq, b.Call.Seq),
		cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Explanation, b.Explanation))
}
