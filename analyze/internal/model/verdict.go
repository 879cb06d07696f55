package model

// Verdict is how thoroughly an operation was checked, or else why it was not.
type Verdict string

// The verdicts. An operation with a finding counts as checked.
const (
	Checked Verdict = ""
	Sampled Verdict = "sampled"

	NoData       Verdict = "no data was recorded"
	NotSelected  Verdict = "its size was not selected"
	Discarded    Verdict = "discarded to keep the trace small"
	NoBytes      Verdict = "only digests were recorded"
	UnknownType  Verdict = "unknown datatype"
	UnknownGroup Verdict = "unknown communicator or window"
	Unreadable   Verdict = "buffer could not be read"
	Unfinished   Verdict = "did not complete"
	Failed       Verdict = "the call failed"
	Abandoned    Verdict = "request was freed before it completed"
	PeerMissing  Verdict = "peer was not recorded"
	Unmatched    Verdict = "no matching operation"
	Ambiguous    Verdict = "matching is ambiguous"
	Erroneous    Verdict = "the program's error leaves the result undefined"
	Aftermath    Verdict = "an earlier fault leaves the result undefined"
	SharedBuffer Verdict = "buffer had another writer"
	UserOperator Verdict = "user-defined operator"
	NoArithmetic Verdict = "no arithmetic for this type and operator"
	Unmodelled   Verdict = "call is not modelled"
	NotLookedAt  Verdict = "target was not looked at in time"
	Overwritten  Verdict = "overwritten before any look"
	OwnerStores  Verdict = "target may have changed its own memory"
	NoOrder      Verdict = "order of accesses is not known"
	SearchBound  Verdict = "too many orders to search"
	Unfollowed   Verdict = "call went into a graph, or its stream was not followed"
	LibrarysOwn  Verdict = "the library's own use of UCP"
	NotSymmetric Verdict = "target is in no known symmetric object"
	TooIntricate Verdict = "datatype has too many pieces"
)

// Worse returns the verdict that stands when one part of an operation got v and another got other.
func (v Verdict) Worse(other Verdict) Verdict {
	if v == Checked || v == Sampled && other != Checked {
		return other
	}
	return v
}

// Passed reports whether any checking was done.
func (v Verdict) Passed() bool { return v == Checked || v == Sampled }
