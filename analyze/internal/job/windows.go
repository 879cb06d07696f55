package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// sharedWindow is what a window's members have in common.
type sharedWindow struct {
	exposed.Window
	shared bool
	// Posts and completes wait here for the start and the wait that they pair with.
	posts, completes map[pairing][]handshake
}

type pairing struct{ origin, target int64 }

type handshake struct {
	order.Stamp
	accesses []*exposed.Access
}

// window is a rank's handle on a window. Ranks are the job's.
type window struct {
	*sharedWindow
	comm        *comm
	start, size int64 // of a symmetric object
	ordinal     int64 // among its communicator's windows
	calls       int64 // collective ones

	fenced           bool
	locks            model.Handles[lock] // by target
	lockOnAll        *lock
	epochs           int64
	targets, origins []int64 // of an open start and an open post
	unflushed        backlog
}

type lock struct {
	kind  exposed.Lock
	epoch int64
}

func (r *rank) defineWindow(event *schema.Event) {
	c, creation := r.comms.Get(event.Object), r.definer(event)
	if creation != nil && creation.Operation.Layer == schema.LayerUCP {
		r.mapped, r.passive = event.Handle, true
		r.owner.Join(&r.job.mappedWindow, 1, false)
		return
	}
	symmetric := c != nil && c.symmetric
	if c == nil || creation == nil && !symmetric || len(c.Sides[1]) > 0 {
		return
	}
	number := c.windows
	if !symmetric {
		r.windowCount++
		number = r.windowCount
	}
	shared := c.group.windows[c.windows]
	if shared == nil {
		shared = &sharedWindow{posts: map[pairing][]handshake{}, completes: map[pairing][]handshake{}}
		shared.Window = exposed.Window{Number: number, Ranks: c.Sides[0], Dynamic: event.Flags&schema.FlagDynamic != 0}
		if creation != nil {
			shared.Findings.MadeBy = creation.Call
		}
		if symmetric {
			shared.Discipline, shared.Kernels = exposed.Symmetric, event.Flags&schema.FlagShared != 0
		}
		c.group.windows[c.windows] = shared
	}
	shared.Relaxed, shared.shared = shared.Relaxed || event.Flags&schema.FlagRelaxed != 0, event.Flags&schema.FlagShared != 0 && !symmetric
	r.windows.Set(event.Handle, &window{sharedWindow: shared, comm: c, ordinal: c.windows})
	r.passive = r.passive || symmetric
	r.owner.Join(&shared.Window, event.Arg(schema.RoleUnit), shared.shared)
}

// target returns the job's rank that a call names, or schema.Any.
func (w *window) target(c *call) int64 {
	if c.event.Peer == schema.Any {
		return schema.Any
	}
	if target, valid := w.comm.Peer(c.event.Peer); valid {
		return target
	}
	return schema.NoPeer
}

// dueWindow returns the window whose completed writes the standard makes visible at this moment.
func dueWindow(c *call, atExit bool) *exposed.Window {
	if c.window == nil || c.Operation.Layer != schema.LayerMPI {
		return nil
	}
	target, variant := c.window.target(c), c.Operation.Variant
	own := target == schema.Any || target == c.Process.Rank
	synchronises := variant == schema.VariantFence || variant == schema.VariantWait || variant == schema.VariantSync || variant == schema.VariantLock && own
	if c.Operation.Kind == schema.KindFreeWindow || c.Operation.Kind == schema.KindDetach || c.Operation.Kind == schema.KindSync && synchronises && atExit {
		return &c.window.Window
	}
	return nil
}

func (r *rank) noteStint(c *call) {
	stint := exposed.Stint{First: r.Now.Position, Last: r.Now.Position, End: c.Time, Publishes: c.Operation.Variant == schema.VariantSync}
	for kind, held := range r.selfLocks {
		if held > 0 {
			stint.Lock = exposed.Lock(kind)
		}
	}
	if stint.Lock != exposed.NoLock || stint.Publishes {
		variant, accesses := c.Operation.Variant, c.Operation.Kind == schema.KindAccess
		if accesses && c.event.Send.Segments > 0 {
			stint.Signals = 1
		}
		stint.Continues = accesses || variant == schema.VariantFlush || variant == schema.VariantFlushLocal
		r.owner.Ran(stint)
	} else if r.passive {
		r.notePassiveStint(c)
	}
}

