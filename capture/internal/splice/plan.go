package splice

import (
	"cmp"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Cursor is how much of a job earlier stretches have had. The zero value stands for none.
type Cursor struct {
	stretches int64
	channels  map[channel]int64
	barrier   int64            // where the last stretch of one-sided communication ended
	previous  int64            // the quiet one before that, where the next begins
	seqs      map[string]int64 // each process's last call

	// Operations counts all that the job has made, and Repeated those of the last stretch that an
	// earlier one had too.
	Operations, Repeated int64
	// Needed has, for each process, the Seq of the first call that no stretch has had in full.
	Needed map[string]int64
}

// span is the operations of a channel that the stretch has: those after floor, up to ceiling.
type span struct {
	floor, ceiling int64
	ends           int64 // how many processes have a lane of it
	tangled        bool
}

// plan is what all processes agree on.
type plan struct {
	cursor   *Cursor
	final    bool
	surveys  []*survey
	byRank   map[int64]*survey
	comms    []uint64         // that all of their members have, in an order that all share
	recorded map[uint64]int64 // how many members each of those has in the trace
	spans    map[channel]span
	// One-sided communication is kept between these barriers; 0 stands for the start or the end.
	windows     bool
	first, last int64
}

// Write writes to a folder the stretch of a job that follows the cursor, as far as it can be checked
// yet, and moves the cursor past it. If the job is final, no more of it will come.
func Write(dir string, trace *schema.Trace, job []*schema.Process, cursor *Cursor, final bool) error {
	p := &plan{cursor: cursor, final: final, surveys: make([]*survey, len(job)), byRank: map[int64]*survey{}}
	err := inParallel(len(job), func(i int) (err error) {
		p.surveys[i], err = newSurvey(trace, job[i], final)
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
	cutters := make([]*cutter, len(job))
	err = inParallel(len(job), func(i int) (err error) {
		cutters[i], err = cut(dir, trace, p, p.surveys[i])
		return err
	})
	if err == nil {
		p.advance(cutters)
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
	p.recorded = map[uint64]int64{}
	for _, s := range p.surveys {
		for identity, c := range s.comms {
			if _, seen := p.recorded[identity]; seen {
				continue
			}
			recorded := int64(0)
			shared := c.everyMember(func(rank int64) bool {
				if p.byRank[rank] != nil {
					recorded++
				}
				return p.byRank[rank] == nil || p.byRank[rank].comms[identity] != nil
			})
			if p.recorded[identity] = 0; shared {
				p.recorded[identity], p.comms = recorded, append(p.comms, identity)
			}
		}
	}
	slices.Sort(p.comms)
}

func (p *plan) chooseSpans() {
	p.spans = map[channel]span{}
	for _, s := range p.surveys {
		for l, extent := range s.extents {
			sp, seen := p.spans[l.Channel]
			if !seen {
				sp = span{floor: p.cursor.channels[l.Channel], ceiling: extent.ripe}
			}
			sp.floor, sp.ends, sp.tangled = max(sp.floor, extent.discarded), sp.ends+1, sp.tangled || extent.tangled
			if p.final {
				sp.ceiling = max(sp.ceiling, extent.ripe)
			} else {
				sp.ceiling = min(sp.ceiling, extent.ripe)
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
		if p.recorded[c.Comm] == 0 || sp.tangled || !p.final && sp.ends < ends {
			sp.ceiling = 0
			p.spans[c] = sp
		}
	}
}

// isQuiet reports whether every process has the barrier, and none has an access under way across it.
func (p *plan) isQuiet(number int64) bool {
	model, _ := p.surveys[0].barrier(number)
	return !slices.ContainsFunc(p.surveys, func(s *survey) bool {
		b, found := s.barrier(number)
		return !found || !b.quiet || b.identity != model.identity
	})
}

// quietBetween returns the first quiet barrier on the way from one number to another, or 0.
func (p *plan) quietBetween(from, to, direction int64) int64 {
	for number := from; cmp.Compare(number, to) != int(direction); number += direction {
		if p.isQuiet(number) {
			return number
		}
	}
	return 0
}

// chooseBarriers lets stretches overlap by one epoch. A stretch has no look after its last barrier is
// entered, since the next epoch may have begun to write by then.
func (p *plan) chooseBarriers() {
	own := p.surveys[0]
	end := own.firstBarrier + int64(len(own.barriers)) - 1
	hasStart := p.cursor.previous == 0 && !slices.ContainsFunc(p.surveys, func(s *survey) bool { return len(s.past) > 0 })
	if from := max(p.cursor.previous, own.firstBarrier); !hasStart && from <= end {
		p.first = p.quietBetween(from, end, 1)
	}
	if p.windows = hasStart || p.first != 0; p.final || !p.windows {
		return
	}
	if from := max(p.first, p.cursor.barrier) + 1; from <= end {
		p.last = p.quietBetween(end, from, -1)
	}
	if p.windows = p.last != 0; !p.windows {
		p.first = 0
	}
}

func (p *plan) advance(cutters []*cutter) {
	cursor := p.cursor
	if cursor.stretches++; cursor.channels == nil {
		cursor.channels = map[channel]int64{}
	}
	for c, sp := range p.spans {
		cursor.channels[c] = max(sp.floor, sp.ceiling)
	}
	if p.last != 0 {
		cursor.barrier, cursor.previous = p.last, p.first
		if p.last-1 > p.first {
			cursor.previous = max(p.first, p.quietBetween(p.last-1, p.first+1, -1))
		}
	}
	cursor.seqs, cursor.Needed, cursor.Operations, cursor.Repeated = map[string]int64{}, map[string]int64{}, 0, 0
	for _, c := range cutters {
		name := c.survey.process.Name
		cursor.seqs[name], cursor.Needed[name] = c.survey.lastSeq, c.needed
		if previous, _ := c.survey.barrier(cursor.previous); c.accesses {
			cursor.Needed[name] = min(c.needed, previous.seq)
		}
		cursor.Operations, cursor.Repeated = cursor.Operations+c.survey.operations, cursor.Repeated+c.repeated
	}
}
