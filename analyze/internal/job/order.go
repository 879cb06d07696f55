package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/collectives"
	"github.com/verbatim-hpc/verbatim/analyze/internal/messages"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// wait is something that another rank must have done before a call could return. One field is set.
type wait struct {
	receive *messages.Receive
	receipt *receipt
	part    *collectives.Part
	unsure  bool // the call may have waited for anything
}

// flow is whose entry a member of a collective is sure to come after.
type flow int

const (
	fromNobody flow = iota
	fromRoot
	fromAll
	fromSome // which, is not worked out
)

// flowTo orders a collective only where data must flow, since that is all the standard promises.
func flowTo(part *collectives.Part) flow {
	operation := part.Operation
	switch {
	case operation.Kind != schema.KindCollective || operation.Variant == schema.VariantBarrier:
		return fromAll
	case part.Recv == nil || part.Recv.Size() == 0 && !part.Recv.Unknown:
		return fromNobody
	case part.Recv.Listed != nil || part.Recv.Unknown || operation.Variant == schema.VariantCollect:
		return fromSome
	}
	switch operation.Variant {
	case schema.VariantBroadcast, schema.VariantScatter:
		return fromRoot
	case schema.VariantScan, schema.VariantExscan, schema.VariantNeighborAllgather, schema.VariantNeighborAlltoall:
		return fromSome
	}
	return fromAll
}

// stopsWholeJob reports whether no rank can leave the call before every rank has entered it.
func (r *rank) stopsWholeJob(c *call) bool {
	operation, comm := c.Operation, r.comms.Get(c.event.Object)
	switch {
	case r.job.threaded:
		return false
	case operation.Kind == schema.KindSync && operation.Variant == schema.VariantFence && c.window != nil:
		comm = c.window.comm
	case operation.Layer == schema.LayerSHMEM && (operation.Kind == schema.KindCreateWindow || operation.Kind == schema.KindFreeWindow):
	case operation.Kind != schema.KindCollective || operation.Form != schema.FormBlocking:
		return false
	case operation.Variant == schema.VariantAllreduce:
		if layout := r.types.Get(c.event.Recv.Type); layout == nil || layout.Size == 0 || c.event.Recv.Count <= 0 {
			return false
		}
	case operation.Variant != schema.VariantBarrier:
		return false
	}
	return comm != nil && int64(len(comm.Sides[0])) == r.job.size
}

// prepareExit takes what the call's completions say of matching, and lists what it waited for.
func (r *rank) prepareExit(c *call, event *schema.Event) {
	for i := range event.Completions {
		completion := &event.Completions[i]
		q := r.requests.find(completion.Request)
		switch {
		case completion.Outcome == schema.OutcomeMatched && c.Operation.Layer == schema.LayerUCP:
			c.waits = append(c.waits, wait{unsure: true})
		case completion.Outcome == schema.OutcomeMatched:
			receive := r.probe(c, *completion)
			c.waits = append(c.waits, wait{receive: receive, unsure: receive == nil})
		case q == nil || q.op == nil || completion.Outcome != schema.OutcomeDone && completion.Outcome != schema.OutcomeTruncated:
		case q.receipt != nil:
			q.op.Done, q.op.Ended, q.op.Status = true, c.Call, *completion
			c.waits = append(c.waits, wait{receipt: q.receipt})
		case q.access != nil:
		case q.receive != nil:
			if r.match(q, completion); r.job.ordered {
				c.waits = append(c.waits, wait{receive: q.receive})
			}
		case !r.job.ordered:
		case q.part != nil:
			c.waits = append(c.waits, wait{part: q.part})
		case q.op.Operation.Variant == schema.VariantSynchronous || q.comm == nil && q.window == nil && q.op.Operation.Kind != schema.KindLocal && q.op.Recv != nil:
			c.waits = append(c.waits, wait{unsure: true})
		}
	}
	switch kind := c.Operation.Kind; {
	case c.part != nil && event.Result == 0:
		c.waits = append(c.waits, wait{part: c.part})
	case kind == schema.KindWatch && event.Polls == 0:
		if c.watch = r.newWatch(c, event); c.watch == nil {
			c.waits = append(c.waits, wait{unsure: true})
		}
	case kind == schema.KindUnmodelled || kind == schema.KindCreateComm || kind == schema.KindFreeComm || kind == schema.KindSetInfo ||
		kind == schema.KindCollective && r.comms.Get(c.event.Object) == nil:
		c.waits = append(c.waits, wait{unsure: true})
	}
	c.polls = event.Polls
}

