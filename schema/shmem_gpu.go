package schema

import (
	"slices"
	"strings"
)

// The tables of rocSHMEM and NVSHMEM, whose symmetric heap is on a GPU. A function that takes RoleStream only enqueues
// its work.

func (t *shmemTable) heapAndTeams() {
	t.plain("global_exit", KindAbort, VariantPlain, "code")
	t.plain("malloc", KindCreateWindow, VariantPlain, "size -> answer")
	t.plain("calloc", KindCreateWindow, VariantPlain, "nelems size -> answer")
	t.plain("align", KindCreateWindow, VariantPlain, "alignment size -> answer")
	t.plain("free", KindFreeWindow, VariantPlain, "address")
	t.plain("ptr", KindShare, VariantPlain, "target peer -> answer")
	t.plain("team_split_strided", KindCreateComm, VariantPlain, "team setstart setstride setsize _ options handle -> code")
	t.plain("team_split_2d", KindCreateComm, VariantCartesian, "team setsize _ _ _ _ _ _ -> code")
	t.plain("team_destroy", KindFreeComm, VariantPlain, "team")
}

func (t *shmemTable) barriers(teamReturns string) {
	t.add(shmemLine{names: "barrier_all", kind: KindCollective, variant: VariantBarrier, flags: FlagQuiet})
	t.add(shmemLine{names: "barrier", kind: KindCollective, variant: VariantBarrier, flags: FlagQuiet, signature: "team" + teamReturns})
	t.plain("sync_all", KindCollective, VariantBarrier, "")
	t.plain("team_sync", KindCollective, VariantBarrier, "team"+teamReturns)
	t.withContext(shmemLine{names: "quiet", kind: KindSync, variant: VariantFlush})
}

// without removes the functions that have one of the words in their names.
func (t *shmemTable) without(words string) {
	t.operations = slices.DeleteFunc(t.operations, func(operation *Operation) bool {
		return slices.ContainsFunc(strings.Fields(words), func(word string) bool { return strings.Contains(operation.Name, word) })
	})
}

// onStream returns the stream-ordered forms of the table's functions.
func (t *shmemTable) onStream(prefix string) (twins []*Operation) {
	for _, operation := range t.operations {
		twin := *operation
		twin.Name = prefix + strings.TrimPrefix(twin.Name, t.prefix) + "_on_stream"
		twin.Params, twin.roles[RoleStream] = slices.Concat(twin.Params, parseSignature("stream")), true
		twins = append(twins, &twin)
	}
	return twins
}

// reduceScatters appends a reduce-scatter for each operator. These are recorded but not checked. "OP" in name stands
// for the operator.
func (t *shmemTable) reduceScatters(name, integers, reals, signature string) {
	for _, each := range [][2]string{{"max min sum prod", reals}, {"and or xor", integers}} {
		for operator := range strings.FieldsSeq(each[0]) {
			t.add(shmemLine{names: strings.ReplaceAll(name, "OP", operator), types: each[1], kind: KindUnmodelled, variant: VariantPlain,
				signature: signature})
		}
	}
}

func signalWait() shmemLine {
	return shmemLine{names: "signal_wait_until", types: "uint64", kind: KindWatch, variant: VariantAll, signature: "address cmp value"}
}

// OverActiveSet is the suffix that names a C++ overload which takes an active set in place of a team.
const OverActiveSet = "_over_active_set"

