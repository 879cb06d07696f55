package splice

import (
	"cmp"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Cursor is how much of a job earlier slices have had. The zero value stands for none.
type Cursor struct {
	count    int64 // of the slices
	channels map[channel]int64
	barrier  int64            // where the last slice of one-sided communication ended
	previous int64            // the quiescent one before that, where the next begins
	seqs     map[string]int64 // each process's last call

	// Operations counts all that the job has made, and Repeated those of the last slice that an
	// earlier one had too.
	Operations, Repeated int64
	// Needed has, for each process, the Seq of the first call that no slice has had in full.
	Needed map[string]int64
}

// span is the operations of a channel that the slice has: those after floor, up to ceiling.
type span struct {
	floor, ceiling int64
	ends           int64 // how many processes have an end of it
	unordered      bool
}

// plan is what all processes agree on.
type plan struct {
	cursor   *Cursor
	final    bool
	surveys  []*survey
	byRank   map[int64]*survey
	comms    []op.Scope         // that all of their members have, in an order that all share
	recorded map[op.Scope]int64 // how many members each of those has in the trace
	spans    map[channel]span
	// One-sided communication is kept between these barriers; 0 stands for the start or the end.
	windows     bool
	first, last int64
}

// Write writes to a folder the slice of a job that follows the cursor, as far as it can be checked
// yet, and moves the cursor past it. If the job is final, no more of it will come.
func Write(dir string, trace *schema.Trace, job []*schema.Process, cursor *Cursor, final bool) error {
	p := &plan{cursor: cursor, final: final, surveys: make([]*survey, len(job)), byRank: map[int64]*survey{}}
	groups := &op.Job{}
	err := inParallel(len(job), func(i int) (err error) {
		p.surveys[i], err = newSurvey(trace, job[i], groups, final)
		return err
	})
	if err != nil {
		return err
	}
	for _, s := range p.surveys {
		p.byRank[s.process.Rank] = s
	}
	p.chooseComms()
	p.chooseSpans()
	p.chooseBarriers()
	slicers := make([]*slicer, len(job))
	err = inParallel(len(job), func(i int) (err error) {
		slicers[i], err = writeSlice(dir, trace, p, p.surveys[i])
		return err
	})
	if err == nil {
		p.advance(slicers)
	}
	return err
}

func inParallel(count int, work func(int) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range count {
		group.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = bug.FromPanic(cause)
				}
			}()
			return work(i)
		})
	}
	return group.Wait()
}

func (p *plan) chooseComms() {
	p.recorded = map[op.Scope]int64{}
	for _, s := range p.surveys {
		for identity, c := range s.comms {
			if _, seen := p.recorded[identity]; !seen {
				p.recorded[identity] = p.recordedMembers(c)
			}
		}
	}
	p.comms = slices.DeleteFunc(slices.Sorted(maps.Keys(p.recorded)), func(identity op.Scope) bool { return p.recorded[identity] == 0 })
}

// recordedMembers counts a communicator's members in the trace. It returns 0 if one of those does not have it.
func (p *plan) recordedMembers(c *comm) (recorded int64) {
	for _, rank := range slices.Concat(c.lowered.Members(), c.lowered.RemoteMembers()) {
		switch member := p.byRank[rank]; {
		case member == nil:
		case member.comms[c.Identity] == nil:
			return 0
		default:
			recorded++
		}
	}
	return recorded
}

func (p *plan) chooseSpans() {
	p.spans = map[channel]span{}
	for _, s := range p.surveys {
		for l, extent := range s.extents {
			sp, seen := p.spans[l.Channel]
			if !seen {
				sp = span{floor: p.cursor.channels[l.Channel], ceiling: extent.settled}
			}
			sp.floor, sp.ends, sp.unordered = max(sp.floor, extent.discarded), sp.ends+1, sp.unordered || extent.unordered
			if p.final {
				sp.ceiling = max(sp.ceiling, extent.settled)
			} else {
				sp.ceiling = min(sp.ceiling, extent.settled)
			}
			p.spans[l.Channel] = sp
		}
	}
	for c, sp := range p.spans {
		ends := p.recorded[c.Comm]
		if c.From != collective && p.byRank[c.From] != nil && p.byRank[c.To] != nil {
			ends = 2
		} else if c.From != collective {
			ends = 1
		}
		awaitsAnEnd := !p.final && sp.ends < ends
		if p.recorded[c.Comm] == 0 || sp.unordered || awaitsAnEnd {
			sp.ceiling = 0
			p.spans[c] = sp
		}
	}
}

// isQuiescent reports whether every process has the barrier, and none has an access under route across it.
func (p *plan) isQuiescent(number int64) bool {
	model := p.surveys[0].barrier(number)
	return !slices.ContainsFunc(p.surveys, func(s *survey) bool {
		b := s.barrier(number)
		return !b.quiescent || b.identity != model.identity
	})
}

// quiescentBetween returns the first quiescent barrier on the way from one number to another, or 0.
func (p *plan) quiescentBetween(from, to, direction int64) int64 {
	for number := from; cmp.Compare(number, to) != int(direction); number += direction {
		if p.isQuiescent(number) {
			return number
		}
	}
	return 0
}

// chooseBarriers lets slices overlap by one epoch. A slice has no window snapshot after its last barrier is
// entered, since the next epoch may have begun to write by then.
func (p *plan) chooseBarriers() {
	own := p.surveys[0]
	end := own.firstBarrier + int64(len(own.barriers)) - 1
	hasStart := p.cursor.previous == 0 && !slices.ContainsFunc(p.surveys, func(s *survey) bool { return len(s.past) > 0 })
	if from := max(p.cursor.previous, own.firstBarrier); !hasStart && from <= end {
		p.first = p.quiescentBetween(from, end, 1)
	}
	p.windows = hasStart || p.first != 0
	if p.final || !p.windows {
		return
	}
	if from := max(p.first, p.cursor.barrier) + 1; from <= end {
		p.last = p.quiescentBetween(end, from, -1)
	}
	p.windows = p.last != 0
	if !p.windows {
		p.first = 0
	}
}

func (p *plan) advance(slicers []*slicer) {
	cursor := p.cursor
	cursor.count++
	if cursor.channels == nil {
		cursor.channels = map[channel]int64{}
	}
	for c, sp := range p.spans {
		cursor.channels[c] = max(sp.floor, sp.ceiling)
	}
	if p.last != 0 {
		cursor.barrier, cursor.previous = p.last, p.first
		if p.last-1 > p.first {
			cursor.previous = max(p.first, p.quiescentBetween(p.last-1, p.first+1, -1))
		}
	}
	cursor.seqs, cursor.Needed, cursor.Operations, cursor.Repeated = map[string]int64{}, map[string]int64{}, 0, 0
	for _, c := range slicers {
		name := c.survey.process.Name
		cursor.seqs[name], cursor.Needed[name] = c.survey.lastSeq, c.needed
		if c.accesses {
			cursor.Needed[name] = min(c.needed, c.survey.barrier(cursor.previous).seq)
		}
		cursor.Operations, cursor.Repeated = cursor.Operations+c.survey.operations, cursor.Repeated+c.repeated
	}
}