// mayReturn reports whether everything that the call waited for has been read.
func (r *rank) mayReturn(c *call) bool {
	ordered := r.job.ordered && c.level == r.levels[0]
	takesLock := c.Operation.Kind == schema.KindLock && c.Operation.Variant == schema.VariantLock && c.polls == 0
	if ordered && (c.watch != nil || takesLock || r.job.exposed.ByClock) && !r.caughtUp(c.Time) {
		return false
	}
	if ordered && c.watch != nil && (r.job.streams || !r.job.oneClock) && !c.fed && !r.hasCues(c.watch) {
		r.starved, r.couldGoOn = true, r.isExplained(c.watch)
		return false
	}
	for ; c.satisfied < len(c.waits); c.satisfied++ {
		w := c.waits[c.satisfied]
		if w.receipt != nil && (ordered || w.receipt.reply != nil) {
			if !r.mayPair(c, w.receipt) {
				return false
			}
			r.take(c.level, w.receipt)
		}
		if !ordered {
			continue
		}
		if w.receive != nil {
			if _, _, posted := w.receive.Sender(); !posted {
				return false
			}
		}
		if w.part != nil && !r.mayLeave(c, w.part) {
			w.part.Meeting.Await(r.Rank)
			return false
		}
	}
	return !ordered || c.window == nil || c.polls > 0 || r.event.Result != 0 || c.window.partnersReady(c)
}

// learn advances the rank's clock past what the call waited for.
func (r *rank) learn(c *call) {
	var heard []order.Stamp
	clock, unsure := r.Now.Clock, false
	for _, w := range c.waits {
		switch {
		case w.receive != nil:
			stamp, exact, _ := w.receive.Sender()
			if unsure = unsure || !exact; stamp != nil {
				heard = append(heard, *stamp)
			}
		case w.receipt != nil:
			heard, unsure = append(heard, w.receipt.senders...), unsure || !w.receipt.exact
		case w.part == nil || flowTo(w.part) == fromSome:
			unsure = true
		case flowTo(w.part) == fromRoot:
			heard = append(heard, w.part.Root().Began)
		case flowTo(w.part) == fromAll && c.entered.Position.StartsEra():
			clock = w.part.Meeting.Era(c.entered.Position)
		case flowTo(w.part) == fromAll:
			clock = clock.Join(w.part.PeersClock())
		}
	}
	if c.window != nil && c.polls == 0 && r.event.Result == 0 {
		heard = append(heard, c.window.partners(c)...)
	}
	if c.Operation.Kind == schema.KindLock && c.Operation.Variant == schema.VariantLock && c.polls == 0 {
		heard = r.takeLock(c)
	}
	var land func()
	if c.watch != nil {
		r.judgeWatch(c.watch)
		heard, land = r.seeWords(c.watch)
	}
	if len(heard) > 0 {
		// A rank with a lead may have sent this from beyond a barrier that is still to come.
		if clock = clock.Join(order.Merge(heard...)); r.job.lead > 0 && clock.Floor() > r.Now.Position {
			r.job.loseOrder()
		}
	}
	if r.advance(clock); land != nil {
		land()
	}
	// With pointers into each other's memory, ranks can have told each other anything by now.
	if unsure || r.job.pointers {
		r.job.exposed.Hints.Unsure(r.Now)
	}
}

func (r *rank) advance(clock *order.Clock) {
	if clock != r.Now.Clock {
		r.Now.Clock = clock
		for owner := range r.owners {
			owner.Learn(r.Now)
		}
	}
}
