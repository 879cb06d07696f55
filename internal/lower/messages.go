package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// These values derive further scopes from a communicator's. Each such scope has its own order of matching, or its own
// count of calls.
const (
	scopeOfPartitions = iota
	scopeOfPersistent
	scopeOfStreams
	scopeOfWindow
)

// SendEnvelope returns the envelope of a send, and whether its destination and its tag are valid.
func SendEnvelope(comm *op.Comm, from, destination, tag int64) (op.Envelope, bool) {
	to, valid := comm.Peer(destination)
	return op.Envelope{Scope: comm.Scope, From: from, To: to, Tag: tag}, valid && tag >= 0
}

// ReceiveEnvelope returns the envelope of a receive, and whether its source is valid.
func ReceiveEnvelope(comm *op.Comm, to, source, tag int64) (op.Envelope, bool) {
	from, valid := comm.Peer(source)
	if source == schema.Any {
		from, valid = schema.Any, true
	}
	return op.Envelope{Scope: comm.Scope, From: from, To: to, Tag: tag}, valid
}

func (r *Rank) describeMessage(q *request, e *schema.Event) {
	o := q.op
	o.Kind, o.Counted = op.Message, o.Send != nil || o.Recv != nil
	if o.Semantics.MatchesByContent {
		return
	}
	if e.Operation.Takes(schema.RoleMessage) {
		r.takeClaim(q, e.Handle)
	}
	if q.comm == nil {
		return
	}
	o.Comm, o.Scope = &q.comm.Comm, q.comm.Scope
	if e.Operation.Kind == schema.KindPartitioned {
		o.Scope = r.partitionScope(o)
	}
}

// partitionKey groups partitioned requests. Those with the same envelope match in the order of their creation.
type partitionKey struct {
	scope     op.Scope
	peer, tag int64
	sends     bool
}

// partitionScope returns a scope that only the k-th partitioned send and the k-th such receive with this envelope
// share.
func (r *Rank) partitionScope(o *op.Op) op.Scope {
	key := partitionKey{o.Scope, o.Source, o.SourceTag, false}
	if o.Send != nil {
		key = partitionKey{o.Scope, o.Peer, o.Tag, true}
	}
	if r.network.partitions == nil {
		r.network.partitions = map[partitionKey]int64{}
	}
	r.network.partitions[key]++
	return o.Scope.Child(scopeOfPartitions, r.network.partitions[key])
}

// postings returns the postings of an operation's send and receive. A posting has Serial 0 if the operation lacks that
// half, or if its envelope is not valid.
func (r *Rank) postings(o *op.Op) (send, receive op.Posting) {
	if o.Comm == nil {
		return send, receive
	}
	if envelope, valid := SendEnvelope(o.Comm, r.process.Rank, o.Peer, o.Tag); valid && o.Send != nil {
		envelope.Scope = o.Scope
		send = op.Posting{Envelope: envelope, Serial: o.Serial}
	}
	if envelope, valid := ReceiveEnvelope(o.Comm, r.process.Rank, o.Source, o.SourceTag); valid && o.Recv != nil {
		envelope.Scope = o.Scope
		receive = op.Posting{Envelope: envelope, Serial: o.Serial, IsReceive: true}
	}
	return send, receive
}

// startMatched posts a message that is matched by its envelope.
func (r *Rank) startMatched(c *call, q *request) {
	if q.op.Operation.Takes(schema.RoleMessage) {
		return // the matched probe has posted it
	}
	q.send, q.receive = r.postings(q.op)
	if q.send.Serial != 0 {
		r.post(c, q.send, q.op.Unordered)
	}
	if q.receive.Serial != 0 {
		r.post(c, q.receive, q.op.Unordered)
	}
}

func (r *Rank) post(c *call, posting op.Posting, unordered bool) {
	r.sink.Post(posting)
	if r.job.IsOrdered() {
		r.step(&op.Post{At: c.entered, Posting: posting, Unordered: unordered})
	}
}

