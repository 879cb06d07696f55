package analyze_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/schema"
)

var messageJobs = flag.Uint64("message-jobs", 200, "how many random jobs are checked in several interleavings")

// request is a send or a receive of a messageJob.
type request struct {
	from, tag, id             int64
	data                      string
	isCancelling, isCancelled bool
	got                       *request // the send that a receive has matched
}

func (r *request) accepts(send *request) bool {
	return (r.from == schema.Any || r.from == send.from) && (r.tag == schema.Any || r.tag == send.tag)
}

// messageJob is a random job in which ranks 0 and 2 send to rank 1, by a library that matches as the standard says.
type messageJob struct {
	*rand.Rand
	ranks []*scriptedRank
	log   strings.Builder
	// uses has the features that this job uses.
	uses struct{ equalData, cancelledSends, cancelledReceives, wildcards, freeing, probes, twoSenders, twoTags, threads bool }
	// unexpected and posted are the library's queues. Sends and receives have the requests that were not yet waited for.
	unexpected, posted, sends, receives []*request
	address                             int64
	// faultIn counts down the statuses until one is wrong.
	faultIn int
}

func (j *messageJob) oneIn(n int) bool { return j.IntN(n) == 0 }

func (j *messageJob) write(rank int64, name string, e schema.Event, r *request) int64 {
	if j.uses.threads {
		e.Flags = schema.FlagRelaxed
	}
	id := j.ranks[rank].write(name, e)
	fmt.Fprintf(&j.log, "rank %d #%d: %s %+v\n", rank, id, name, *r)
	return id
}

func (j *messageJob) newRequest() *request {
	r := &request{}
	j.address += 0x100
	if j.uses.twoSenders {
		r.from = 2 * j.Int64N(2)
	}
	if j.uses.twoTags {
		r.tag = j.Int64N(2)
	}
	return r
}

// take removes and returns the first request that fits, or nil.
func take(requests *[]*request, fits func(*request) bool) *request {
	i := slices.IndexFunc(*requests, fits)
	if i < 0 {
		return nil
	}
	r := (*requests)[i]
	*requests = slices.Delete(*requests, i, i+1)
	return r
}

func (r *request) is(other *request) bool { return r == other }

func (j *messageJob) send(blocks bool) {
	s := j.newRequest()
	s.data = fmt.Sprintf("%04d", j.address>>8)
	if j.uses.equalData {
		s.data = fmt.Sprintf("%04d", j.IntN(3))
	}
	e := schema.Event{Object: scriptedWorld, Peer: 1, Tag: s.tag, Send: bytesAt(j.address, s.data), Snapshots: sent(s.data)}
	if blocks {
		e.Completions = completes(-1)
		j.write(s.from, "MPI_Send", e, s)
	} else {
		s.id, j.sends = j.write(s.from, "MPI_Isend", e, s), append(j.sends, s)
	}
	if r := take(&j.posted, func(r *request) bool { return r.accepts(s) }); r != nil {
		r.got = s
	} else {
		j.unexpected = append(j.unexpected, s)
	}
}

func (j *messageJob) newReceive() (*request, schema.Event) {
	r := j.newRequest()
	if j.uses.wildcards && j.oneIn(3) {
		r.from = schema.Any
	}
	if j.uses.wildcards && j.oneIn(3) {
		r.tag = schema.Any
	}
	return r, schema.Event{Object: scriptedWorld, Source: r.from, SourceTag: r.tag}
}

func (j *messageJob) isFaulty() bool {
	j.faultIn--
	return j.faultIn == 0
}

// complete writes the call that completes a receive.
func (j *messageJob) complete(name string, e schema.Event, r *request) {
	r.data = r.got.data
	if j.isFaulty() {
		r.data = "bad!"
	}
	e.Snapshots, e.Completions = received(r.data), []schema.Completion{{Request: r.id, Source: r.got.from, Tag: r.got.tag, Bytes: 4}}
	e.Snapshots[0].Owner = r.id
	j.write(1, name, e, r)
}

func (j *messageJob) receive(blocks bool) {
	if j.uses.threads && len(j.unexpected) > 1 && j.oneIn(2) {
		j.unexpected[0], j.unexpected[1] = j.unexpected[1], j.unexpected[0]
	}
	r, e := j.newReceive()
	r.got, e.Recv = take(&j.unexpected, r.accepts), bytesAt(j.address, "0000")
	switch {
	case !blocks:
		r.id, j.receives = j.write(1, "MPI_Irecv", e, r), append(j.receives, r)
		if r.got == nil {
			j.posted = append(j.posted, r)
		}
	case r.got != nil:
		j.complete("MPI_Recv", e, r)
	}
}

func (j *messageJob) probe() {
	r, e := j.newReceive()
	if i := slices.IndexFunc(j.unexpected, r.accepts); i >= 0 {
		e.Completions = []schema.Completion{{Outcome: schema.OutcomeMatched, Source: j.unexpected[i].from, Tag: j.unexpected[i].tag, Bytes: 4}}
		if j.isFaulty() {
			e.Completions[0].Bytes++
		}
		j.write(1, "MPI_Probe", e, r)
	}
}

// end ends a request without a message's status.
func (j *messageJob) end(rank int64, r *request, frees bool) {
	name, e := "MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: r.id, Source: r.from, Tag: r.tag, Bytes: -1}}}
	if frees {
		name, e.Completions[0].Outcome = "MPI_Request_free", schema.OutcomeAbandoned
		e.SetList(schema.RoleRequests, r.id)
	} else if r.isCancelled {
		e.Completions[0].Outcome = schema.OutcomeCancelled
	}
	j.write(rank, name, e, r)
}

func (j *messageJob) waitForSend(s *request) {
	j.end(s.from, take(&j.sends, s.is), j.uses.freeing && j.oneIn(3))
}

