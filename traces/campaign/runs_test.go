package campaign_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// The rows of the score.
const (
	copies     = "Messages, broadcast, all-to-all"
	reductions = "Reductions with standard operators"
	transfers  = "Put and get"
	updates    = "Accumulate and fetch-and-op"
	others     = "User-defined operators; shared windows"
)

var rows = []string{copies, reductions, transfers, updates, others}

// The types, as campaign/inject/inject.h numbers them.
var types = []string{"double", "float", "long", "int"}

// run is one job, with at most one fault.
type run struct {
	row, api, operation, operator, epoch, number, fault string
	completion                                          string // of a nonblocking message
	size, seed                                          int    // a size of 0 is any, from 8 bytes to 8 KB
	leastRounds                                         int
	thread, twoHosts, shared, aborts                    bool
	// sparse is set if an epoch has one patch and not sixteen, and repeats if the same offsets come again and again.
	sparse, repeats bool
	// short is set if a message fills only part of its receive, and aligned if patches are a power of two apart.
	short, aligned bool
	windowMiB      int // 4 unless it is set
}

func (r run) String() string {
	words := []string{r.api, r.operation, r.completion, r.operator, r.epoch, r.number, fmt.Sprint(r.size), r.fault}
	for i, isSet := range []bool{r.thread, r.twoHosts, r.shared, r.aborts, r.sparse, r.repeats, r.short, r.aligned} {
		if isSet {
			words = append(words, []string{"thread", "two-hosts", "shared", "aborts", "sparse", "repeats", "short", "aligned"}[i])
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), ",")
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

var faultsOfData = []string{"high-bit", "low-bit", "one-element", "lost-tail", "stale", "shift", "stray"}

// draw returns a run of a row.
func draw(random *rand.Rand, row string) run {
	r := run{row: row, api: "mpi", number: pick(random, types...), fault: pick(random, faultsOfData...), seed: random.IntN(1 << 20),
		thread: pick(random, false, true), twoHosts: pick(random, false, true), aborts: pick(random, false, true)}
	switch {
	case row == copies:
		r.operation, r.size = pick(random, "message", "nonblocking", "bcast", "alltoall"), pick(random, 4<<10, 64<<10, 1<<20)
		if r.operation == "nonblocking" {
			r.completion, r.short = pick(random, "waitall", "waitany", "test", "irecv", "ssend"), pick(random, false, true)
		}
	case row == reductions:
		r.drawReduction(random)
	case row == others && pick(random, false, true):
		r.drawReduction(random)
		r.operator = "user"
	case row == others:
		r.drawAccess(random, "put", "get")
		r.api, r.epoch, r.shared, r.twoHosts = "mpi", pick(random, "fence", "lock_all"), true, false
	case row == transfers:
		r.drawAccess(random, "put", "get")
	default:
		r.drawAccess(random, "accumulate", "accumulate", "fetch")
	}
	return r
}

func (r *run) drawReduction(random *rand.Rand) {
	r.operation, r.size = pick(random, "allreduce", "allreduce", "allreduce", "reduce", "reduce_scatter"), pick(random, 64<<10, 256<<10, 1<<20)
	r.operator = pick(random, "sum", "sum", "sum", "sum", "max", "min", "bxor", "bor")
	if r.operator[0] == 'b' {
		r.number = pick(random, "long", "int")
	}
}

func (r *run) drawAccess(random *rand.Rand, operations ...string) {
	r.operation, r.size, r.sparse = pick(random, operations...), pick(random, 8, 512, 8<<10, 0), pick(random, false, false, false, true)
	r.repeats = pick(random, false, false, false, true)
	faults := append(slices.Clone(faultsOfData), "dropped")
	switch r.operation {
	case "get":
		faults = faultsOfData
	case "accumulate":
		faults = append(faults, "doubled")
	case "fetch":
		r.number, r.size, faults = "long", 8, []string{"high-bit", "low-bit", "one-element", "stale", "shift", "dropped", "doubled"}
	}
	r.fault = pick(random, faults...)
	if r.operation != "accumulate" {
		r.api = pick(random, "mpi", "mpi", "shmem", "ucp")
	}
	if r.api == "mpi" {
		r.epoch = pick(random, "fence", "fence", "lock_all", "barrier")
	}
}

// rounds returns how many spend a byte budget twice over, or else are many for a short patch.
func (r run) rounds(budget int) int {
	if r.isOneSided() {
		return max(r.leastRounds, max(640, min(2*budget/max(r.size, 1<<10), 6400))/r.patches())
	}
	return max(20, r.leastRounds, 2*budget/r.size)
}

func (r run) patches() int {
	if r.sparse {
		return 1
	}
	return 16
}

func (r run) isOneSided() bool { return r.epoch != "" || r.api != "mpi" }

// job returns the run under a byte budget. Two hosts have the transports that hosts would, and boot ids of their own.
func (r run) job(t testing.TB, budget int) stack.Job {
	job := stack.Job{Source: filepath.Join("programs", strings.TrimPrefix(r.api, "mpi"), "campaign.c"), Args: "exchanges"}
	job.Stack = map[string]stack.Stack{"mpi": stack.OpenMPI4, "shmem": stack.OpenSHMEM4, "ucp": stack.UCX}[r.api]
	job.Flags = []string{"-O2", fmt.Sprint("-DWINDOW_MIB=", cmp.Or(r.windowMiB, 4)), job.Stack.Library(t, "campaign/inject/"+r.api, stack.Path("traces/campaign/inject/inject.c"))}
	job.Env = []string{"OPERATION=" + r.operation, "OPERATOR=" + r.operator, "EPOCH=" + r.epoch, "FAULT=" + r.fault,
		fmt.Sprint("TYPE=", slices.Index(types, r.number)), fmt.Sprint("SIZE=", r.size), fmt.Sprint("SEED=", r.seed), fmt.Sprint("ROUNDS=", r.rounds(budget)),
		fmt.Sprint("PATCHES=", r.patches()), "COMPLETION=" + r.completion}
	for setting, isSet := range map[string]bool{
		"THREAD=1": r.thread, "SHARED=1": r.shared, "TWO_HOSTS=1": r.twoHosts, "ABORT=1": r.aborts, "REPEATS=1": r.repeats,
		"SHORT=1": r.short, "ALIGNED=1": r.aligned,
		fmt.Sprint("VERBATIM_BUDGET=", budget): budget != defaultBudget,
	} {
		if isSet {
			job.Env = append(job.Env, setting)
		}
	}
	if r.operation == "stencil" {
		job.Args = "stencil"
	} else if r.isOneSided() {
		job.Args = "patches"
	}
	if r.twoHosts && r.api == "mpi" {
		job.Stack = stack.Named(t, "ompi-pt2pt")
	} else if r.twoHosts {
		job.Stack = job.Stack.OverTCP()
	}
	return job
}
