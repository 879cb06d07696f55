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
	// routes are those with accesses to complete, in order of their first.
	routes  []*route
	byRoute map[routeKey]*route
}

// routeKey is one way from a domain to a target. Its id is the op.Remote.Domain of the accesses.
type routeKey struct{ target, id int64 }

type route struct {
	routeKey
	last int64 // the Serial of its latest access; 0 once all are complete
}

func (r *Rank) domain(id int64) *domain {
	d := r.memory.domains.get(id)
	if d == nil {
		d = &domain{byRoute: map[routeKey]*route{}}
		r.memory.domains.set(id, d)
	}
	return d
}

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

// spoil says that it is not known what an access did to its target.
func spoil(o *op.Op, verdict op.Verdict) {
	o.Remote.Effect |= op.Unknown
	o.Note(verdict)
}

// aim gives an access its target and its route, unless it cannot be followed there.
func (r *Rank) aim(o *op.Op, target int64, in *domain, routeID int64) {
	o.Remote.Rank = target
	o.Remote.Domain = routeID
	o.Remote.Fences = in.fences
	o.Partner = r.job.Process(target)
	switch {
	case o.Partner == nil && target != op.ReplyPeer && o.Semantics.VisibleAtCompletion:
		refuse(o, op.PeerMissing)
		return
	case !r.job.IsOrdered():
		refuse(o, op.NoOrder)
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

// aimPassive is aim for memory whose target takes no part.
func (r *Rank) aimPassive(o *op.Op, target int64, in *domain, routeID int64) {
	r.aim(o, target, in, routeID)
	hasUnknownType := o.Send != nil && o.Send.Unknown || o.Recv != nil && o.Recv.Unknown
	if o.Kind == op.Access && (hasUnknownType || o.Operator == schema.OperatorUser) {
		spoil(o, op.UnknownType)
	}
}

// noteMisalignment takes an atomic, and the address from which its target counts.
func noteMisalignment(o *op.Op, base int64) {
	size := o.Remote.Target.Size()
	isAtomic := o.Kind == op.Access && o.Operation.Variant == schema.VariantAtomic
	if isAtomic && size > 0 && (base+o.Remote.Target.Address)%size != 0 {
		note(o, op.Misaligned)
		spoil(o, op.Erroneous)
	}
}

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

// endAccess is an access's completion at its origin.
func (r *Rank) endAccess(c *call, o *op.Op) {
	remote, isPassive := o.Remote, o.Semantics.VisibleAtCompletion
	if isPassive {
		r.excuseSourceOfAnswered(o)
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
		// Having the data proves that the target has been read. Only a flush promises that an epoch's update is done too.
		done.Fetched, done.OnlyFetched = true, !isPassive && o.Send != nil
		r.hintUnlessNested(c, op.ReadRemote)
		r.intervals.readOwnMemory = r.intervals.readOwnMemory || isPassive && !c.entered.Nested && remote.Rank == r.process.Rank
		if tellsOnlyOfEntry(c) && o.Seq != c.Seq {
			done.At, done.Returns = c.entered, r.position
		}
	}
	r.step(done)
}

// flush is the accesses that a call or a request is to complete: those whose own calls had returned when it was made.
type flush struct {
	domain *domain
	routes []route
	only   [1]route // has the room for those, since most flushes have one
	except []int64
	before op.Position
	stream int64
}

// everyRoute stands for all routes of a domain.
var everyRoute = routeKey{target: schema.Any}

func (r *Rank) beginFlush(c *call, in *domain, which routeKey) *flush {
	f := &flush{domain: in, before: c.entered.Position + 1, stream: c.event.Stream}
	f.routes = f.only[:0]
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

// tidy forgets the routes that have nothing to complete, but for a few that the next epoch is likely to use again.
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

func (r *Rank) endFlush(c *call, f *flush) {
	for _, way := range f.routes {
		done := r.completion(c, way.target, way.id)
		done.Last = way.last
		done.Except = f.except
		done.Before = f.before
		done.Stream = f.stream
		if tellsOnlyOfEntry(c) {
			done.At, done.Returns = c.entered, r.position
		}
		r.step(done)
		coversAll := len(f.except) == 0 && c.entered.Enqueued == 0
		if current := f.domain.byRoute[way.routeKey]; coversAll && current != nil && current.last == way.last {
			current.last = 0
		}
	}
}

// tellsOnlyOfEntry reports whether a call both completes accesses and synchronises, so that other ranks learn of its
// entry and not of its exit.
func tellsOnlyOfEntry(c *call) bool {
	operation := c.Operation
	return operation.Variant == schema.VariantFence || operation.Layer == schema.LayerSHMEM && operation.Kind != schema.KindSync
}

// completeAtEntry ends such a call's flush, before the rank learns anything from the call.
func (r *Rank) completeAtEntry(c *call, exit *schema.Event) {
	if c.flush != nil && tellsOnlyOfEntry(c) && succeeded(exit) {
		r.endFlush(c, c.flush)
		c.flush = nil
	}
}

func succeeded(exit *schema.Event) bool { return exit.Result == 0 && exit.Polls == 0 }
