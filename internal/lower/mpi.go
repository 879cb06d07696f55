package lower

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// MPI 4.1, chapter 12: an access must lie in an epoch, and its target sees it only after a synchronisation call of its
// own.
var mpiSemantics = &op.Semantics{
	Noun: "window", Addressing: op.ByDisplacement, NeedsEpoch: true, TargetPolls: op.PollsUnderLock, RacesAreErrors: true,
}

type mpi struct{}

func (mpi) semantics(bool) *op.Semantics { return mpiSemantics }

func (mpi) startMessage(r *Rank, c *call, q *request) { r.startMatched(c, q) }

// epochs is one member's synchronisation state for a window. Ranks are the job's.
type epochs struct {
	collectives      int64              // counts the fences, and the call that frees the window
	fenced           bool               // a fence has opened an epoch
	locks            map[int64]heldLock // by target; MPI_Win_lock_all is under schema.Any
	locksTaken       int64
	targets, origins []int64 // the groups of an open MPI_Win_start and an open MPI_Win_post
	// notices counts the notifications of posts and completes that the member has sent and received.
	notices map[op.Posting]int64
}

type heldLock struct {
	kind  op.Lock
	epoch int64
}

// General active target synchronisation is lowered to messages on the window, called notices. MPI_Win_post sends one to
// each origin, and MPI_Win_complete sends one to each target, with these tags.
const (
	tagOfPost = iota
	tagOfComplete
)

// target returns the job's rank that a call on a window names. It returns schema.Any for all members, and schema.NoPeer
// for a rank that is not valid.
func (w *window) target(c *call) int64 {
	if c.event.Peer == schema.Any {
		return schema.Any
	}
	if target, valid := w.comm.Peer(c.event.Peer); valid {
		return target
	}
	return schema.NoPeer
}

func (w *window) routeTo(target int64) routeKey {
	if target == schema.Any {
		return everyRoute
	}
	return routeKey{target, int64(w.Scope)}
}

func (mpi) enter(r *Rank, c *call) {
	switch c.Operation.Kind {
	case schema.KindStart:
		r.startAll(c)
	case schema.KindCancel:
		r.cancel(c)
	case schema.KindFree:
		r.noteFreedBuffers(c)
	case schema.KindOpenFile, schema.KindFileControl:
		r.enterFileCall(c)
	case schema.KindFileAccess:
		if c.event.Send.Segments+c.event.Recv.Segments > 0 {
			r.create(c)
		} else { // trace format 1 records only the call's name
			c.excused = true
			r.countUnchecked(c.Call, op.Unmodelled)
		}
	case schema.KindFileEnd:
		c.excused = true
	case schema.KindConvert:
		if c.event.Send.Segments > 0 {
			r.create(c)
		}
	case schema.KindUnmodelled:
		if c.Operation == schema.Omitted && r.job.HasFiles {
			r.step(&op.FileStep{At: c.entered, Action: op.OmitCall})
		}
	case schema.KindCreateWindow:
		if comm := r.comms.get(c.event.Object); comm != nil {
			comm.collectives++
			comm.windows++
			r.enterWithoutData(c, comm, comm.Scope, comm.collectives)
		}
	case schema.KindSync, schema.KindFreeWindow:
		if c.window != nil && c.window.comm != nil {
			r.enterSynchronisation(c, c.window)
		}
	}
}

// noteFreedBuffers marks the pending buffers in the memory that a call such as MPI_Free_mem frees.
func (r *Rank) noteFreedBuffers(c *call) {
	freed := r.memory.released
	r.memory.released = nil
	if freed != nil && freed.MadeBy.Operation != nil && freed.MadeBy.Operation.Kind == schema.KindAllocate {
		r.ownership[0].free(freed.Span, c.Call)
	}
}

// enterSynchronisation lowers the entry of a call that synchronises or frees a window.
func (r *Rank) enterSynchronisation(c *call, w *window) {
	variant := c.Operation.Variant
	switch {
	case c.Operation.Kind == schema.KindFreeWindow || variant == schema.VariantFence:
		w.collectives++
		r.enterWithoutData(c, w.comm, w.Scope, w.collectives)
		c.flush = r.beginFlush(c, r.domain(w.handle), everyRoute)
		if c.Operation.Kind == schema.KindFreeWindow || c.event.Flags&schema.FlagNoPrecede != 0 {
			r.noteUnclosed(c)
		}
	case variant == schema.VariantFlush || variant == schema.VariantUnlock:
		c.flush = r.beginFlush(c, r.domain(w.handle), w.routeTo(w.target(c)))
	case variant == schema.VariantPost:
		w.origins = r.members(c)
		r.notify(c, w.origins, tagOfPost)
	case variant == schema.VariantStart:
		w.targets = r.members(c)
	case variant == schema.VariantComplete:
		r.notify(c, w.targets, tagOfComplete)
		// Each target's MPI_Win_wait completes these accesses, so no later flush has to.
		for _, target := range w.targets {
			if way := r.domain(w.handle).byRoute[w.routeTo(target)]; way != nil {
				way.last = 0
			}
		}
		w.targets = nil
	}
}

