package job

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// level is a rank's calls at one depth: the program's own, or the UCP calls that MPI and SHMEM make
// for it. Both are judged by the same rules, in the same order and by the same looks.
type level struct {
	process *model.Process
	owner   *exposed.Owner
	// UCP lets buffers overlap, and the others do not.
	pending, pendingUCP delivery.Pending
	cues                cues
}

func (j *job) newLevel(process *model.Process) *level {
	return &level{process: process, owner: exposed.NewOwner(&j.exposed, process), pendingUCP: delivery.Pending{Lenient: true}}
}

func (l *level) pendingOf(op *model.Op) *delivery.Pending {
	if op.Operation.Layer == schema.LayerUCP {
		return &l.pendingUCP
	}
	return &l.pending
}

// levelOf returns the level of a call's event.
func (r *rank) levelOf(event *schema.Event) *level {
	if event.Flags&schema.FlagBeneath != 0 {
		return r.beneath()
	}
	return r.levels[0]
}

func (r *rank) beneath() *level {
	if len(r.levels) == 1 {
		process := *r.Process
		process.Ledger = r.job.beneath
		r.levels = append(r.levels, r.job.newLevel(&process))
	}
	r.levels[1].process.Now = r.Now
	return r.levels[1]
}

// peerLevel returns another rank's level at the depth of one of this rank's.
func (r *rank) peerLevel(own *level, peer *rank) *level {
	if own == r.levels[0] {
		return peer.levels[0]
	}
	return peer.beneath()
}

// owners yields the rank's shadows of its exposed memory.
func (r *rank) owners(yield func(*exposed.Owner) bool) {
	if yield(r.owner) && len(r.levels) > 1 {
		yield(r.beneath().owner)
	}
}

// layFaultsBeneath names UCP in each finding that the UCP calls under it explain, and adds the
// faults of UCP's messages that did not show above. The library's own use of its memory is not
// known well enough to accuse UCP of anything else.
func (j *job) layFaultsBeneath() {
	above := j.ledger.Findings()
	for _, lower := range j.beneath.Findings() {
		explained := false
		for _, finding := range above {
			if lower.Cause != model.Program && !lower.IsWarning() && !finding.IsWarning() && explains(lower, finding) {
				if explained = true; finding.Layer == "" {
					finding.Layer = schema.LayerUCP
					finding.Lines = append(finding.Lines, lower.Call.Line("beneath it, %s %s", lower.Call.Operation.Name, lower.Message))
				}
			}
		}
		if !explained && lower.Cause == model.Library && lower.Call.Operation.Kind == schema.KindMessage {
			j.ledger.Report(lower)
		} else if !explained && lower.Cause == model.Library {
			j.beneath.Count(model.Checked, lower.Call, -lower.Count)
			j.beneath.Count(model.LibrarysOwn, lower.Call, lower.Count)
		}
	}
	// A library describes the program's datatypes to UCP by callbacks of its own, and the call above is checked in full.
	for key, count := range maps.Clone(j.beneath.Unchecked) {
		if key.Verdict == model.UnknownType {
			delete(j.beneath.Unchecked, key)
			key.Verdict = model.LibrarysOwn
			j.beneath.Unchecked[key] += count
		}
	}
	j.ledger.Fail(j.beneath.Err)
	j.ledger.AddCounts(j.beneath)
}

// explains reports whether two findings concern one call of the program's. A call beneath another
// has that one's site, and a message has the site of either end.
func explains(lower, finding *model.Finding) bool {
	sites := func(finding *model.Finding) []string {
		if len(finding.Lines) == 0 {
			return []string{finding.Call.Place()}
		}
		return []string{finding.Call.Place(), finding.Lines[0].Call.Place()}
	}
	// A collective may itself write over what a put delivered, before any look.
	if finding.Call.Operation.Kind == schema.KindCollective && lower.Call.Operation.Kind == schema.KindAccess && lower.Rule == model.WrongData {
		return false
	}
	its := sites(finding)
	return finding.Cause != model.Program && finding.Call.Operation.Layer != schema.LayerUCP &&
		slices.ContainsFunc(sites(lower), func(site string) bool { return slices.Contains(its, site) })
}
