// Package reference makes traces for tests without a launcher, and judges them without the checker.
//
// A Job runs a program, one call at a time, on a simulated library with simulated memory. A model of the recorder
// watches that memory and writes the rows that the real one writes at its default level. The library is correct unless
// an operation is given a fault. Generate draws such programs from a seed, and the oracle says whether a run was legal.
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

// Kind is a kind of semantics. It decides which library a job calls, and what its warm-up does.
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

// Evidence is what is left of the recorder's byte budget.
type Evidence int

// The states of the budget. Words, short operands and short reductions keep their bytes in all of them.
const (
	Bytes      Evidence = iota // nothing is spent
	PastBudget                 // it is spent, but its refill still pays for one-sided operations and window snapshots
	Sketches                   // the refill is spent too
	Digests                    // and so is the budget for sketches of windows
)

// Config describes a job.
type Config struct {
	Kind          Kind
	Ranks         int
	Evidence      Evidence
	SeparateHosts bool // each rank has a host, and so a clock, of its own
}

// Job is a program's run while it is being written. A call takes effect only when the program's next step begins, so
// that a test can first give it a fault, or say what the rank Sees as it returns.
type Job struct {
	Config
	Timing  Timing
	t       testing.TB
	dir     string
	layer   schema.Layer
	ranks   []*Rank
	windows []*Window
	now     int64
	sites   int64
	noise   uint64
	// warmUpSites is set during a warm-up, whose calls share a site for each name, as a loop's do.
	warmUpSites map[string]int64

	work     []func() // what the library has yet to do in the calls that were entered
	entered  bool     // a call was entered since ranks last had the chance to return
	inFlight []*transfer
	history  history
	lastLock map[int]node // where each SHMEM lock was last released
}

// Timing has the chances, in percent, of what a correct library and the recorder are free to do. With no source of
// chance, bytes land as late as they may, calls return at once, and every window snapshot is taken.
type Timing struct {
	Random                                   *rand.Rand
	LandsEarly, ReturnsLate, SnapshotLeftOut int
}

func (t Timing) chance(percent int) bool { return t.Random != nil && t.Random.IntN(100) < percent }

// Rank is one process of a job.
type Rank struct {
	recorder
	job     *Job
	number  int
	latest  node
	address int64 // of its next buffer
	ending  string
	stopped bool

	unexpected, posted []*Op // the sends and the receives that wait for a match here
	accesses           []*Op // its one-sided operations that are not complete at their targets
	barrier            *Op   // that it has entered ahead of the others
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

// act lets the library do its work in the calls that were entered.
func (j *Job) act() {
	for _, work := range j.work {
		work()
	}
	j.work = j.work[:0]
}

// settle also lets those calls return.
func (j *Job) settle() {
	j.act()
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
	r.job.settle()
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
	j.settle()
	healthy := true
	for _, r := range j.ranks {
		healthy = healthy && !r.stopped && r.open == nil
	}
	if healthy {
		j.finalize()
	}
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
