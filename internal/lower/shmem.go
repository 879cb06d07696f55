package lower

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// OpenSHMEM 1.5, sections 9.6 to 9.11: a quiet completes a context's accesses, and a fence orders them for each PE.
var shmemSemantics = &op.Semantics{
	Noun: "symmetric object", Addressing: op.ByOffset, VisibleAtCompletion: true, WordAtomics: true, TargetPolls: op.PollsFlags, RacesAreErrors: true,
}

type shmem struct{}

func (shmem) semantics(bool) *op.Semantics { return shmemSemantics }

func (shmem) startMessage(r *Rank, c *call, q *request) { r.startMatched(c, q) }

// symmetric is a PE's state for its symmetric objects.
type symmetric struct {
	freed          []freedObject // the latest few, to explain a use after free
	lastCollective op.Position
	// lastResult is the latest collective with a destination, which is held until the next has begun.
	lastResult *run
	// lastWait is the Seq of the latest wait or test that succeeded.
	lastWait int64
}

type freedObject struct {
	op.Span
	by op.Call
}

// contextOf returns the id of a call's context. All GPU streams share one context, which a quiet on the host does not
// complete.
func contextOf(c *call) int64 {
	const ofStreams = -1
	if c.event.Stream != 0 {
		return ofStreams
	}
	return c.event.Arg(schema.RoleContext)
}

// quiets reports whether a call completes its context's accesses.
func quiets(c *call) bool {
	kind, variant := c.Operation.Kind, c.Operation.Variant
	return kind == schema.KindSync && variant != schema.VariantOrder || kind == schema.KindFinalize ||
		variant == schema.VariantUnlock || c.event.Flags&schema.FlagQuiet != 0
}

func (shmem) enter(r *Rank, c *call) {
	if quiets(c) {
		c.flush = r.beginFlush(c, r.domain(contextOf(c)), everyRoute)
	}
	switch kind, team := c.Operation.Kind, r.comms.get(c.event.Object); kind {
	case schema.KindCreateWindow, schema.KindFreeWindow, schema.KindFinalize:
		if team == nil {
			return
		}
		// Each of these calls is a barrier. An allocation takes a number even if it fails.
		team.collectives++
		if kind == schema.KindCreateWindow {
			team.windows++
		}
		r.enterWithoutData(c, team, team.Scope, team.collectives)
	case schema.KindLock:
		r.enterLock(c)
	case schema.KindUnmodelled:
		r.symmetric.freed = nil // the call may allocate the freed memory again
	}
	for scratch := c.event.List(schema.RoleScratch); len(scratch) >= 3; scratch = scratch[3:] {
		r.noteScratch(r.memory.windows.get(scratch[0]), scratch[1], scratch[2])
	}
	// A library may use the destination of a collective on PEs that get no result.
	if destination := c.event.List(schema.RoleRecvBuffer); len(destination) > 0 && c.Operation.Kind == schema.KindCollective {
		source, _ := r.Segment(0, c.event.Send.Count, c.event.Send.Type)
		r.noteScratchAt(destination[0], source.Size())
	}
}

// noteScratch says that the library may write some bytes of a symmetric object. It does nothing if w is nil, or if it
// has reported the same bytes recently.
func (r *Rank) noteScratch(w *window, offset, length int64) {
	const remembered = 64
	offsets := op.Span{Start: offset, End: offset + length}
	if w == nil || !r.job.IsOrdered() || slices.Contains(w.scratch, offsets) {
		return
	}
	w.scratch = append(w.scratch[max(len(w.scratch)-remembered, 0):], offsets)
	r.step(&op.Scratch{At: r.now(false), Window: w.Window, Offsets: offsets})
}

func (r *Rank) noteScratchAt(address, length int64) {
	for _, w := range r.memory.windows.all {
		if w.Semantics == shmemSemantics && w.memory.Start <= address && address < w.memory.End {
			r.noteScratch(w, address-w.memory.Start, length)
			return
		}
	}
}

// words returns an operation whose Remote names the words of a wait or a lock.
func (r *Rank) words(c *call, count int64) *op.Op {
	target, _ := r.Segment(c.event.Target.Address, count, c.event.Target.Type)
	remote := &op.Remote{Target: target, Rank: r.process.Rank}
	if c.window != nil {
		remote.Window = c.window.Window
	}
	return &op.Op{Call: c.Call, Semantics: shmemSemantics, Remote: remote}
}

func (r *Rank) isInLockCall(thread int64) bool {
	return slices.ContainsFunc(r.open, func(c *call) bool { return c.event.Thread == thread && c.Operation.Kind == schema.KindLock })
}

func (r *Rank) enterLock(c *call) {
	r.noteScratch(c.window, c.event.Target.Address, op.WordSize)
	if c.window != nil && c.Operation.Variant == schema.VariantUnlock && r.job.IsOrdered() {
		r.step(&op.LockWord{At: r.now(false), Op: r.words(c, 1), Releases: true})
	}
}

