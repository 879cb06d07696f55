package schema

import "strings"

// The sets of types that OpenSHMEM 1.5 defines its functions for.
const (
	shmemBitwise  = "int long longlong uint ulong ulonglong int32 int64 uint32 uint64"
	shmemStandard = shmemBitwise + " size ptrdiff"
	shmemExtended = shmemStandard + " float double"
	shmemWatched  = shmemStandard + " short ushort"
	shmemIntegers = shmemWatched + " char schar uchar int8 int16 uint8 uint16"
	shmemMoved    = shmemIntegers + " float double longdouble"
	shmemSizes    = "8 16 32 64 128"
)

func openSHMEMOperations() []*Operation {
	t := shmemTable{prefix: "shmem_"}
	t.plain("init", KindInit, VariantPlain, "")
	t.plain("init_thread", KindInit, VariantPlain, "flags _ -> code")
	t.plain("finalize", KindFinalize, VariantPlain, "")
	t.plain("global_exit", KindAbort, VariantPlain, "code")
	t.plain("malloc", KindCreateWindow, VariantPlain, "size -> answer")
	t.plain("malloc_with_hints", KindCreateWindow, VariantPlain, "size options -> answer")
	t.plain("calloc", KindCreateWindow, VariantPlain, "nelems size -> answer")
	t.plain("align", KindCreateWindow, VariantPlain, "alignment size -> answer")
	t.plain("realloc", KindCreateWindow, VariantResize, "address size -> answer")
	t.plain("free", KindFreeWindow, VariantPlain, "address")
	t.plain("ptr", KindShare, VariantPlain, "target peer -> answer")

	t.plain("ctx_create", KindOpen, VariantPlain, "options handle -> code")
	t.plain("team_create_ctx", KindOpen, VariantPlain, "team options handle -> code")
	t.plain("ctx_destroy", KindSync, VariantClose, "ctx")
	t.plain("team_split_strided", KindCreateComm, VariantPlain, "team setstart setstride setsize _ options handle -> code")
	t.plain("team_split_2d", KindCreateComm, VariantCartesian, "team setsize _ _ _ _ _ _ -> code")
	t.plain("team_destroy", KindFreeComm, VariantPlain, "team")

	t.transfers(shmemMoved, shmemSizes)
	t.atomics(shmemBitwise, shmemStandard, shmemExtended)
	t.waits(shmemWatched)
	t.withContext(shmemLine{names: "quiet", kind: KindSync, variant: VariantFlush})
	t.withContext(shmemLine{names: "fence", kind: KindSync, variant: VariantOrder})
	t.plain("set_lock", KindLock, VariantLock, "address")
	t.plain("test_lock", KindLock, VariantLock, "address -> answer")
	t.plain("clear_lock", KindLock, VariantUnlock, "address")

	t.add(shmemLine{names: "barrier_all", kind: KindCollective, variant: VariantBarrier, flags: FlagQuiet})
	t.plain("sync_all", KindCollective, VariantBarrier, "")
	t.plain("team_sync", KindCollective, VariantBarrier, "team")
	t.collectives("T_NAME", shmemMoved, "team ", " -> code")
	t.collectives("NAMEmem", "", "team ", " -> code")
	t.reductions("T_OP_reduce", shmemIntegers, shmemMoved, "complexf complexd", "team recvbuf sendbuf nelems -> code")
	t.deprecated()
	return t.operations
}

func (t *shmemTable) transfers(types, sizes string) {
	t.transfer("putT putT_nbi", types, sizes+" mem", VariantPut, "target sendbuf nelems peer")
	t.transfer("getT getT_nbi", types, sizes+" mem", VariantGet, "recvbuf target nelems peer")
	t.transfer("putT_signal putT_signal_nbi", types, sizes+" mem", VariantPut, "target sendbuf nelems signal signalvalue signalop peer")
	t.transfer("iputT", types, sizes, VariantPut, "target sendbuf recvstride sendstride nelems peer")
	t.transfer("igetT", types, sizes, VariantGet, "recvbuf target recvstride sendstride nelems peer")
	t.transfer("p", types, "", VariantPut, "target value peer")
	t.transfer("g", types, "", VariantGet, "target peer -> value")
}

func (t *shmemTable) atomics(bitwise, standard, extended string) {
	t.update("add", standard, OperatorSum, "target value peer")
	t.update("inc", standard, OperatorSum, "target peer")
	t.update("and", bitwise, OperatorBand, "target value peer")
	t.update("or", bitwise, OperatorBor, "target value peer")
	t.update("xor", bitwise, OperatorBxor, "target value peer")
	t.withContext(atomicLine("T_atomic_set", extended, OperatorReplace, "target value peer"))
	t.fetching("swap", extended, OperatorReplace, "target value peer")
	t.fetching("compare_swap", standard, OperatorCompareSwap, "target cond value peer")
	t.fetching("fetch", extended, OperatorNoOp, "target peer")
}

