package calls

import (
	"cmp"
	"slices"
	"strings"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// communicator is an NCCL communicator that the plan uses.
type communicator struct {
	scope   lowered.Scope
	members []int64
}

var communicatorClass = &plan.Class{Name: "communicator", CType: "ncclComm_t"}

// The C helpers for NCCL. Every rank calls join_communicator, with a place of -1 if it is not a member.
const (
	joinCommunicator = `static ncclComm_t joined[256];
static int joined_count;
static void require_nccl(ncclResult_t result) {
    if (result != ncclSuccess) fprintf(stderr, "NCCL cannot start: error %d\n", (int)result), exit(2);
}
static ncclComm_t join_communicator(int key, int leader, int place, int size) {
    ncclUniqueId id;
    if (rank == leader) require_nccl(ncclGetUniqueId(&id));
    SHARE_ID
    if (place < 0) return NULL;
    require_nccl(ncclCommInitRank(&joined[joined_count], size, id, place));
    return joined[joined_count++];
}
static void leave_communicators(void) {
    gpuDeviceSynchronize();
    for (int i = 0; i < joined_count; i++) ncclCommDestroy(joined[i]);
}`
	shareByMPI   = `MPI_Bcast(&id, sizeof id, MPI_BYTE, leader, MPI_COMM_WORLD);`
	shareByNotes = `if (rank == leader) share_bytes(key, &id, sizeof id);
    memcpy(&id, learn_bytes(leader, key), sizeof id);`

	poseAsHost = `/* NCCL lets ranks share a GPU only if it takes them for different hosts. */
static void pose_as_host(void) {
    char name[32];
    snprintf(name, sizeof name, "rank-%d", rank);
    setenv("NCCL_HOSTID", name, 0);
}`
	mostCommunicators = 256
)

func (p *Planner) scanNCCL(op *script.Op) {
	// If the job used MPI too, the replay gets its ranks from MPI, so that they can be on several nodes.
	if p.Job.Layers[schema.LayerMPI] && len(p.Ranks) > 1 {
		p.layers[schema.LayerMPI] = true
	}
	if op.Group != nil && p.communicatorOf(op) < 0 {
		p.communicators = append(p.communicators, communicator{op.Group.Scope, op.Group.Members()})
	}
}

func (p *Planner) communicatorOf(op *script.Op) int {
	return slices.IndexFunc(p.communicators, func(c communicator) bool { return c.scope == op.Group.Scope })
}

func (p *Planner) communicatorSupport() string {
	if p.layers[schema.LayerMPI] {
		return strings.Replace(joinCommunicator, "SHARE_ID", shareByMPI, 1)
	}
	return strings.Replace(joinCommunicator, "SHARE_ID", shareByNotes, 1)
}

func (r *rank) loadNCCL() { r.helper("load_nccl", plan.Number(runtimeNumbers[r.GPU])) }

func (r *rank) startNCCL() {
	if r.Forks() {
		r.startProcesses()
	}
	if _, posed := r.Job.Processes[0].Settings["NCCL_HOSTID"]; posed && len(r.Ranks) > 1 {
		r.helper("pose_as_host").Support = poseAsHost
	}
}

func (r *rank) beginNCCL() {
	switch {
	case r.GPU == NoGPU:
		r.refuse("NCCL moves only a GPU's memory")
	case len(r.communicators) > mostCommunicators:
		r.refuse("the job has more than 256 communicators of NCCL")
	}
	for number, c := range r.communicators {
		leader, place := int(c.members[0]), slices.Index(c.members, int64(r.index))
		r.joined = append(r.joined, r.newVariable(communicatorClass))
		assignResult(r.helper("join_communicator", r.noteKey(leader, noteOfCommunicator, int64(number)), plan.Number(int64(leader)), plan.Number(int64(place)),
			length(c.members)), r.joined[number]).Support = r.communicatorSupport()
	}
}

func (r *rank) stopNCCL() { r.helper("leave_communicators").Support = r.communicatorSupport() }

// The two libraries spell the name of the all-to-all differently.
var allToAll = map[GPU]string{CUDA: "ncclAlltoAll", HIP: "ncclAllToAll"}

func (r *rank) makeNCCL(op *script.Op) {
	if op.Operation == script.EndGroup {
		r.call(op.Name())
		r.isInGroup = false
		return
	}
	if op.Request != nil && !r.isInGroup {
		r.call("ncclGroupStart")
		r.isInGroup = true
	}
	call := &plan.Call{Function: op.Name()}
	if op.Operation.Variant == schema.VariantAlltoall {
		call.Function = allToAll[r.GPU]
	}
	for _, param := range op.Operation.Params {
		call.Args = append(call.Args, r.ncclArgument(op, param.Role))
	}
	r.steps = append(r.steps, call)
}

func (r *rank) ncclArgument(op *script.Op, role schema.Role) plan.Arg {
	counted := cmp.Or(op.Recv, op.Send)
	switch role {
	case schema.RoleSendBuffer:
		return r.pointer(op.Send)
	case schema.RoleRecvBuffer:
		if op.Operation.Variant == schema.VariantBroadcast {
			return r.pointer(counted)
		}
		return r.pointer(op.Recv)
	case schema.RoleCount:
		return plan.Number(counted.Count)
	case schema.RoleSendType:
		number := script.NCCLTypeOf(counted.Type.Layout)
		return plan.Named(script.NCCLTypes[number].Name, int64(number))
	case schema.RoleOp:
		number := slices.Index(script.NCCLOperators, op.Operator)
		return plan.Named([]string{"ncclSum", "ncclProd", "ncclMax", "ncclMin", "ncclAvg"}[number], int64(number))
	case schema.RolePeer:
		return plan.Number(op.Peer)
	case schema.RoleSource:
		return plan.Number(op.Source)
	case schema.RoleComm:
		return plan.Value(r.joined[r.communicatorOf(op)])
	}
	return plan.Value(r.stream(op.Stream))
}