func rocSHMEMOperations() []*Operation {
	const (
		moved   = "float double char schar short int long longlong uchar ushort uint ulong ulonglong"
		bitwise = "uint ulong ulonglong int32 int64 uint32 uint64"
		summed  = "short int long longlong"
		reduce  = "ctx team recvbuf sendbuf intnelems -> code"
	)
	atomic := shmemTable{prefix: "rocshmem_"}
	atomic.atomics(bitwise, shmemStandard, shmemExtended)
	atomic.without("_nbi")

	host := shmemTable{prefix: "rocshmem_"}
	host.plain("init", KindInit, VariantPlain, "_") // one overload takes a communicator
	host.plain("init_thread", KindInit, VariantPlain, "flags _ _ -> code")
	host.plain("init_attr", KindInit, VariantPlain, "flags _ -> code")
	host.plain("finalize", KindFinalize, VariantPlain, "")
	host.heapAndTeams()
	host.plain("ctx_create", KindOpen, VariantPlain, "options handle -> code")
	host.plain("ctx_destroy", KindSync, VariantClose, "ctx")
	host.barriers("")
	host.withContext(shmemLine{names: "fence", kind: KindSync, variant: VariantOrder})
	host.transfers(moved+" int8 int16 int32 int64 uint8 uint16 uint32 uint64 size ptrdiff", "")
	host.waits(moved)
	host.without("_iput _iget signal _test_")
	host.add(shmemLine{names: "ctx_T_broadcast", types: moved, kind: KindCollective, variant: VariantBroadcast,
		signature: "ctx team recvbuf sendbuf intnelems root"})
	host.add(shmemLine{names: "ctx_T_broadcast" + OverActiveSet, types: moved, kind: KindCollective, variant: VariantBroadcast,
		signature: "ctx recvbuf sendbuf intnelems root setstart setstride setsize psync"})
	host.reductions("ctx_T_OP_reduce", summed, summed+" float double", "", reduce)
	host.reduceScatters("ctx_T_OP_reduce_scatter", summed, summed+" float double", reduce)

	stream := shmemTable{prefix: "rocshmem_"}
	stream.barriers("")
	stream.transfers("", "")
	stream.without("ctx_ _nbi")
	stream.plain("alltoallmem", KindCollective, VariantAlltoall, "team recvbuf sendbuf nelems")
	stream.plain("broadcastmem", KindCollective, VariantBroadcast, "team recvbuf sendbuf nelems root")
	stream.plain("fcollectmem", KindCollective, VariantAllgather, "team recvbuf sendbuf nelems -> code")
	stream.plain("alltoallvmem", KindUnmodelled, VariantPlain, "team _ _ _ _ _ _ -> code")
	stream.reduceScatters("ctx_T_OP_reduce_scatter", summed, summed+" float double", reduce)
	stream.add(signalWait())
	stream.add(atomicLine("signal_add", "uint64", OperatorSum, "target value peer"))
	stream.add(atomicLine("signal_set", "uint64", OperatorReplace, "target value peer"))
	stream.reductions("ctx_T_OP_reduce", summed, summed+" float double", "", reduce)
	stream.without("_mem_")

	operations := slices.Concat(host.operations, atomic.operations, stream.onStream("rocshmem_"))
	for _, operation := range operations {
		if operation.Takes(RoleContext) { // a context is two words, passed by value
			operation.Params = slices.Concat(parseSignature("ctx _"), operation.Params[1:])
		}
	}
	return operations
}

func nvshmemOperations() []*Operation {
	const (
		reals    = shmemIntegers + " float double"
		moved    = reals + " half bfloat16"
		bitwise  = "uchar ushort uint ulong ulonglong int8 int16 int32 int64 uint8 uint16 uint32 uint64 size"
		allWords = "_ _ _ _ _ _ _ _ _ -> code"
	)
	both := shmemTable{prefix: "nvshmem_"}
	both.barriers(" -> code")
	both.transfers(moved, shmemSizes)
	both.collectives("T_NAME", moved, "team ", " -> code")
	both.collectives("NAMEmem", "", "team ", " -> code")
	both.reductions("T_OP_reduce", bitwise, reals, "", "team recvbuf sendbuf nelems -> code")
	const unmodelled = "team _ _ _ -> code"
	both.add(shmemLine{names: "T_max_reduce T_min_reduce T_sum_reduce T_prod_reduce", types: "half bfloat16", kind: KindUnmodelled,
		variant: VariantPlain, signature: unmodelled})
	both.reduceScatters("T_OP_reducescatter", bitwise, moved, unmodelled)
	both.without("ctx_ _collect alltoalls")

	stream := shmemTable{prefix: both.prefix, operations: slices.Clone(both.operations)}
	stream.operations = slices.DeleteFunc(stream.operations, func(operation *Operation) bool { return operation.Returns == ReturnValue })
	stream.add(signalWait())
	stream.add(atomicLine("signal_op", "uint64", OperatorNone, "target value signalop peer"))
	stream.add(shmemLine{names: "T_wait_until", types: shmemWatched, kind: KindWatch, variant: VariantAll, signature: "address cmp value"})
	stream.watches(shmemWatched, VariantAll, "address nelems mask", "")
	stream.without("_test_")

	host := both
	host.without("_signal")
	host.heapAndTeams()
	host.plain("fence", KindSync, VariantOrder, "")
	host.add(shmemLine{names: "signal_fetch", types: "uint64", kind: KindWatch, variant: VariantPeek, signature: "address -> value"})
	atomic := shmemTable{prefix: host.prefix}
	atomic.atomics("uint ulong ulonglong int32 int64 uint32 uint64", shmemStandard, shmemExtended)
	atomic.without("ctx_ _nbi")

	// nvshmem_init and nvshmem_finalize are inline functions that call these.
	host.prefix = ""
	host.plain("nvshmemid_hostlib_init_attr nvshmemx_hostlib_init_attr", KindInit, VariantPlain, allWords)
	host.plain("nvshmemid_hostlib_finalize nvshmemx_hostlib_finalize", KindFinalize, VariantPlain, "_ _")
	return slices.Concat(host.operations, atomic.operations, stream.onStream("nvshmemx_"))
}
