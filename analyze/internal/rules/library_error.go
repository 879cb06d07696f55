package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A call of a correct program returns, and succeeds unless resources run out (MPI 4.1, sections 2.8 and 3.5).
var libraryError = Rule{ledger.LibraryError,
	"A call failed, or the job aborted, hung or died. It lists the pending operations and their buffers' history."}

// Failure reports a call that returned an error code. A program gets error codes only if it asks for them, so this is a
// warning if the program went on.
func (p Pass) Failure(f *op.Failure) {
	finding := libraryError.accuse("error", "failed", fmt.Sprintf("it returned error code %d", f.Code))
	finding.Cause, finding.Call, finding.Harmless = ledger.Unclear, f.Call, f.WentOn
	finding.Lines = append([]op.Line{f.Call.Named()}, f.Pending...)
	if f.WentOn {
		finding.Explanation += ", and the program went on"
	}
	p.ReportCall(finding)
}

// FailedReceive returns the verdict on a message whose receive did not succeed, and reports a truncation error. isSure
// says that this send is certainly the one that the receive matched.
func (p Pass) FailedReceive(t *explain.Transfer, isSure bool) op.Verdict {
	switch t.To.Op.Status.Outcome {
	case schema.OutcomeAbandoned:
		return op.Abandoned
	case schema.OutcomeTruncated:
		p.truncationError(t, isSure)
	}
	return op.Failed
}

// truncationError reports a receive that returned a truncation error: against the program if the message is too long,
// and against the library if it fits. If the trace does not show which, the finding has an unclear cause and names no
// send. It cannot be left out, because a truncation is not also reported as a Failure.
func (p Pass) truncationError(t *explain.Transfer, isSure bool) {
	receive := t.To.Op
	if isSure && p.Truncates(t) {
		return
	}
	finding := libraryError.accuse("", "reported truncation of a message that fits", "")
	finding.Lines = []op.Line{t.From.Op.Summary(), receive.Summary()}
	if !isSure || t.From.Unknown || t.To.Unknown {
		finding = libraryError.accuse("truncated", "reported truncation",
			"its buffer is probably too small, but the trace does not show for certain which send it matched, or how long that was")
		finding.Cause, finding.Lines = ledger.Unclear, []op.Line{receive.Summary()}
	}
	p.Report(receive, finding)
}

// Stopped reports a job that did not finish, in one finding about the rank that most likely stopped it. It also turns a
// warning about wrong bytes into an error if the program may have stopped because of them.
func (p Pass) Stopped(endings []*op.Ending) {
	const maxRanksShown = 12
	stopped := slices.DeleteFunc(slices.Clone(endings), func(e *op.Ending) bool {
		return e.Finished || !op.IsWhole(e.Process.Process) || e.Call.Operation == nil
	})
	if len(stopped) == 0 {
		return
	}
	slices.SortStableFunc(stopped, func(a, b *op.Ending) int { return cmp.Compare(stopStateOf(a), stopStateOf(b)) })
	finding := stoppedBy(stopped[0])
	// A launcher kills the rest of a job as soon as one rank exits with an error, even if they are only finalizing.
	oneFinished := slices.ContainsFunc(endings, func(e *op.Ending) bool { return e.Finished })
	if oneFinished && !slices.ContainsFunc(stopped, hasWorkLeft) {
		finding.Harmless, finding.Explanation = true, "another rank had already finalized, so the launcher may have killed this rank when that one exited"
	}
	// Date the finding after the end of every stopped rank, so that any other finding sorts first, as the likelier
	// cause.
	for _, e := range stopped {
		finding.Call.Time = max(finding.Call.Time, e.Process.End+e.Process.ClockOffset-finding.Call.Process.ClockOffset+1)
	}
	for _, e := range stopped[:min(len(stopped), maxRanksShown)] {
		finding.Lines = append(append(finding.Lines, e.Call.Line(describeEnding(e))), e.Pending...)
	}
	if len(stopped) > maxRanksShown {
		finding.Explanation += fmt.Sprintf(" (%d more are in the JSON report)", len(stopped)-maxRanksShown)
	}
	p.ReportCall(finding)
	for _, mismatch := range p.Findings {
		if mismatch.AwaitsAbort && slices.ContainsFunc(stopped, func(e *op.Ending) bool { return mayHaveStoppedOver(e, mismatch) }) {
			mismatch.Harmless = false
		}
	}
}

