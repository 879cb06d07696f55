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
	number    int // how many pairs had been compared before it
	isOverdue bool
}

// Probe gives a probe its place among the receives.
func (r *Receiver) Probe(probe *op.Probe) {
	// A program may poll for long without receiving, and a probe is kept until its send has ended.
	earlier := r.mailbox.repeatedProbe(probe.Posting)
	addsNothing := earlier != nil && earlier.Value.probe.Status.Bytes == probe.Status.Bytes
	if addsNothing || r.process.Job.Process(probe.From) == nil {
		return
	}
	e := r.mailbox.Post(probe.Posting)
	e.isProbe, e.Value.probe = true, probe
	r.arrive(e)
	r.mailbox.End(e, op.Outcome{Happened: true})
	r.judgeArrivals(maxArrivals)
}

// judgeProbe compares a probe's count with the size of the send that it found. Only the first wrong one is reported.
func (r *Receiver) judgeProbe(p pair) {
	send, probe := p.send.Value.op, p.receive.Value.probe
	sizeIsKnown := p.receive.maxShift == 0 && !send.Unordered && !send.Send.Unknown
	if send.Send.Size == probe.Status.Bytes || !sizeIsKnown || p.send.Value.isMiscounted {
		return
	}
	p.send.Value.isMiscounted = true
	r.wrongProbes = append(r.wrongProbes, wrongProbe{probe: probe, send: p.send, number: r.judged})
	if len(r.wrongProbes) > suspectDelay {
		r.reportOldestProbe()
	}
}

// judgeProbesAside judges the probes that found a long-pending send, now that it has ended.
func (r *Receiver) judgeProbesAside(send *Entry[message], outcome op.Outcome) {
	for _, probe := range r.probesAside[send.Posting] {
		if outcome.Happened {
			r.judgeProbe(pair{send, probe})
		}
	}
	delete(r.probesAside, send.Posting)
}

// reviewWrongProbes drops the wrong probes that a pair's receive may really have preceded, and reports those that have
// waited long enough.
func (r *Receiver) reviewWrongProbes(p pair) {
	if receive := p.receive.Value.op; receive == nil || receive.Unordered {
		p.send.Value.isMiscounted = false
		r.wrongProbes = slices.DeleteFunc(r.wrongProbes, func(w wrongProbe) bool {
			isItsOwnClaim := w.send == p.send && w.probe.Call.Operation.Kind == schema.KindClaim
			return w.send.Envelope == p.send.Envelope && !isItsOwnClaim
		})
	}
	// A truncation is left to its probe's finding, so that finding must not be dropped later.
	hasFailed := p.send.Value.isMiscounted && !gotMessage(p.receive)
	for len(r.wrongProbes) > 0 && (hasFailed || r.judged-r.wrongProbes[0].number > suspectDelay) {
		r.reportOldestProbe()
	}
}

// reportOverdueProbes reports the probes that were already wrong at its previous call.
func (r *Receiver) reportOverdueProbes() {
	for len(r.wrongProbes) > 0 && r.wrongProbes[0].isOverdue {
		r.reportOldestProbe()
	}
	for i := range r.wrongProbes {
		r.wrongProbes[i].isOverdue = true
	}
}

func (r *Receiver) reportOldestProbe() {
	w := r.wrongProbes[0]
	r.wrongProbes = r.wrongProbes[1:]
	if !r.inDoubt[keyOf(w.send.Envelope)] {
		r.rules.WrongCountOfProbe(w.send.Value.op, w.probe)
	}
}

// checkEnvelopes reports the statuses that name a source and a tag with which no message was left to be found. It needs
// the sender's whole trace, so it runs once all ranks have ended.
func (r *Receiver) checkEnvelopes() {
	lacking, hasLeftoverSend := map[channelKey]int{}, map[channelKey]bool{}
	var leftovers []*Entry[message]
	for entries, uncertain := range r.mailbox.Unpaired {
		c := entries[0].channel
		switch {
		case !entries[0].IsReceive:
			hasLeftoverSend[c.channelKey] = true
		case uncertain || c.hasDroppedSend || !r.hasWholeTrace(c.from):
			continue
		case !slices.ContainsFunc(entries, gotMessage):
			r.reportUnpairedProbes(entries)
		}
		for _, e := range entries {
			// A receive that was posted anew may be behind one that never ended, and was paired with its send all the same.
			if gotMessage(e) && !e.isOutOfTurn {
				lacking[c.channelKey]++
			}
		}
		leftovers = append(leftovers, entries...)
	}
	if len(lacking) == 0 {
		return
	}
	// If either channel had later messages, its pairs are off by one. The receive or its real send is then in a suspect.
	var entries []*Entry[message]
	for _, s := range r.suspects {
		entries = append(entries, s.send, s.receive)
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
			r.inDoubt[send.channel.channelKey] = true
			r.rules.WrongEnvelope(send.Value.op, e.Value.op)
		}
	}
}

func (r *Receiver) hasWholeTrace(rank int64) bool {
	process := r.process.Job.Process(rank)
	return process != nil && op.IsWhole(process.Process)
}

// reportUnpairedProbes reports the probes among a channel's leftover entries. No receive may have got such a message,
// since that would show that only the trace lacks its send.
func (r *Receiver) reportUnpairedProbes(entries []*Entry[message]) {
	for _, e := range entries {
		if e.isProbe {
			r.rules.ProbeWithoutSend(e.Value.probe)
		}
	}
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
