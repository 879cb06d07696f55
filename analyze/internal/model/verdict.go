package model

import "github.com/verbatim-hpc/verbatim/schema"

// Verdict is how thoroughly an operation was checked, or else why it was not.
type Verdict string

// The verdicts. An operation with an error counts as checked.
const (
	Checked Verdict = ""
	Sampled Verdict = "sampled"

	NoData         Verdict = "no data was recorded"
	NotSelected    Verdict = "its size was not selected"
	Discarded      Verdict = "discarded to keep the trace small"
	NoBytes        Verdict = "only digests were recorded"
	UnknownType    Verdict = "unknown datatype"
	UnknownGroup   Verdict = "unknown communicator or window"
	Unreadable     Verdict = "buffer could not be read"
	Unfinished     Verdict = "did not complete"
	Failed         Verdict = "the call failed"
	Abandoned      Verdict = "request was freed before it completed"
	PeerMissing    Verdict = "peer was not recorded"
	Unmatched      Verdict = "no matching operation"
	Ambiguous      Verdict = "matching is ambiguous"
	Erroneous      Verdict = "the program's error leaves the result undefined"
	Aftermath      Verdict = "an earlier fault leaves the result undefined"
	SharedBuffer   Verdict = "buffer had another writer"
	SharedMismatch Verdict = "bytes differ in a buffer that had another writer"
	UserOperator   Verdict = "user-defined operator"
	NoArithmetic   Verdict = "no arithmetic for this type and operator"
	Unmodelled     Verdict = "call is not modelled"
	NotLookedAt    Verdict = "target was not looked at in time"
	Overwritten    Verdict = "overwritten before any look"
	OwnerStores    Verdict = "target may have changed its own memory"
	NoOrder        Verdict = "order of accesses is not known"
	SearchBound    Verdict = "too many orders to search"
	Unfollowed     Verdict = "call went into a graph, or its stream was not followed"
	LibrarysOwn    Verdict = "the library's own use of UCP"
	NotSymmetric   Verdict = "target is in no known symmetric object"
	TooIntricate   Verdict = "datatype has too many pieces"
)

// Worse returns the verdict that stands when one part of an operation got v and another got other.
func (v Verdict) Worse(other Verdict) Verdict {
	if v == Checked || v == Sampled && other != Checked || other.IsExcusedMismatch() && !v.IsExcusedMismatch() && v != Erroneous {
		return other
	}
	return v
}

// Passed reports whether any checking was done.
func (v Verdict) Passed() bool { return v == Checked || v == Sampled }

// IsExcusedMismatch reports whether bytes were compared and differed, although the library may be right.
func (v Verdict) IsExcusedMismatch() bool {
	return v == OwnerStores || v == SharedMismatch || v == Aftermath
}

// IsExcluded reports whether an operation is left out of the share that must be checked: because the user chose
// not to record it, or because it left nothing that the program could have seen.
func (v Verdict) IsExcluded(process *schema.Process) bool {
	switch v {
	case NoData, NotSelected, Overwritten, LibrarysOwn:
		return true
	case NoBytes:
		return process.Level == schema.LevelDigest
	case PeerMissing, NoOrder:
		return process.Omissions.Ranks != ""
	}
	return false
}

// Remedy says what would get such an operation checked. It is empty if nothing that the user can do would.
func (v Verdict) Remedy() string {
	switch v {
	case NoData:
		return "record without --data none"
	case NotSelected:
		return "record without --sizes"
	case Discarded:
		return "raise --max-size, or run check --follow beside the job"
	case NoBytes:
		return "record with --data full, or with a larger VERBATIM_BUDGET"
	case NotLookedAt:
		return "record with --data full, which reads whole windows"
	case PeerMissing, NoOrder:
		return "record every rank to its end, and run verbatim collect on each node"
	case Unfinished, Unmatched:
		return "let the job run to its end"
	case Abandoned:
		return "wait for the request instead of freeing it"
	case Erroneous, Aftermath, SharedMismatch:
		return "fix the findings above, and record again"
	case SharedBuffer:
		return "give each pending operation a buffer of its own"
	case Ambiguous:
		return "give each thread's messages a tag of their own"
	case OwnerStores:
		return "synchronise with the origin before the target stores to these bytes"
	}
	return ""
}
