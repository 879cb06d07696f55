// Package diff finds where a good and a bad run of one program diverge.
//
//  1. Pair the operations of each process in the two runs, and find the first pair that differs.
//  2. Choose the earliest of those differences that no other can have caused, through messages, accesses or collectives
//     (influence.go).
//  3. All data that reached that process before then was equal. So a different input points to the program, and a
//     different result from equal inputs points to the library or to timing.
package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Side is one of the two runs. Its processes are paired with the other run's by their index.
type Side struct {
	Trace     *schema.Trace
	Processes []*schema.Process
	*Observer
	jobs map[*schema.Process]*lower.Job
}

// read lowers one process's trace to a history, which keeps the payloads of the watched call.
func (s *Side) read(process *schema.Process, watched op.Call) (*history, error) {
	if s.jobs == nil {
		s.jobs = map[*schema.Process]*lower.Job{}
		for _, members := range schema.Jobs(s.Processes) {
			job := lower.NewJob(s.Trace, members)
			for _, member := range members {
				s.jobs[member] = job
			}
		}
	}
	return readHistory(s.jobs[process], s.jobs[process].Process(process.Rank), watched)
}

// The values of Difference.What.
const (
	Calls  = "calls"
	Input  = "input"
	Result = "result"
)

// Timing is the cause of a difference that arises because the runs took different legal orders, as in matching a
// wildcard receive.
const Timing = "timing"

// Difference is the operation at which the runs diverge. Each of its arrays has the good run first, and then the bad
// one.
type Difference struct {
	What, Cause, Explanation string
	Processes                [2]*schema.Process
	Runs                     [2]*Run // nil for a run that ended without making the call
	Sites                    [2]schema.Site
	Faults                   [2]*ledger.Finding
	ledger.Values
	time int64 // in the bad run
}

// Outcome is what a comparison found.
type Outcome struct {
	First                *Difference // nil if there is none
	Operations, Compared int64       // the bad run's operations, and those whose data both runs recorded
}

// Compare returns where the runs diverge. The good run comes first.
func Compare(sides [2]Side) (outcome Outcome, err error) {
	var firsts []*Difference
	var origins []point
	for i, process := range sides[1].Processes {
		var histories [2]*history
		for s := range sides {
			histories[s], err = sides[s].read(sides[s].Processes[i], op.Call{})
			if err != nil {
				return outcome, err
			}
		}
		if first := outcome.firstDifferenceIn(sides, histories); first != nil {
			firsts, origins = append(firsts, first), append(origins, point{process, first.time})
		}
	}
	if len(firsts) == 0 {
		return outcome, nil
	}
	outcome.First = firsts[sides[1].first(origins)]
	return outcome, outcome.First.addValues(sides)
}

// firstDifferenceIn returns the earliest difference between the two histories of one process, or nil. It also counts
// the operations.
func (o *Outcome) firstDifferenceIn(sides [2]Side, histories [2]*history) (first *Difference) {
	threaded := max(histories[0].process.Threads, histories[1].process.Threads) > 1
	good, bad := histories[0].sequences(threaded), histories[1].sequences(threaded)
	o.Operations += int64(len(histories[1].runs))
	keys := slices.Concat(slices.Collect(maps.Keys(good)), slices.Collect(maps.Keys(bad)))
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		sequences := [2][]*Run{good[key], bad[key]}
		for i := range max(len(sequences[0]), len(sequences[1])) {
			var d Difference
			for s, h := range histories {
				d.Processes[s] = h.process.Process
				if i < len(sequences[s]) {
					run := sequences[s][i]
					d.Runs[s], d.Faults[s] = run, sides[s].faults[keyOf(d.Processes[s], run.Operation, run.Seq, run.End)]
				}
			}
			if d.judge(sides, threaded) {
				o.Compared++
			}
			if d.What != "" && (first == nil || d.time < first.time) {
				first = d.detached()
			}
			if d.What == Calls {
				break
			}
		}
	}
	return first
}

// detached returns a copy that does not keep the histories in memory.
func (d Difference) detached() *Difference {
	for s, run := range d.Runs {
		if run != nil {
			copied := *run
			d.Runs[s], d.Sites[s] = &copied, run.Process.SiteOf(run.Site)
		}
	}
	return &d
}

func (d *Difference) set(time int64, what, cause, explanation string) {
	d.time, d.What, d.Cause, d.Explanation = time, what, cause, explanation
}

