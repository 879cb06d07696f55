// Package reference makes traces for tests without a launcher, and judges them without the checker.
//
// A Job runs a program, one call at a time, on a simulated library with simulated memory. A model of the recorder
// watches that memory, and writes the rows that the real recorder writes at its default level. The library is correct
// unless a test injects a fault into an operation. Generate makes random programs from a seed, and the oracle
// (oracle.go) says whether a run was legal.
//
// The model leaves out threads, GPUs, communicators other than the world, and whatever the recorder does only for
// large buffers: block digests, samples of reductions, and partial window snapshots.
package reference

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Kind is a style of communication. It decides which library a job calls, and what its warm-up does.
type Kind string

// The kinds.
const (
	Messages      Kind = "messages"
	Collectives   Kind = "collectives"
	ActiveTarget  Kind = "active-target"
	PassiveTarget Kind = "passive-target"
	SHMEM         Kind = "shmem"
	UCP           Kind = "ucp"
)

// Kinds lists them all.
var Kinds = []Kind{Messages, Collectives, ActiveTarget, PassiveTarget, SHMEM, UCP}

// Evidence is how much of the recorder's byte budget is left, and so what the trace has of each buffer.
type Evidence int

// The states of the budget. Words, short operands and short reductions keep their bytes in all of them.
const (
	Bytes      Evidence = iota // nothing is spent
	PastBudget                 // the budget is spent, but its refill still pays for one-sided operations and window snapshots
	Sketches                   // the refill is spent too, so windows get only sketches
	Digests                    // the budget for sketches is spent too, so windows get only digests
)

// Config describes a job.
type Config struct {
	Kind          Kind
	Ranks         int
	Evidence      Evidence
	SeparateHosts bool // each rank has a host, and so a clock, of its own
	// HasSpentReads is set if the budget for reading is spent, so that a pending buffer is read only at completion.
	HasSpentReads bool
}

// Job is a simulated run of a program, which a test builds call by call. A call takes effect only when the program's
// next step begins, so that the test can first inject a fault, or say what the rank Sees as it returns.
type Job struct {
	Config
	Timing  Timing
	Carrier Carrier
	t       testing.TB
	dir     string
	layer   schema.Layer
	ranks   []*Rank
	windows []*Window
	now     int64
	sites   int64
	noise   uint64 // the counter from which fill derives its bytes
	// warmUpSites is set during a warm-up, whose calls share a site for each name, as a loop's do.
	warmUpSites map[string]int64
	// beforeCall, if it is set, runs whenever a rank is about to enter a call.
	beforeCall func(*Rank)

	work     []func() // what the library has yet to do in the calls that were entered
	entered  bool     // a call was entered since ranks last had the chance to return
	inFlight []*transfer
	history  history
	lastLock map[int]node // where each SHMEM lock was last released
}

// Timing has the probabilities, in percent, of the choices that a correct library and the recorder are free to make. If
// Random is nil, bytes arrive as late as they may, calls return at once, and every window snapshot is taken.
type Timing struct {
	Random                                   *rand.Rand
	LandsEarly, ReturnsLate, SnapshotLeftOut int
	SplitsAccumulates                        bool // an accumulate that lands early does so a few elements at a time
}

func (t Timing) chance(percent int) bool { return t.Random != nil && t.Random.IntN(100) < percent }

// Rank is one process of a job.
type Rank struct {
	recorder
	// Results, if it is set, is the one word into which all of the rank's atomics fetch.
	Results *Buffer

	job     *Job
	number  int
	latest  node  // its last node in the happens-before graph
	address int64 // of its next buffer
	ending  string
	stopped bool

	unexpected, posted []*Op // the sends and the receives that wait for a match here
	accesses           []*Op // its one-sided operations that are not complete at their targets
	barrier            *Op   // the barrier that it has entered ahead of the other ranks
}

// New starts a job whose ranks have initialised their library.
func New(t testing.TB, config Config) *Job {
	j := &Job{Config: config, t: t, dir: t.TempDir(), layer: schema.LayerMPI, lastLock: map[int]node{}}
	if config.Kind == SHMEM || config.Kind == UCP {
		j.layer = schema.Layer(config.Kind)
	}
	for number := range config.Ranks {
		writer, err := schema.Create(j.dir, fmt.Sprint("rank-", number))
		j.must(err)
		t.Cleanup(writer.Abandon)
		r := &Rank{job: j, number: number, address: 0x7f0000000000, latest: j.history.add()}
		r.writer, r.elements, r.uses = writer, map[Type]int64{}, map[int64]int{}
		j.ranks = append(j.ranks, r)
	}
	for _, r := range j.ranks {
		r.initialize()
	}
	return j
}

// Rank returns the rank with the number.
func (j *Job) Rank(number int) *Rank { return j.ranks[number] }

func (j *Job) must(err error) {
	if err != nil {
		j.t.Fatal(err)
	}
}

