package calls

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// heap is the symmetric memory that every rank of a plan sets aside before its first operation.
type heap struct {
	statics script.Ranges                     // the offsets of the global variables that are used
	scratch map[script.SymmetricAddress]int64 // how many bytes each lock and work array needs
	synced  map[script.SymmetricAddress]bool  // which of those are a pSync
	teams   map[[3]int64]bool                 // the teams used, as active sets: first rank, stride and size
}

// The bytes that the interpreter reserves for a program's global variables, and the least size of a work array.
const (
	staticRoom   = 192 << 10
	scratchBytes = 1024
)

var (
	teamClass    = &plan.Class{Name: "team", CType: "TEAM"}
	contextClass = &plan.Class{Name: "context", CType: "shmem_ctx_t"}
	defaultClass = &plan.Class{Name: "default_context", CType: "shmem_ctx_t"}
	workClass    = &plan.Class{Name: "work", CType: "char *"}
)

func (p *Planner) scanSymmetric(op *script.Op) {
	r := p.ranks[op.Rank]
	buffers := slices.Collect(op.Buffers)
	if e := op.Exposure; e != nil && e.Made.Op == op && !e.Allocated {
		buffers = append(buffers, script.Raw(e.Start, e.Size, e.Block))
	}
	for _, remote := range []*script.Buffer{op.Target, op.Signal} {
		if remote != nil && remote.LocalCopy != nil {
			buffers = append(buffers, remote.LocalCopy)
		}
	}
	for _, buffer := range buffers {
		if block := buffer.Block; block != nil && block.Name == script.Statics {
			if low, high := buffer.Bounds(); op.Operation != nil {
				p.statics.Add(low-block.Start, high-block.Start)
			}
			r.staticsStart = block.Start
		}
	}
	for i, address := range op.Scratch {
		p.scratch[address], p.synced[address] = max(p.scratch[address], scratchBytes), p.synced[address] || i == 0 && op.Is(schema.KindCollective)
		if i > 0 {
			p.scratch[address] = max(p.scratch[address], scratchBytes+op.Send.Size())
		}
	}
	if op.Is(schema.KindCollective) && op.Operation.Takes(schema.RoleComm) && op.IsIn(schema.LayerSHMEM) {
		p.teams[activeSetOf(op.Group.Members())] = true
	}
}

// activeSetOf returns the first rank, the stride and the size of a list of ranks. The stride is 0 if they are unevenly
// spaced.
func activeSetOf(members []int64) [3]int64 {
	set := [3]int64{members[0], 1, int64(len(members))}
	for i := range members[1:] {
		if stride := members[i+1] - members[i]; i == 0 {
			set[1] = stride
		} else if stride != set[1] {
			return [3]int64{members[0], 0, int64(len(members))}
		}
	}
	return set
}

// UsesOpenSHMEM reports whether the plan calls a SHMEM whose heap is in host memory.
func (p *Planner) UsesOpenSHMEM() bool {
	return p.layers[schema.LayerSHMEM] && p.library() == openSHMEM
}

// NeedsLauncher reports whether the plan's processes cannot start by themselves.
func (p *Planner) NeedsLauncher() bool {
	return p.layers[schema.LayerMPI] || p.layers[schema.LayerSHMEM] && p.library() != nvSHMEM
}

// library returns the SHMEM that the plan calls, which follows its memory and need not be the one that the job used.
func (p *Planner) library() *library {
	recordedOnGPU := slices.ContainsFunc(p.Job.Starts, func(start *schema.Operation) bool {
		return start.Layer == schema.LayerSHMEM && libraryOf(start) != openSHMEM
	})
	switch {
	case p.GPU == NoGPU || !recordedOnGPU && !p.MoveToGPU:
		return openSHMEM
	case p.GPU == HIP:
		return rocSHMEM
	}
	return nvSHMEM
}

func (r *rank) loadSHMEM() { r.helper("load_shmem", plan.Number(r.library().number)) }

// shmem makes a call of the plan's library, given its name without a prefix.
func (r *rank) shmem(name string, args ...plan.Arg) *plan.Call {
	return r.call(r.library().prefix+name, args...)
}

func assignResult(call *plan.Call, variable *plan.Variable) *plan.Call {
	result := plan.Value(variable)
	call.Result = &result
	return call
}

func (r *rank) startSHMEM() {
	if r.library() == openSHMEM {
		r.initSHMEM()
	} else if !r.layers[schema.LayerMPI] {
		r.startProcesses()
	}
}

func (r *rank) initSHMEM() {
	r.shmem("init")
	assignResult(r.shmem("my_pe"), RankVariable)
	assignResult(r.shmem("n_pes"), sizeVariable)
	support := requireRanksInMPI
	if !r.layers[schema.LayerMPI] {
		support = strings.Replace(support, "MPI_Finalize", r.library().prefix+"finalize", 1)
	}
	r.helper("require_ranks", plan.Value(RankVariable), plan.Value(sizeVariable), plan.Number(int64(len(r.Ranks)))).Support = support
}

