package script

import (
	"cmp"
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
	// SkipsStoresDuringWrites drops the application's stores into exposed memory while any remote write to that memory
	// is pending. A write that landed in the wrong place would otherwise be mistaken for a store by the target.
	SkipsStoresDuringWrites bool
	// Until, if it is set, is the Unix time after which only a few more calls are read, as if the job were then killed.
	Until int64

	// Survey sets the fields below.
	Layers   map[schema.Layer]bool // the layers that the application called directly
	Starts   []*schema.Operation   // the call that initialised each library
	Failures bool                  // some call returned an error
	// OrderedOperators says that the application created a reduction operator that does not commute.
	OrderedOperators bool
	Features         int64            // the union of the features that the UCP contexts requested
	Buffered         int64            // a size for MPI_Buffer_attach that is enough for any rank
	Notes            map[string]int64 // each way in which a replay differs from the job, with its count

	seed       maphash.Seed
	lowering   *lower.Job
	workers    map[int64]lower.Worker // by identity
	replyPeers map[endpointName]lower.Worker
	surveyResults
}

// Survey makes the first pass over the job, and must precede Read. The operations that it visits use all the memory
// that those of Read will, but they are provisional and must not be executed. Scratch is a folder for a temporary file.
func (j *Job) Survey(scratch string, visit func(*Op) error) (err error) {
	j.seed, j.Layers, j.Notes = maphash.MakeSeed(), map[schema.Layer]bool{}, map[string]int64{}
	j.lowering = lower.NewJob(j.Trace, j.Processes)
	j.workers = j.lowering.Workers()
	j.replyPeers, err = j.findReplyPeers()
	if err != nil {
		return err
	}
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
	mayStopEarly := j.Until != 0 && j.firstRows[len(j.Processes)] > int64(j.lookahead())
	j.incomplete = j.incomplete || mayStopEarly
	return j.read(true, visit)
}

// Read visits the job's operations in an order in which they could happen, with each thread's in program order.
func (j *Job) Read(visit func(*Op) error) error {
	clear(j.Notes)
	return j.read(false, visit)
}

// Close releases the temporary file that Survey created.
func (j *Job) Close() {
	if j.outcomes != nil {
		_ = j.outcomes.Close()
	}
}

// pass is the state that all ranks share during one Survey or Read.
type pass struct {
	*Job
	surveying       bool
	visit           func(*Op) error
	err             error
	emitted         int // operations so far
	callsSinceUntil int // calls read so far that began after Until
	// isDeadlocked says that the barrier being lowered has members which wait for the others at another barrier.
	isDeadlocked bool
	schedule     *schedule // nil unless the order of a rank's calls may have to change

	ranks        []*rank
	ready        byTime                      // ranks whose next call can be lowered
	waiting      map[Channel][]*rank         // ranks that wait at a barrier for its other members
	collectives  map[Channel]*collectiveCall // collective calls that some member has yet to make
	windows      map[lowered.Scope]*sharedWindow
	validGroups  map[*lowered.Group]bool
	channels     map[Channel]*backlog // messages that are unmatched so far; kept only in the survey of an incomplete job
	pairings     map[Channel]*openPairings
	workerMakers map[lower.Worker]*Link
	files
}

// byTime is a min-heap of ranks, ordered by the time of their next call.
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
		workerMakers: map[lower.Worker]*Link{},
		files:        files{byPath: map[string]*File{}, pathOf: map[uint64]string{}, opening: map[*Pairing]*opening{}}}
	if j.lowering.IsThreaded && !surveying {
		p.schedule = newSchedule(len(j.Processes))
	}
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
	p.releaseCalls(0)
	if p.err == nil && surveying {
		p.findUnmatched()
	}
	return p.err
}

// step lowers the earliest call of any rank. A barrier is lowered only once all its members have reached it, so that
// everything before it is read first even if the hosts' clocks disagree.
func (p *pass) step() {
	if len(p.ready) == 0 {
		p.releaseEarliest()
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
	arrived := len(p.waiting[channel])
	if released := p.collectives[channel]; released != nil {
		arrived += released.members // they went ahead to break a deadlock
	}
	if arrived == group.Size() {
		p.lowerWaiting(channel)
	}
}

// releaseEarliest lets the barrier that returned first go ahead when every rank waits at one. Either some member never
// reaches its barrier, or the ranks wait for each other, as the threads of the job did not.
func (p *pass) releaseEarliest() {
	barriers := slices.Collect(maps.Keys(p.waiting))
	lacksMember := func(barrier Channel) bool { return p.unmatchedCollectives[barrier] }
	p.isDeadlocked = !p.surveying && !slices.ContainsFunc(barriers, lacksMember)
	p.lowerWaiting(slices.MinFunc(barriers, func(a, b Channel) int {
		first, second := p.waiting[a][0], p.waiting[b][0]
		return cmp.Or(cmp.Compare(first.endTime(), second.endTime()), first.index-second.index)
	}))
	p.isDeadlocked = false
}

// lookahead returns how many further calls of the job are enough to complete and free what is pending at some moment.
func (j *Job) lookahead() int { return 1<<14 + 64*len(j.Processes) }

// stopIfLate sets each rank's event limit once the survey is far enough past Until. Read stops at the same events.
func (p *pass) stopIfLate(next *rank) {
	if !p.surveying || p.Until == 0 || next.time <= p.Until {
		return
	}
	p.callsSinceUntil++
	if p.callsSinceUntil == p.lookahead() {
		for _, r := range p.ranks {
			p.eventLimits[r.index] = r.eventsRead
		}
	}
}

// lowerWaiting lowers a barrier on all the ranks that wait at it.
func (p *pass) lowerWaiting(channel Channel) {
	members := p.waiting[channel]
	delete(p.waiting, channel)
	for _, r := range members {
		r.lower(true)
	}
	for _, r := range members {
		p.advance(r)
	}
}

// advance reads a rank's next call and queues the rank, or finishes the rank if it has no more calls.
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
		p.pair(op)
	}
	if p.schedule == nil {
		p.deliver(op)
		return
	}
	p.schedule.hold(p.ranks[op.Rank], op)
	p.releaseCalls(p.lookahead())
}

// releaseCalls delivers the held calls, except for the given number of the latest.
func (p *pass) releaseCalls(kept int) {
	for p.schedule != nil && len(p.schedule.turns) > kept {
		for _, op := range p.schedule.release() {
			p.deliver(op)
		}
	}
}

func (p *pass) deliver(op *Op) {
	if !p.surveying {
		p.emitted++
		op.Number = p.emitted
	}
	if p.err == nil {
		p.err = p.visit(op)
	}
}

func (p *pass) note(text string) { p.Notes[text]++ }

// hash uses a random seed, so that no trace can be crafted to make different calls or groups collide.
func (j *Job) hash(values ...int64) uint64 {
	var sum uint64
	for _, value := range values {
		sum = maphash.Comparable(j.seed, [2]uint64{sum, uint64(value)})
	}
	return sum
}

func (p *pass) scope(values ...int64) lowered.Scope { return lowered.Scope(p.hash(values...)) }

// errOmitted drops a call from the replay without refusing it. It is also returned for a call that is already emitted.
var errOmitted = errors.New("omitted")

func unknown(what string) error {
	return fmt.Errorf("it uses %s that the trace does not describe", what)
}
