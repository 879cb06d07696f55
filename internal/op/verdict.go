package op

import (
	"math"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Judgement is the result of checking an operation, so far.
type Judgement struct {
	Verdict Verdict
	// Faulted is set once an error names the operation, and Warned once a warning does.
	Faulted, Warned bool
	// Bound is non-zero if the operation passed only within a rounding tolerance. ByChecksums is set if some words were
	// compared only by checksums.
	Bound       Bound
	ByChecksums bool
	Partner     *Process // the sender of a receive, or the target of an access
}

// Note records the verdict on one part of an operation. The worst verdict is kept.
func (j *Judgement) Note(verdict Verdict) { j.Verdict = j.Verdict.Worse(verdict) }

// NoteBound records that a part passed within a rounding tolerance. The loosest tolerance is kept.
func (j *Judgement) NoteBound(sharpness float64) {
	exponent := min(max(math.Ceil(math.Log10(sharpness)), 1-boundOfOne), boundOfOne-1)
	j.Bound = max(j.Bound, Bound(exponent+boundOfOne))
}

// Include merges in the judgement of another operation, on which this one's check depends.
func (j *Judgement) Include(other Judgement) {
	j.Note(other.Verdict)
	j.Bound, j.ByChecksums = max(j.Bound, other.Bound), j.ByChecksums || other.ByChecksums
}

// Bound encodes the tolerance of a floating-point check as a power of ten (see Sharpness). It is 0 for an exact check.
type Bound uint8

// boundOfOne is the Bound whose Sharpness is 1.
const boundOfOne = 128

// Sharpness returns the smallest error in one element that the check is sure to detect, relative to a typical operand.
func (b Bound) Sharpness() float64 { return math.Pow10(int(b) - boundOfOne) }

// Verdict is how thoroughly an operation was checked, or else why it was not.
type Verdict uint8

// The verdicts. An operation with an error counts as checked.
const (
	Checked Verdict = iota
	Sampled
	NoData
	NotSelected
	Discarded
	NoBytes
	UnknownType
	UnknownGroup
	Unreadable
	Unfinished
	Failed
	Abandoned
	PeerMissing
	Unmatched
	Ambiguous
	Erroneous
	AfterEarlierFault
	SharedBuffer
	SharedMismatch
	UserOperator
	NoArithmetic
	Unmodelled
	NoSnapshot
	Overwritten
	TargetStores
	NoOrder
	SearchBound
	TooManyAccesses
	Unfollowed
	LibrarysOwn
	NotSymmetric
	TooManyPieces
	LogFull
	PlainStores
	NotReadBack
	NotWritten
	FileChanged
	UnknownOffset
	Concurrent
	PartOfSum
	NotPromised
	UnorderedStores
	GuardBytesChanged
	NotAtomic
	MayBeStale
)

// verdicts has each verdict's text and, if the user can do anything to get such an operation checked, the remedy.
var verdicts = [...]struct{ text, remedy string }{
	Checked:           {},
	Sampled:           {"sampled", ""},
	NoData:            {"no data was recorded", "record without --data none"},
	NotSelected:       {"its size was not selected", "record without --sizes"},
	Discarded:         {"discarded to keep the trace small", "raise --max-size, or run check --follow beside the job"},
	NoBytes:           {"only digests were recorded", "record with --data full, or with a larger VERBATIM_BUDGET"},
	UnknownType:       {"unknown datatype", ""},
	UnknownGroup:      {"unknown communicator or window", ""},
	Unreadable:        {"buffer could not be read", ""},
	Unfinished:        {"did not complete", runToTheEnd},
	Failed:            {"the call failed", ""},
	Abandoned:         {"request was freed before it completed", "wait for the request instead of freeing it"},
	PeerMissing:       {"peer was not recorded", recordEveryRank},
	Unmatched:         {"no matching operation", runToTheEnd},
	Ambiguous:         {"matching is ambiguous", "give each thread's messages a tag of their own"},
	Erroneous:         {"the program's error leaves the result undefined", fixTheFindings},
	AfterEarlierFault: {"an earlier fault leaves the result undefined", fixTheFindings},
	SharedBuffer:      {"buffer had another writer", "give each pending operation a buffer of its own"},
	SharedMismatch:    {"bytes differ in a buffer that had another writer", fixTheFindings},
	UserOperator:      {"user-defined operator", ""},
	NoArithmetic:      {"no arithmetic for this type and operator", ""},
	Unmodelled:        {"call is not modelled", ""},
	NoSnapshot:        {"target was not looked at in time", "record with --data full, which reads whole windows"},
	Overwritten:       {"overwritten before any look", ""},
	TargetStores:      {"target may have changed its own memory", "synchronise with the origin before the target stores to these bytes"},
	NoOrder:           {"order of accesses is not known", recordEveryRank},
	SearchBound:       {"too many orders to search", ""},
	TooManyAccesses:   {"too many accesses between two synchronisations", "let the target synchronise with its origins now and then"},
	Unfollowed:        {"call went into a graph, or its stream was not followed", ""},
	LibrarysOwn:       {"the library's own use of its transport", ""},
	NotSymmetric:      {"target is in no known symmetric object", ""},
	TooManyPieces:     {"datatype has too many pieces", ""},
	LogFull:           {"the log of atomics was full", ""},
	PlainStores:       {"the program may have stored to the word between atomics", ""},
	NotReadBack:       {"the job did not read these bytes of the file back", compareFiles},
	NotWritten:        {"the job did not write these bytes of the file", compareFiles},
	FileChanged:       {"something else may have changed the file", "run check --files before anything changes the files"},
	UnknownOffset:     {"its place in the file is not known", ""},
	Concurrent:        {"accesses to these bytes of the file are not ordered", ""},
	NotPromised:       {"nothing promised that a write had arrived", "ask for FI_DELIVERY_COMPLETE"},
	UnorderedStores:   {"its order with the target's stores is not known", "order the two by a message or a barrier, not by a flag or a lock alone"},
	GuardBytesChanged: {"bytes beside its buffer changed while another thread ran", "leave 64 bytes between the buffer and what threads store to"},
	NotAtomic:         {"concurrent accesses are not atomic with each other", "order them by a message, a barrier or exclusive locks, or use accumulates with one operator"},
	MayBeStale:        {"it returned what its target once held, which may be stale", "order it with the target's stores by a message or a barrier"},
	PartOfSum:         {"only sums of larger ranges of the file were recorded", "record with --data full, or with a larger VERBATIM_BUDGET"},
}

const (
	compareFiles    = "run check --files FOLDER, with the folder that holds the files"
	runToTheEnd     = "let the job run to its end"
	recordEveryRank = "record every rank to its end, and run verbatim collect on each node"
	fixTheFindings  = "fix the findings above, and record again"
)

// Reasons lists the verdicts that say why an operation was not checked.
func Reasons() (reasons []Verdict) {
	for v := range Verdict(len(verdicts)) {
		if !v.Passed() {
			reasons = append(reasons, v)
		}
	}
	return reasons
}

// String returns the reason as reports give it.
func (v Verdict) String() string { return verdicts[v].text }

// Remedy says what would get such an operation checked. It is empty if nothing that the user can do would.
func (v Verdict) Remedy() string { return verdicts[v].remedy }

// Worse returns the verdict of an operation of which one part got v and another got other. The first reason for not
// checking is kept, except that an excused mismatch replaces any reason but Erroneous or another excused mismatch.
func (v Verdict) Worse(other Verdict) Verdict {
	otherShowsAMismatch := other.IsExcusedMismatch() && !v.IsExcusedMismatch() && v != Erroneous
	if v.Passed() && other != Checked || otherShowsAMismatch {
		return other
	}
	return v
}

// Passed reports whether any checking was done.
func (v Verdict) Passed() bool { return v == Checked || v == Sampled }

// IsExcusedMismatch reports whether bytes were compared and differed, although the library may be right.
func (v Verdict) IsExcusedMismatch() bool {
	return v == TargetStores || v == SharedMismatch || v == AfterEarlierFault
}

// IsExcluded reports whether an operation with this verdict is left out of the required coverage: because the user
// chose not to record it, because it had no effect that the program could have seen, or because its data was right and
// only its age or the bytes beside it are in doubt.
func (v Verdict) IsExcluded(process *schema.Process) bool {
	switch v {
	case NoData, NotSelected, Overwritten, LibrarysOwn, GuardBytesChanged, MayBeStale:
		return true
	case NoBytes:
		return process.Level == schema.LevelDigest
	case PeerMissing, NoOrder:
		return process.Omissions.Ranks != ""
	}
	return false
}
