package diff

import (
	"cmp"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Observer records what the check of one run finds: which processes passed data to which, and which operations went
// wrong or were not checked.
type Observer struct {
	links       []link
	collectives []collective
	faults      map[opKey]*ledger.Finding
	unchecked   map[opKey]op.Verdict
}

// point is a moment on a process's own clock.
type point struct {
	process *schema.Process
	time    int64
}

func (p point) unix() int64 { return p.time + p.process.ClockOffset }

// link says that data could flow from one point to another.
type link struct{ from, to point }

// collective links each of its entries to each of its exits.
type collective struct{ entries, exits []point }

type opKey struct {
	process  *schema.Process
	seq, end int64 // end tells apart the executions of a persistent request
}

func keyOf(process *schema.Process, operation *schema.Operation, seq, end int64) opKey {
	if operation.Form != schema.FormPersistent {
		end = 0
	}
	return opKey{process, seq, end}
}

// NewObserver returns an empty Observer.
func NewObserver() *Observer {
	return &Observer{faults: map[opKey]*ledger.Finding{}, unchecked: map[opKey]op.Verdict{}}
}

func pointOf(call op.Call) point { return point{call.Process.Process, call.Time} }

// Message links a send to the completion of its receive.
func (o *Observer) Message(send, receive *op.Op) {
	if receive.Done {
		o.links = append(o.links, link{pointOf(send.Call), pointOf(receive.Ended)})
	}
}

// Access links a write to its target. The target makes no call, so the link ends at the time when the write began.
func (o *Observer) Access(access *op.Op, target *op.Process) {
	if from := pointOf(access.Call); access.Send != nil && target != access.Process {
		o.links = append(o.links, link{from, point{target.Process, from.unix() - target.ClockOffset}})
	}
}

// Collective links the members that send data to those that receive it. If the collective moves no data, it links all
// members.
func (o *Observer) Collective(participants []*op.Op) {
	var m collective
	moves := slices.ContainsFunc(participants, func(part *op.Op) bool { return part.Send != nil })
	for _, part := range participants {
		if part.Send != nil || !moves {
			m.entries = append(m.entries, pointOf(part.Call))
		}
		hasEnded := part.Done && part.Ended.Process != nil
		if hasEnded && (part.Recv != nil || !moves) {
			m.exits = append(m.exits, pointOf(part.Ended))
		}
	}
	o.collectives = append(o.collectives, m)
}

// Finding records a finding, unless it is about a call that failed or a job that stopped.
func (o *Observer) Finding(finding *ledger.Finding) {
	if call := finding.Call; finding.Rule != ledger.LibraryError {
		o.faults[keyOf(call.Process.Process, call.Operation, call.Seq, call.Time)] =
			&ledger.Finding{Rule: finding.Rule, Cause: finding.Cause, Message: finding.Message,
				Values: ledger.Values{Want: finding.Want, Got: finding.Got, Element: finding.Element}}
	}
}

// Verdict records why an operation's result was not checked.
func (o *Observer) Verdict(judged *op.Op, verdict op.Verdict) {
	if judged.Recv != nil && !verdict.Passed() {
		o.unchecked[keyOf(judged.Process.Process, judged.Operation, judged.Seq, judged.Ended.Time)] = verdict
	}
}

// reach follows the links from the origins, and returns the earliest time at which each process could have received
// affected data.
func (o *Observer) reach(origins []point) map[*schema.Process]int64 {
	reached, changed := map[*schema.Process]int64{}, true
	differsSince := map[*schema.Process]int64{}
	for _, origin := range origins {
		differsSince[origin.process] = origin.time
	}
	carries := func(from point) bool {
		since, affected := differsSince[from.process]
		return affected && since <= from.time
	}
	arrive := func(to point) {
		if earlier, known := reached[to.process]; !known || to.time < earlier {
			reached[to.process], changed = to.time, true
		}
		if since, affected := differsSince[to.process]; !affected || to.time < since {
			differsSince[to.process] = to.time
		}
	}
	// With the links in order of time, one pass does nearly everything. Clocks that disagree only cost further passes.
	slices.SortFunc(o.links, func(a, b link) int { return cmp.Compare(a.from.unix(), b.from.unix()) })
	for changed {
		changed = false
		for _, l := range o.links {
			if carries(l.from) {
				arrive(l.to)
			}
		}
		for _, m := range o.collectives {
			if slices.ContainsFunc(m.entries, carries) {
				for _, exit := range m.exits {
					arrive(exit)
				}
			}
		}
	}
	return reached
}

// first returns the index of the earliest origin that no other origin could have caused, or else of the earliest of
// all.
func (o *Observer) first(origins []point) int {
	reached, best, bestKey := o.reach(origins), 0, [2]int64{math.MaxInt64}
	for i, origin := range origins {
		key := [2]int64{0, origin.unix()}
		if time, affected := reached[origin.process]; affected && time <= origin.time {
			key[0] = 1
		}
		if slices.Compare(key[:], bestKey[:]) < 0 {
			best, bestKey = i, key
		}
	}
	return best
}
