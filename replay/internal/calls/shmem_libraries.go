package calls

import (
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// library describes a SHMEM implementation.
type library struct {
	name, prefix, streamPrefix string
	number                     int64 // in the interpreter
	memory                     schema.Memory
	comparisons                []int64 // the values of its CMP_ constants, indexed by schema.Comparison
	signalSet                  int64   // the value of SIGNAL_SET; SIGNAL_ADD is one more
	headers                    []string
	preamble                   string
}

var (
	openSHMEM = &library{name: "OpenSHMEM", prefix: "shmem_", comparisons: []int64{0, 1, 2, 5, 4, 3}, signalSet: 1,
		headers: []string{"shmem.h"}, preamble: "#define TEAM shmem_team_t"}
	nvSHMEM = &library{name: "NVSHMEM", prefix: "nvshmem_", streamPrefix: "nvshmemx_", number: 1, memory: schema.MemoryDevice,
		comparisons: []int64{0, 1, 2, 5, 4, 3}, signalSet: 9, headers: []string{"nvshmem.h", "nvshmemx.h"}, preamble: "#define TEAM nvshmem_team_t"}
	rocSHMEM = &library{name: "rocSHMEM", prefix: "rocshmem_", streamPrefix: "rocshmem_", number: 2, memory: schema.MemoryDevice,
		comparisons: []int64{0, 1, 2, 3, 4, 5}, headers: []string{"rocshmem/rocshmem.hpp"}, preamble: "using namespace rocshmem;\n#define TEAM rocshmem_team_t"}
)

func libraryOf(operation *schema.Operation) *library {
	switch {
	case strings.HasPrefix(operation.Name, "nvshmem"):
		return nvSHMEM
	case strings.HasPrefix(operation.Name, "rocshmem"):
		return rocSHMEM
	}
	return openSHMEM
}

// RecordedGPU returns the GPU runtime that a call to NVSHMEM or rocSHMEM implies, or NoGPU for any other call.
func RecordedGPU(operation *schema.Operation) GPU {
	return map[*library]GPU{nvSHMEM: CUDA, rocSHMEM: HIP}[libraryOf(operation)]
}

// stem returns a function's name without its library's prefix.
func stem(name string) string {
	if rest, isNCCL := strings.CutPrefix(name, "nccl"); isNCCL {
		return strings.ToLower(rest)
	}
	_, rest, _ := strings.Cut(name, "_")
	return rest
}

// SameCall reports whether a replay may call the function named a where the job called the one named b.
func SameCall(a, b string) bool {
	plain := strings.NewReplacer("ctx_", "", "_on_stream", "", "_nbr", "_nbx", "msg_recv", "recv")
	a, b = strings.TrimSuffix(plain.Replace(stem(a)), "_c"), strings.TrimSuffix(plain.Replace(stem(b)), "_c")
	return a == b || a == "I"+strings.ToLower(b)
}

// translate returns this library's function for an operation, or nil if it has none.
func (l *library) translate(op *script.Op) *schema.Operation {
	name := op.Name()
	testsForAnyOrSome := op.Is(schema.KindWatch) && op.Operation.Form == schema.FormPoll && op.Operation.Variant != schema.VariantAll
	switch {
	case op.Is(schema.KindOpen):
		name = "shmem_ctx_create"
	case testsForAnyOrSome && op.ConditionHeld:
		name = strings.Replace(name, "_test_", "_wait_until_", 1)
	}
	// Contexts are replayed only from OpenSHMEM to OpenSHMEM. Otherwise the default context is used.
	if l != openSHMEM || libraryOf(op.Operation) != openSHMEM {
		if op.Is(schema.KindOpen) || op.Operation.Variant == schema.VariantClose {
			name = "shmem_quiet"
		}
		name = strings.Replace(name, "_ctx_", "_", 1)
	}
	plain, onStream := strings.CutSuffix(stem(name), "_on_stream")
	switch {
	case l == openSHMEM && libraryOf(op.Operation) == openSHMEM:
		return schema.Lookup(name)
	case onStream && l != openSHMEM:
		return schema.Lookup(l.streamPrefix + plain + "_on_stream")
	}
	if operation := schema.Lookup(l.prefix + plain); operation != nil && operation.Takes(schema.RoleScratch) == op.Operation.Takes(schema.RoleScratch) {
		return operation
	}
	return nil
}

func (l *library) comparison(comparison schema.Comparison) plan.Arg {
	return plan.Named(strings.ToUpper(l.prefix)+"CMP_"+[]string{"EQ", "NE", "GT", "GE", "LT", "LE"}[comparison], l.comparisons[comparison])
}

func (l *library) signal(operator schema.Operator) plan.Arg {
	if operator == schema.OperatorSum {
		return plan.Named(strings.ToUpper(l.prefix)+"SIGNAL_ADD", l.signalSet+1)
	}
	return plan.Named(strings.ToUpper(l.prefix)+"SIGNAL_SET", l.signalSet)
}

var cTypes = map[string]string{
	"char": "char", "schar": "signed char", "uchar": "unsigned char", "short": "short", "ushort": "unsigned short", "int": "int", "uint": "unsigned",
	"long": "long", "ulong": "unsigned long", "longlong": "long long", "ulonglong": "unsigned long long", "float": "float", "double": "double",
	"longdouble": "long double", "complexf": "float _Complex", "complexd": "double _Complex", "signal": "uint64_t", "wait": "long",
	"size": "size_t", "ptrdiff": "ptrdiff_t", "int8": "int8_t", "int16": "int16_t", "int32": "int32_t", "int64": "int64_t",
	"uint8": "uint8_t", "uint16": "uint16_t", "uint32": "uint32_t", "uint64": "uint64_t",
}

// cTypeOf returns the type that a function's name begins with, or "" if it takes any memory.
func cTypeOf(operation *schema.Operation) string {
	first, _, _ := strings.Cut(strings.TrimPrefix(stem(operation.Name), "ctx_"), "_")
	return cTypes[first]
}

const (
	awaitGPU     = "static void await_gpu(void) { gpuDeviceSynchronize(); }"
	createStream = `static gpuStream_t create_stream(void) {
    gpuStream_t made;
    gpuStreamCreateWithFlags(&made, gpuStreamNonBlocking);
    return made;
}`
	awaitStream = "static void await_stream(gpuStream_t awaited) { gpuStreamSynchronize(awaited); }"

	startNVSHMEM = `static void start_nvshmem(int count) {
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    if (rank == 0) nvshmemx_get_uniqueid(&id), share_bytes(0, &id, sizeof id);
    memcpy(&id, learn_bytes(0, 0), sizeof id);
    nvshmemx_set_attr_uniqueid_args(rank, count, &id, &attributes);
    if (nvshmemx_hostlib_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) != 0) exit(2);
}`
)