func (j *messageJob) waitForReceive(r *request) {
	if r.got == nil && !r.isCancelled {
		return
	}
	take(&j.receives, r.is)
	if frees := r.isCancelling && j.uses.freeing && j.oneIn(2); frees || r.isCancelled {
		j.end(1, r, frees)
	} else {
		j.complete("MPI_Wait", schema.Event{}, r)
	}
}

// cancel succeeds if the request is still among the unmatched ones.
func (j *messageJob) cancel(rank int64, r *request, unmatched *[]*request) {
	if !r.isCancelling {
		r.isCancelling, r.isCancelled = true, take(unmatched, r.is) != nil
		var e schema.Event
		e.SetList(schema.RoleRequests, r.id)
		j.write(rank, "MPI_Cancel", e, r)
	}
}

func (j *messageJob) step() {
	switch k := j.IntN(21); {
	case k < 7:
		j.send(k >= 2)
	case k < 14:
		j.receive(k >= 9)
	case k == 14 && j.uses.probes:
		j.probe()
	case k == 15 && len(j.sends) > 0:
		j.waitForSend(j.sends[j.IntN(len(j.sends))])
	case (k == 16 || k == 17) && len(j.receives) > 0:
		j.waitForReceive(j.receives[j.IntN(len(j.receives))])
	case (k == 18 || k == 19) && j.uses.cancelledSends && len(j.sends) > 0:
		s := j.sends[j.IntN(len(j.sends))]
		j.cancel(s.from, s, &j.unexpected)
	case k == 20 && j.uses.cancelledReceives && len(j.receives) > 0:
		j.cancel(1, j.receives[j.IntN(len(j.receives))], &j.posted)
	}
}

// newMessageJob runs a job. Every other one has a fault, unless it is too short.
func newMessageJob(t *testing.T, seed uint64) *messageJob {
	j, now := &messageJob{Rand: rand.New(rand.NewPCG(seed, 1)), address: 0x10000}, new(int64)
	for rank := range int64(3) {
		j.ranks = append(j.ranks, &scriptedRank{t: t, now: now, process: schema.Process{Rank: rank, Size: 3}})
		j.ranks[rank].define()
	}
	u := &j.uses
	for _, feature := range []*bool{&u.equalData, &u.cancelledSends, &u.cancelledReceives, &u.wildcards, &u.freeing, &u.probes, &u.twoSenders, &u.twoTags} {
		*feature = j.oneIn(2)
	}
	u.threads, j.faultIn = j.oneIn(8), int(seed%2)*(1+j.IntN(10))
	for range 20 + j.IntN(150) {
		j.step()
	}
	if waitsForAll := !j.oneIn(4); waitsForAll {
		for len(j.sends) > 0 {
			j.waitForSend(j.sends[0])
		}
		for _, r := range slices.Backward(slices.Clone(j.receives)) {
			j.waitForReceive(r)
		}
	}
	for _, r := range j.ranks {
		r.write("MPI_Finalize", schema.Event{})
	}
	return j
}

// rationed is a source that has only the allowed number of events yet.
type rationed struct {
	events  []schema.Event
	allowed int
}

func (r *rationed) Read(_ *schema.Batch, most int) ([]schema.Event, error) {
	if r.allowed == 0 {
		return nil, live.ErrLater
	}
	if len(r.events) == 0 {
		return nil, io.EOF
	}
	events := r.events[:min(most, r.allowed, len(r.events))]
	r.events, r.allowed = r.events[len(events):], r.allowed-len(events)
	return events, nil
}

// check checks the job with the manifests of another trace. It reads random ranks, up to so many events at a time.
func (j *messageJob) check(t *testing.T, manifests *schema.Trace, most int) *analyze.Report {
	var sources []*rationed
	for _, r := range j.ranks {
		sources = append(sources, &rationed{events: r.events})
	}
	open := func(p *schema.Process) (engine.Source, error) { return sources[p.Rank], nil }
	check := engine.New(manifests, manifests.Processes, engine.Options{Workers: 1, Open: open})
	var err error
	for done := false; !done && err == nil; {
		sources[j.IntN(len(sources))].allowed += 1 + j.IntN(most)
		done, err = check.Run()
	}
	if err != nil {
		t.Fatal(err)
	}
	result, err := check.Result()
	if err != nil {
		t.Fatal(err)
	}
	report, err := analyze.ReportOf(result)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// The test is not parallel, since it makes requests late after only a few others.
func TestReportsOfMessagesDoNotDependOnHowRanksAreInterleaved(t *testing.T) {
	defer func(patience int) { match.Patience = patience }(match.Patience)
	// In all but the last, one rank's trace is truncated.
	var manifests []*schema.Trace
	for truncated := range 3 {
		ranks := scriptedJob(t, 3)
		if truncated < 2 {
			ranks[truncated].process.Ending = schema.EndingRunning
		}
		manifests = append(manifests, openFolder(t, finishScripted(ranks)))
	}
	for seed := range *messageJobs {
		j := newMessageJob(t, seed)
		match.Patience = 2 << j.IntN(3)
		trace := manifests[min(j.IntN(8), 2)]
		first := j.check(t, trace, 10_000)
		if hasFault := seed%2 == 1 && j.faultIn <= 0; accusesLibrary(first) && !hasFault {
			t.Fatalf("seed %d: a legal job is accused\n%s%s", seed, &j.log, printed(t, first.WriteText))
		}
		for _, most := range []int{10_000, 40, 10, 3} {
			if got, want := printed(t, j.check(t, trace, most).WriteJSON), printed(t, first.WriteJSON); got != want {
				t.Fatalf("seed %d: the report is\n%s\nor\n%s\n%s", seed, got, want, &j.log)
			}
		}
	}
}
