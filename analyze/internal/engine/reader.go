package engine

import (
	"cmp"
	"container/heap"
	"errors"
	"io"
	"math"

	"github.com/verbatim-hpc/verbatim/analyze/internal/kernels"
	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// reader is the unit that lowers one shard's ranks, roughly in order of time. It judges the operations that need no
// happens-before: messages, collectives and local operations.
type reader struct {
	*runner
	check *Check
	shard int

	ranks []*rank
	// byIndex has the same ranks, by the index of their process.
	byIndex map[int]*rank
	// due has the ranks with events to read. growing has those whose source is empty now, but will have more later.
	due     byTime
	growing []*rank
	events  schema.Batch
	// The reader reads eventsPerTurn events of one rank before it picks the earliest rank again.
	eventsPerTurn, eventsPerRound int
	// These describe the last round: how many events were read, the time of the earliest rank before it, and how far
	// that time advanced.
	eventsRead, roundStart, roundDuration int64

	truncated   match.Truncated
	collectives *match.Collectives
	// hasPendingCollectives is set if some spread collectives can be judged only in a later round. See isSpread.
	hasPendingCollectives bool
	// halves has, for each call that both sends and receives, the half that was judged first.
	halves map[halfKey]*op.Op
}

// rank is one process of the shard. It implements lower.Sink, and routes its operations to the units that judge them.
type rank struct {
	*reader
	process  *op.Process
	source   Source
	lowering *lower.Rank
	kernels  *lower.Kernels
	time     int64
	receiver *match.Receiver
	ending   *op.Ending
}

type halfKey struct{ rank, serial int64 }

func (c *Check) newReader(s *runner, shard int) *reader {
	r := &reader{runner: s, check: c, shard: shard, truncated: match.Truncated{}, halves: map[halfKey]*op.Op{}, byIndex: map[int]*rank{}}
	r.collectives = match.NewCollectives(s.rules, r.truncated)
	for i, process := range c.job.Processes {
		if c.shardOf[i] == shard {
			own := &rank{reader: r, process: process, time: process.Start + process.ClockOffset, receiver: match.NewReceiver(process, s.rules, r.truncated, r.close)}
			r.ranks, r.due, r.byIndex[i] = append(r.ranks, own), append(r.due, own), own
		}
	}
	heap.Init(&r.due)
	// Longer turns cost less for each event, but a turn's operations of every rank are in memory at once. Short rounds
	// stay in the cache, but a large team's subrounds must be long enough for a batch to each member.
	const shortestTurn, longestTurn, inJob, inRound, forEachMember = 4, 128, 1 << 16, 1 << 10, 1 << 4
	r.eventsPerTurn, r.eventsPerRound = min(max(inJob/len(c.job.Processes), shortestTurn), longestTurn), cmp.Or(c.EventsPerRound, inRound)
	if c.team != nil {
		r.eventsPerRound = cmp.Or(c.EventsPerRound, max(inRound/2, forEachMember*c.team.count))
	}
	c.readers = append(c.readers, r)
	return r
}

// resume makes the ranks whose sources had run out of events due again.
func (r *reader) resume() {
	for _, own := range r.growing {
		heap.Push(&r.due, own)
	}
	r.growing = nil
}

// status returns the reader's state after a round, and resets its count of events.
func (r *reader) status() roundStatus {
	s := roundStatus{Busy: len(r.due) > 0, Growing: len(r.growing) > 0, Events: r.eventsRead, NextRoundEnd: math.MaxInt64}
	if s.Busy {
		s.NextRoundEnd = max(r.due[0].time+r.roundDuration, r.due[0].time)
	}
	s.Busy, r.eventsRead = s.Busy || r.hasPendingCollectives, 0
	return s
}

func (r *reader) take(in *batch) {
	for i := range in.Sends {
		r.deliver(&in.Sends[i])
	}
	for _, o := range in.Collectives {
		r.takeCollective(o)
	}
	for _, b := range in.Breaks {
		r.collectives.Break(b)
	}
	for _, send := range in.Halves {
		r.joinHalves(send)
	}
	// This comes last, since the batch may have the last sends and collectives of these ranks.
	for _, rank := range in.Truncated {
		r.truncated[rank] = true
	}
}

// isSpread reports whether successive collectives of the call's communicator are judged by different shards. Normally
// one shard judges them all. But a member of a team that follows a running job could not keep up with the calls of all
// ranks of a large communicator.
func (c *Check) isSpread(o *op.Op) bool {
	const largeGroup = 64
	return c.isLive() && c.team != nil && o.Comm.Size() > largeGroup
}

// shardOfCollective returns the shard that judges a collective. It is the same for the calls of all participants.
func (c *Check) shardOfCollective(o *op.Op) int {
	key := uint64(o.Scope)
	if c.isSpread(o) {
		key += uint64(o.Number)
	}
	return int(key % uint64(c.shards))
}

// takeCollective adds one participant's call. If a spread collective turns out mismatched, all shards are told, since
// they judge the later collectives of its communicator.
func (r *reader) takeCollective(o *op.Op) {
	if !r.check.isSpread(o) {
		r.collectives.Add(o)
		return
	}
	b, breaks := r.collectives.Spread(o)
	for shard := 0; breaks && shard < r.check.shards; shard++ {
		out := r.batchFor(readerOf(shard))
		out.Breaks = append(out.Breaks, b)
	}
}

func (r *reader) judgeNow() {
	r.collectives.Forget()
	for _, own := range r.ranks {
		own.receiver.JudgeNow()
	}
}

func (r *reader) mayRead() bool {
	hasBegunRound := r.eventsRead > 0
	return len(r.due) > 0 && (hasBegunRound || r.due[0].time <= r.check.readLimit)
}

func (r *reader) backlog() int {
	if !r.mayRead() {
		return 0
	}
	return r.eventsPerRound
}

// work reads one round's events, always from the rank that is earliest.
func (r *reader) work() {
	if r.check.subroundsLeft == 0 {
		// The calls that this shard reads reach it in the next subround, but the others only in the next round.
		r.hasPendingCollectives = r.collectives.JudgeSpread(r.eventsRead > 0)
	}
	if !r.mayRead() {
		return
	}
	if r.eventsRead == 0 {
		r.roundStart = r.due[0].time
	}
	enough := r.eventsRead + int64(r.eventsPerRound)
	for len(r.due) > 0 && r.eventsRead < enough && r.check.job.Err() == nil {
		own := r.due[0]
		err := own.takeTurn(min(r.eventsPerTurn, r.eventsPerRound))
		switch {
		case err == nil:
			heap.Fix(&r.due, 0)
			continue
		case errors.Is(err, live.ErrLater):
			own.idle()
			r.growing = append(r.growing, own)
		case errors.Is(err, io.EOF):
			own.finish()
		default:
			r.check.job.Fail(err)
		}
		heap.Pop(&r.due)
	}
	if len(r.due) > 0 {
		r.roundDuration = r.due[0].time - r.roundStart
	}
}

// takeTurn reads and lowers some of the rank's events. The first turn opens the rank's source.
func (r *rank) takeTurn(most int) (err error) {
	if r.source == nil {
		r.lowering, r.kernels = lower.NewRank(r.check.job, r.process, r), kernels.New(r.process, r.rules.Ledger)
		r.source, err = r.check.Open(r.process.Process)
		err = cmp.Or(err, r.process.OpenPayloads())
		if err != nil {
			return err
		}
	}
	events, err := r.source.Read(&r.events, most)
	for i := range events {
		r.lowering.Take(&events[i])
		if r.kernels != nil {
			r.check.job.Fail(r.kernels.Take(&events[i]))
		}
	}
	r.time, r.eventsRead = r.lowering.Time(), r.eventsRead+int64(len(events))
	return err
}

// idle advances the rank's time as far as its queue is known to have no event, so that other ranks need not wait for
// it.
func (r *rank) idle() {
	if r.check.isLive() {
		r.lowering.Idle(r.check.Queues[r.process.Index].QuietUntil())
		r.time = r.lowering.Time()
	}
}

// finish is called after the rank's last event.
func (r *rank) finish() {
	r.ending = r.lowering.End()
	// Happens-before is lost where a truncated trace ends. Advancing the rank to its end lets the other ranks get as
	// far as possible before that.
	if !op.IsWhole(r.process.Process) {
		r.lowering.Idle(r.process.End)
		for shard := range r.check.shards {
			out := r.batchFor(readerOf(shard))
			out.Truncated = append(out.Truncated, r.process.Rank)
		}
	}
	if r.kernels != nil {
		r.kernels.End()
	}
	r.source, r.lowering, r.kernels = nil, nil, nil
	if r.check.job.HasSteps {
		r.Step(nil)
	}
}

func (r *reader) end() {
	for _, own := range r.ranks {
		own.receiver.Finish()
	}
	r.collectives.Finish()
}

// Post implements lower.Sink, and so do Probe, Cancel, End, Finish, Step and Fail.
func (r *rank) Post(posting op.Posting) {
	if posting.IsReceive {
		r.receiver.Post(posting)
	} else {
		r.send(sendUpdate{Posting: posting})
	}
}

func (r *rank) Probe(probe *op.Probe) { r.receiver.Probe(probe) }

func (r *rank) Cancel(posting op.Posting) { r.receiver.Cancel(posting) }

func (r *rank) End(posting op.Posting, outcome op.Outcome, o *op.Op) {
	if posting.IsReceive {
		r.receiver.End(posting, outcome, o)
	} else {
		r.send(sendUpdate{Posting: posting, Outcome: outcome, Op: o})
	}
}

func (r *rank) Finish(o *op.Op) {
	switch o.Kind {
	case op.Collective:
		out := r.batchFor(readerOf(r.check.shardOfCollective(o)))
		out.Collectives = append(out.Collectives, o)
	case op.Local:
		o.Note(match.CheckLocal(r.rules, o))
		r.close(o)
	case op.Message:
		// The message's receive never ended, so it was never matched by its content.
		o.Note(op.Unfinished)
		r.close(o)
	default:
		r.close(o)
	}
}

func (r *rank) Step(taken op.Step) {
	out := r.batchFor(sequencersOf(r.check.partitions.Shards[r.check.partitions.Of[r.process.Index]]))
	out.Steps = append(out.Steps, step{r.process.Index, taken})
}

func (r *rank) Fail(failure *op.Failure) { r.rules.Failure(failure) }

// send routes the start or the end of a send to the shard of its receiver, where messages are matched.
func (r *reader) send(send sendUpdate) {
	switch to := r.check.job.Process(send.To); {
	case to == nil && send.Op != nil:
		send.Op.Note(op.PeerMissing)
		r.close(send.Op)
	case to == nil:
	case r.check.shardOf[to.Index] == r.shard:
		r.deliver(&send)
	default:
		r.batchFor(readerOf(r.check.shardOf[to.Index])).addSend(&send)
	}
}

func (r *reader) deliver(send *sendUpdate) {
	receiver := r.byIndex[r.check.job.Process(send.To).Index].receiver
	if send.Op == nil || send.IncludesStart {
		receiver.Post(send.Posting)
	}
	if send.Op != nil {
		receiver.End(send.Posting, send.Outcome, send.Op)
	}
}

// close counts an operation that has been judged. Half of a call like MPI_Sendrecv is first sent back to the shard of
// its rank, to be counted with the other half.
func (r *reader) close(o *op.Op) {
	if !o.Half {
		r.rules.Close(o)
		return
	}
	r.rules.Review(o)
	if home := r.check.shardOf[o.Process.Index]; home != r.shard {
		out := r.batchFor(readerOf(home))
		out.Halves = append(out.Halves, o.WithoutBuffers())
	} else {
		r.joinHalves(o)
	}
}

// joinHalves counts the send and the receive of one call as one operation, with the worse of their verdicts.
func (r *reader) joinHalves(half *op.Op) {
	key := halfKey{half.Process.Rank, half.Serial}
	send, receive := r.halves[key], half
	if send == nil {
		r.halves[key] = half
		return
	}
	delete(r.halves, key)
	if receive.Recv == nil {
		send, receive = receive, send
	}
	receive.Note(send.Verdict)
	receive.Faulted = receive.Faulted || send.Faulted
	if receive.Counted {
		r.rules.Ledger.Close(receive, 1)
	}
}

// byTime is a heap with the earliest rank first.
type byTime []*rank

func (h byTime) Len() int           { return len(h) }
func (h byTime) Less(i, j int) bool { return h[i].time < h[j].time }
func (h byTime) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byTime) Push(r any)        { *h = append(*h, r.(*rank)) }

func (h *byTime) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
