package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// noteOtherThreads marks calls as unordered if different threads made them at the same time on the same object.
func (r *Rank) noteOtherThreads(c *call) {
	if !posts(c.Operation) {
		return
	}
	// The recorder may write a poll's entry only as it returns, so the poll may have matched before the calls that other
	// threads made since its own thread's last.
	mayHaveBegunEarlier := c.Operation.Form == schema.FormPoll && r.lastPoster != c.event.Thread
	c.unordered, r.lastPoster = c.unordered || mayHaveBegunEarlier || r.mayFollowUnrecordedPoll(c), c.event.Thread
	for _, other := range r.open {
		sameObject := other.event.Object == c.event.Object || other.event.Object == 0 || c.event.Object == 0
		if other.event.Thread == c.event.Thread || !sameObject || !posts(other.Operation) {
			continue
		}
		competes := mayCompete(c.event, other.event)
		c.noteConcurrent(competes)
		other.noteConcurrent(competes)
	}
}

// noteFailedMatchedProbe is called as each call returns.
func (r *Rank) noteFailedMatchedProbe(c *call) {
	if c.polls > 0 && c.Operation.Kind == schema.KindClaim && c.Operation.Layer == schema.LayerMPI {
		r.hasFailedMatchedProbe = true
	}
}

// mayFollowUnrecordedPoll reports whether another thread's MPI_Improbe may have taken a message ahead of a call, and be
// recorded only later. The recorder delays a poll's entry only once such a poll has failed.
func (r *Rank) mayFollowUnrecordedPoll(c *call) bool {
	onlySends := c.Operation.Kind == schema.KindMessage && c.event.Recv.Segments == 0
	mayReceive := c.Operation.Layer == schema.LayerMPI && c.Operation.Kind != schema.KindAccess && !onlySends
	return r.hasFailedMatchedProbe && r.process.Threads > 1 && mayReceive
}

// noteConcurrent marks a call, and the operations that it has begun, as concurrent with another thread's call.
func (c *call) noteConcurrent(competes bool) {
	c.unordered, c.unorderedAcrossTags = c.unordered || competes, true
	for _, q := range c.started {
		if q.op != nil {
			c.markUnordered(q.op)
		}
	}
}

func (c *call) markUnordered(o *op.Op) {
	o.Unordered, o.UnorderedAcrossTags = o.Unordered || c.unordered, c.unorderedAcrossTags
}

// mayCompete reports whether the order of two calls on one object may decide which data goes where. It does not for
// MPI's sends and receives if their envelopes differ, as when each thread has a tag of its own.
func mayCompete(a, b *schema.Event) bool {
	if !hasEnvelope(a) || !hasEnvelope(b) {
		return true
	}
	mayAgree := func(x, y int64) bool { return x == y || x == schema.Any || y == schema.Any }
	sendAlike := a.Send.Segments > 0 && b.Send.Segments > 0 && a.Peer == b.Peer && a.Tag == b.Tag
	receiveAlike := a.Recv.Segments > 0 && b.Recv.Segments > 0 && mayAgree(a.Source, b.Source) && mayAgree(a.SourceTag, b.SourceTag)
	return sendAlike || receiveAlike
}

func hasEnvelope(e *schema.Event) bool {
	return e.Operation.Layer == schema.LayerMPI && e.Operation.Kind == schema.KindMessage && !e.Operation.Takes(schema.RoleMessage)
}

// posts reports whether a call takes a place in the order of messages or of accesses.
func posts(operation *schema.Operation) bool {
	switch operation.Kind {
	case schema.KindMessage, schema.KindClaim, schema.KindProbe, schema.KindStart, schema.KindAccess:
		return true
	}
	return false
}
