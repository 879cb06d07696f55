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

// Failure reports a call that returned an error. The program asked for that, and has handled it unless it then stopped.
func (p Pass) Failure(f *op.Failure) {
	finding := libraryError.accuse("error", "failed", fmt.Sprintf("it returned error code %d", f.Code))
	finding.Cause, finding.Call, finding.Harmless = ledger.Unclear, f.Call, f.WentOn
	finding.Lines = append([]op.Line{f.Call.Named()}, f.Pending...)
	if f.WentOn {
		finding.Explanation += ", and the program went on"
	}
	p.ReportCall(finding)
}

// FailedReceive returns the verdict on a message whose receive did not succeed. If it is not sure that this was its
// message, the library is not accused.
func (p Pass) FailedReceive(t *explain.Transfer, isSure bool) op.Verdict {
	switch receive := t.To.Op; {
	case receive.Status.Outcome == schema.OutcomeAbandoned:
		return op.Abandoned
	case receive.Status.Outcome == schema.OutcomeTruncated && !p.Truncates(t) && isSure:
		finding := libraryError.accuse("", "reported truncation of a message that fits", "")
		finding.Lines = []op.Line{t.From.Op.Summary(), receive.Summary()}
		p.Report(receive, finding)
	}
	return op.Failed
}

// Stopped makes one finding of a job that did not finish, about the rank that is most likely to be why.
func (p Pass) Stopped(endings []*op.Ending) {
	const maxRanksShown = 12
	stopped := slices.DeleteFunc(slices.Clone(endings), func(e *op.Ending) bool {
		return e.Finished || !op.IsWhole(e.Process.Process) || e.Call.Operation == nil
	})
	if len(stopped) == 0 {
		return
	}
	slices.SortStableFunc(stopped, func(a, b *op.Ending) int { return cmp.Compare(stateOf(a), stateOf(b)) })
	finding := stoppedBy(stopped[0])
	// A launcher kills the rest of a job as soon as one rank exits with an error, however little they have left to do.
	oneFinished := slices.ContainsFunc(endings, func(e *op.Ending) bool { return e.Finished })
	if oneFinished && !slices.ContainsFunc(stopped, hasWorkLeft) {
		finding.Harmless, finding.Explanation = true, "another rank had left it, so the launcher may have cut it short"
	}
	// Whatever went wrong before is the earlier cause.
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
		if mismatch.AwaitsAbort && slices.ContainsFunc(stopped, func(e *op.Ending) bool { return stoppedAt(e, mismatch) }) {
			mismatch.Harmless = false
		}
	}
}

// stoppedAt reports whether a rank may have ended the job because of a finding's bytes. A time limit ends it anywhere,
// but a failed assertion right after the call that delivered them.
func stoppedAt(e *op.Ending, finding *ledger.Finding) bool {
	madeNoLaterCall := e.Process == finding.Call.Process && e.Call.Time <= finding.Call.Time
	return stateOf(e) == aborted || stateOf(e) == exited || stateOf(e) == inOwnCode && madeNoLaterCall
}

// hasWorkLeft is false only for a rank in a finalize that every rank has entered.
func hasWorkLeft(e *op.Ending) bool {
	return stateOf(e) != inCall || e.Call.Operation.Kind != schema.KindFinalize
}

// state is where a rank stopped. The first is the most likely to have stopped the job.
type state int

const (
	aborted state = iota
	exited
	inOwnCode
	inCall
	waiting
)

func stateOf(e *op.Ending) state {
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

func stoppedBy(e *op.Ending) *ledger.Finding {
	const whereRanksWere = "; this is where its ranks were"
	rank := e.Process.Rank
	finding := libraryError.accuse("stopped", "never returned", "the job hung, crashed or was killed"+whereRanksWere)
	finding.Cause, finding.Call = ledger.Unclear, e.Call
	byProgram, wasLast := fmt.Sprintf("rank %d stopped the job, and not the library", rank)+whereRanksWere, fmt.Sprintf("was the last call that rank %d made", rank)
	switch stateOf(e) {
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
	switch stateOf(e) {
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
