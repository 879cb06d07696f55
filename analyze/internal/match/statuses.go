package match

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A status has the source, the tag and the length of its message (MPI 4.1, section 3.2.5). That of a probe describes the
// message that a receive would have got in its place (section 3.8.1).

// wrongProbe is a probe whose count is not its send's. It is held back, because a matched probe of another thread is
// recorded only as it returns, and may turn out to have taken that message first.
type wrongProbe struct {
	probe     *op.Probe
	send      *Entry[message]
	number    int // as in message
	isOverdue bool
}

// Probe gives a probe its place among the receives.
func (r *Receiver) Probe(probe *op.Probe) {
	if r.process.Job.Process(probe.From) == nil {
		return
	}
	// A program may poll for long without receiving, and a probe is kept until its send has ended.
	earlier := r.mailbox.repeatedProbe(probe.Posting)
	if earlier != nil && earlier.Value.probe.Status.Bytes == probe.Status.Bytes {
		return
	}
	e := r.mailbox.Post(probe.Posting)
	e.isProbe, e.Value.probe, e.Value.number = true, probe, r.completed
	r.mailbox.End(e, op.Outcome{Happened: true})
}

// judgeProbe compares a probe's count with the size of the send that it found. Only the first wrong one is reported.
func (r *Receiver) judgeProbe(p pair) {
	send, probe := p.send.Value.op, p.receive.Value.probe
	if p.send.isLate {
		hasItsCount := func(e *Entry[message]) bool { return e.Value.probe.Status.Bytes == probe.Status.Bytes }
		if p.receive.maxShift < anyShift && !slices.ContainsFunc(r.probesAside[p.send], hasItsCount) {
			r.probesAside[p.send] = append(r.probesAside[p.send], p.receive)
		}
		return
	}
	sizeIsKnown := p.receive.maxShift < anyShift && !send.Unordered && !send.Send.Unknown
	if send.Send.Size == probe.Status.Bytes || !sizeIsKnown || p.send.Value.isMiscounted {
		return
	}
	if p.receive.maxShift > 0 {
		p.send.Value.mayBeMiscounted = true
		return
	}
	p.send.Value.isMiscounted = true
	q := r.undecidedOf(p.send.channel)
	q.wrongProbes = append(q.wrongProbes, wrongProbe{probe: probe, send: p.send, number: p.receive.Value.number})
}

// judgeProbesAside judges the probes that found a late send, now that it has ended.
func (r *Receiver) judgeProbesAside(send *Entry[message]) {
	if len(r.probesAside) == 0 {
		return
	}
	for _, probe := range r.probesAside[send] {
		if !send.dropped {
			r.judgeProbe(pair{send, probe})
		}
	}
	delete(r.probesAside, send)
}

// reviewWrongProbes drops the wrong probes that a pair's receive may really have preceded.
func (r *Receiver) reviewWrongProbes(p pair) {
	q := p.send.channel.undecided
	if q == nil || len(q.wrongProbes) == 0 {
		return
	}
	if receive := p.receive.Value.op; receive == nil || receive.Unordered {
		p.send.Value.isMiscounted = false
		q.wrongProbes = slices.DeleteFunc(q.wrongProbes, func(w wrongProbe) bool {
			isItsOwnClaim := w.send == p.send && w.probe.Call.Operation.Kind == schema.KindClaim
			return !isItsOwnClaim
		})
	}
	// A truncation is left to its probe's finding, so that finding must not be dropped later.
	hasFailed := p.send.Value.isMiscounted && !gotMessage(p.receive)
	for len(q.wrongProbes) > 0 && (hasFailed || len(q.wrongProbes) > suspectDelay) {
		r.reportOldestProbe(q)
	}
}

func (r *Receiver) reportOldestProbe(q *undecided) {
	r.rules.WrongCountOfProbe(q.wrongProbes[0].send.Value.op, q.wrongProbes[0].probe)
	q.wrongProbes = q.wrongProbes[1:]
}