// startAll starts persistent requests. MPI_Startall may start them in any order, so requests with the same envelope are
// marked as unordered.
func (r *Rank) startAll(c *call) {
	var starting []*request
	byEnvelopes := map[[2]op.Envelope]*op.Op{}
	for _, id := range c.event.List(schema.RoleRequests) {
		q := r.requests.find(id)
		if q == nil || q.persistent == nil || q.op != nil {
			continue
		}
		q.persistent.Number++
		q.op, starting = q.persistent.Clone(), append(starting, q)
		q.op.Time = c.Time
		if q.op.Kind == op.Message && q.comm != nil {
			send, receive := r.postings(q.op)
			envelopes := [2]op.Envelope{send.Envelope, receive.Envelope}
			if twin := byEnvelopes[envelopes]; twin != nil {
				twin.Unordered, q.op.Unordered = true, true
			}
			byEnvelopes[envelopes] = q.op
		}
	}
	for _, q := range starting {
		r.start(c, q)
	}
}

// probe lowers a probe that found a message. A matched probe takes a place in the order of receives.
func (r *Rank) probe(c *call, found *schema.Completion) {
	comm := r.comms.get(c.event.Object)
	if comm == nil || c.api.semantics(false).MatchesByContent {
		r.noteOwnPossibleSync(c, op.MayHaveWaited)
		return
	}
	envelope, valid := ReceiveEnvelope(&comm.Comm, r.process.Rank, found.Source, found.Tag)
	namesMessage := valid && !envelope.HasWildcard()
	asked := op.Envelope{From: c.event.Source, Tag: c.event.SourceTag}
	statusFits := namesMessage && asked.Accepts(found.Source, found.Tag)
	switch {
	case found.Bytes < 0: // the recorder could not read the status
	case !statusFits:
		r.sink.Finish(&op.Op{Call: c.Call, Semantics: mpiSemantics, Status: *found, Notes: []op.Note{{Kind: op.StatusDoesNotFit}}})
	case !c.unordered:
		r.sink.Probe(&op.Probe{Posting: op.Posting{Envelope: envelope, Serial: r.nextSerial(), IsReceive: true}, Call: c.Call, Status: *found})
	}
	if !namesMessage {
		r.notePossibleSync(op.MayHaveWaited)
		return
	}
	posting, claims := op.Posting{Envelope: envelope, Serial: r.nextSerial(), IsReceive: true}, c.Operation.Kind != schema.KindProbe
	if claims {
		r.post(c, posting, c.unordered)
		r.network.claim(c.Seq, claim{c.Call, comm, posting, *found, c.unordered})
	}
	if r.job.IsOrdered() {
		r.step(&op.Await{At: r.now(false), Posting: posting, Outcome: op.Outcome{Happened: true, From: envelope.From, Tag: envelope.Tag},
			Unordered: c.unordered || r.requests.cancelling > 0, Probes: !claims})
	}
}

// noteOwnPossibleSync is notePossibleSync for the program's own calls. It does nothing for a nested call.
func (r *Rank) noteOwnPossibleSync(c *call, kind op.PossibleSyncKind) {
	if !c.entered.Nested {
		r.notePossibleSync(kind)
	}
}

// claim is a message that a matched probe has found, and that is still to be received.
type claim struct {
	probe     op.Call
	comm      *comm
	posting   op.Posting
	found     schema.Completion
	unordered bool
}

func (n *network) claim(seq int64, found claim) {
	if n.claims == nil {
		n.claims = map[int64]claim{}
	}
	n.claims[seq] = found
}

// takeClaim gives a receive such as MPI_Mrecv the communicator and the posting of the matched probe with the given Seq.
func (r *Rank) takeClaim(q *request, seq int64) {
	claimed, found := r.network.claims[seq]
	if !found {
		q.comm = nil
		return
	}
	delete(r.network.claims, seq)
	q.comm, q.receive, q.claim = claimed.comm, claimed.posting, &claimed
	q.op.Serial = claimed.posting.Serial
	q.op.Source = claimed.found.Source
	q.op.SourceTag = claimed.found.Tag
	q.op.Unordered = claimed.unordered
}

// checkClaimedCount compares the count of a matched probe with that of its receive, if the order of matching does not
// show which send the probe found.
func (q *request) checkClaimedCount() {
	if q.claim == nil || !q.claim.unordered {
		return
	}
	o, found := q.op, &q.claim.found
	hasBothCounts := o.Succeeded() && o.Status.Bytes >= 0 && found.Bytes >= 0
	if hasBothCounts && o.Status.Bytes != found.Bytes {
		o.Notes = append(o.Notes, answerNote(q.claim.probe.Line("the count in its probe's status, in bytes"), o.Summary(), found.Bytes, o.Status.Bytes))
	}
}

