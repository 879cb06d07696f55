package lower

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// MPI 4.1, chapter 12: an access lies in an epoch, and its target sees it after a synchronisation call of its own.
var mpiSemantics = &op.Semantics{
	Noun: "window", Addressing: op.ByDisplacement, NeedsEpoch: true, TargetPolls: op.PollsUnderLock, RacesAreErrors: true,
}

type mpi struct{}

func (mpi) semantics(bool) *op.Semantics { return mpiSemantics }

func (mpi) startMessage(r *Rank, c *call, q *request) { r.startMatched(c, q) }

// epochs is the state of a window's synchronisation at one member. Ranks are the job's.
type epochs struct {
	collectives      int64 // fences, and the call that frees it
	fenced           bool
	locks            map[int64]heldLock // by target; schema.Any has that of MPI_Win_lock_all
	locksTaken       int64
	targets, origins []int64 // of an open start and an open post
	// notices counts the posts and the completes that it has sent and got.
	notices map[op.Posting]int64
}

type heldLock struct {
	kind  op.Lock
	epoch int64
}

// General active target synchronisation is lowered to messages on the window, with these tags.
const (
	tagOfPost = iota
	tagOfComplete
)

// target returns the job's rank that a call on a window names, or schema.Any.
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
		} else { // format 1 has only the name
			c.excused = true
			r.giveUp(c.Call, op.Unmodelled)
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

func (r *Rank) noteFreedBuffers(c *call) {
	freed := r.memory.released
	r.memory.released = nil
	if freed != nil && freed.MadeBy.Operation != nil && freed.MadeBy.Operation.Kind == schema.KindAllocate {
		r.ownership[0].free(freed.Span, c.Call)
	}
}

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
		// The targets' waits complete these accesses.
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

// noteUnclosed tells of accesses that the call says, or assumes, do not exist.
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

// awaitedNotices returns those that a start or a wait cannot return without.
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

// leaveSynchronisation opens and closes epochs, and completes what the call promises to.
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
		r.hint(op.ReadRemote)
		if w.Shared {
			r.hint(op.WroteRemote)
		}
	}
}

func (r *Rank) isOwnWindow(target int64) bool {
	return target == schema.Any || target == r.process.Rank
}

func (r *Rank) lock(c *call, w *window) {
	kind, hint := op.SharedLock, op.Locked
	if c.event.Flags&schema.FlagExclusive != 0 {
		kind, hint = op.ExclusiveLock, op.LockedExclusively
	}
	if w.locks == nil {
		w.locks = map[int64]heldLock{}
	}
	w.locksTaken++
	w.locks[w.target(c)] = heldLock{kind, w.locksTaken}
	if r.isOwnWindow(w.target(c)) {
		r.intervals.selfLocks[kind]++
	}
	r.hint(hint)
}

func (r *Rank) unlock(c *call, w *window) {
	held, isHeld := w.locks[w.target(c)]
	delete(w.locks, w.target(c))
	if isHeld && r.isOwnWindow(w.target(c)) {
		r.intervals.selfLocks[held.kind]--
	}
	if held.kind == op.ExclusiveLock {
		r.hint(op.UnlockedExclusively)
	} else {
		r.hint(op.Unlocked)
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
		refuse(o, op.UnknownGroup)
		return
	}
	o.Remote.Window = w.Window
	target, valid := w.comm.Peer(o.Peer)
	if !valid || o.Send == nil && o.Recv == nil {
		note(o, op.RankOutsideWindow)
		refuse(o, op.Erroneous)
		return
	}
	held, isLocked := w.locks[target]
	if !isLocked {
		held, isLocked = w.locks[schema.Any]
	}
	o.Remote.Lock, o.Remote.Epoch = held.kind, held.epoch
	if !isLocked && !w.fenced && !slices.Contains(w.targets, target) {
		note(o, op.OutsideEpoch)
		spoil(o, op.Erroneous)
	}
	matchTarget(o, o.Send)
	matchTarget(o, o.Recv)
	r.aim(o, target, r.domain(w.handle), int64(w.Scope))
	o.Remote.Fences = -1
}

// matchTarget compares one side of an access with its target, as for a message between them.
func matchTarget(o *op.Op, b *op.Buffer) {
	target := &o.Remote.Target
	if b == nil || target.Type == nil {
		return
	}
	if b.Unknown {
		spoil(o, op.UnknownType)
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
		spoil(o, op.Erroneous)
	case !datatype.Match(b.First.Type, target.Type, sent):
		mismatch(op.TypesDiffer)
		// A copy moves the same bytes whatever they are called, so it is still checked.
		if o.Remote.Effect&op.Atomic != 0 || sent != room {
			spoil(o, op.Erroneous)
		}
	case isShortPut && sent%target.Type.Size == 0:
		target.Count = sent / target.Type.Size
	case sent < room:
		spoil(o, op.Unmodelled)
	}
}

// missedCall returns the call that a process should have made before it exited, or "". Only MPI must be ended by one.
func missedCall(process *op.Process) string {
	calls := process.Calls
	usedSessionsOnly := calls["MPI_Init"]+calls["MPI_Init_thread"] == 0 && calls["MPI_Session_finalize"] > 0
	if calls["MPI_Finalize"] > 0 || usedSessionsOnly || !process.Uses(schema.LayerMPI) {
		return ""
	}
	return "MPI_Finalize"
}