func (shmem) leave(r *Rank, c *call, exit *schema.Event) {
	kind, variant := c.Operation.Kind, c.Operation.Variant
	switch {
	case exit.Polls > 0 || !r.job.IsOrdered():
	case kind == schema.KindWatch:
		r.leaveWait(c, exit)
	case kind == schema.KindLock && variant == schema.VariantLock && c.window == nil:
		r.notePossibleSync(op.MayHaveWaited)
	case kind == schema.KindLock && variant == schema.VariantLock:
		r.step(&op.LockWord{At: r.now(false), Op: r.words(c, 1)})
	}
	if !succeeded(exit) {
		return
	}
	if c.flush != nil {
		r.endFlush(c, c.flush)
	}
	switch {
	case kind == schema.KindSync && variant == schema.VariantOrder:
		r.domain(contextOf(c)).fences++
	case kind == schema.KindSync && variant == schema.VariantClose:
		r.memory.domains.remove(contextOf(c))
	case kind == schema.KindShare && exit.Handle != 0 && c.event.Peer != r.process.Rank:
		r.share(c.event.Peer, 0)
	case kind == schema.KindCollective:
		r.symmetric.lastCollective = c.entered.Position
	case variant == schema.VariantUnlock && !r.job.OneClock:
		r.notePossibleSync(op.UnlockedExclusively)
	}
}

// leaveWait emits the step for a wait or a test on words. If the words were not recorded, it emits only a possible
// synchronisation.
func (r *Rank) leaveWait(c *call, exit *schema.Event) {
	w := &op.Wait{At: r.now(false), Entered: c.entered, Op: r.words(c, c.event.Target.Count), Answer: exit.Handle, NestedScope: r.mappings(true).Scope,
		Comparison: schema.Comparison(c.event.Arg(schema.RoleComparison)), Values: c.event.List(schema.RoleValue), Mask: c.event.List(schema.RoleMask)}
	for i := range exit.Snapshots {
		switch snapshot := &exit.Snapshots[i]; {
		case snapshot.Owner != exit.Seq || snapshot.Part != schema.PartPayload:
		case snapshot.Side == schema.SideSend:
			w.Before = r.process.Bytes(snapshot)
		case snapshot.Side == schema.SideRecv:
			w.After = r.process.Bytes(snapshot)
		}
	}
	words := w.Op.Remote.Target
	areWords := words.Size() > 0 && words.Type.Uniform != nil && words.Type.Size <= op.WordSize
	wereRecorded := int64(len(w.Before)) == words.Size() && len(w.After) == len(w.Before)
	maskFits := w.Mask == nil || int64(len(w.Mask)) == words.Count
	if !areWords || !wereRecorded || !maskFits {
		r.notePossibleSync(op.MayHaveWaited)
		return
	}
	if w.Comparison < 0 || len(w.Values) != 1 && int64(len(w.Values)) != words.Count {
		w.Comparison = schema.UnknownComparison
	}
	if c.window != nil {
		w.Address = c.window.memory.Start + words.Address
	}
	w.Element, r.symmetric.lastWait = words.Type.Uniform, c.Seq
	r.step(w)
}

func (shmem) startAccess(r *Rank, c *call, q *request) {
	o, w, context := q.op, q.window, contextOf(c)
	if w != nil {
		o.Remote.Window = w.Window
	}
	switch {
	case o.Peer == schema.Stranger:
		r.step(&op.UnrecordedPeer{At: r.now(false), Writes: true})
		makeOpaque(o, op.UnknownGroup)
		return
	case o.Peer < 0 || o.Peer >= r.job.Size:
		note(o, op.RankOutsideJob)
		makeOpaque(o, op.Erroneous)
		return
	case o.Remote.Target.Count == 0:
		makeOpaque(o, op.Checked)
	case w == nil:
		r.share(o.Peer, 0)
		r.refuseOutsideObjects(o)
	default:
		r.setPassiveTarget(o, o.Peer, r.domain(context), context)
		// A fence orders neither gets nor nonblocking fetches.
		if o.Recv != nil && (o.Operation.Variant == schema.VariantGet || o.Operation.Form != schema.FormBlocking) {
			o.Remote.Fences = -1
		}
		noteMisalignment(o, w.memory.Start)
		r.noteOvertaking(c, o)
	}
	if signal := c.event.List(schema.RoleSignal); len(signal) == 3 {
		r.startSignal(c, q, r.memory.windows.get(signal[0]), signal[1], signal[2])
	}
}

// refuseOutsideObjects gives up on an access whose target lies in no symmetric object. It is an error if an object
// there has been freed.
func (r *Rank) refuseOutsideObjects(o *op.Op) {
	address := o.Remote.Target.Address
	for _, object := range slices.Backward(r.symmetric.freed) {
		if object.Start <= address && address < object.End {
			o.Notes = append(o.Notes, op.Note{Kind: op.TargetFreed, Other: object.by.Named()})
			makeOpaque(o, op.Erroneous)
			return
		}
	}
	makeOpaque(o, op.NotSymmetric)
}