// judge fills in how the pair of operations differs, if it does, and reports whether their data could be compared.
func (d *Difference) judge(sides [2]Side, threaded bool) bool {
	good, bad := d.Runs[0], d.Runs[1]
	switch {
	case bad == nil:
		d.set(d.Processes[1].End, Calls, ledger.Unclear, "the bad run ended without making this call")
		return false
	case good == nil:
		d.set(bad.Time, Calls, ledger.Unclear, "the good run ended without making this call")
		return false
	case good.Operation != bad.Operation || good.peer != bad.peer:
		d.set(bad.Time, Calls, ledger.Program, "the program took another path: the call or its peer differs, and no data had differed before")
		return false
	}
	inputs, results := good.sides[schema.SideSend].comparable(bad.sides[schema.SideSend]), good.sides[schema.SideRecv].comparable(bad.sides[schema.SideRecv])
	switch {
	case inputs && good.sides[schema.SideSend] != bad.sides[schema.SideSend]:
		d.set(bad.Time, Input, ledger.Program,
			"its input already differed, and nothing that the process had received did: look at the program's computation")
	case results && good.sides[schema.SideRecv] != bad.sides[schema.SideRecv]:
		d.judgeResult(sides, threaded)
	case (d.Faults[0] == nil) != (d.Faults[1] == nil):
		// The buffers are equal, but the check found a fault in only one run, such as a write to the wrong place.
		d.blameFault(bad.Time)
		d.Values = cmp.Or(d.Faults[1], d.Faults[0]).Values
		if d.Faults[1] == nil {
			d.Want, d.Got = d.Got, d.Want
		}
	case good.done && !bad.done:
		d.set(d.Processes[1].End, Result, ledger.Unclear, "it never completed in the bad run")
	}
	return inputs || results
}

// blameFault takes the cause of the difference from the check's finding about the operation.
func (d *Difference) blameFault(time int64) {
	d.set(time, Result, cmp.Or(d.Faults[1], d.Faults[0]).Cause, "its inputs were equal, and what it did with them differs")
	if d.Cause == ledger.Unspecified {
		d.Cause = ledger.Library
	}
}

// judgeResult finds the cause of a result that differs although the operation's inputs did not.
func (d *Difference) judgeResult(sides [2]Side, threaded bool) {
	good, bad := d.Runs[0], d.Runs[1]
	var unchecked op.Verdict
	for s, run := range d.Runs {
		unchecked = unchecked.Worse(sides[s].unchecked[keyOf(d.Processes[s], run.Operation, run.Seq, run.End)])
	}
	set := func(cause, explanation string) { d.set(bad.End, Result, cause, explanation) }
	switch kind := bad.Operation.Kind; {
	case d.Faults != [2]*ledger.Finding{}:
		d.blameFault(bad.End)
	case kind == schema.KindMessage && (good.from != bad.from || good.tag != bad.tag):
		set(Timing, fmt.Sprintf("it matched another message: source %d and tag %d in the good run, source %d and tag %d in the bad",
			good.from, good.tag, bad.from, bad.tag))
	case kind == schema.KindAccess && unchecked == op.Checked:
		d.set(bad.End, Input, ledger.Program, "it read its target correctly in both runs, so that memory already differed: "+
			"the target rank computed other values, or other ranks' accesses came in another order")
	case kind == schema.KindFileAccess && unchecked == op.Checked:
		d.set(bad.End, Input, ledger.Program, "it read its file correctly in both runs, so the file already differed, or a shared pointer moved in another order")
	case (kind == schema.KindCollective || kind == schema.KindLocal) && unchecked == op.Checked:
		set(ledger.Library, "its inputs were equal, and its result differs; both results are legal, as when a floating-point sum is taken in another order")
	case kind == schema.KindCollective && (unchecked == op.NoBytes || unchecked == op.NoArithmetic):
		set(ledger.Library, "its inputs were equal, and its result differs; whether both results are legal could not be checked: "+unchecked.String())
	case unchecked != op.Checked:
		set(ledger.Unclear, "its result differs, and it could not be checked: "+unchecked.String())
	case threaded:
		set(Timing, "it got its message intact in both runs, so threads took their turns in another order")
	default:
		set(ledger.Unclear, "it got its message intact in both runs, but not the same message")
	}
}

// addValues adds the values of the first segment that differs. It reads the two processes again, since histories keep
// only digests.
func (d *Difference) addValues(sides [2]Side) (err error) {
	if d.What == Calls {
		return nil
	}
	var histories [2]*history
	for s := range sides {
		histories[s], err = sides[s].read(d.Processes[s], d.Runs[s].Call)
		if err != nil {
			return err
		}
	}
	for side := range 2 {
		good, bad := histories[0].payloads[side], histories[1].payloads[side]
		for i := range min(len(good), len(bad)) {
			if good[i].Digest == bad[i].Digest || good[i].Data == schema.NoData || bad[i].Data == schema.NoData {
				continue
			}
			first, second := histories[0].process, histories[1].process
			want, got := first.Read(good[i].Data, good[i].Length), second.Read(bad[i].Data, bad[i].Length)
			if err := cmp.Or(first.Job.Err(), second.Job.Err()); err != nil {
				return err
			}
			d.Values = explain.Show(bad[i].of.Type, 0, want, got)
			return nil
		}
	}
	return nil
}