// enterWindowCall does what other ranks may notice before the call returns.
func (r *rank) enterWindowCall(c *call) {
	w := c.window
	switch comm := r.comms.Get(c.event.Object); {
	case c.Operation.Kind == schema.KindCreateWindow && comm != nil:
		comm.collectives++
		comm.windows++
		c.part = r.attend(c, comm, meetingKey{number: comm.collectives})
	case w == nil:
	case c.Operation.Kind == schema.KindFreeWindow || c.Operation.Variant == schema.VariantFence:
		w.calls++
		c.part = r.attend(c, w.comm, meetingKey{window: w.ordinal, number: w.calls})
		r.checkUnclosed(c)
	case c.Operation.Variant == schema.VariantPost:
		w.origins, _ = expand(c.event.List(schema.RoleMembers))
		for _, origin := range w.origins {
			w.posts[pairing{origin, r.Rank}] = append(w.posts[pairing{origin, r.Rank}], handshake{Stamp: r.Now})
			r.job.unblock(origin)
		}
	case c.Operation.Variant == schema.VariantStart:
		w.targets, _ = expand(c.event.List(schema.RoleMembers))
	case c.Operation.Variant == schema.VariantComplete:
		for _, target := range w.targets {
			w.completes[pairing{r.Rank, target}] = append(w.completes[pairing{r.Rank, target}], handshake{r.Now, w.unflushed.take(target)})
			r.job.unblock(target)
		}
		w.targets = nil
	}
}

// checkUnclosed reports accesses that the call says, or assumes, do not exist.
func (r *rank) checkUnclosed(c *call) {
	if c.Operation.Kind != schema.KindFreeWindow && c.event.Flags&schema.FlagNoPrecede == 0 {
		return
	}
	for _, its := range c.window.unflushed.targets {
		for _, access := range its.accesses {
			explanation := "the window was freed before any call completed it"
			if c.Operation.Kind == schema.KindSync {
				explanation = "the fence that should complete it asserts MPI_MODE_NOPRECEDE"
			}
			access.Spoil(model.Erroneous)
			access.Report(&model.Finding{Rule: model.Misuse, Cause: model.Program, Kind: "unclosed", Message: "is in an epoch that is never closed",
				Explanation: explanation, Lines: []model.Line{access.Summary(), c.Line("%s", c.Operation.Name)}})
		}
	}
}

// handshakes yields the queues whose first entries a start or a wait pairs with.
func (w *window) handshakes(c *call, yield func(map[pairing][]handshake, pairing)) {
	if c.Operation.Kind != schema.KindSync || c.Operation.Layer != schema.LayerMPI {
		return
	}
	switch c.Operation.Variant {
	case schema.VariantStart:
		for _, target := range w.targets {
			yield(w.posts, pairing{c.Process.Rank, target})
		}
	case schema.VariantWait:
		for _, origin := range w.origins {
			yield(w.completes, pairing{origin, c.Process.Rank})
		}
	}
}

func (w *window) partnersReady(c *call) bool {
	ready := true
	w.handshakes(c, func(queues map[pairing][]handshake, key pairing) { ready = ready && len(queues[key]) > 0 })
	return ready
}

func (w *window) partners(c *call) (stamps []order.Stamp) {
	w.handshakes(c, func(queues map[pairing][]handshake, key pairing) { stamps = append(stamps, queues[key][0].Stamp) })
	return stamps
}

// leaveWindowCall opens and closes epochs, and completes what the call promises to.
func (r *rank) leaveWindowCall(c *call) {
	w := c.window
	if c.Operation.Kind != schema.KindSync {
		return
	}
	w.handshakes(c, func(queues map[pairing][]handshake, key pairing) {
		if len(queues[key]) > 0 {
			for _, access := range queues[key][0].accesses {
				access.Complete(r.Now, c.Call)
				access.Released = true
			}
			queues[key] = queues[key][1:]
		}
	})
	switch target, hints := w.target(c), &r.job.exposed.Hints; c.Operation.Variant {
	case schema.VariantFence:
		r.flush(c, schema.Any)
		w.fenced = c.event.Flags&schema.FlagNoSucceed == 0
	case schema.VariantWait:
		w.origins = nil
	case schema.VariantFlush:
		r.flush(c, target)
	case schema.VariantLock:
		r.lock(c, target)
	case schema.VariantUnlock:
		r.flush(c, target)
		r.unlock(w, target)
	case schema.VariantSync:
		if hints.Acquire(r.Now); w.shared {
			hints.Signal(r.Now, r.Rank)
		}
	}
}

func (r *rank) lock(c *call, target int64) {
	w, kind := c.window, exposed.SharedLock
	if c.event.Flags&schema.FlagExclusive != 0 {
		kind = exposed.ExclusiveLock
	}
	w.epochs++
	if target == schema.Any {
		w.lockOnAll = &lock{kind, w.epochs}
	} else {
		w.locks.Set(target, &lock{kind, w.epochs})
	}
	if target == schema.Any || target == r.Rank {
		r.selfLocks[kind]++
	}
	r.job.exposed.Hints.Lock(r.Now, kind == exposed.ExclusiveLock)
}

func (r *rank) unlock(w *window, target int64) {
	held := w.locks.Get(target)
	if w.locks.Remove(target); target == schema.Any {
		held, w.lockOnAll = w.lockOnAll, nil
	}
	if held != nil && (target == schema.Any || target == r.Rank) {
		r.selfLocks[held.kind]--
	}
	r.job.exposed.Hints.Unlock(r.Now, held != nil && held.kind == exposed.ExclusiveLock)
}