func (r *Rank) members(c *call) []int64 {
	group, err := r.job.Group(c.event.List(schema.RoleMembers))
	if err != nil {
		r.malformed(err)
		return nil
	}
	return group.Ranks
}

// noteUnclosed emits a step for the accesses that are still incomplete at a call which requires that there be none.
func (r *Rank) noteUnclosed(c *call) {
	for _, way := range c.flush.routes {
		unclosed := r.completion(c, way.target, way.id)
		unclosed.Last, unclosed.Unclosed = way.last, true
		r.step(unclosed)
	}
}

func (w *window) count(notice op.Posting) {
	if w.notices == nil {
		w.notices = map[op.Posting]int64{}
	}
	w.notices[notice]++
}

// notify sends a notice to each of the ranks.
func (r *Rank) notify(c *call, ranks []int64, tag int64) {
	for _, rank := range ranks {
		notice := op.Posting{Envelope: op.Envelope{Scope: c.window.Scope, From: r.process.Rank, To: rank, Tag: tag}}
		c.window.count(notice)
		if r.job.IsOrdered() {
			notice.Serial = r.nextSerial()
			r.step(&op.Post{At: c.entered, Posting: notice})
		}
	}
}

// awaitedNotices returns the notices that an MPI_Win_start or an MPI_Win_wait waits for.
func (r *Rank) awaitedNotices(c *call) (notices []op.Posting) {
	ranks, tag := c.window.targets, int64(tagOfPost)
	if c.Operation.Variant == schema.VariantWait {
		ranks, tag = c.window.origins, tagOfComplete
	} else if c.Operation.Variant != schema.VariantStart {
		return nil
	}
	for _, rank := range ranks {
		notices = append(notices, op.Posting{Envelope: op.Envelope{Scope: c.window.Scope, From: rank, To: r.process.Rank, Tag: tag}, IsReceive: true})
	}
	return notices
}

func (r *Rank) awaitNotices(c *call) {
	for _, notice := range r.awaitedNotices(c) {
		c.window.count(notice)
		if r.job.IsOrdered() {
			notice.Serial = r.nextSerial()
			r.step(&op.Post{At: r.now(false), Posting: notice})
			r.step(&op.Await{At: r.now(false), Posting: notice, Outcome: op.Outcome{Happened: true, From: notice.From, Tag: notice.Tag}})
		}
	}
}

func (mpi) leave(r *Rank, c *call, exit *schema.Event) {
	r.observeAnswers(c, exit)
	switch c.Operation.Kind {
	case schema.KindOpenFile, schema.KindFileControl, schema.KindFileAccess, schema.KindFileEnd:
		r.leaveFileCall(c, exit)
	}
	if !succeeded(exit) {
		return
	}
	switch kind, w := c.Operation.Kind, c.window; {
	case kind == schema.KindFreeRequest:
		if q := r.requests.find(c.event.Arg(schema.RoleRequests)); q != nil && q.op == nil && q.flush == nil {
			r.requests.remove(q.id)
		}
	case w == nil || w.comm == nil:
	case kind == schema.KindFreeWindow:
		r.memory.domains.remove(w.handle)
		if r.memory.windows.get(w.handle) != nil {
			r.close(w)
		}
	case kind == schema.KindSync:
		r.leaveSynchronisation(c, w)
	}
}

// leaveSynchronisation opens and closes epochs, and completes the accesses that the call guarantees to complete.
func (r *Rank) leaveSynchronisation(c *call, w *window) {
	r.awaitNotices(c)
	if c.flush != nil {
		r.endFlush(c, c.flush)
	}
	switch c.Operation.Variant {
	case schema.VariantFence:
		w.fenced = c.event.Flags&schema.FlagNoSucceed == 0
	case schema.VariantWait:
		for i := 0; i < len(w.origins) && r.job.IsOrdered(); i++ {
			done := r.completion(c, r.process.Rank, int64(w.Scope))
			done.Origin = w.origins[i]
			r.step(done)
		}
		w.origins = nil
	case schema.VariantLock:
		r.lock(c, w)
	case schema.VariantUnlock:
		r.unlock(c, w)
	case schema.VariantSync:
		r.notePossibleSync(op.ReadRemote)
		if w.Shared {
			r.notePossibleSync(op.WroteRemote)
		}
	}
}