func (r *rank) beginSHMEM() {
	switch r.library() {
	case nvSHMEM:
		r.helper("start_nvshmem", plan.Number(int64(len(r.Ranks)))).Support = startNVSHMEM
	case rocSHMEM:
		r.initSHMEM()
	}
	r.placeStatics()
	clearsStatics := r.IsSubset && len(r.globals) > 0
	if clearsStatics {
		r.clearStatics()
	}
	for _, address := range slices.SortedFunc(maps.Keys(r.scratch), func(a, b script.SymmetricAddress) int {
		return slices.Compare([]int64{a.Object, a.Offset}, []int64{b.Object, b.Offset})
	}) {
		made, initial := r.allocateSymmetric(workClass, 0, r.scratch[address]), byte(0)
		if r.synced[address] {
			initial = 0xff // SHMEM_SYNC_VALUE
		}
		r.fill(made, scratchBytes, plan.Content{Tile: []byte{initial}})
		r.work[address] = made.Variable
	}
	if len(r.scratch) > 0 || clearsStatics {
		r.shmem("barrier_all")
	}
	r.makeTeams()
}

// allocateSymmetric returns zeroed memory of the symmetric heap.
func (r *rank) allocateSymmetric(class *plan.Class, origin, size int64) *region {
	made := &region{Allocate: plan.Allocate{Variable: r.newVariable(class), Size: size, Memory: r.library().memory}, origin: origin}
	assignResult(r.shmem("calloc", plan.Number(size), plan.Number(1)), made.Variable)
	r.helper("require_memory", plan.Value(made.Variable))
	return made
}

// placeStatics allocates the global variables that the plan uses. They stay globals as far as there is room, since a
// library accesses those by another path than its heap.
func (r *rank) placeStatics() {
	var used int64
	for extent := range r.statics.All {
		low := extent.Low &^ 15
		made, size := (*region)(nil), extent.High-low
		if r.library() == openSHMEM && used+size <= staticRoom {
			made = &region{Allocate: plan.Allocate{Variable: r.newVariable(blockClass), Size: size}, origin: r.staticsStart + low}
			assignResult(r.helper("global_memory", plan.Number(used)), made.Variable).Support =
				fmt.Sprintf("static _Alignas(64) char globals[%d];\nstatic char *global_memory(size_t offset) { return globals + offset; }", staticRoom)
			used += (size + 63) &^ 63
		} else {
			made = r.allocateSymmetric(blockClass, r.staticsStart+low, size)
		}
		made.used.Add(made.origin, made.origin+size)
		r.globals[extent.Low] = made
	}
}

// clearStatics zeroes the global variables. A C file that repeats itself would otherwise find a flag still set from the
// round before, and check data that has yet to arrive.
func (r *rank) clearStatics() {
	for extent := range r.statics.All {
		made := r.globals[extent.Low]
		r.fill(made, made.Size, plan.Content{Tile: []byte{0}})
	}
}

func (r *rank) makeTeams() {
	if len(r.teams) == 0 {
		return
	}
	l, whole := r.library(), [3]int64{0, 1, int64(len(r.Ranks))}
	everyone := assignResult(r.helper("world_team"), r.newVariable(teamClass))
	everyone.Support, r.team[whole] = fmt.Sprintf("static TEAM world_team(void) { return %sTEAM_WORLD; }", strings.ToUpper(l.prefix)), everyone.Result.Variable
	for _, set := range slices.SortedFunc(maps.Keys(r.teams), func(a, b [3]int64) int { return slices.Compare(a[:], b[:]) }) {
		if set != whole && set[1] != 0 {
			r.team[set] = r.newVariable(teamClass)
			r.shmem("team_split_strided", *everyone.Result, plan.Number(set[0]), plan.Number(set[1]), plan.Number(set[2]), plan.Null, plan.Number(0), plan.Reference(r.team[set]))
		}
	}
}

func (r *rank) stopSHMEM() {
	if r.library() != openSHMEM {
		r.helper("await_gpu").Support = awaitGPU
	}
	if r.library() == nvSHMEM {
		r.call("nvshmemx_hostlib_finalize")
	} else {
		r.shmem("finalize")
	}
}

func (r *rank) makeSHMEM(op *script.Op) {
	operation := r.library().translate(op)
	if operation == nil {
		r.refuse(r.library().name + " has no such call")
		return
	}
	call := &plan.Call{Function: operation.Name}
	for _, param := range operation.Params {
		arg := r.shmemArgument(op, operation, param)
		if param.Encoding == schema.EncodingInt && !fitsInt(arg) {
			r.refuse("an argument is too large for its type")
		}
		call.Args = append(call.Args, arg)
	}
	r.steps = append(r.steps, call)
	isTest := operation.Kind == schema.KindWatch && operation.Form == schema.FormPoll && op.Recv != nil
	switch {
	case isTest && op.ConditionHeld && op.Answer != 0:
		assignResult(call, flagVariable).Until = flagVariable
	case op.Recv != nil && op.Recv.ByValue:
		result := r.pointer(op.Recv)
		result.CType, call.Result = cTypeOf(operation), &result
		if operation.Kind == schema.KindWatch {
			result.CType = "int"
		}
	case operation.Kind == schema.KindCreateWindow || operation.Kind == schema.KindFreeWindow:
		if op.Freed != nil {
			r.releaseBlock(op.Freed.Made.Op.Exposure.Block)
		}
		if e := op.Exposure; e != nil {
			made := r.addLibraryBlock(e.Block)
			made.Memory = r.library().memory
			made.used.Add(e.Start, e.Start+e.Size)
			assignResult(call, made.Variable)
			r.helper("require_memory", plan.Value(made.Variable))
		}
	case op.Freed != nil:
		r.unbind(op.Freed)
	}
}
