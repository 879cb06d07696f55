// Package job lowers the events of one job's MPI, SHMEM and UCP to the model, in an order that respects
// happens-before, and hands each operation to the rules that judge it.
package job

import (
	"cmp"
	"errors"
	"io"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/messages"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/schema"
)

// job is the processes of one launch.
type job struct {
	size      int64
	ranks     []*rank // by number from the first that is read, with nil for one that is not
	firstRank int64
	inOrder   []*rank
	ledger    *model.Ledger
	matcher   messages.Matcher
	groups    map[groupKey]*group
	exposed   exposed.Job
	locks     map[lockKey]*tenure // the latest of each

	network network
	// All mapped memory is one window. So is all memory above, for the UCP calls that carry accesses to it.
	mappedWindow, beneathWindow exposed.Window
	beneath                     *model.Ledger

	oneClock bool
	// barrier is the latest of the whole job that a rank has left, and when the first rank did.
	barrier struct {
		position order.Position
		left     int64
	}
	// anyRounding is set if a rank left the default rounding mode. Any rank may do a reduction's arithmetic.
	anyRounding bool
	// streams is set if calls run on GPU streams, and so at times that are not known.
	streams bool
	// pointers is set once a rank can load and store another's memory.
	pointers bool
	// ordered is set while happens-before is kept, which only exposed memory needs.
	ordered  bool
	threaded bool
	lead     int64 // in calls
	runnable queue[*rank]
	supplier supplier
	progress Progress

	spareOps      model.SpareOps
	spareBuffers  model.SpareBuffers
	spareAccesses model.Spares[exposed.Access]
	// share is nil unless the job is split.
	share *share
}

// Progress is told of so many more events that have been read.
type Progress func(events int64)

// Check judges the processes of one job, and returns where each of them ended.
func Check(trace *schema.Trace, processes []*schema.Process, ledger *model.Ledger, progress Progress) (_ []Ending, err error) {
	defer survive(&err)
	j := newJob(processes, ledger, progress)
	if err := j.open(trace, processes); err != nil {
		return nil, err
	}
	read := j.run
	if !slices.ContainsFunc(processes, waits) {
		read = j.runFreely
	}
	if err := read(); err != nil {
		return nil, err
	}
	endings := j.endings()
	j.finish()
	j.layFaultsBeneath()
	j.reportStop(endings)
	return endings, ledger.Err
}

// survive turns a panic into an error. Whatever a trace holds, a panic is a fault of ours.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = bug.FromPanic(cause)
	}
}

func newJob(processes []*schema.Process, ledger *model.Ledger, progress Progress) *job {
	j := &job{
		size: processes[0].Size, ledger: ledger, progress: progress,
		groups: map[groupKey]*group{}, locks: map[lockKey]*tenure{},
		beneath: model.NewLedger(), oneClock: processes[0].Clock != "", lead: leadOf(processes),
		anyRounding: slices.ContainsFunc(processes, func(p *schema.Process) bool { return p.DirectedRounding }),
	}
	j.exposed = exposed.Job{Now: j.now, Size: j.size, Blind: int64(len(processes)) < j.size, Recycle: func(access *exposed.Access) {
		if access.Uneventful() {
			j.recycleAccess(access)
		}
	}}
	ledger.Closing = func(op *model.Op) {
		j.share.noteVerdict(op)
		if delivery.CheckCustody(op); op.Spent() {
			j.recycle(op)
		}
	}
	return j
}

// recycle lets an operation's memory be used again, from the next event on.
func (j *job) recycle(op *model.Op) {
	j.spareOps.Give(op)
	j.spareBuffers.Give(op.Recv)
	j.spareBuffers.Give(op.Send)
}

func (j *job) recycleAccess(access *exposed.Access) {
	j.recycle(access.Op)
	j.spareAccesses.Give(access)
}