func (r *Rank) noteFreedObject(w *window, by op.Call) {
	const remembered = 64
	if freed := r.symmetric.freed; w.Semantics == shmemSemantics && by.Operation != nil {
		r.symmetric.freed = append(freed[max(len(freed)-remembered, 0):], freedObject{w.memory, by})
	}
}

// startSignal lowers the signal of a put-with-signal, as an atomic that is checked along with the put.
func (r *Rank) startSignal(c *call, q *request, w *window, offset, typeHandle int64) {
	word, valid := r.Segment(offset, 1, typeHandle)
	if w == nil || !valid {
		r.share(q.op.Peer, 0)
		return
	}
	operator := schema.Operator(c.event.Arg(schema.RoleSignalOp))
	if operator != schema.OperatorSum && operator != schema.OperatorReplace {
		operator = schema.OperatorUser
	}
	signal := &op.Op{Call: c.Call, Semantics: shmemSemantics, Serial: r.nextSerial(), Kind: op.Access, Peer: q.op.Peer, Operator: operator,
		Remote: &op.Remote{Target: word, Window: w.Window, Issued: r.position, Effect: op.Writes | op.Atomic, Stream: c.event.Stream,
			SinceBarrier: q.op.Remote.SinceBarrier}}
	signal.Send = operand(signal, op.Segment{Count: 1, Type: word.Type})
	r.setPassiveTarget(signal, signal.Peer, r.domain(contextOf(c)), contextOf(c))
	if signal.Kind != op.Access {
		return
	}
	q.signal = signal
	if q.op.Kind == op.Access {
		signal.Remote.SignalOf, q.op.Remote.MayBeNotified = q.op.Serial, true
	}
}

// isAnnounced reports whether a write's target may have been notified of it by now: the write has a signal, or a fence
// followed it.
func (r *Rank) isAnnounced(o *op.Op) bool {
	in := r.memory.domains.get(o.Remote.Domain)
	return o.Remote.MayBeNotified || o.Semantics == shmemSemantics && in != nil && in.fences > o.Remote.Fences
}

// allowSourceReuseAfterReply excuses a put whose source changed before the quiet, if the target was notified and the PE
// has since waited for a word. That wait may have seen the target's reply, which proves that the put had arrived.
func (r *Rank) allowSourceReuseAfterReply(o *op.Op) {
	sourceChanged := o.Send != nil && o.Send.Altered() != nil
	if sourceChanged && r.symmetric.lastWait > o.Seq && r.isAnnounced(o) {
		o.Send.Shared = true
	}
}

// checkObjects notes a buffer that starts in a symmetric object and runs past its end.
func (r *Rank) checkObjects(c *call, o *op.Op) {
	r.checkObject(o.Send, op.SourceOverrun)
	if o.Recv == nil {
		return
	}
	if c.event.Flags&schema.FlagOpenEnded != 0 {
		r.noteScratchAt(o.Recv.First.Address, o.Recv.Size)
	} else {
		r.checkObject(o.Recv, op.DestinationOverrun)
	}
	// A PE that is ahead may write the next collective's data before this PE has taken its snapshot of the last result.
	if last := r.symmetric.lastResult; last != nil && o.Operation.Kind == schema.KindCollective {
		last.op.Recv.Exposed = last.op.Recv.Exposed || last.op.Recv.Bounds.Overlaps(o.Recv.Bounds)
	}
}

func (r *Rank) checkObject(b *op.Buffer, overrun op.NoteKind) {
	if b == nil {
		return
	}
	if object := r.allocations.get(b.Allocation); object != nil && b.Bounds.Size() > 0 && b.Bounds.End > object.End {
		b.Shared = true
		touched := op.Span{Start: b.Bounds.Start - object.Start, End: b.Bounds.End - object.Start}
		b.Op.Notes = append(b.Op.Notes, op.Note{Kind: overrun, Bytes: touched, Size: object.Size()})
	}
}

// useSymmetricDestination adjusts the use of a destination that lies in a symmetric object, as every collective's does.
// Peers may write a collective's destination as soon as the previous collective has begun.
func (r *Rank) useSymmetricDestination(b *op.Buffer, use *op.UseBuffer) {
	// A peer's write by a call is reported as a race, so only a store through a pointer can go unseen.
	b.Exposed = r.job.hasPointers
	if b.Op.Operation.Kind == schema.KindCollective {
		use.From = r.symmetric.lastCollective
		r.noteScratchAt(use.Layout.Bounds().Start, use.Layout.Bounds().Size())
	}
}

// holdUntilNextCollective holds back a collective's result, so that checkObjects can see whether the next collective
// has the same destination.
func (r *Rank) holdUntilNextCollective(done run) {
	r.finishLastResult()
	if done.op.Recv == nil {
		r.finish(done)
	} else {
		r.symmetric.lastResult = &done
	}
}

func (r *Rank) finishLastResult() {
	if last := r.symmetric.lastResult; last != nil {
		r.symmetric.lastResult = nil
		r.finish(*last)
	}
}
