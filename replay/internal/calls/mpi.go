package calls

import (
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

var (
	world    = plan.Constant("MPI_COMM_WORLD")
	infoNull = plan.Constant("MPI_INFO_NULL")

	mpiClasses = map[script.Class]*plan.Class{
		script.ClassComm: {Name: "comm", CType: "MPI_Comm"}, script.ClassType: {Name: "type", CType: "MPI_Datatype"},
		script.ClassWindow: {Name: "window", CType: "MPI_Win"}, script.ClassRequest: {Name: "request", CType: "MPI_Request"},
		script.ClassMessage: {Name: "message", CType: "MPI_Message"}, script.ClassFile: {Name: "file", CType: "MPI_File"},
	}
	worldGroupClass = &plan.Class{Name: "everyone", CType: "MPI_Group"}
	groupClass      = &plan.Class{Name: "group", CType: "MPI_Group"}
	operatorClass   = &plan.Class{Name: "own_operator", CType: "MPI_Op"}
	attachedClass   = &plan.Class{Name: "attached", CType: "char *"}
	remoteClass     = &plan.Class{Name: "remote", CType: "MPI_Aint"}
)

const requireRanksInMPI = `static void require_ranks(int me, int size, int wanted) {
    if (size == wanted) return;
    if (me == 0) fprintf(stderr, "run this on %d ranks, not %d\n", wanted, size);
    MPI_Finalize();
    exit(2);
}`

const sharingInMPI = `static MPI_Comm addresses;
static void start_sharing(void) { MPI_Comm_dup(MPI_COMM_WORLD, &addresses); }
static void share_address(int key, void *memory) {
    MPI_Aint address;
    MPI_Get_address(memory, &address);
    for (int other = 0; other < ranks; other++) MPI_Send(&address, 1, MPI_AINT, other, key, addresses);
}
static MPI_Aint learn_address(int owner, int key) {
    MPI_Aint address;
    MPI_Recv(&address, 1, MPI_AINT, owner, key, addresses, MPI_STATUS_IGNORE);
    return address;
}`

func boolArg(value bool) plan.Arg {
	if value {
		return plan.Number(1)
	}
	return plan.Number(0)
}

// hadGTL reports whether the plan uses GPU memory and the job loaded Cray's GPU Transport Layer, which its MPI needs
// for that.
func (p *Planner) hadGTL() bool {
	return p.GPU != NoGPU && slices.ContainsFunc(p.Job.Processes[0].Modules, func(m schema.Module) bool { return strings.Contains(m.Path, "libmpi_gtl_") })
}

func (r *rank) loadMPI() {
	first := r.Job.Processes[0]
	if r.hadGTL() {
		r.helper("load_gtl", plan.Number(runtimeNumbers[r.GPU]))
	}
	r.helper("load_mpi", boolArg(strings.Contains(first.Libraries["MPI"], "Open MPI")))
}

func (r *rank) startMPI() {
	if slices.Contains(r.Job.Starts, schema.Lookup("MPI_Init_thread")) {
		level := "MPI_THREAD_FUNNELED"
		if slices.ContainsFunc(r.Job.Processes, func(p *schema.Process) bool { return p.Threads > 1 }) {
			level = "MPI_THREAD_MULTIPLE"
		}
		r.call("MPI_Init_thread", plan.Null, plan.Null, plan.Constant(level), plan.Reference(flagVariable))
	} else {
		r.call("MPI_Init", plan.Null, plan.Null)
	}
	r.call("MPI_Comm_rank", world, plan.Reference(RankVariable))
	r.call("MPI_Comm_size", world, plan.Reference(sizeVariable))
	r.helper("require_ranks", plan.Value(RankVariable), plan.Value(sizeVariable), plan.Number(int64(len(r.Ranks)))).Support = requireRanksInMPI
	if r.Job.Failures {
		r.call("MPI_Comm_set_errhandler", world, plan.Constant("MPI_ERRORS_RETURN"))
		r.call("MPI_Comm_set_errhandler", plan.Constant("MPI_COMM_SELF"), plan.Constant("MPI_ERRORS_RETURN"))
	}
	if r.sharesAddresses {
		r.helper("start_sharing").Support = sharingInMPI
	}
}

// stopMPI finalizes MPI, unless OpenSHMEM has already done so, as Open MPI's does.
func (r *rank) stopMPI() {
	// A rank that finalizes with a window open may stop serving its peers' accesses, and they would hang.
	if r.openWindows > 0 {
		r.call("MPI_Barrier", world)
	}
	if r.UsesOpenSHMEM() {
		r.helper("finalize_mpi").Support = `static void finalize_mpi(void) { int done; MPI_Finalized(&done); if (!done) MPI_Finalize(); }`
	} else {
		r.call("MPI_Finalize")
	}
}

func (r *rank) beginMPI() {
	r.resetFiles()
	if size := r.Job.Buffered; size > 0 && r.hasBufferedSends {
		room := &plan.Allocate{Variable: r.newVariable(attachedClass), Size: size}
		r.steps = append(r.steps, room)
		r.call("MPI_Buffer_attach", plan.Value(room.Variable), plan.Number(size))
	}
}

func (r *rank) makeMPI(op *script.Op) {
	switch op.Operation.Kind {
	case schema.KindWait, schema.KindStart, schema.KindCancel, schema.KindReady:
		r.useRequests(op)
	case schema.KindCreateComm:
		r.createComm(op)
	case schema.KindOpenFile, schema.KindFileAccess, schema.KindFileEnd, schema.KindFileControl:
		r.callOnFile(op)
	case schema.KindConvert:
		r.convert(op)
	case schema.KindQuery:
		r.query(op)
	case schema.KindAllocate:
		r.allocateInMPI(op)
	case schema.KindFree:
		if made := r.blocks[op.Freed]; !r.releaseBlock(op.Freed) && made != nil {
			r.call("MPI_Free_mem", plan.Value(made.Variable))
		}
	case schema.KindCreateWindow:
		r.createWindow(op)
	default:
		r.callMPI(op, nil)
	}
	switch op.Operation.Kind {
	case schema.KindCreateType:
		r.requireType(op.Made)
	case schema.KindAttach:
		r.helper("share_address", plan.Number(op.Exposure.Number), r.exposedPointer(op.Exposure)).Support = sharingInMPI
	case schema.KindFreeWindow:
		if e := op.Freed.Made.Op.Exposure; e != nil && e.Allocated {
			r.releaseBlock(e.Block)
		}
	}
	if op.Freed != nil {
		r.unbind(op.Freed)
	}
}

// replacementNames maps MPI-1 constructors that libraries have removed, and MPI_Comm_disconnect, to what a replay
// calls.
var replacementNames = strings.NewReplacer("MPI_Type_hvector", "MPI_Type_create_hvector", "MPI_Type_hindexed", "MPI_Type_create_hindexed",
	"MPI_Type_struct", "MPI_Type_create_struct", "MPI_Comm_disconnect", "MPI_Comm_free")

// callMPI plans an MPI call from its row in the table of operations. Given overrides the arguments in some roles.
func (r *rank) callMPI(op *script.Op, given map[schema.Role]plan.Arg) *plan.Call {
	operation := op.Operation
	call := &plan.Call{Function: operation.Name, Args: make([]plan.Arg, len(operation.Params))}
	if operation.Kind == schema.KindCreateType || operation.Kind == schema.KindFreeComm {
		call.Function = replacementNames.Replace(call.Function)
	}
	small := true
	for i, param := range operation.Params {
		arg, found := given[param.Role]
		if !found {
			arg = r.mpiArgument(op, param)
		}
		call.Args[i] = arg
		if param.Encoding != schema.EncodingWord && param.Encoding != schema.EncodingOpaque && !fitsInt(arg) {
			small = false
			if !operation.LargeCount || param.Encoding != schema.EncodingCount {
				r.refuse("an argument is too large for its type")
			}
		}
	}
	switch {
	case operation.LargeCount && small:
		call.Fallback = strings.TrimSuffix(call.Function, "_c")
	case operation.Kind == schema.KindCollective && operation.Form == schema.FormPersistent && !operation.LargeCount:
		if name, extension := strings.CutPrefix(call.Function, "MPIX_"); extension {
			call.Fallback = "MPI_" + name
		} else {
			call.Fallback = "MPIX_" + strings.TrimPrefix(name, "MPI_")
		}
	}
	if operation.Takes(schema.RoleFlag) {
		call.Until = flagVariable
	}
	if op.Request != nil && operation.Kind == schema.KindCollective {
		call.ListOwner = r.objects[op.Request]
	}
	r.steps = append(r.steps, call)
	if operation.Takes(schema.RoleGroup) {
		r.call("MPI_Group_free", plan.Reference(r.sole(groupClass)))
	}
	return call
}

func fitsInt(arg plan.Arg) bool {
	if arg.Kind == plan.ArgList {
		return !slices.ContainsFunc(arg.Items, func(item plan.Arg) bool { return !fitsInt(item) })
	}
	return arg.Kind != plan.ArgNumber || arg.Number == int64(int32(arg.Number))
}

// useRequests plans a call that takes requests. A call such as MPI_Waitall gets them all at once. Any other, including
// MPI_Waitany and MPI_Waitsome, is made once for each request, so that it completes the same ones as in the job.
func (r *rank) useRequests(op *script.Op) {
	operation, runs := op.Operation, slices.Concat(op.Runs, op.Ends)
	atOnce := 1
	if operation.Takes(schema.RoleLength) && !operation.Takes(schema.RoleIndex) && !operation.Takes(schema.RoleIndices) {
		atOnce = len(runs)
	}
	// Open MPI may replace the handle of a buffered send when it starts, and a list holds only copies of the handles.
	if slices.ContainsFunc(op.Runs, (*script.Op).IsBuffered) {
		atOnce = 1
	}
	for _, run := range op.Runs {
		if run.Renews {
			request := plan.Reference(r.variable(run.Request))
			r.call("MPI_Request_free", request)
			r.callMPI(run, map[schema.Role]plan.Arg{schema.RoleRequest: request})
		}
	}
	done := 0
	for some := range slices.Chunk(runs, atOnce) {
		first := r.variable(some[0].Request)
		given := map[schema.Role]plan.Arg{schema.RoleRequest: plan.Value(first), schema.RoleRequests: plan.Reference(first)}
		if operation.Kind != schema.KindReady {
			given[schema.RoleLength], given[schema.RoleIndices] = plan.Number(int64(len(some))), plan.Reference(indexVariable)
		}
		if operation.Kind == schema.KindWait {
			given[schema.RoleStatus], given[schema.RoleStatuses] = r.statuses(done, 1, "MPI_STATUS_IGNORE"), r.statuses(done, len(some), "MPI_STATUSES_IGNORE")
			done += len(some)
		}
		if len(some) > 1 {
			list := plan.List("MPI_Request", plan.WidthHandle)
			for _, run := range some {
				list.Items = append(list.Items, plan.Value(r.variable(run.Request)))
			}
			given[schema.RoleRequests] = list
		}
		if call := r.callMPI(op, given); operation.Form == schema.FormPoll {
			call.Until = flagVariable
		}
	}
	for _, run := range slices.Backward(op.Ends) {
		if operation.Kind == schema.KindWait && operation.Variant != schema.VariantPeek && !run.Request.Persistent {
			r.unbind(run.Request)
		}
	}
}