func (t *shmemTable) waits(types string) {
	t.add(shmemLine{names: "T_wait_until", types: types, kind: KindWatch, variant: VariantAll, signature: "address cmp value"})
	t.add(shmemLine{names: "T_test", types: types, kind: KindWatch, variant: VariantAll, signature: "address cmp value -> answer"})
	t.watches(types, VariantAll, "address nelems mask", "")
	t.watches(types, VariantAny, "address nelems mask", " -> answer")
	t.watches(types, VariantSome, "address nelems indices mask", " -> answer")
	t.add(shmemLine{names: "signal_wait_until", types: "uint64", kind: KindWatch, variant: VariantAll, signature: "address cmp value -> value"})
	t.add(shmemLine{names: "signal_fetch", types: "uint64", kind: KindWatch, variant: VariantPeek, signature: "address -> value"})
}

// collectives appends the collectives that copy data. "NAME" in pattern stands for each one's name.
func (t *shmemTable) collectives(pattern, types, head, tail string) {
	add := func(name string, variant Variant, flags Flags, middle string) {
		t.add(shmemLine{names: strings.ReplaceAll(pattern, "NAME", name), types: types, kind: KindCollective, variant: variant,
			flags: flags, signature: head + "recvbuf sendbuf " + middle + tail})
	}
	add("broadcast", VariantBroadcast, 0, "nelems root")
	add("fcollect", VariantAllgather, 0, "nelems")
	add("collect", VariantCollect, FlagOpenEnded, "nelems")
	add("alltoall", VariantAlltoall, 0, "nelems")
	add("alltoalls", VariantAlltoall, 0, "recvstride sendstride nelems")
}

// deprecated appends the functions of earlier versions, which most programs still use.
func (t *shmemTable) deprecated() {
	const set, integers, reals = " setstart setstride setsize", "int long longlong", "int long longlong float double"
	t.add(shmemLine{names: "barrier", kind: KindCollective, variant: VariantBarrier, flags: FlagQuiet, signature: set + " psync"})
	t.plain("sync sync_deprecated", KindCollective, VariantBarrier, set+" psync")
	t.collectives("NAMET", "32 64", "", set+" psync")
	t.reductions("T_OP_to_all", "short "+integers, "short longdouble "+reals, "complexf complexd", "recvbuf sendbuf intnelems"+set+" pwrk psync")

	t.oldAtomics(integers, reals, "short "+integers)
	t.add(shmemLine{names: "wait", types: "long", kind: KindWatch, variant: VariantAll, signature: "address value"})

	// Open MPI has them for types of fixed width too.
	const wide, fixed = "int32 int64", "int16 int32 int64"
	t.prefix = "shmemx_"
	t.oldAtomics(wide, wide, wide)
	t.reductions("T_OP_to_all", fixed, fixed, "", "recvbuf sendbuf intnelems"+set+" pwrk psync")
	t.add(shmemLine{names: "T_p", types: fixed, kind: KindAccess, variant: VariantPut, signature: "target value peer"})
	t.add(shmemLine{names: "T_g", types: fixed, kind: KindAccess, variant: VariantGet, signature: "target peer -> value"})
	t.add(shmemLine{names: "T_wait_until", types: wide, kind: KindWatch, variant: VariantAll, signature: "address cmp value"})
	for _, operator := range []Operator{OperatorBand, OperatorBor, OperatorBxor} {
		name := strings.ToLower(operator.String()[1:])
		t.add(atomicLine("T_atomic_"+name, wide+" uint32 uint64", operator, "target value peer"))
		t.add(atomicLine("T_atomic_fetch_"+name, wide+" uint32 uint64", operator, "target value peer -> value"))
	}
	t.plain("malloc_with_hint", KindCreateWindow, VariantPlain, "size options -> answer")

	t.prefix = ""
	t.plain("start_pes", KindInit, VariantPlain, "_")
	t.plain("shmalloc", KindCreateWindow, VariantPlain, "size -> answer")
	t.plain("shmemalign", KindCreateWindow, VariantPlain, "alignment size -> answer")
	t.plain("shrealloc", KindCreateWindow, VariantResize, "address size -> answer")
	t.plain("shfree", KindFreeWindow, VariantPlain, "address")
}

func (t *shmemTable) oldAtomics(integers, reals, watched string) {
	t.add(atomicLine("T_add", integers, OperatorSum, "target value peer"))
	t.add(atomicLine("T_inc", integers, OperatorSum, "target peer"))
	t.add(atomicLine("T_fadd", integers, OperatorSum, "target value peer -> value"))
	t.add(atomicLine("T_finc", integers, OperatorSum, "target peer -> value"))
	t.add(atomicLine("T_cswap", integers, OperatorCompareSwap, "target cond value peer -> value"))
	t.add(atomicLine("T_set", reals, OperatorReplace, "target value peer"))
	t.add(atomicLine("T_swap", reals, OperatorReplace, "target value peer -> value"))
	t.add(atomicLine("T_fetch", reals, OperatorNoOp, "target peer -> value"))
	t.add(shmemLine{names: "T_wait", types: watched, kind: KindWatch, variant: VariantAll, signature: "address value"})
}