func (r *Rank) isOwnWindow(target int64) bool {
	return target == schema.Any || target == r.process.Rank
}

func (r *Rank) lock(c *call, w *window) {
	kind, syncKind := op.SharedLock, op.Locked
	if c.event.Flags&schema.FlagExclusive != 0 {
		kind, syncKind = op.ExclusiveLock, op.LockedExclusively
	}
	if w.locks == nil {
		w.locks = map[int64]heldLock{}
	}
	w.locksTaken++
	w.locks[w.target(c)] = heldLock{kind, w.locksTaken}
	if r.isOwnWindow(w.target(c)) {
		r.intervals.selfLocks[kind]++
	}
	r.notePossibleSync(syncKind)
}

func (r *Rank) unlock(c *call, w *window) {
	held, isHeld := w.locks[w.target(c)]
	delete(w.locks, w.target(c))
	if isHeld && r.isOwnWindow(w.target(c)) {
		r.intervals.selfLocks[held.kind]--
	}
	if held.kind == op.ExclusiveLock {
		r.notePossibleSync(op.UnlockedExclusively)
	} else {
		r.notePossibleSync(op.Unlocked)
	}
}

// synchronisesWindow reports whether the standard makes completed writes to the call's window visible at this moment.
func synchronisesWindow(c *call, atExit bool) bool {
	if c.window == nil || c.window.Semantics != mpiSemantics {
		return false
	}
	if kind := c.Operation.Kind; kind != schema.KindSync {
		return kind == schema.KindFreeWindow || kind == schema.KindDetach
	}
	switch c.Operation.Variant {
	case schema.VariantFence, schema.VariantWait, schema.VariantSync:
		return atExit
	case schema.VariantLock:
		target := c.window.target(c)
		return atExit && (target == schema.Any || target == c.Process.Rank)
	}
	return false
}

func (mpi) startAccess(r *Rank, _ *call, q *request) {
	o, w := q.op, q.window
	if o.Peer == schema.NoPeer {
		o.Kind, o.Counted = op.Opaque, false
		return
	}
	if w == nil || w.comm == nil {
		makeOpaque(o, op.UnknownGroup)
		return
	}
	o.Remote.Window = w.Window
	target, valid := w.comm.Peer(o.Peer)
	if !valid || o.Send == nil && o.Recv == nil {
		note(o, op.RankOutsideWindow)
		makeOpaque(o, op.Erroneous)
		return
	}
	held, isLocked := w.locks[target]
	if !isLocked {
		held, isLocked = w.locks[schema.Any]
	}
	o.Remote.Lock, o.Remote.Epoch = held.kind, held.epoch
	if !isLocked && !w.fenced && !slices.Contains(w.targets, target) {
		note(o, op.OutsideEpoch)
		markUnknown(o, op.Erroneous)
	}
	matchTarget(o, o.Send)
	matchTarget(o, o.Recv)
	r.setTarget(o, target, r.domain(w.handle), int64(w.Scope))
	o.Remote.Fences = -1
}

// matchTarget checks the size and the datatype of an access's origin buffer against its target, by the rules for a
// message between the two.
func matchTarget(o *op.Op, b *op.Buffer) {
	target := &o.Remote.Target
	if b == nil || target.Type == nil {
		return
	}
	if b.Unknown {
		markUnknown(o, op.UnknownType)
		return
	}
	sent, room := b.Size, target.Size()
	if b == o.Recv {
		sent, room = room, sent
	}
	mismatch := func(kind op.NoteKind) { o.Notes = append(o.Notes, op.Note{Kind: kind, Other: o.Line(b.Describe())}) }
	isShortPut := sent < room && b == o.Send && o.Recv == nil
	switch {
	case sent > room:
		mismatch(op.ExceedsDestination)
		markUnknown(o, op.Erroneous)
	case !datatype.Match(b.First.Type, target.Type, sent):
		mismatch(op.TypesDiffer)
		// A put or a get moves the same bytes whatever their types, so it is still checked if the sizes agree.
		if o.Remote.Effect&op.Atomic != 0 || sent != room {
			markUnknown(o, op.Erroneous)
		}
	case isShortPut && sent%target.Type.Size == 0:
		target.Count = sent / target.Type.Size
	case sent < room:
		markUnknown(o, op.Unmodelled)
	}
}

// missedCall returns the call that a process had to make before it exited and did not, or "". Only MPI requires such a
// call.
func missedCall(process *op.Process) string {
	calls := process.Calls
	usedSessionsOnly := calls["MPI_Init"]+calls["MPI_Init_thread"] == 0 && calls["MPI_Session_finalize"] > 0
	if calls["MPI_Finalize"] > 0 || usedSessionsOnly || !process.Uses(schema.LayerMPI) {
		return ""
	}
	return "MPI_Finalize"
}