// The handles that every rank defines first. A UCP rank's endpoints follow its worker.
const world, worker, firstEndpoint = 1, 1, 2

// shmemKey tells a SHMEM team from an MPI communicator with the same members.
const shmemKey = 2

func (r *Rank) initialize() {
	if r.job.layer == schema.LayerUCP {
		r.enter("ucp_init_version", schema.Event{})
		r.create("ucp_worker_create", 0, schema.DefineWorker, r.number)
		for peer := range r.job.ranks {
			r.create("ucp_ep_create", worker, schema.DefineEndpoint, peer)
		}
		return
	}
	r.enter(r.choose("MPI_Init", "shmem_init", ""), schema.Event{}).atExit = func() {
		var e schema.Event
		if r.job.layer == schema.LayerSHMEM {
			e.SetList(schema.RoleKey, shmemKey)
		}
		e.SetList(schema.RoleRank, int64(r.number))
		e.SetList(schema.RoleMembers, 0, 1, int64(r.job.Ranks))
		r.define(schema.DefineComm, e)
	}
}

// identity returns the number that identifies a rank's UCP worker.
func identity(rank int) int64 { return 1000 + int64(rank) }

// create makes a UCP worker or endpoint that has, or reaches, the identity of a rank.
func (r *Rank) create(name string, object int64, definition *schema.Operation, rank int) {
	c := r.enter(name, schema.Event{Object: object})
	c.atExit = func() {
		e := schema.Event{Object: object}
		e.SetList(schema.RoleIdentity, identity(rank))
		handle := r.define(definition, e)
		c.event.Handle = handle
	}
}

// choose returns the name that the job's library has for a call.
func (r *Rank) choose(mpi, shmem, ucp string) string {
	switch r.job.layer {
	case schema.LayerSHMEM:
		return shmem
	case schema.LayerUCP:
		return ucp
	}
	return mpi
}

// doWork lets the library do its work in the calls that have been entered.
func (j *Job) doWork() {
	for _, work := range j.work {
		work()
	}
	j.work = j.work[:0]
}

// finishCalls lets the library do its work, and then lets those calls return unless they block or the Timing delays
// them.
func (j *Job) finishCalls() {
	j.doWork()
	for _, r := range j.ranks {
		mayReturn := j.entered && r.open != nil && !r.open.blocked
		if mayReturn && !j.Timing.chance(j.Timing.ReturnsLate) {
			r.leave()
		}
	}
	j.entered = false
}

// resume brings the rank back to the program's own code.
func (r *Rank) resume() {
	r.job.finishCalls()
	if r.stopped || r.open != nil && r.open.blocked {
		r.job.t.Fatalf("rank %d has stopped, or is in a call that cannot return", r.number)
	}
	if r.open != nil {
		r.leave()
	}
}

// step adds a node to the rank's program order.
func (r *Rank) step() node {
	r.latest = r.job.history.add(r.latest)
	return r.latest
}

// Lingers keeps the rank inside its latest call while the others go on.
func (r *Rank) Lingers(others func()) {
	r.open.blocked = true
	others()
	r.open.blocked = false
}

// Hangs keeps the rank's latest call from returning, although the library does its work.
func (r *Rank) Hangs() { r.open.blocked = true }

// Dies kills the rank in its own code.
func (r *Rank) Dies() {
	r.resume()
	r.stopped = true
}

// Exits ends the rank without finalizing.
func (r *Rank) Exits() {
	r.Dies()
	r.ending = schema.EndingExited
}

// Abort calls MPI_Abort.
func (r *Rank) Abort(code int64) {
	e := schema.Event{Object: world}
	e.SetList(schema.RoleCount, code)
	r.enter("MPI_Abort", e).blocked = true
}

// Finish ends the job and returns its trace's folder. If a rank has stopped or hangs, the others are killed where they
// are. Otherwise they free their windows and finalize.
func (j *Job) Finish() string {
	j.Timing.ReturnsLate = 0
	j.entered = true
	j.finishCalls()
	healthy := true
	for _, r := range j.ranks {
		healthy = healthy && !r.stopped && r.open == nil
	}
	if healthy {
		j.finalize()
	}
	return j.kill()
}

// kill ends every rank's trace where the rank is, and returns the trace's folder.
func (j *Job) kill() string {
	for _, r := range j.ranks {
		r.close()
	}
	return j.dir
}

func (j *Job) finalize() {
	for len(j.windows) > 0 {
		j.free(j.windows[0])
	}
	for _, r := range j.ranks {
		var e schema.Event
		if j.layer == schema.LayerSHMEM {
			e.Object = world
		}
		r.enter(r.choose("MPI_Finalize", "shmem_finalize", "ucp_cleanup"), e).blocked = true
		r.ending = r.choose(schema.EndingFinalized, schema.EndingFinalized, schema.EndingExited)
	}
	for _, r := range j.ranks {
		r.leave()
	}
}