func (r *Rank) cancel(c *call) {
	if q := r.requests.find(c.event.Arg(schema.RoleRequests)); q != nil && q.op != nil && !q.cancelling {
		q.cancelling = true
		if q.receive.Serial != 0 {
			r.requests.cancelling++
			r.sink.Cancel(q.receive)
		}
	}
}

// outcome says how the messages of a run ended, and whether a receive's status is one that it could have had.
func (done *run) outcome() (outcome op.Outcome, statusFits bool) {
	o, status := done.op, &done.op.Status
	// A nonblocking call that fails at once has moved nothing. After any other failure, the message may or may not have
	// been transferred.
	failedLater := status.Outcome == schema.OutcomeFailed && (o.Ended.Seq != o.Seq || o.Operation.Form == schema.FormBlocking)
	// Only a status tells whether MPI_Cancel succeeded.
	mayBeCancelled := done.cancelling && (!o.Done || status.Outcome == schema.OutcomeAbandoned)
	outcome = op.Outcome{From: done.receive.From, Tag: done.receive.Tag, Unsure: failedLater || mayBeCancelled}
	outcome.Happened = status.Outcome != schema.OutcomeCancelled && status.Outcome != schema.OutcomeFailed && !outcome.Unsure
	hasStatus := o.Done && (status.Outcome == schema.OutcomeDone || status.Outcome == schema.OutcomeTruncated)
	if done.receive.Serial == 0 || !hasStatus {
		return outcome, true
	}
	from, valid := o.Comm.Peer(status.Source)
	if valid && status.Tag >= 0 && done.receive.Accepts(from, status.Tag) {
		outcome.From, outcome.Tag = from, status.Tag
		return outcome, true
	}
	return outcome, status.Outcome != schema.OutcomeDone || status.Bytes < 0
}

// awaitMessage emits the steps that tell the sequencer how a send or a receive ended.
func (r *Rank) awaitMessage(c *call, q *request) {
	if q.cancelling && q.receive.Serial != 0 {
		r.requests.cancelling--
	}
	if !r.job.IsOrdered() {
		return
	}
	o := q.op
	outcome, _ := q.outcome()
	if q.send.Serial != 0 && !outcome.Happened {
		r.step(&op.Await{At: r.now(false), Posting: q.send, Outcome: outcome})
	}
	isUnknownReceive := q.receive.Serial == 0 && o.Recv != nil
	switch {
	case q.receive.Serial != 0 && !o.Operation.Takes(schema.RoleMessage):
		wasSeenToEnd := o.Status.Outcome != schema.OutcomeAbandoned
		r.step(&op.Await{At: r.now(false), Posting: q.receive, Outcome: outcome, Unordered: o.Unordered || r.requests.cancelling > 0 || !wasSeenToEnd})
	case o.Succeeded() && (o.Operation.Variant == schema.VariantSynchronous || isUnknownReceive):
		r.noteOwnPossibleSync(c, op.MayHaveWaited)
	}
}

// finishMessage passes on a send or a receive. A call that makes both is split into two operations.
func (r *Rank) finishMessage(done run) {
	outcome, statusFits := done.outcome()
	send, receive := done.op, done.op
	if !statusFits {
		note(receive, op.StatusDoesNotFit)
	}
	switch {
	case receive.Done && receive.Status.Outcome == schema.OutcomeCancelled:
		receive.Counted = false
	case !outcome.Happened && !receive.Done:
		receive.Note(op.Unfinished)
	case !outcome.Happened:
		receive.Note(op.Failed)
	}
	hasSend, hasReceive := receive.Send != nil, receive.Recv != nil
	if hasSend && hasReceive {
		receive.Half = true
		send = receive.WithoutBuffers()
		send.Send = receive.Send
		send.Send.Op, receive.Send = send, nil
	}
	if hasSend {
		r.endPosting(done.send, outcome, send)
	}
	if hasReceive {
		r.endPosting(done.receive, outcome, receive)
	}
}

func (r *Rank) endPosting(posting op.Posting, outcome op.Outcome, o *op.Op) {
	if posting.Serial != 0 {
		r.sink.End(posting, outcome, o)
		return
	}
	makeOpaque(o, op.UnknownGroup)
	r.sink.Finish(o)
}
