// Package calls turns the operations of package script into the steps of a plan. The arguments of each call follow from
// its row in schema's table of operations.
//
// A Planner is used in this order:
//
//  1. Scan sees every operation, to learn which libraries and which memory the plan needs.
//  2. Start initialises the libraries, and Begin allocates each rank's memory.
//  3. Steps returns each operation's stores and calls.
//  4. Stop finalizes the libraries.
package calls

import (
	"errors"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// GPU is a GPU runtime.
type GPU string

// The runtimes.
const (
	NoGPU GPU = ""
	CUDA  GPU = "cuda"
	HIP   GPU = "hip"
)

// Config says what a Planner plans for.
type Config struct {
	Job *script.Job
	// Ranks has, for each rank of the plan, the rank of the job that it stands for.
	Ranks []int
	// GPU is the runtime that allocates the memory which was on a GPU in the job, or all memory with MoveToGPU. With
	// NoGPU, everything is in host memory.
	GPU       GPU
	MoveToGPU bool
	// Alignment is the power of two, up to a page, modulo which buffers keep their addresses.
	Alignment int64
	// GuardBytes is how many bytes on either side of a buffer have known content.
	GuardBytes int64
	// Contend makes ranks that share a GPU compete for it; see contend.
	Contend bool
	// IsSubset says that the plan is short and may be printed as C. It then omits pattern stores into memory that still
	// holds its initial pattern, and remembers freed blocks for PlaceOf.
	IsSubset bool
	// Operands chooses the numbers that are made up for a calculation.
	Operands Operands
	// Variables are NAME=VALUE. Each is set before the libraries start, unless the environment has it.
	Variables []string
	// Statuses passes real statuses to the calls, instead of MPI_STATUS_IGNORE.
	Statuses bool
}

// Planner makes the steps of one plan.
type Planner struct {
	Config
	heap
	// BytesWritten is the most that the plan writes to files.
	BytesWritten    int64
	files           map[int]*script.File
	communicators   []communicator
	hasOtherBuffers bool // some buffer outside any known allocation is not NCCL's
	gpus            *gpuNumbers
	usesStatuses    bool
	ranks           []*rank
	sharesAddresses bool // ranks exchange the addresses of memory attached to dynamic windows
	layers          map[schema.Layer]bool
	openWindows     int  // how many MPI windows the ranks create and do not free
	usesExtensions  bool // some call is an MPIX_ extension

	sendsActiveMessages bool
}

// New returns a planner. Every operation must be passed to Scan before any steps are requested.
func New(config Config) *Planner {
	p := &Planner{Config: config, layers: map[schema.Layer]bool{}, files: map[int]*script.File{}, heap: heap{statics: script.Ranges{Gap: 64},
		scratch: map[script.SymmetricAddress]int64{}, synced: map[script.SymmetricAddress]bool{}, teams: map[[3]int64]bool{}}}
	for index := range config.Ranks {
		p.ranks = append(p.ranks, &rank{Planner: p, index: index, extents: script.Ranges{Gap: regionGap}, regions: map[int64]*region{}, globals: map[int64]*region{},
			objects: map[*script.Object]*plan.Variable{}, blocks: map[*script.Object]*region{}, preparedTypes: map[*script.Object]bool{},
			remote: map[*script.Exposure]*plan.Variable{}, pools: map[*plan.Class]*pool{},
			work: map[script.SymmetricAddress]*plan.Variable{}, team: map[[3]int64]*plan.Variable{}, remoteKeys: map[endpointMapping]remoteKey{}, keys: map[int64]int64{}, slots: len(commonVariables)})
	}
	return p
}

// rank is the state of one rank's steps.
type rank struct {
	*Planner
	index int
	steps []plan.Step
	err   error

	hasStarted bool // startProcesses has added its step

	extents          script.Ranges     // the addresses used outside any known allocation; each range becomes a region
	regions          map[int64]*region // by the start of their extents
	blocks           map[*script.Object]*region
	round            int64 // counts made-up stores, so that each has other content
	accessed         bool  // the rank has made a one-sided access since its last barrier or fence
	hasBufferedSends bool

	objects       map[*script.Object]*plan.Variable
	preparedTypes map[*script.Object]bool // the types that are committed, or were verified against the library
	remote        map[*script.Exposure]*plan.Variable
	pools         map[*plan.Class]*pool
	slots         int

	joined    []*plan.Variable // the handle of each of the plan's NCCL communicators
	isInGroup bool             // ncclGroupStart was called, and ncclGroupEnd was not yet

	staticsStart int64
	globals      map[int64]*region // by the start of their ranges in the heap's statics
	work         map[script.SymmetricAddress]*plan.Variable
	team         map[[3]int64]*plan.Variable
	busyStream   *script.Object // the stream that may have unfinished work
	remoteKeys   map[endpointMapping]remoteKey
	handlers     []handler
	keys         map[int64]int64
}

// refuse fails the current operation, unless it has failed already.
func (r *rank) refuse(reason string) {
	if r.err == nil {
		r.err = errors.New(reason)
	}
}

func (r *rank) call(function string, args ...plan.Arg) *plan.Call {
	call := &plan.Call{Function: function, Args: args}
	r.steps = append(r.steps, call)
	return call
}

func (r *rank) helper(function string, args ...plan.Arg) *plan.Call {
	call := r.call(function, args...)
	call.Helper = true
	return call
}

func (r *rank) takeSteps() ([]plan.Step, error) {
	steps, err := r.steps, r.err
	r.steps, r.err = nil, nil
	return steps, err
}

// layerPlanner plans one API. Load, start and stop add steps for all ranks, begin adds one rank's setup, and make adds
// the steps of one operation.
type layerPlanner struct {
	layer                    schema.Layer
	load, start, begin, stop func(*rank)
	make                     func(*rank, *script.Op)
}

// layerPlanners is in the order in which libraries are started.
var layerPlanners = []layerPlanner{
	{schema.LayerMPI, (*rank).loadMPI, (*rank).startMPI, (*rank).beginMPI, (*rank).stopMPI, (*rank).makeMPI},
	{schema.LayerSHMEM, (*rank).loadSHMEM, (*rank).startSHMEM, (*rank).beginSHMEM, (*rank).stopSHMEM, (*rank).makeSHMEM},
	{schema.LayerUCP, (*rank).loadUCP, (*rank).startUCP, (*rank).beginUCP, (*rank).stopUCP, (*rank).makeUCP},
	{schema.LayerNCCL, (*rank).loadNCCL, (*rank).startNCCL, (*rank).beginNCCL, (*rank).stopNCCL, (*rank).makeNCCL},
	{schema.LayerDevice, noSteps, (*rank).startAtomics, noSteps, noSteps, (*rank).makeAtomics},
}

func noSteps(*rank) {}

// Uses reports whether the plan calls a layer.
func (p *Planner) Uses(layer schema.Layer) bool { return p.layers[layer] }

func (p *Planner) usedLayers() []layerPlanner {
	return slices.DeleteFunc(slices.Clone(layerPlanners), func(api layerPlanner) bool { return !p.Uses(api.layer) })
}

const setUnlessSet = `static void set_unless_set(const char *name, const char *value) { setenv(name, value, 0); }`

// Start returns the steps that load and start the libraries, and find out which rank the process is.
func (p *Planner) Start() []plan.Step {
	if len(p.layers) == 0 && len(p.Job.Starts) > 0 {
		p.layers[p.Job.Starts[0].Layer] = true
	}
	r := &rank{Planner: p, index: plan.Everyone}
	for _, variable := range p.Variables {
		name, value, _ := strings.Cut(variable, "=")
		r.helper("set_unless_set", plan.Text(name), plan.Text(value)).Support = setUnlessSet
	}
	for _, api := range p.usedLayers() {
		api.load(r)
	}
	r.helper("resolve_names")
	for _, api := range p.usedLayers() {
		api.start(r)
	}
	return r.steps
}

// Begin returns the steps that give a rank its memory.
func (p *Planner) Begin(index int) ([]plan.Step, error) {
	r := p.ranks[index]
	r.selectGPU()
	for _, api := range p.usedLayers() {
		api.begin(r)
	}
	r.allocateRegions()
	return r.takeSteps()
}

// Steps returns the steps of one operation.
func (p *Planner) Steps(op *script.Op) ([]plan.Step, error) {
	r := p.ranks[op.Rank]
	r.awaitOtherStream(op)
	r.store(op)
	for _, run := range op.Runs {
		r.store(run)
	}
	r.contend(op)
	switch op.Operation {
	case nil:
	case schema.DefineAllocation:
		r.allocateBlock(op.Made, r.memoryOf(op.Made))
	case schema.Undefine:
		if op.Freed.Made.Op.Operation == schema.DefineSharedMemory {
			r.helper("unshare_memory", plan.Value(r.blocks[op.Freed].Variable))
		}
		r.releaseBlock(op.Freed)
	default:
		at := slices.IndexFunc(layerPlanners, func(api layerPlanner) bool { return api.layer == op.Operation.Layer })
		layerPlanners[at].make(r, op)
	}
	return r.takeSteps()
}

// Stop returns the steps that every rank ends with. They stop the libraries in reverse order.
func (p *Planner) Stop() []plan.Step {
	r := &rank{Planner: p, index: plan.Everyone}
	for _, api := range slices.Backward(p.usedLayers()) {
		api.stop(r)
	}
	if p.Forks() {
		r.helper("stop_processes").Support = forking
	}
	return r.steps
}