// checkEnvelopes reports the statuses that name a source and a tag with which no message was left to be found. It needs
// the sender's whole trace, so it runs once all ranks have ended. The channels are those with undecided mismatches.
func (r *Receiver) checkEnvelopes(channels []*channel[message]) {
	lacking, hasLeftoverSend, lacksSend := map[channelKey]int{}, map[channelKey]bool{}, map[channelKey]bool{}
	isAccountedFor := func(c *channel[message]) bool { return c.doubts == 0 && !c.hasDroppedSend && r.hasWholeTrace(c.from) }
	leftovers := slices.DeleteFunc(slices.Clone(r.leftovers), func(e *Entry[message]) bool { return e.IsReceive && !isAccountedFor(e.channel) })
	for _, e := range leftovers {
		key := e.channel.channelKey
		hasLeftoverSend[key], lacksSend[key] = hasLeftoverSend[key] || !e.IsReceive, lacksSend[key] || gotMessage(e)
		// A receive that is out of turn may be behind one that never ended, and was paired with its send all the same.
		if gotMessage(e) && e.isInTurn() {
			lacking[key]++
		}
	}
	for _, e := range leftovers {
		// If a receive got such a message, only the trace lacks its send.
		if e.isProbe && !lacksSend[e.channel.channelKey] {
			r.rules.ProbeWithoutSend(e.Value.probe)
		}
	}
	if len(lacking) == 0 {
		return
	}
	// If either channel had later messages, its pairs are off by one. The receive or its real send is then in a suspect.
	var entries []*Entry[message]
	for _, c := range channels {
		for _, s := range c.undecided.suspects {
			entries = append(entries, s.send, s.receive)
		}
	}
	entries = append(entries, leftovers...)
	candidates := sendsByData{}
	for _, e := range entries {
		if !e.IsReceive && hasLeftoverSend[e.channel.channelKey] {
			candidates.add(e)
		}
	}
	for _, e := range entries {
		if !gotMessage(e) || lacking[e.channel.channelKey] == 0 {
			continue
		}
		if send := candidates.takeFor(e); send != nil {
			lacking[e.channel.channelKey]--
			r.undecidedOf(send.channel).isOffByOne = true
			r.rules.WrongEnvelope(send.Value.op, e.Value.op)
		}
	}
}

func (r *Receiver) hasWholeTrace(rank int64) bool {
	process := r.process.Job.Process(rank)
	return process != nil && op.IsWhole(process.Process)
}

// sendsByData has the sends that may have gone to a receive whose status names another envelope.
type sendsByData map[dataKey][]*Entry[message]

type dataKey struct {
	scope  op.Scope
	digest uint64 // 0 for an empty message
}

func dataKeyOf(scope op.Scope, b *op.Buffer) dataKey {
	if payload := b.Payload(); payload != nil && payload.Length > 0 {
		return dataKey{scope, payload.Digest}
	}
	return dataKey{scope: scope}
}

func (s sendsByData) add(send *Entry[message]) {
	key := dataKeyOf(send.Scope, send.Value.op.Send)
	s[key] = append(s[key], send)
}

// takeFor removes and returns a send that the receive accepts and whose data it got, or nil.
func (s sendsByData) takeFor(receive *Entry[message]) *Entry[message] {
	o := receive.Value.op
	key := dataKeyOf(receive.Scope, o.Recv)
	// A matched receive is posted with the envelope in its probe's status, which is the one in question.
	repeatsProbe := o.Operation.Takes(schema.RoleMessage) && o.Status.Source == o.Source && o.Status.Tag == o.SourceTag
	sends := s[key]
	for i, send := range sends[:min(len(sends), suspectDelay)] {
		t := pair{send, receive}.transfer()
		if (repeatsProbe || receive.Accepts(send.From, send.Tag)) && t.IsRight() {
			sends[i], s[key] = sends[0], sends[1:]
			return send
		}
	}
	return nil
}
