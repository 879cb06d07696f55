package script

import (
	"container/heap"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Job reads the processes of one launch.
type Job struct {
	Trace     *schema.Trace
	Processes []*schema.Process // by rank
	Payloads  []*schema.Payloads
	// SkipsStoresDuringWrites makes no store into exposed memory while any write to it is under way. A write that
	// landed in the wrong place would otherwise be taken for the target's.
	SkipsStoresDuringWrites bool
	// Until, if it is set, is the Unix time after which only a few more calls are read, as if the job were then killed.
	Until int64

	// Survey sets the rest.
	Layers   map[schema.Layer]bool // that the program itself called
	Starts   []*schema.Operation   // the calls that started the libraries
	Failures bool                  // some call returned an error
	// OrderedOperators says that the program has an operator of its own that does not commute.
	OrderedOperators bool
	Features         int64            // that any UCP context asked for
	Buffered         int64            // bytes enough for all buffered sends of any one rank
	Notes            map[string]int64 // how a replay differs from the job, and how often

	seed     maphash.Seed
	lowering *lower.Job
	surveyResults
}

// Survey reads the job once, to learn what only its later events tell. The operations that it shows
// cover the memory of those that Read will, but must not be made. Scratch is a folder for a file.
func (j *Job) Survey(scratch string, visit func(*Op) error) (err error) {
	j.seed, j.Layers, j.Notes = maphash.MakeSeed(), map[schema.Layer]bool{}, map[string]int64{}
	j.lowering = lower.NewJob(j.Trace, j.Processes)
	for _, process := range j.Processes {
		payloads, err := j.Trace.Payloads(process)
		if err != nil {
			return err
		}
		j.Payloads = append(j.Payloads, payloads)
	}
	if err := j.open(scratch, j.Processes); err != nil {
		return err
	}
	mayStopEarly := j.Until != 0 && j.firstRows[len(j.Processes)] > int64(j.callsAfterUntil())
	j.incomplete = j.incomplete || mayStopEarly
	return j.read(true, visit)
}

// Read shows the job's operations, each rank's in order, and all in an order in which they could happen.
func (j *Job) Read(visit func(*Op) error) error {
	clear(j.Notes)
	return j.read(false, visit)
}

// Close frees what Survey took.
func (j *Job) Close() {
	if j.outcomes != nil {
		_ = j.outcomes.Close()
	}
}

// pass is one reading of the job.
type pass struct {
	*Job
	surveying       bool
	visit           func(*Op) error
	err             error
	emitted         int // operations so far
	callsSinceUntil int // calls since Until

	ranks        []*rank
	ready        byTime
	waiting      map[Channel][]*rank
	collectives  map[Channel]*collectiveCall
	windows      map[lowered.Scope]*sharedWindow
	validGroups  map[*lowered.Group]bool
	channels     map[Channel]*backlog
	pairings     map[Channel]*openPairings
	workers      map[int64]lower.Worker // by identity
	workerMakers map[lower.Worker]*Link
	files
}

type byTime []*rank

func (b byTime) Len() int           { return len(b) }
func (b byTime) Less(i, j int) bool { return b[i].time < b[j].time }
func (b byTime) Swap(i, j int)      { b[i], b[j] = b[j], b[i] }
func (b *byTime) Push(r any)        { *b = append(*b, r.(*rank)) }
func (b *byTime) Pop() any {
	last := (*b)[len(*b)-1]
	*b = (*b)[:len(*b)-1]
	return last
}

func (j *Job) read(surveying bool, visit func(*Op) error) error {
	p := &pass{Job: j, surveying: surveying, visit: visit, waiting: map[Channel][]*rank{}, collectives: map[Channel]*collectiveCall{},
		windows: map[lowered.Scope]*sharedWindow{}, validGroups: map[*lowered.Group]bool{}, channels: map[Channel]*backlog{}, pairings: map[Channel]*openPairings{},
		workers: j.lowering.Workers(), workerMakers: map[lower.Worker]*Link{},
		files: files{byPath: map[string]*File{}, pathOf: map[uint64]string{}, opening: map[*Pairing]*opening{}}}
	for index, process := range j.Processes {
		events, err := j.Trace.Events(process)
		if err != nil {
			return err
		}
		p.ranks = append(p.ranks, newRank(p, index, events))
	}
	for _, r := range p.ranks {
		p.advance(r)
	}
	for p.err == nil && len(p.ready)+len(p.waiting) > 0 {
		p.step()
	}
	if p.err == nil && surveying {
		p.findUnmatched()
	}
	return p.err
}

// step lowers the earliest call. The members of a barrier go together once all have reached it, so
// that what each did before it is known whatever the clocks say.
func (p *pass) step() {
	if len(p.ready) == 0 {
		p.release(slices.MinFunc(slices.Collect(maps.Keys(p.waiting)), func(a, b Channel) int {
			first, second := p.waiting[a][0], p.waiting[b][0]
			return slices.Compare([]int64{first.time, int64(first.index)}, []int64{second.time, int64(second.index)})
		}))
		return
	}
	r := heap.Pop(&p.ready).(*rank)
	p.stopIfLate(r)
	group := r.barrierGroup()
	if group == nil {
		r.lower(false)
		p.advance(r)
		return
	}
	channel := Channel{Scope: group.Scope, Tag: group.calls}
	p.waiting[channel] = append(p.waiting[channel], r)
	if len(p.waiting[channel]) == group.Size() {
		p.release(channel)
	}
}

// callsAfterUntil is enough for the calls that complete what was pending at Until, and that free what it used.
func (j *Job) callsAfterUntil() int { return 1<<14 + 64*len(j.Processes) }

// stopIfLate has the survey fix how many of each rank's events are read, so that Read stops at the same ones.
func (p *pass) stopIfLate(next *rank) {
	if !p.surveying || p.Until == 0 || next.time <= p.Until {
		return
	}
	p.callsSinceUntil++
	if p.callsSinceUntil == p.callsAfterUntil() {
		for _, r := range p.ranks {
			p.eventLimits[r.index] = r.eventsRead
		}
	}
}

func (p *pass) release(channel Channel) {
	members := p.waiting[channel]
	delete(p.waiting, channel)
	for _, r := range members {
		r.lower(true)
	}
	for _, r := range members {
		p.advance(r)
	}
}

func (p *pass) advance(r *rank) {
	if r.next() {
		heap.Push(&p.ready, r)
	} else if p.err == nil {
		r.finish()
	}
}

func (p *pass) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *pass) emit(op *Op) {
	if !p.surveying {
		p.emitted++
		op.Number = p.emitted
		p.pair(op)
	}
	if p.err == nil {
		p.err = p.visit(op)
	}
}

func (p *pass) note(text string) { p.Notes[text]++ }

// hash has a seed that a trace cannot know, so that none can make unlike calls or groups agree.
func (p *pass) hash(values ...int64) uint64 {
	var sum uint64
	for _, value := range values {
		sum = maphash.Comparable(p.seed, [2]uint64{sum, uint64(value)})
	}
	return sum
}

func (p *pass) scope(values ...int64) lowered.Scope { return lowered.Scope(p.hash(values...)) }

// errOmitted is for a call that a replay does without.
var errOmitted = errors.New("omitted")

func unknown(what string) error {
	return fmt.Errorf("it uses %s that the trace does not describe", what)
}
