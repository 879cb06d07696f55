package match

import (
	"fmt"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A receive's neighbours are those of its rank that completed about the same time, on any channel. One with wrong data may
// have got a neighbour's message.

// nearNeighbours is how many neighbours on each side are kept even if their own data is right.
const nearNeighbours = 4

// recentReceives has a rank's receives that may yet be needed as neighbours, in order of completion.
type recentReceives struct {
	list   []neighbour
	thinAt int // the length at which the list is next thinned out
	// withSend counts the first receives that are known to have a send, once the rank has ended.
	withSend int
}

type neighbour struct {
	number int // as in message
	// Once a receive has been released, sent takes its place. That frees its operations, which adds up in a large job.
	receive *Entry[message]
	sent    sentPayload
}

func (n neighbour) awaitsSend() bool   { return n.receive != nil && !n.receive.Value.isJudged }
func (n neighbour) lacksVerdict() bool { return n.receive != nil && !n.receive.Value.isConcluded }
func (n neighbour) differs() bool      { return n.receive != nil && n.receive.Value.differs }

// payload returns that of the send with which the receive was first compared.
func (n neighbour) payload() sentPayload {
	if n.receive != nil && n.receive.Value.send != nil {
		return sentPayloadOf(n.receive.Value.send.Value.op)
	}
	return n.sent
}

func (r *recentReceives) add(receive *Entry[message]) {
	if len(r.list) >= r.thinAt {
		r.thin()
	}
	r.list = append(r.list, neighbour{number: receive.Value.number, receive: receive})
}

// thin keeps the last few receives, and the neighbours of those that lack their verdict.
func (r *recentReceives) thin() {
	kept, nearUntil, farUntil := r.list[:0], -1, -1
	for i := -nearNeighbours; i < len(r.list); i++ {
		if ahead := i + nearNeighbours; ahead >= len(r.list) {
			nearUntil = ahead
		} else if r.list[ahead].lacksVerdict() {
			nearUntil, farUntil = ahead+nearNeighbours, r.list[ahead].number+suspectDelay
		}
		if i >= 0 && (i <= nearUntil || r.list[i].differs() && r.list[i].number <= farUntil) {
			kept = append(kept, r.list[i])
		}
	}
	clear(r.list[len(kept):])
	r.list, r.thinAt = kept, 2*len(kept)+nearNeighbours
}

// firstFrom returns the index of the first receive that has the number or a later one.
func (r *recentReceives) firstFrom(number int) int {
	return sort.Search(len(r.list), func(i int) bool { return r.list[i].number >= number })
}

// release keeps only the payload of a pair that is about to get its verdict.
func (r *recentReceives) release(p pair) {
	n := &r.list[r.firstFrom(p.receive.Value.number)]
	n.receive, n.sent = nil, sentPayloadOf(p.send.Value.op)
}

// around returns the near neighbours of a receive that lacks its verdict. Later goes on with at least those of the next
// suspectDelay receives whose data may differ.
func (r *recentReceives) around(receive *Entry[message]) (earlier, later []neighbour) {
	at, end := r.firstFrom(receive.Value.number), r.firstFrom(receive.Value.number+suspectDelay+1)
	return r.list[max(at-nearNeighbours, 0):at], r.list[at+1 : end]
}

// someLacksSend reports whether a receive of a rank that has ended has not been given a send.
func (r *recentReceives) someLacksSend() bool {
	for ; r.withSend < len(r.list); r.withSend++ {
		if n := r.list[r.withSend]; n.awaitsSend() && n.receive.partner == nil {
			return true
		}
	}
	return false
}

// sentPayload is enough of a send to recognise its data if that turns up in another receive. It has no Process if the
// data is not known.
type sentPayload struct {
	op.Call
	digest uint64
	length int64
}

func sentPayloadOf(send *op.Op) sentPayload {
	if payload := send.Send.Payload(); payload != nil {
		return sentPayload{send.Call, payload.Digest, payload.Length}
	}
	return sentPayload{}
}

// appendAs appends the payload to those that a receive might have got instead of its own. Kind describes it.
func (m sentPayload) appendAs(others []explain.Other, kind string) []explain.Other {
	if m.Process == nil {
		return others
	}
	return append(others, explain.Other{Digest: m.digest, Length: m.length, Kind: kind + "'s data",
		Describe: func() string { return fmt.Sprintf("the data of %s, from rank %d's %s", kind, m.Process.Rank, m.Call) }})
}
