package calls

import (
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

var (
	ucpContextClass = &plan.Class{Name: "context", CType: "ucp_context_h"}
	workerClass     = &plan.Class{Name: "worker", CType: "ucp_worker_h"}
	endpointClass   = &plan.Class{Name: "endpoint", CType: "ucp_ep_h"}
	mappingClass    = &plan.Class{Name: "mapping", CType: "ucp_mem_h"}
	keyClass        = &plan.Class{Name: "key", CType: "ucp_rkey_h"}
	ucpRequestClass = &plan.Class{Name: "request", CType: "void *"}
	ucpRemoteClass  = &plan.Class{Name: "remote", CType: "uint64_t"}
	lengthClass     = &plan.Class{Name: "length_taken", CType: "size_t"}
	ucpMessageClass = &plan.Class{Name: "message", CType: "ucp_tag_message_h"}
	noteClass       = &plan.Class{Name: "note", CType: "char *"}
)

// The C versions of the interpreter's helpers for UCP.
const (
	ucpProgress = `static ucp_worker_h workers[1024];
static int worker_count;
static void progress(void) { SERVE_PEERS for (int i = 0; i < worker_count; i++) ucp_worker_progress(workers[i]); }`
	ucpWorkers = `static void share_worker(int name, ucp_worker_h made) {
    ucp_address_t *address;
    size_t length;
    ucp_worker_get_address(workers[worker_count++] = made, &address, &length);
    share_bytes(name, address, length), while_waiting = progress;
}`
	ucpFinish = `static void finish(void *pending) {
    while (UCS_PTR_IS_PTR(pending) && ucp_request_check_status(pending) == UCS_INPROGRESS) progress();
    if (UCS_PTR_IS_PTR(pending)) ucp_request_free(pending);
}`
	ucpMappings = `/* The note has the address, then the key. */
static char *share_mapping(int name, ucp_context_h owner, ucp_mem_h mapped, char *address) {
    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    void *both[256], *packed;
    size_t length;
    if (!address) ucp_mem_query(mapped, &attributes), address = attributes.address;
    ucp_rkey_pack(owner, mapped, &packed, &length);
    both[0] = address, memcpy(both + 1, packed, length), share_bytes(name, both, 8 + length);
    return address;
}`
	ucpLearnMapping = `static uint64_t learn_mapping(int owner, int name) { return *(uint64_t *)learn_bytes(owner, name); }`
	ucpHandlers     = `/* The handlers count active messages, and fetch the data of a rendezvous. */
static int arrivals, fetch_count;
static void **fetches;
static ucs_status_t take_message(void *on, const void *header, size_t size, void *data, size_t length, const ucp_am_recv_param_t *how) {
    arrivals++;
    if (!(how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) return UCS_OK;
    fetches = realloc(fetches, (fetch_count + 1) * sizeof *fetches);
    fetches[fetch_count++] = ucp_am_recv_data_nbx(on, data, malloc(length), length, &(ucp_request_param_t){0});
    return UCS_INPROGRESS;
}
static ucs_status_t take_legacy(void *on, void *data, size_t length, ucp_ep_h reply, unsigned flags) { return arrivals++, UCS_OK; }
static void handle_messages(ucp_worker_h on, unsigned id, int legacy) {
    if (legacy) ucp_worker_set_am_handler(on, id, take_legacy, NULL, UCP_AM_FLAG_WHOLE_MSG);
    else ucp_worker_set_am_recv_handler(on, &(ucp_am_handler_param_t){.id = id, .cb = take_message, .arg = on,
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG});
}`
	ucpAwaitArrival = `static void await_arrival(void) {
    while (arrivals == 0) progress();
    for (arrivals--; fetch_count > 0;) {
        void *pending = fetches[--fetch_count];
        while (UCS_PTR_IS_PTR(pending) && ucp_request_check_status(pending) == UCS_INPROGRESS) progress();
        if (UCS_PTR_IS_PTR(pending)) ucp_request_free(pending);
    }
}`
	ucpClaim = `static ucp_tag_message_h claim(ucp_worker_h on, ucp_tag_t tag) {
    ucp_tag_recv_info_t info;
    ucp_tag_message_h found;
    while (!(found = ucp_tag_probe_nb(on, tag, -1, 1, &info))) progress();
    return found;
}`
	ucpForget   = `static void forget(void *pending) { if (UCS_PTR_IS_PTR(pending)) ucp_request_free(pending); }`
	ucpHandOver = `static void hand_over(int name) { share_bytes(name, "", 1); }
static void take_over(int owner, int name) { learn_bytes(owner, name); }`
	ucpCallback = `static void ignore() {}`
	ucpStop     = `static void stop_ucp(int count) {
    share_bytes(1, "", 1);
    for (int other = 0; other < count; other++) learn_bytes(other, 1);
}`
)

// field returns a value as a field of a record.
func field(name string, offset int64, width plan.Width, value plan.Arg) plan.Arg {
	value.Field = &plan.Field{Name: name, Offset: offset, Width: width}
	return value
}

// record returns a UCP parameter struct, padded to leave room for the fields of later releases.
func record(cType string, fields ...plan.Arg) plan.Arg {
	const room = 256
	return plan.Arg{Kind: plan.ArgRecord, CType: cType, Number: room, Items: fields}
}

func union(items ...plan.Arg) plan.Arg { return plan.Arg{Kind: plan.ArgUnion, Items: items} }

func (r *rank) loadUCP() { r.helper("load_ucp") }

func (r *rank) startUCP() {
	if !r.layers[schema.LayerMPI] && !r.layers[schema.LayerSHMEM] || r.Forks() {
		r.startProcesses()
	} else {
		r.helper("start_notes").Support = r.noteSupport()
	}
}

// progressSupport returns the C definition of progress, which a rank calls whenever it waits.
func (p *Planner) progressSupport() string {
	if p.Forks() {
		return strings.Replace(ucpProgress, "SERVE_PEERS ", "", 1)
	}
	return strings.Replace(ucpProgress, "SERVE_PEERS", "serve_peers();", 1)
}

// handler is a handler of active messages that the job set.
type handler struct {
	worker lower.Worker
	id     int64
	legacy bool
}

// scanUCP notes the handlers that are set, and whether any active message is sent.
func (r *rank) scanUCP(op *script.Op) {
	r.sendsActiveMessages = r.sendsActiveMessages || op.Operation.Variant == schema.VariantActive
	if op.Operation.Variant != schema.VariantHandler {
		return
	}
	set := handler{op.On.Peer, op.Tag, !op.Operation.Takes(schema.RoleParameters)}
	if !slices.Contains(r.handlers, set) {
		r.handlers = append(r.handlers, set)
	}
}

// setHandlers gives a new worker all the handlers that it will have. UCP drops a message that finds no handler, and a
// replay lacks whatever made the job's senders wait for one.
func (r *rank) setHandlers(worker *script.Object) {
	for _, set := range r.handlers {
		if r.sendsActiveMessages && set.worker == worker.Peer {
			r.helper("handle_messages", plan.Value(r.variable(worker)), plan.Number(set.id), boolArg(set.legacy)).Support = ucpHandlers
		}
	}
}

func (r *rank) beginUCP() {
	var features []plan.Arg
	for bit, name := range []string{"TAG", "RMA", "AMO32", "AMO64", "", "STREAM", "AM"} {
		if r.Job.Features&(1<<bit) != 0 && name != "" {
			features = append(features, plan.Named("UCP_FEATURE_"+name, 1<<bit))
		}
	}
	r.call("ucp_init_version", plan.Named("UCP_API_MAJOR", 1), plan.Named("UCP_API_MINOR", 10), record("ucp_params_t",
		field("field_mask", 0, plan.WidthWord, plan.Named("UCP_PARAM_FIELD_FEATURES", 1)), field("features", 8, plan.WidthWord, union(features...))),
		plan.Null, plan.Reference(r.sole(ucpContextClass))).Support = r.progressSupport()
	r.helper("adopt_context", r.ucpContext())
}

func (r *rank) stopUCP() { r.helper("stop_ucp", plan.Number(int64(len(r.Ranks)))).Support = ucpStop }

func (r *rank) ucpContext() plan.Arg { return plan.Value(r.sole(ucpContextClass)) }

func (r *rank) makeUCP(op *script.Op) {
	switch operation := op.Operation; {
	case operation == script.HandOver:
		r.helper("hand_over", r.noteKey(op.Rank, noteOfHandover, op.Tag)).Support = ucpHandOver
	case operation == script.TakeOver:
		r.helper("take_over", plan.Number(int64(op.TargetRank)), r.noteKey(op.TargetRank, noteOfHandover, op.Tag)).Support = ucpHandOver
	case operation == script.Finish:
		if request := op.Ends[0].Request; r.objects[request] != nil {
			r.helper("finish", plan.Value(r.objects[request])).Support = ucpFinish
			r.unbind(request)
		}
	case operation == script.Claim:
		assignResult(r.helper("claim", plan.Value(r.variable(op.On)), plan.Number(op.SourceTag)), r.bind(op.Made, ucpMessageClass)).Support = ucpClaim
	case operation.Kind == schema.KindFreeRequest:
		if r.objects[op.Freed] != nil {
			r.helper("forget", plan.Value(r.objects[op.Freed])).Support = ucpForget
			r.unbind(op.Freed)
		}
	case operation == schema.UCPArrival:
		r.helper("await_arrival").Support = ucpAwaitArrival
	case operation.Kind == schema.KindOpen:
		r.openInUCP(op)
	case operation.Kind == schema.KindAttach:
		r.mapMemory(op)
	case operation.Kind == schema.KindDetach:
		r.call("ucp_mem_unmap", r.ucpContext(), plan.Value(r.remote[op.Exposure]))
		r.releaseVariable(r.remote[op.Exposure])
		if op.Exposure.Allocated {
			r.releaseBlock(op.Exposure.Block)
		}
		delete(r.remote, op.Exposure)
	default:
		r.callUCP(op)
	}
}

func (r *rank) openInUCP(op *script.Op) {
	switch op.Operation.Variant {
	case schema.VariantWorker:
		worker := r.bind(op.Made, workerClass)
		r.call("ucp_worker_create", r.ucpContext(), record("ucp_worker_params_t"), plan.Reference(worker))
		r.setHandlers(op.Made)
		r.helper("share_worker", r.noteKey(op.Rank, noteOfWorker, op.Made.Peer.Handle), plan.Value(worker)).Support = ucpWorkers
	case schema.VariantEndpoint:
		address := r.learnNote(op.TargetRank, r.noteKey(op.TargetRank, noteOfWorker, op.Made.Peer.Handle))
		r.call("ucp_ep_create", plan.Value(r.variable(op.On)), record("ucp_ep_params_t",
			field("field_mask", 0, plan.WidthWord, plan.Named("UCP_EP_PARAM_FIELD_REMOTE_ADDRESS", 1)),
			field("address", 8, plan.WidthWord, cast(address, "ucp_address_t"))), plan.Reference(r.bind(op.Made, endpointClass)))
	}
}

func (r *rank) learnNote(owner int, key plan.Arg) plan.Arg {
	call := assignResult(r.helper("learn_bytes", plan.Number(int64(owner)), key), r.sole(noteClass))
	call.Support = r.noteSupport()
	return *call.Result
}

func (r *rank) mapMemory(op *script.Op) {
	e, address := op.Exposure, plan.Null
	mask := []plan.Arg{plan.Named("UCP_MEM_MAP_PARAM_FIELD_LENGTH", 2)}
	fields := []plan.Arg{field("length", 16, plan.WidthWord, plan.Number(e.Size))}
	var made *region
	if e.Allocated && r.memoryOf(e.Block) == schema.MemoryHost {
		made, mask = r.addLibraryBlock(e.Block), append(mask, plan.Named("UCP_MEM_MAP_PARAM_FIELD_FLAGS", 4))
		made.used.Add(e.Start, e.Start+e.Size)
		fields = append(fields, field("flags", 24, plan.WidthInt, plan.Named("UCP_MEM_MAP_ALLOCATE", script.MapAllocates)))
	} else {
		if e.Allocated {
			r.allocateBlock(e.Block, r.memoryOf(e.Block))
		}
		address, mask = r.exposedPointer(e), append(mask, plan.Named("UCP_MEM_MAP_PARAM_FIELD_ADDRESS", 1))
		fields = append(fields, field("address", 8, plan.WidthWord, address))
	}
	r.remote[e] = r.newVariable(mappingClass)
	r.call("ucp_mem_map", r.ucpContext(), record("ucp_mem_map_params_t", append(fields, field("field_mask", 0, plan.WidthWord, union(mask...)))...), plan.Reference(r.remote[e]))
	share := r.helper("share_mapping", r.noteKey(op.Rank, noteOfMapping, e.Number), r.ucpContext(), plan.Value(r.remote[e]), address)
	share.Support = ucpMappings
	if made != nil {
		assignResult(share, made.Variable)
	}
}

// remoteKey is what an endpoint needs to reach a mapping.
type remoteKey struct{ key, address *plan.Variable }

type endpointMapping struct {
	endpoint *script.Object
	exposure *script.Exposure
}

// keyFor returns the remote key and address for an access. It unpacks the key on an endpoint's first use of a mapping.
func (r *rank) keyFor(op *script.Op) remoteKey {
	found, known := r.remoteKeys[endpointMapping{op.On, op.Exposure}]
	if !known {
		found = remoteKey{r.newVariable(keyClass), r.newVariable(ucpRemoteClass)}
		name := r.noteKey(op.TargetRank, noteOfMapping, op.Exposure.Number)
		assignResult(r.helper("learn_mapping", plan.Number(int64(op.TargetRank)), name), found.address).Support = ucpLearnMapping
		packed := r.learnNote(op.TargetRank, name)
		packed.Number = 8
		r.call("ucp_ep_rkey_unpack", plan.Value(r.variable(op.On)), packed, plan.Reference(found.key))
		r.remoteKeys[endpointMapping{op.On, op.Exposure}] = found
	}
	return found
}

// plainForms replaces calls that take a caller-allocated request, or that return the library's own buffer, with
// ordinary ones.
var plainForms = strings.NewReplacer("_nbr", "_nbx", "recv_data_nb", "recv_nbx")

func (r *rank) callUCP(op *script.Op) {
	operation := schema.Lookup(plainForms.Replace(op.Name()))
	call := &plan.Call{Function: operation.Name}
	if operation.Returns == schema.ReturnRequest {
		assignResult(call, r.bind(op.Request, ucpRequestClass))
	}
	for _, param := range operation.Params {
		arg := r.ucpArgument(op, operation, param)
		if arg.Kind == plan.ArgList {
			call.ListOwner = call.Result.Variable
		} else if param.Role == schema.RoleCallback {
			call.Support = ucpCallback
		}
		call.Args = append(call.Args, arg)
	}
	r.steps = append(r.steps, call)
	if op.Freed != nil {
		r.unbind(op.Freed)
	}
}
