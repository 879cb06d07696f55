// Package calls turns a script's operations into the steps of a plan. The arguments of each call
// follow from its row in the table of operations.
package calls

import (
	"errors"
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

// Config is what a plan is made for.
type Config struct {
	Job *script.Job
	// Ranks has, for each rank of the plan, the rank of the job that it stands for.
	Ranks []int
	// GPU holds the memory that was on a GPU, or with MoveToGPU all of it. Without one, all is host memory.
	GPU       GPU
	MoveToGPU bool
	// Alignment is the power of two, up to a page, modulo which buffers keep their addresses.
	Alignment int64
	// GuardBytes is how many bytes on either side of a buffer have known content.
	GuardBytes int64
	// Contend has ranks that share a GPU compete for it.
	Contend bool
	// Terse leaves out the stores that only replace made-up bytes that nothing has used.
	Terse bool
	// Operands chooses the numbers that are made up for a calculation.
	Operands Operands
	// Variables are NAME=VALUE. Each is set before the libraries start, unless the environment has it.
	Variables []string
	// Statuses has the calls ask for their statuses.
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
	hasOtherBuffers bool // of no known allocation, that are not NCCL's
	usesStatuses    bool
	ranks           []*rank
	sharesAddresses bool // ranks tell each other addresses
	layers          map[schema.Layer]bool
	openWindows     int  // of MPI, that a rank makes and does not free
	usesExtensions  bool // it calls what Open MPI has beyond the standard
}

// New returns a planner. It must be shown every operation with Cover before it is asked for steps.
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

	extents          script.Ranges
	regions          map[int64]*region // by the start of their extents
	blocks           map[*script.Object]*region
	round            int64
	accessed         bool // it has made an access since its last barrier
	hasBufferedSends bool // it makes buffered sends

	objects       map[*script.Object]*plan.Variable
	preparedTypes map[*script.Object]bool // the types that are committed, or were compared with the library's
	remote        map[*script.Exposure]*plan.Variable
	pools         map[*plan.Class]*pool
	slots         int

	joined    []*plan.Variable // for each of the plan's communicators
	isInGroup bool

	staticsStart int64
	globals      map[int64]*region // by the start of their ranges in the heap's statics
	work         map[script.SymmetricAddress]*plan.Variable
	team         map[[3]int64]*plan.Variable
	busyStream   *script.Object // the stream that has work
	remoteKeys   map[endpointMapping]remoteKey
	keys         map[int64]int64
}

// refuse says why no call can stand for an operation.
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

// layerPlanner is how one layer's calls are made.
type layerPlanner struct {
	load, start, begin, stop func(*rank)
	make                     func(*rank, *script.Op)
}

var (
	layerPlanners = map[schema.Layer]layerPlanner{}
	// layerOrder is the order in which libraries are started.
	layerOrder = []schema.Layer{schema.LayerMPI, schema.LayerSHMEM, schema.LayerUCP, schema.LayerNCCL, schema.LayerDevice}
)

// Uses reports whether the plan calls a layer.
func (p *Planner) Uses(layer schema.Layer) bool { return p.layers[layer] }

func (r *rank) eachLayer(part func(layerPlanner) func(*rank)) {
	for _, layer := range layerOrder {
		if step := part(layerPlanners[layer]); r.layers[layer] && step != nil {
			step(r)
		}
	}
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
	r.eachLayer(func(d layerPlanner) func(*rank) { return d.load })
	r.helper("resolve_names")
	r.eachLayer(func(d layerPlanner) func(*rank) { return d.start })
	return r.steps
}

// Begin returns the steps that give a rank its memory.
func (p *Planner) Begin(index int) ([]plan.Step, error) {
	r := p.ranks[index]
	r.selectGPU()
	r.eachLayer(func(d layerPlanner) func(*rank) { return d.begin })
	r.allocateRegions()
	return r.takeSteps()
}

// Steps returns those of one operation.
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
		layerPlanners[op.Operation.Layer].make(r, op)
	}
	return r.takeSteps()
}

// Stop returns the steps that end every rank.
func (p *Planner) Stop() []plan.Step {
	r := &rank{Planner: p, index: plan.Everyone}
	for i := range layerOrder {
		if layer := layerOrder[len(layerOrder)-1-i]; p.layers[layer] && layerPlanners[layer].stop != nil {
			layerPlanners[layer].stop(r)
		}
	}
	if p.Forks() {
		r.helper("stop_processes").Support = forking
	}
	return r.steps
}