// open gets ready to read the processes.
func (j *job) open(trace *schema.Trace, processes []*schema.Process) error {
	ranks, errs := make([]*rank, len(processes)), make([]error, len(processes))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, process := range processes {
		group.Go(func() error {
			ranks[i], errs[i] = j.newRank(trace, process)
			return nil
		})
	}
	if err := cmp.Or(group.Wait(), cmp.Or(errs...)); err != nil {
		return err
	}
	if j.inOrder = ranks; len(ranks) > 0 {
		byNumber := func(a, b *rank) int { return cmp.Compare(a.Rank, b.Rank) }
		j.firstRank = slices.MinFunc(ranks, byNumber).Rank
		j.ranks = make([]*rank, slices.MaxFunc(ranks, byNumber).Rank-j.firstRank+1)
	}
	for i, process := range processes {
		r := ranks[i]
		j.ranks[process.Rank-j.firstRank] = r
		r.offset, j.oneClock = process.ClockOffset, j.oneClock && process.Clock == processes[0].Clock
		r.time = process.Start + r.offset
		j.network.readManifest(r)
		j.ordered = j.ordered || process.Calls[schema.DefineWindow.Name] > 0
		j.streams = j.streams || r.makes(func(operation *schema.Operation) bool { return operation.Takes(schema.RoleStream) })
		j.threaded = j.threaded || process.Threads > 1 || j.streams
		j.exposed.Blind = j.exposed.Blind || !Whole(process)
	}
	j.ordered = j.ordered && !j.exposed.Blind
	if j.exposed.ByClock = j.ordersByClock(); j.exposed.Blind {
		j.meetStranger()
	}
	j.newUCPWindows()
	return nil
}

// Whole reports whether a process was recorded for as long as it lived.
func Whole(process *schema.Process) bool {
	return process.Ending == "" || process.Ending == schema.EndingFinalized || process.Ending == schema.EndingExited
}

// rank returns nil for a number that is not that of a rank which is read.
func (j *job) rank(number int64) *rank {
	if number -= j.firstRank; number < 0 || number >= int64(len(j.ranks)) {
		return nil
	}
	return j.ranks[number]
}

func (j *job) now(number int64) *order.Stamp {
	if r := j.rank(number); r != nil && !r.exhausted {
		return &r.Now
	}
	return nil
}

// waits reports whether a process has events that can be judged only once another's have been read.
func waits(p *schema.Process) bool {
	return p.Calls[schema.DefineWindow.Name] > 0 || hasPassiveMemory(p)
}

func hasPassiveMemory(p *schema.Process) bool {
	return len(p.UCP) > 0 || p.Uses(schema.LayerUCP) || p.Uses(schema.LayerSHMEM)
}

// runFreely is run for a job in which no process waits.
func (j *job) runFreely() error {
	f := newFeed(j.inOrder)
	defer f.close()
	_, err := j.takeTurns(f, math.MaxInt64, math.MaxInt64)
	return err
}

// A rank runs on for so many events after another has become the earlier one.
const quantum = 256

// run takes the ranks roughly in order of time, which keeps what is pending small.
func (j *job) run() (err error) {
	defer survive(&err)
	defer j.supplier.running.Wait()
	j.supplier.batchSize = batchSizeFor(len(j.inOrder))
	for _, r := range j.inOrder {
		j.supplier.order(r)
		j.wake(r)
	}
	for j.ledger.Err == nil && (len(j.runnable) > 0 || j.feedStarved() || j.breakDeadlock()) {
		r := j.runnable.pop().item
		r.queued = false
		for left := quantum; !r.blocked && !r.exhausted && j.ledger.Err == nil; {
			if err := r.step(); errors.Is(err, io.EOF) {
				r.exhausted = true
			} else if err != nil {
				return err
			}
			if left--; r.yielding || left == 0 && !r.blocked {
				j.wake(r)
				break
			}
		}
		j.progress(r.unreported)
		r.unreported = 0
	}
	return j.ledger.Err
}

// breakDeadlock gives up on order when a call returned although what it waits for is not in the trace.
func (j *job) breakDeadlock() bool {
	for _, r := range j.inOrder {
		if r.blocked {
			j.loseOrder()
			j.wake(r)
		}
	}
	return len(j.runnable) > 0
}

func (j *job) wake(r *rank) {
	if r != nil && !r.queued && !r.exhausted {
		r.queued, r.blocked, r.yielding, r.starved, r.couldGoOn = true, false, false, false, false
		j.runnable.push(r.time, r)
	}
}

func (j *job) unblock(number int64) {
	if r := j.rank(number); r != nil && r.blocked {
		j.wake(r)
	}
}

func (j *job) finish() {
	j.matcher.Finish(func(number int64) bool {
		return j.share != nil || j.rank(number) != nil && Whole(j.rank(number).Process.Process)
	})
	j.network.finish()
	if slices.ContainsFunc(j.inOrder, func(r *rank) bool { return j.exposed.Leads(r.Process) }) {
		j.loseOrder()
	}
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