// mayHaveStoppedOver reports whether a rank may have ended the job because of a finding's wrong bytes. A rank that died
// in its own code counts only if it made no call after the finding's: a failed assertion comes right after the call
// that delivered the bytes, whereas a time limit can strike anywhere.
func mayHaveStoppedOver(e *op.Ending, finding *ledger.Finding) bool {
	madeNoLaterCall := e.Process == finding.Call.Process && e.Call.Time <= finding.Call.Time
	return stopStateOf(e) == aborted || stopStateOf(e) == exited || stopStateOf(e) == inOwnCode && madeNoLaterCall
}

// hasWorkLeft is false only for a rank that is in a finalize call and waits for no other rank.
func hasWorkLeft(e *op.Ending) bool {
	return stopStateOf(e) != inCall || e.Call.Operation.Kind != schema.KindFinalize
}

// stopState is where a rank stopped. The lower the value, the more likely it is that this rank stopped the job.
type stopState int

const (
	aborted   stopState = iota // it called abort
	exited                     // it exited without finalizing
	inOwnCode                  // it died between calls
	inCall                     // it was in a call, waiting for no known rank
	waiting                    // it was in a call that waits for other ranks
)

func stopStateOf(e *op.Ending) stopState {
	switch {
	case e.Call.Operation.Kind == schema.KindAbort:
		return aborted
	case !e.Inside && e.Process.Ending == schema.EndingExited:
		return exited
	case !e.Inside:
		return inOwnCode
	case len(e.WaitingFor) == 0:
		return inCall
	}
	return waiting
}

// stoppedBy returns the finding that names one rank's ending as the reason why the job stopped.
func stoppedBy(e *op.Ending) *ledger.Finding {
	const whereRanksWere = "; this is where its ranks were"
	rank := e.Process.Rank
	finding := libraryError.accuse("stopped", "never returned", "the job hung, crashed or was killed"+whereRanksWere)
	finding.Cause, finding.Call = ledger.Unclear, e.Call
	byProgram, wasLast := fmt.Sprintf("rank %d stopped the job, and not the library", rank)+whereRanksWere, fmt.Sprintf("was the last call that rank %d made", rank)
	switch stopStateOf(e) {
	case aborted:
		finding.Cause = ledger.Program
		finding.Message = fmt.Sprintf("ended the job with code %d", e.Code)
		finding.Explanation = byProgram
		finding.Harmless = e.IsOrderly
	case exited:
		finding.Cause, finding.Message, finding.Explanation = ledger.Program, wasLast, byProgram
	case inOwnCode:
		finding.Message, finding.Explanation = wasLast, fmt.Sprintf("rank %d was in its own code when the job crashed or was killed", rank)+whereRanksWere
	}
	return finding
}

func describeEnding(e *op.Ending) string {
	const maxAwaitedShown = 8
	name := e.Call.Operation.Name
	switch stopStateOf(e) {
	case exited:
		return fmt.Sprintf("exited without %s, after %s", e.Missed, name)
	case inOwnCode:
		return "in its own code, after " + name
	case waiting:
		ranks := strings.Trim(fmt.Sprint(e.WaitingFor[:min(len(e.WaitingFor), maxAwaitedShown)]), "[]")
		if len(e.WaitingFor) > maxAwaitedShown {
			ranks += " and others"
		}
		return fmt.Sprintf("in %s, waiting for rank %s", name, ranks)
	}
	return "in " + name
}
