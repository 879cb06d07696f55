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

// reader lowers one shard's ranks, roughly in order of time, and judges what needs no happens-before.
type reader struct {
	*station
	check *Check
	shard int

	ranks []*rank
	// byIndex has them by the index of their process.
	byIndex map[int]*rank
	// due are the ranks with events to read, and growing those that will have more later.
	due     byTime
	growing []*rank
	events  schema.Batch
	// A rank reads turn events at a time, and the shard budget in a round.
	turn, budget int
	// These are of the last round: how many it read, and how far that took the earliest rank.
	read, span int64

	collectives *match.Collectives
	// owesVerdicts is set if collectives are waiting for the next round.
	owesVerdicts bool
	halves       map[halfKey]*op.Op // the first of each two to have its verdict
}

// rank is one process of the shard. It is the sink of its own lowering.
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

func (c *Check) newReader(s *station, shard int) *reader {
	r := &reader{station: s, check: c, shard: shard, collectives: match.NewCollectives(s.rules), halves: map[halfKey]*op.Op{}, byIndex: map[int]*rank{}}
	for i, process := range c.job.Processes {
		if c.homes[i] == shard {
			own := &rank{reader: r, process: process, time: process.Start + process.ClockOffset, receiver: match.NewReceiver(process, s.rules, r.close)}
			r.ranks, r.due, r.byIndex[i] = append(r.ranks, own), append(r.due, own), own
		}
	}
	heap.Init(&r.due)
	// Longer turns cost less for each event, but all ranks' are held at once. Short rounds stay in the cache, but an
	// exchange between processes takes far longer than one between goroutines, and has a message for each member.
	const shortestTurn, longestTurn, inJob, inRound, forEachMember = 4, 128, 1 << 16, 1 << 10, 1 << 7
	r.turn, r.budget = min(max(inJob/len(c.job.Processes), shortestTurn), longestTurn), cmp.Or(c.EventsPerRound, inRound)
	if c.team != nil {
		r.budget = cmp.Or(c.EventsPerRound, max(2*inRound, forEachMember*c.team.count))
	}
	c.readers = append(c.readers, r)
	return r
}

// resume tries the sources that had no more events.
func (r *reader) resume() {
	for _, own := range r.growing {
		heap.Push(&r.due, own)
	}
	r.growing = nil
}

func (r *reader) standing() standing {
	s := standing{Busy: len(r.due) > 0, Growing: len(r.growing) > 0, Events: r.read, Reach: math.MaxInt64}
	if s.Busy {
		s.Reach = max(r.due[0].time+r.span, r.due[0].time)
	}
	s.Busy, r.read = s.Busy || r.owesVerdicts, 0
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
		r.join(send)
	}
}

// isSpread reports whether the collectives of a call's scope are dealt out by their number. Each member of a team that
// follows a job has to keep up with it, however large it is.
func (c *Check) isSpread(o *op.Op) bool {
	const largeGroup = 64
	return c.isLive() && c.team != nil && o.Comm.Size() > largeGroup
}

func (c *Check) judgeOf(o *op.Op) int {
	key := uint64(o.Scope)
	if c.isSpread(o) {
		key += uint64(o.Number)
	}
	return int(key % uint64(c.shards))
}

func (r *reader) takeCollective(o *op.Op) {
	if !r.check.isSpread(o) {
		r.collectives.Add(o)
		return
	}
	b, breaks := r.collectives.Spread(o)
	for shard := 0; breaks && shard < r.check.shards; shard++ {
		out := r.to(readerOf(shard))
		out.Breaks = append(out.Breaks, b)
	}
}

func (r *reader) hurry() {
	r.collectives.Forget()
	for _, own := range r.ranks {
		own.receiver.JudgeNow()
	}
}

func (r *reader) mayRead() bool { return len(r.due) > 0 && r.due[0].time <= r.check.limit }

func (r *reader) backlog() int {
	if !r.mayRead() {
		return 0
	}
	return r.budget
}

func (r *reader) work() {
	r.owesVerdicts = r.collectives.JudgeSpread()
	if !r.mayRead() {
		return
	}
	began := r.due[0].time
	for len(r.due) > 0 && r.read < int64(r.budget) && r.check.job.Err() == nil {
		own := r.due[0]
		err := own.takeTurn(min(r.turn, r.budget))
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
		r.span = r.due[0].time - began
	}
}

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
	r.time, r.read = r.lowering.Time(), r.read+int64(len(events))
	return err
}

// idle takes the rank as far as its queue is known to have no event.
func (r *rank) idle() {
	if r.check.isLive() {
		r.lowering.Idle(r.check.Queues[r.process.Index].QuietUntil())
		r.time = r.lowering.Time()
	}
}

func (r *rank) finish() {
	r.ending = r.lowering.End()
	// The order of the job is lost where this trace ends, so the others get as far as they can first.
	if !op.IsWhole(r.process.Process) {
		r.lowering.Idle(r.process.End)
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

// Post implements lower.Sink, and so do End, Finish, Step and Fail.
func (r *rank) Post(posting op.Posting) {
	if posting.IsReceive {
		r.receiver.Post(posting)
	} else {
		r.send(posted{Posting: posting})
	}
}

func (r *rank) End(posting op.Posting, outcome op.Outcome, o *op.Op) {
	if posting.IsReceive {
		r.receiver.End(posting, outcome, o)
	} else {
		r.send(posted{posting, outcome, o})
	}
}

func (r *rank) Finish(o *op.Op) {
	switch o.Kind {
	case op.Collective:
		out := r.to(readerOf(r.check.judgeOf(o)))
		out.Collectives = append(out.Collectives, o)
	case op.Local:
		o.Note(match.CheckLocal(r.rules, o))
		r.close(o)
	case op.Message:
		// Its receive never ended, and so was never matched by its content.
		o.Note(op.Unfinished)
		r.close(o)
	default:
		r.close(o)
	}
}

func (r *rank) Step(taken op.Step) {
	out := r.to(sequencersOf(r.check.cut.Shards[r.check.cut.Of[r.process.Index]]))
	out.Steps = append(out.Steps, step{r.process.Index, taken})
}

func (r *rank) Fail(failure *op.Failure) { r.rules.Failure(failure) }

// send takes a send to the shard of its receiver.
func (r *reader) send(send posted) {
	switch to := r.check.job.Process(send.To); {
	case to == nil && send.Op != nil:
		send.Op.Note(op.PeerMissing)
		r.close(send.Op)
	case to == nil:
	case r.check.homes[to.Index] == r.shard:
		r.deliver(&send)
	default:
		out := r.to(readerOf(r.check.homes[to.Index]))
		out.Sends = append(out.Sends, send)
	}
}

func (r *reader) deliver(send *posted) {
	receiver := r.byIndex[r.check.job.Process(send.To).Index].receiver
	if send.Op == nil {
		receiver.Post(send.Posting)
	} else {
		receiver.End(send.Posting, send.Outcome, send.Op)
	}
}

// close takes an operation that has its verdict.
func (r *reader) close(o *op.Op) {
	if !o.Half {
		r.rules.Close(o)
		return
	}
	r.rules.Review(o)
	if home := r.check.homes[o.Process.Index]; home != r.shard {
		out := r.to(readerOf(home))
		out.Halves = append(out.Halves, o.WithoutBuffers())
	} else {
		r.join(o)
	}
}

// join counts the two halves of a call as one operation, with the worse of their verdicts.
func (r *reader) join(half *op.Op) {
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
