// Package job lowers the events of one job's MPI, SHMEM and UCP to the model, in an order that respects
// happens-before, and hands each operation to the rules that judge it.
package job

import (
	"container/heap"
	"errors"
	"io"

	"github.com/verbatim-hpc/verbatim/analyze/internal/collectives"
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/messages"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// job is the processes of one launch.
type job struct {
	size    int64
	ranks   map[int64]*rank
	inOrder []*rank
	ledger  *model.Ledger
	matcher messages.Matcher
	groups  map[groupKey]*group
	exposed exposed.Job
	locks   map[lockKey]*tenure // the latest of each

	network network
	// All mapped memory is one window. So is all memory above, for the UCP calls that carry accesses to it.
	mappedWindow, beneathWindow exposed.Window
	beneath                     *model.Ledger

	oneClock bool
	// streams is set if calls run on GPU streams, and so at times that are not known.
	streams bool
	// pointers is set once a rank can load and store another's memory.
	pointers bool
	// ordered is set while happens-before is kept, which only exposed memory needs.
	ordered  bool
	threaded bool
	runnable queue
	waiting  map[*collectives.Meeting][]*rank
}

// Check judges the processes of one job, and returns where each of them ended.
func Check(trace *schema.Trace, processes []*schema.Process, ledger *model.Ledger) ([]Ending, error) {
	j := &job{
		size: processes[0].Size, ranks: map[int64]*rank{}, ledger: ledger,
		groups: map[groupKey]*group{}, waiting: map[*collectives.Meeting][]*rank{}, locks: map[lockKey]*tenure{},
		beneath: model.NewLedger(), oneClock: processes[0].Clock != "",
	}
	offsets := map[string]int64{}
	j.exposed.Now = j.now
	j.exposed.Blind = int64(len(processes)) < j.size
	for _, process := range processes {
		r, err := j.newRank(trace, process)
		if err != nil {
			return nil, err
		}
		j.ranks[process.Rank], j.inOrder = r, append(j.inOrder, r)
		// Processes of one machine each measured its offset from Unix time, and not quite alike.
		if _, known := offsets[process.Clock]; !known || process.Clock == "" {
			offsets[process.Clock] = process.ClockOffset
		}
		r.offset, j.oneClock = offsets[process.Clock], j.oneClock && process.Clock == processes[0].Clock
		r.time = process.Start + r.offset
		j.network.readManifest(r)
		j.ordered = j.ordered || process.Calls[schema.DefineWindow.Name] > 0
		j.streams = j.streams || r.makes(func(operation *schema.Operation) bool { return operation.Takes(schema.RoleStream) })
		j.threaded = j.threaded || process.Threads > 1 || j.streams
		j.exposed.Blind = j.exposed.Blind || !Whole(process)
		j.wake(r)
	}
	j.ordered = j.ordered && !j.exposed.Blind
	if j.exposed.ByClock = j.ordersByClock(); j.exposed.Blind {
		j.meetStranger()
	}
	j.newUCPWindows()
	if err := j.run(); err != nil {
		return nil, err
	}
	endings := j.endings()
	j.finish()
	j.layFaultsBeneath()
	j.reportStop(endings)
	return endings, ledger.Err
}

// Whole reports whether a process was recorded for as long as it lived.
func Whole(process *schema.Process) bool {
	return process.Ending == "" || process.Ending == schema.EndingFinalized || process.Ending == schema.EndingExited
}

func (j *job) now(number int64) *order.Stamp {
	if r := j.ranks[number]; r != nil && !r.exhausted {
		return &r.Now
	}
	return nil
}

// A rank runs on for this many events after another has become the earlier one.
const quantum = 256

// run takes the ranks roughly in order of time, which keeps what is pending small.
func (j *job) run() error {
	for j.ledger.Err == nil && (len(j.runnable) > 0 || j.feedStarved() || j.breakDeadlock()) {
		r := heap.Pop(&j.runnable).(*rank)
		r.queued = false
		for steps := 1; !r.blocked && !r.exhausted && j.ledger.Err == nil; steps++ {
			if err := r.step(); errors.Is(err, io.EOF) {
				r.exhausted = true
			} else if err != nil {
				return err
			}
			if r.yielding || steps%quantum == 0 && len(j.runnable) > 0 && j.runnable[0].time < r.time && !r.blocked {
				j.wake(r)
				break
			}
		}
	}
	return j.ledger.Err
}

// breakDeadlock gives up on order when a call returned although what it waits for is not in the trace.
func (j *job) breakDeadlock() bool {
	for _, r := range j.inOrder {
		if r.blocked {
			j.ordered, j.exposed.Blind = false, true
			j.wake(r)
		}
	}
	return len(j.runnable) > 0
}

func (j *job) wake(r *rank) {
	if r != nil && !r.queued && !r.exhausted {
		r.queued, r.blocked, r.yielding, r.starved = true, false, false, false
		heap.Push(&j.runnable, r)
	}
}

func (j *job) unblock(number int64) {
	if r := j.ranks[number]; r != nil && r.blocked {
		j.wake(r)
	}
}

func (j *job) finish() {
	j.matcher.Finish(func(number int64) bool { return j.ranks[number] != nil && Whole(j.ranks[number].Process.Process) })
	j.network.finish()
	for _, r := range j.inOrder {
		for owner := range r.owners {
			owner.Settle(true)
		}
		for _, q := range r.queue {
			q.giveUp(model.Unfinished)
		}
	}
	for _, g := range j.groups {
		for _, meeting := range g.meetings {
			meeting.Judge()
		}
	}
	j.ledger.Flush()
	j.beneath.Flush()
}

// queue holds the ranks that can go on, the earliest first.
type queue []*rank

func (q queue) Len() int           { return len(q) }
func (q queue) Less(a, b int) bool { return q[a].time < q[b].time }
func (q queue) Swap(a, b int)      { q[a], q[b] = q[b], q[a] }
func (q *queue) Push(r any)        { *q = append(*q, r.(*rank)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
