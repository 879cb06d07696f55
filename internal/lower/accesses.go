package lower

import (
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// domain is what a fence orders and a flush completes: a window, a context or a worker.
type domain struct {
	fences int64
	// routes lists the routes that may have incomplete accesses, in order of first use.
	routes  []*route
	byRoute map[routeKey]*route
}

// routeKey identifies the accesses from one domain to one target. Its id is their op.Remote.Domain.
type routeKey struct{ target, id int64 }

// route tracks the incomplete accesses from one domain to one target.
type route struct {
	routeKey
	last int64 // the Serial of the latest access; 0 once all are complete
}

func (r *Rank) domain(id int64) *domain {
	d := r.memory.domains.get(id)
	if d == nil {
		d = &domain{byRoute: map[routeKey]*route{}}
		r.memory.domains.set(id, d)
	}
	return d
}

// describeAccess fills in the parts of an RMA access that are the same for every API.
func (r *Rank) describeAccess(o *op.Op, e *schema.Event) {
	remote := &op.Remote{Rank: schema.Stranger, Issued: r.position, Stream: e.Stream, SinceBarrier: o.Time - r.memory.leftBarrier}
	remote.Target, _ = r.Segment(e.Target.Address, e.Target.Count, e.Target.Type)
	if o.Send != nil {
		remote.Effect |= op.Writes
	}
	if o.Recv != nil {
		remote.Effect |= op.Reads
	}
	if o.Operation.Variant == schema.VariantAtomic {
		remote.Effect |= op.Atomic
	}
	if e.Operator == schema.OperatorCompareSwap && o.Send != nil {
		o.Compare = operand(o, o.Send.First)
	}
	o.Kind, o.Counted, o.Remote = op.Access, true, remote
}

// markUnknown records that an access's effect on its target is not known, and why.
func markUnknown(o *op.Op, verdict op.Verdict) {
	o.Remote.Effect |= op.Unknown
	o.Note(verdict)
}

// setTarget gives an access its target, and adds it to its route. If the access cannot be checked at the target, it
// becomes opaque instead.
func (r *Rank) setTarget(o *op.Op, target int64, in *domain, routeID int64) {
	o.Remote.Rank = target
	o.Remote.Domain = routeID
	o.Remote.Fences = in.fences
	o.Partner = r.job.Process(target)
	switch {
	case o.Partner == nil && target != op.ReplyPeer && o.Semantics.VisibleAtCompletion:
		makeOpaque(o, op.PeerMissing)
		return
	case !r.job.IsOrdered():
		makeOpaque(o, op.NoOrder)
		return
	}
	key := routeKey{target, routeID}
	way := in.byRoute[key]
	if way == nil {
		way = &route{routeKey: key}
		in.byRoute[key], in.routes = way, append(in.routes, way)
	}
	way.last = o.Serial
}

// setPassiveTarget is setTarget for APIs without epochs, whose target takes no part in an access.
func (r *Rank) setPassiveTarget(o *op.Op, target int64, in *domain, routeID int64) {
	r.setTarget(o, target, in, routeID)
	hasUnknownType := o.Send != nil && o.Send.Unknown || o.Recv != nil && o.Recv.Unknown
	if o.Kind == op.Access && (hasUnknownType || o.Operator == schema.OperatorUser) {
		markUnknown(o, op.UnknownType)
	}
}

// noteMisalignment marks an atomic whose target is not aligned to its size. The remote address counts from base.
func noteMisalignment(o *op.Op, base int64) {
	size := o.Remote.Target.Size()
	isAtomic := o.Kind == op.Access && o.Operation.Variant == schema.VariantAtomic
	if isAtomic && size > 0 && (base+o.Remote.Target.Address)%size != 0 {
		note(o, op.Misaligned)
		markUnknown(o, op.Erroneous)
	}
}

// issue emits the step that starts an access.
func (r *Rank) issue(c *call, o *op.Op) {
	issue := &op.Issue{At: c.entered, Op: o.WithoutBuffers()}
	mayBeWaitedFor := o.Partner == nil || o.Partner.Waits
	if o.Send != nil && mayBeWaitedFor && o.Send.Payload() != nil {
		source := *o.Send.Payload()
		issue.Source = &source
	}
	r.step(issue)
}

// completion returns a step that completes all accesses of a route, at the present position.
func (r *Rank) completion(c *call, target, routeID int64) *op.Complete {
	done := &op.Complete{At: r.now(c.entered.Nested), Call: c.Call, Origin: r.process.Rank, Target: target, Domain: routeID, Last: math.MaxInt64, Before: op.Never}
	// A nested call has no position of its own, and what it completes is there when the program's call returns.
	if c.entered.Nested {
		done.Returns = r.position + 1
	}
	return done
}

// endAccess lowers the local completion of an access. That also completes it at the target if it fetched data or
// failed. A plain write stays incomplete until a flush.
func (r *Rank) endAccess(c *call, o *op.Op) {
	remote, isPassive := o.Remote, o.Semantics.VisibleAtCompletion
	if isPassive {
		r.allowSourceReuseAfterReply(o)
	}
	hasResult := o.Recv != nil && (isPassive || remote.Lock != op.NoLock)
	switch {
	case isPassive && o.Status.Outcome == schema.OutcomeAbandoned:
		o.Note(op.Abandoned)
		return
	case !o.Succeeded() && !remote.Refused:
		o.Note(op.Failed)
	case o.Succeeded() && !hasResult:
		return
	}
	done := r.completion(c, remote.Rank, remote.Domain)
	done.First, done.Last, done.Nested = o.Serial, o.Serial, o.Semantics.Nested
	if o.Succeeded() {
		// The fetched data proves that the target has been read. In an epoch, only a flush guarantees that the update
		// is done too.
		done.Fetched, done.OnlyFetched = true, !isPassive && o.Send != nil
		r.noteOwnPossibleSync(c, op.ReadRemote)
		r.intervals.readOwnMemory = r.intervals.readOwnMemory || isPassive && !c.entered.Nested && remote.Rank == r.process.Rank
		r.intervals.hasReadPeer = r.intervals.hasReadPeer || remote.Rank != r.process.Rank
		if synchronisesAtEntry(c) && o.Seq != c.Seq {
			done.At, done.Returns = c.entered, r.position
		}
	}
	r.step(done)
}

// flush is the set of accesses that a call or a request will complete: those whose own calls had returned when the
// flush began.
type flush struct {
	domain *domain
	routes []route
	inline [1]route // backs routes without an allocation, since most flushes have one
	except []int64  // the Serials of accesses whose calls were still open
	before op.Position
	stream int64
}

// everyRoute stands for all routes of a domain.
var everyRoute = routeKey{target: schema.Any}

// beginFlush records which accesses are outstanding on one route of a domain, or on everyRoute.
func (r *Rank) beginFlush(c *call, in *domain, which routeKey) *flush {
	f := &flush{domain: in, before: c.entered.Position + 1, stream: c.event.Stream}
	f.routes = f.inline[:0]
	if which == everyRoute {
		in.tidy()
		for _, way := range in.routes {
			if way.last != 0 {
				f.routes = append(f.routes, *way)
			}
		}
	} else if way := in.byRoute[which]; way != nil && way.last != 0 {
		f.routes = append(f.routes, *way)
	}
	for _, other := range r.open {
		for _, q := range other.started {
			if q.op != nil && q.op.Kind == op.Access {
				f.except = append(f.except, q.op.Serial)
			}
		}
	}
	return f
}

// tidy drops the routes that have nothing to complete. It leaves a short list alone, since the next epoch is likely to
// use the same routes.
func (d *domain) tidy() {
	const keptRoutes = 8
	if len(d.routes) <= keptRoutes {
		return
	}
	d.routes = slices.DeleteFunc(d.routes, func(way *route) bool {
		if way.last == 0 {
			delete(d.byRoute, way.routeKey)
		}
		return way.last == 0
	})
}

// endFlush emits a completion for each route of a flush that has succeeded.
func (r *Rank) endFlush(c *call, f *flush) {
	for _, way := range f.routes {
		done := r.completion(c, way.target, way.id)
		done.Last = way.last
		done.Except = f.except
		done.Before = f.before
		done.Stream = f.stream
		if synchronisesAtEntry(c) {
			done.At, done.Returns = c.entered, r.position
		}
		r.step(done)
		coversAll := len(f.except) == 0 && c.entered.Enqueued == 0
		if current := f.domain.byRoute[way.routeKey]; coversAll && current != nil && current.last == way.last {
			current.last = 0
		}
	}
}

// synchronisesAtEntry reports whether a call both completes accesses and synchronises with other ranks. Those ranks are
// ordered after the call's entry and not its exit, so the completion must be placed at the entry.
func synchronisesAtEntry(c *call) bool {
	operation := c.Operation
	return operation.Variant == schema.VariantFence || operation.Layer == schema.LayerSHMEM && operation.Kind != schema.KindSync
}

// completeAtEntry ends the flush of a call that synchronisesAtEntry. It runs before the steps by which the rank learns
// anything from the call.
func (r *Rank) completeAtEntry(c *call, exit *schema.Event) {
	if c.flush != nil && synchronisesAtEntry(c) && succeeded(exit) {
		r.endFlush(c, c.flush)
		c.flush = nil
	}
}

// succeeded reports whether a call returned no error, and was not an unsuccessful poll.
func succeeded(exit *schema.Event) bool { return exit.Result == 0 && exit.Polls == 0 }
