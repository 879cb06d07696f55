package match

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// UCP does not say where a reply endpoint leads, and equal requests of several clients do not show it either. In this
// file a reply is a message on such an endpoint:
//
//  1. It waits in a pool that belongs to no worker.
//  2. A receive at any worker claims it by its data, unless a message to that worker has the same.
//  3. If no other message could have been meant, the endpoint leads to that worker, and later messages go straight there.
//  4. In the end, a receive whose data matches nothing may be paired with a reply that is left over.

// anyWorker is the worker in the topic of a pool of replies.
const anyWorker = 0

func (t topic) ofReplies() topic { return topic{anyWorker, t.active, t.tag} }

// SendReply adds a tagged or active message to a recorded worker that is not known. This Network must be given the
// receives of all workers.
func (n *Network) SendReply(step *op.SendByContent, began order.Stamp) {
	n.sendToPool(n.admit(step.Op), step.Endpoint, n.replyPeers[sender{step.Endpoint.Worker, step.Endpoint.Handle}], began)
}

// HasReplies reports whether a receive may have got a reply.
func (n *Network) HasReplies(step *op.ReceiveByContent) bool {
	return n.repliesFor(topicOf(step)) != nil
}

// repliesFor returns the pool of the replies that may belong to a topic, or nil if there are none.
func (n *Network) repliesFor(t topic) *pool {
	replies := n.pools[t.ofReplies()]
	if replies == nil || replies.unpairedSends == 0 {
		return nil
	}
	return replies
}

// offerReply is called before a receive with the content c is paired in the pool p. It moves the oldest reply with that
// content into p, unless p has such a message. It reports whether the receive may then be paired with the wrong one of
// several equal messages, which proves nothing about order.
func (n *Network) offerReply(p *pool, c content, r *pooledReceive) (isGuess bool) {
	replies := n.repliesFor(p.topic)
	if replies == nil {
		return false
	}
	p.hasUnknownData = p.hasUnknownData || replies.hasUnknownData
	equal, own := replies.pending(c), p.pending(c)
	if len(equal) == 0 {
		return false
	}
	reply := equal[0]
	if len(own) > 0 {
		reply.hasTwin, own[0].hasTwin, p.mayBeReordered = true, true, true
		return true
	}
	isGuess = reply.hasTwin || p.hasUnknownData || !wasSentInTime(reply, r)
	mayLackSends := n.gap != nil || n.HasUnrecordedPeers || n.ClocksDiffer
	if isGuess || mayLackSends {
		reply.hasTwin, p.mayBeReordered = true, true
	} else {
		n.replyPeers[sender{reply.sender, reply.endpoint}] = p.worker
	}
	p.sendsByContent[c] = []*pooledSend{n.claim(p, reply)}
	return isGuess
}

// claim moves a reply into a worker's pool, where the caller pairs it at once.
func (n *Network) claim(p *pool, reply *pooledSend) *pooledSend {
	replies, claimed := reply.pool, *reply
	claimed.pool, claimed.pooled = p, &claimed
	p.unpairedSends++
	n.noteClient(p.worker)
	reply.markPaired()
	// If the receive really got a message whose data is not known, the reply is missed elsewhere.
	replies.hasUnknownData = replies.hasUnknownData || p.hasUnknownData
	replies.pending(reply.content)
	n.compact(replies)
	return &claimed
}

// noteClient notes that a reply was given to a worker. If the clocks differ, the worker may really have got an equal
// message that is added later. That one is then left over, and the reply is missed elsewhere.
func (n *Network) noteClient(worker int64) {
	h := n.history(worker)
	if n.ClocksDiffer && !h.isClient {
		h.isClient, n.clients = true, append(n.clients, worker)
	}
}

// pairWithLateReply pairs a waiting receive with a reply that has its content, or with such a message that a client has
// left over. It reports whether there was one.
func (n *Network) pairWithLateReply(p *pool, c content, r *pooledReceive) bool {
	pairFrom := func(worker int64) bool {
		other := n.pools[topic{worker, p.active, p.tag}]
		if other == nil || other == p || len(other.pending(c)) == 0 {
			return false
		}
		p.mayBeReordered = true
		n.pair(n.claim(p, other.pending(c)[0]), r)
		return true
	}
	return pairFrom(anyWorker) || slices.ContainsFunc(n.clients, pairFrom)
}

// hasDoubtfulReplies is pool.hasDoubtfulSends for the replies that may belong to a pool.
func (n *Network) hasDoubtfulReplies(p *pool) bool {
	replies := n.pools[p.ofReplies()]
	return replies != nil && replies.hasDoubtfulSends()
}

// leftOverOrReply is leftOverFor, but claims a reply instead if the pool has no send with the received length.
func (n *Network) leftOverOrReply(p *pool, r *pooledReceive, isAmbiguous bool) *pooledSend {
	own, replies := n.leftOverFor(p, r), n.repliesFor(p.topic)
	hasLength := func(o *pooledSend) bool { return o != nil && o.Send.Size == r.Status.Bytes }
	if replies == nil || hasLength(own) {
		return own
	}
	reply := n.leftOverFor(replies, r)
	if reply == nil || own != nil && !hasLength(reply) {
		return own
	}
	// The reply may be one that another receive is still to get. That receive must not be blamed for lacking it.
	p.hasUnknownData = p.hasUnknownData || isAmbiguous || r.unsure || r.Status.Outcome == schema.OutcomeTruncated
	return n.claim(p, reply)
}
