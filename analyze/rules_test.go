package analyze_test

import (
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

const (
	messages, collectives = reference.Messages, reference.Collectives
	active, passive       = reference.ActiveTarget, reference.PassiveTarget
	shmem, ucp            = reference.SHMEM, reference.UCP

	library, program, unclear = "library", "program", "unclear"

	wildcard, sum, replace = reference.Any, schema.OperatorSum, schema.OperatorReplace

	payload = "the quick brown fox jumps over a"
	other   = "PACK MY BOX WITH FIVE DOZEN JUGS"
	// Small numbers turn up by chance, so a hypothesis needs large ones.
	large, larger = 0x1122334455667788, 0x2143658721436587
)

var (
	int64s, doubles = reference.Int64s, reference.Doubles

	lost, doubled, late    = (*reference.Op).IsLost, (*reference.Op).IsDoubled, (*reference.Op).IsLate
	overruns, ignoringType = (*reference.Op).Overruns, (*reference.Op).IgnoresType
)

var pairs = slices.Concat(offsetLossPairs(), wrongDataPairs(), strayWritePairs(), wrongResultPairs(), atomicityPairs(),
	earlyCompletionPairs(), orderingPairs(), bufferReusePairs(), racePairs(), misusePairs(), libraryErrorPairs())

func flipsBit(op *reference.Op) { op.FlipsBit(42) }

func delivers(data string) func(*reference.Op) { return func(op *reference.Op) { op.Delivers(data) } }
func readsAt(shift int) func(*reference.Op)    { return func(op *reference.Op) { op.ReadsAt(shift) } }
func writesAt(shift int) func(*reference.Op)   { return func(op *reference.Op) { op.WritesAt(shift) } }

// message sends the payload from rank 0 to rank 1, into room for so many bytes.
func message(room int, fault func(*reference.Op)) func(twin) {
	return func(j twin) {
		j.r0.Send(1, 7, j.r0.Buffer(payload))
		j.faulty(j.r1.Recv(0, 7, j.r1.Room(room)), fault)
	}
}

// epoch lets every rank access the window after what came before, and then lets each see its own part.
func (j twin) epoch(accesses func()) {
	switch j.Kind {
	case active:
		j.Fence(j.w)
		accesses()
		j.Fence(j.w)
	case passive:
		j.each((*reference.Rank).Lock)
		j.Barrier()
		accesses()
		j.each((*reference.Rank).Flush)
		j.Barrier()
		j.each(func(r *reference.Rank, w *reference.Window, _ int) { r.Sync(w) })
		j.each((*reference.Rank).Unlock)
	default:
		j.Barrier()
		accesses()
		j.Barrier()
	}
}

// whileTargetWaits is a passive epoch in which rank 1 is inside a barrier, and so cannot store to its window.
func (j twin) whileTargetWaits(accesses func()) {
	j.Barrier()
	j.r1.EnterBarrier()
	j.r0.Lock(j.w, 1)
	j.r2.Lock(j.w, 1)
	accesses()
	j.r0.Unlock(j.w, 1)
	j.r2.Unlock(j.w, 1)
	j.Barrier()
	j.r1.Lock(j.w, 1)
	j.r1.Unlock(j.w, 1)
}

func (j twin) each(call func(*reference.Rank, *reference.Window, int)) {
	for rank := range j.Ranks {
		call(j.Rank(rank), j.w, wildcard)
	}
}

// put has rank 0 put the payload over other data of rank 1's.
func put(fault func(*reference.Op)) func(twin) {
	return func(j twin) {
		j.r1.Store(j.w, 64, other)
		j.epoch(func() { j.faulty(j.r0.Put(j.w, 1, 64, payload), fault) })
	}
}

// get has rank 0 get the payload, which lies between other data, from rank 1.
func get(fault func(*reference.Op)) func(twin) {
	return func(j twin) {
		j.r1.Store(j.w, 0, other+other+payload+other)
		j.epoch(func() { j.faulty(j.r0.Get(j.w, 1, 64, len(payload)), fault) })
	}
}

// add has rank 0 add to a word of rank 1's.
func add(fault func(*reference.Op)) func(twin) {
	return func(j twin) {
		j.r1.Store(j.w, 64, int64s(large))
		j.epoch(func() { j.faulty(j.r0.Update(j.w, 1, 64, sum, larger), fault) })
	}
}

// broadcast has rank 0 send the payload to all, with a fault at rank 2.
func broadcast(fault func(*reference.Op)) func(twin) {
	return func(j twin) { j.faulty(j.Collective("MPI_Bcast", 0, payload, "", "")[2], fault) }
}

// putAfterPost is put with MPI_Win_post, start, complete and wait.
func putAfterPost(fault func(*reference.Op)) func(twin) {
	return func(j twin) {
		j.r1.Store(j.w, 64, other)
		j.r1.Post(j.w, 0)
		j.r0.StartEpoch(j.w, 1)
		op := j.faulty(j.r0.Put(j.w, 1, 64, payload), fault)
		j.r0.Complete(j.w)
		j.r1.WaitEpoch(j.w)
		op.Lands()
	}
}

// reduce gives root 1 a wrong result.
func reduce(operator schema.Operator, element reference.Type, wrong string, operands ...string) func(twin) {
	return func(j twin) {
		j.faulty(j.Reduction("MPI_Reduce", operator, element, 1, operands...)[1], delivers(wrong))
	}
}

func offsetLossPairs() []pair {
	const rule = "offset-loss"
	inRecv, onlyWrong := errorOf(rule, library, 1, "MPI_Recv"), errorOf("wrong-data", library, 1, "MPI_Recv")
	return []pair{
		{name: "message from the base", kind: messages, want: inRecv, hypothesis: "sent from the base", golden: true, run: func(j twin) {
			j.r0.Send(1, 7, j.r0.Allocate(other+payload).Slice(32, 32))
			j.faulty(j.r1.Recv(0, 7, j.r1.Room(32)), readsAt(-32))
		}},
		{name: "message to the base", kind: messages, want: inRecv, hypothesis: "landed at the base", run: func(j twin) {
			j.r0.Send(1, 7, j.r0.Buffer(payload))
			j.faulty(j.r1.Recv(0, 7, j.r1.Allocate(other+other).Slice(32, 32)), writesAt(-32))
		}},
		{name: "source datatype ignored", kind: messages, want: inRecv, hypothesis: "source's datatype was ignored", run: func(j twin) {
			j.r0.Send(1, 7, j.r0.Buffer(payload+other).EveryOtherWord())
			j.faulty(j.r1.Recv(0, 7, j.r1.Room(32)), ignoringType)
		}},
		{name: "destination datatype ignored", kind: messages, want: inRecv, hypothesis: "destination's datatype was ignored", run: func(j twin) {
			j.r0.Send(1, 7, j.r0.Buffer(payload))
			j.faulty(j.r1.Recv(0, 7, j.r1.Room(64).EveryOtherWord()), ignoringType)
		}},
		{name: "message read shifted", kind: messages, want: inRecv, hypothesis: "read 8 bytes late", pastBudget: &onlyWrong, run: message(32, readsAt(8))},
		{name: "message shifted", kind: messages, want: inRecv, hypothesis: "landed 4 bytes late", pastBudget: &onlyWrong, run: message(32, writesAt(4))},
		{name: "broadcast shifted", kind: collectives, want: errorOf(rule, library, 2, "MPI_Bcast"), hypothesis: "landed 4 bytes late",
			pastBudget: new(errorOf("wrong-data", library, 2, "MPI_Bcast")), run: broadcast(writesAt(4))},
		{name: "put shifted after post", kind: active, want: errorOf(rule, library, 0, "MPI_Put"), hypothesis: "landed 8 bytes early", run: putAfterPost(writesAt(-8))},
		{name: "put shifted", kind: active, want: errorOf(rule, library, 0, "MPI_Put"), hypothesis: "landed 8 bytes late", golden: true, run: put(writesAt(8))},
		{name: "put to the base", kind: passive, want: errorOf(rule, library, 0, "MPI_Put"), hypothesis: "landed at the base", run: put(writesAt(-64))},
		{name: "get from the base", kind: active, want: errorOf(rule, library, 0, "MPI_Get"), hypothesis: "from the base", run: get(readsAt(-64))},
		{name: "SHMEM put shifted", kind: shmem, want: errorOf(rule, library, 0, "shmem_putmem"), hypothesis: "landed 8 bytes early", run: put(writesAt(-8))},
		{name: "UCP get shifted", kind: ucp, want: errorOf(rule, library, 0, "ucp_get_nbx"), hypothesis: "read 8 bytes late", run: get(readsAt(8))},
	}
}

func wrongDataPairs() []pair {
	const rule = "wrong-data"
	inRecv := errorOf(rule, library, 1, "MPI_Recv")
	return []pair{
		{name: "corrupt message", kind: messages, want: inRecv, golden: true, run: message(32, flipsBit)},
		{name: "missing message", kind: messages, want: inRecv, hypothesis: "delivered nothing", run: message(32, lost)},
		{name: "corrupt wildcard", kind: messages, want: errorOf(rule, library, 1, "MPI_Irecv"), run: func(j twin) {
			first, second := j.r1.Irecv(wildcard, wildcard, j.r1.Room(40)), j.r1.Irecv(wildcard, 7, j.r1.Room(32))
			j.faulty(second, flipsBit)
			j.r1.Wait(first, second, j.sendBoth())
		}},
		{name: "corrupt between calls", kind: messages, want: errorOf(rule, unclear, 1, "MPI_Irecv"), run: func(j twin) {
			receive := j.faulty(j.r1.Irecv(0, 7, j.r1.Room(32)), flipsBit)
			j.r0.Send(1, 7, j.r0.Buffer(payload))
			receive.Lands()
			j.r1.Wait(receive)
		}},
		{name: "earlier payload", kind: messages, want: inRecv, hypothesis: "an earlier message", run: func(j twin) {
			j.r0.Send(1, 7, j.r0.Buffer(other))
			j.r1.Recv(0, 7, j.r1.Room(32))
			message(32, delivers(other))(j)
		}},
		{name: "source at init", kind: messages, want: inRecv, hypothesis: "held at init", run: func(j twin) {
			source := j.r0.Buffer(other)
			send := j.r0.SendInit(1, 7, source)
			source.Store(payload)
			j.r0.Start(send)
			j.faulty(j.r1.Recv(0, 7, j.r1.Room(32)), delivers(other))
			j.r0.Wait(send)
		}},
		{name: "corrupt broadcast", kind: collectives, want: errorOf(rule, library, 2, "MPI_Bcast"), run: broadcast(flipsBit)},
		{name: "another payload", kind: collectives, want: errorOf(rule, library, 1, "MPI_Scatter"), hypothesis: "it holds", run: func(j twin) {
			j.faulty(j.Collective("MPI_Scatter", 0, payload[:24], "", "")[1], delivers(payload[16:24]))
		}},
		{name: "corrupt put", kind: active, want: errorOf(rule, library, 0, "MPI_Put"), golden: true, run: func(j twin) {
			j.Fence(j.w)
			j.r0.Put(j.w, 1, 0, "abcd")
			j.Fence(j.w)
			j.r1.Sees(j.w, 0, either(j, "abcd", "abcX"))
		}},
		{name: "corrupt put after post", kind: active, want: errorOf(rule, library, 0, "MPI_Put"), run: putAfterPost(flipsBit)},
		{name: "target may have stored", kind: passive, want: warningOf(rule, unclear, 0, "MPI_Put"), oneHost: true, run: func(j twin) {
			j.each((*reference.Rank).Lock)
			j.Barrier()
			j.r0.Put(j.w, 1, 64, payload)
			j.r0.Flush(j.w, 1)
			j.r1.Store(j.w, 64, either(j, payload, other))
			j.Barrier()
			j.r1.Sync(j.w)
			j.each((*reference.Rank).Unlock)
		}},
		{name: "lost put", kind: active, want: errorOf(rule, library, 0, "MPI_Put"), run: put(lost)},
		{name: "corrupt passive get", kind: passive, want: errorOf(rule, library, 0, "MPI_Get"), run: get(flipsBit)},
		{name: "corrupt get before a put", kind: passive, want: errorOf(rule, library, 0, "MPI_Get"), run: func(j twin) {
			j.r1.Store(j.w, 64, other)
			j.whileTargetWaits(func() {
				j.faulty(j.r0.Get(j.w, 1, 64, 32), flipsBit)
				j.r0.Flush(j.w, 1)
				j.r0.Put(j.w, 1, 64, payload)
			})
		}},
		{name: "get sees the put after it", kind: passive, want: errorOf(rule, library, 0, "MPI_Get"), run: func(j twin) {
			j.r1.Store(j.w, 64, other)
			j.whileTargetWaits(func() {
				j.faulty(j.r0.Get(j.w, 1, 64, 32), delivers(payload))
				j.r0.Flush(j.w, 1)
				j.r0.Put(j.w, 1, 64, payload)
			})
		}},
		{name: "corrupt SHMEM put", kind: shmem, want: errorOf(rule, library, 0, "shmem_putmem"), run: put(flipsBit)},
		{name: "lost SHMEM get", kind: shmem, want: errorOf(rule, library, 0, "shmem_getmem"), run: get(lost)},
		{name: "corrupt UCP put", kind: ucp, want: errorOf(rule, library, 0, "ucp_put_nbx"), run: put(flipsBit)},
		{name: "corrupt UCP message", kind: ucp, want: errorOf(rule, library, 1, "ucp_tag_recv_nbx"), run: message(32, flipsBit)},
	}
}

func strayWritePairs() []pair {
	const rule = "stray-write"
	inRecv := errorOf(rule, library, 1, "MPI_Recv")
	return []pair{
		{name: "past the buffer", kind: messages, want: inRecv, golden: true, run: message(32, overruns)},
		{name: "past the message", kind: messages, want: inRecv, hypothesis: "past the end of its message", run: message(64, overruns)},
		{name: "into a gap", kind: messages, want: inRecv, hypothesis: "gap", run: func(j twin) {
			j.r0.Send(1, 7, j.r0.Buffer(payload[:8]))
			j.faulty(j.r1.Recv(0, 7, j.r1.Room(64).EveryOtherWord()), overruns)
		}},
		{name: "past a gather", kind: collectives, want: errorOf(rule, library, 1, "MPI_Gather"), run: func(j twin) {
			j.faulty(j.Collective("MPI_Gather", 1, payload, other, payload)[1], overruns)
		}},
		{name: "past a put", kind: active, want: errorOf(rule, library, 0, "MPI_Put"), run: put(overruns)},
		{name: "past a passive put", kind: passive, want: errorOf(rule, library, 0, "MPI_Put"), run: func(j twin) {
			j.whileTargetWaits(func() { j.faulty(j.r0.Put(j.w, 1, 64, payload), overruns) })
		}},
		{name: "past a passive get", kind: passive, want: errorOf(rule, library, 0, "MPI_Get"), run: get(overruns)},
		{name: "past a UCP message", kind: ucp, want: errorOf(rule, library, 1, "ucp_tag_recv_nbx"), run: message(32, overruns)},
		{name: "past a UCP get", kind: ucp, want: errorOf(rule, library, 0, "ucp_get_nbx"), run: get(overruns)},
		{name: "past a SHMEM put", kind: shmem, want: errorOf(rule, library, 0, "shmem_putmem"), run: put(overruns)},
		{name: "past a SHMEM get", kind: shmem, want: errorOf(rule, library, 0, "shmem_getmem"), run: get(overruns)},
	}
}

func wrongResultPairs() []pair {
	const rule, integer, float = "wrong-result", reference.Int64, reference.Double
	inReduce := errorOf(rule, library, 1, "MPI_Reduce")
	terms := []string{int64s(large), int64s(larger), int64s(77777)}
	bits := func(value float64) int64 { return int64(math.Float64bits(value)) }
	return []pair{
		{name: "operand ignored", kind: collectives, want: inReduce, hypothesis: "rank 2's operand was ignored", golden: true,
			run: reduce(sum, integer, int64s(large+larger), terms...)},
		{name: "operand applied twice", kind: collectives, want: inReduce, hypothesis: "rank 0's operand was applied twice",
			run: reduce(sum, integer, int64s(2*large+larger+77777), terms...)},
		{name: "another operator", kind: collectives, want: inReduce, hypothesis: "that of MAX", run: reduce(sum, integer, int64s(larger), terms...)},
		{name: "signed for unsigned", kind: collectives, want: inReduce, hypothesis: "compared as signed",
			run: reduce(schema.OperatorMax, reference.Uint64, int64s(5), int64s(-1), int64s(5), int64s(3))},
		{name: "integer for float", kind: collectives, want: inReduce, hypothesis: "added as integers",
			run: reduce(sum, float, int64s(bits(1.5)+bits(2.25)+bits(-4)), doubles(1.5), doubles(2.25), doubles(-4))},
		{name: "saturated sum", kind: collectives, want: warningOf(rule, "unspecified", 1, "MPI_Reduce"),
			run: reduce(sum, integer, int64s(math.MaxInt64), int64s(6*large), int64s(larger), int64s(3))},
		{name: "more than rounding", kind: collectives, want: inReduce, run: func(j twin) {
			result := j.Reduction("MPI_Reduce", sum, float, 1, doubles(0.1), doubles(0.2), doubles(0.3))[1]
			result.Delivers(either(j, doubles(0.6), doubles(0.600000000001)))
		}},
		{name: "corrupt scan", kind: collectives, want: errorOf(rule, library, 2, "MPI_Scan"), run: func(j twin) {
			j.faulty(j.Reduction("MPI_Scan", sum, integer, 0, terms...)[2], flipsBit)
		}},
		{name: "doubled accumulate", kind: active, want: errorOf(rule, library, 0, "MPI_Accumulate"), hypothesis: "applied twice", run: add(doubled)},
		{name: "doubled passive accumulate", kind: passive, want: errorOf(rule, library, 0, "MPI_Accumulate"), hypothesis: "applied twice", run: func(j twin) {
			j.r1.Store(j.w, 64, int64s(large))
			j.whileTargetWaits(func() { j.faulty(j.r0.Update(j.w, 1, 64, sum, larger), doubled) })
		}},
		{name: "lost UCP addition", kind: ucp, want: errorOf(rule, library, 0, "ucp_atomic_op_nbx"), hypothesis: "ignored", run: add(lost)},
		{name: "lost SHMEM addition", kind: shmem, want: errorOf(rule, library, 0, "shmem_int64_atomic_add"), hypothesis: "ignored", run: add(lost)},
		{name: "operands of a swap exchanged", kind: active, want: errorOf(rule, library, 0, "MPI_Compare_and_swap"), hypothesis: "swapped", run: func(j twin) {
			j.epoch(func() { j.r0.CompareSwap(j.w, 1, 64, large, 0) })
			j.r1.Sees(j.w, 64, int64s(either[int64](j, 0, large)))
		}},
	}
}

func atomicityPairs() []pair {
	const rule = "atomicity"
	bothFetchZero := func(j twin) {
		j.epoch(func() {
			j.r0.Fetch(j.w, 1, 64, sum, large)
			j.faulty(j.r2.Fetch(j.w, 1, 64, sum, large), delivers(int64s(0)))
		})
	}
	return []pair{
		{name: "both fetch zero", kind: passive, want: errorOf(rule, library, 2, "MPI_Fetch_and_op"), golden: true, run: bothFetchZero},
		{name: "both fetch zero in SHMEM", kind: shmem, want: errorOf(rule, library, 2, "shmem_int64_atomic_fetch_add"), run: bothFetchZero},
		{name: "both fetch zero in UCP", kind: ucp, want: errorOf(rule, library, 2, "ucp_atomic_op_nbx"), oneHost: true, run: bothFetchZero},
		{name: "lost update", kind: active, want: errorOf(rule, library, 2, "MPI_Accumulate"), hypothesis: "lost an update", run: func(j twin) {
			j.r1.Store(j.w, 64, int64s(77777))
			j.epoch(func() {
				j.r0.Update(j.w, 1, 64, sum, large)
				j.faulty(j.r2.Update(j.w, 1, 64, sum, larger), lost)
			})
		}},
		{name: "two hold a lock", kind: shmem, want: errorOf(rule, library, 1, "shmem_set_lock"), oneHost: true, run: func(j twin) {
			j.r0.SetLock(j.w, 64)
			if !j.illegal {
				j.r0.ClearLock(j.w, 64)
			}
			j.r1.SetLock(j.w, 64)
			j.r1.ClearLock(j.w, 64)
			if j.illegal {
				j.r0.ClearLock(j.w, 64)
			}
		}},
	}
}

func earlyCompletionPairs() []pair {
	const rule = "early-completion"
	arrivesLater := func(j twin) {
		var op *reference.Op
		j.r1.Store(j.w, 64, other)
		j.epoch(func() { op = j.faulty(j.r0.Put(j.w, 1, 64, payload), late) })
		op.Lands()
	}
	return []pair{
		{name: "message arrives later", kind: messages, want: errorOf(rule, library, 1, "MPI_Recv"), hypothesis: "arrived later", run: func(j twin) {
			j.r0.Send(1, 7, j.r0.Buffer(payload))
			j.faulty(j.r1.Recv(0, 7, j.r1.Room(32)), late).Lands()
			j.Barrier()
		}},
		{name: "put arrives after the flush", kind: passive, want: errorOf(rule, library, 0, "MPI_Put"), hypothesis: "arrived later", golden: true, run: arrivesLater},
		{name: "put arrives after the fence", kind: active, want: errorOf(rule, library, 0, "MPI_Put"), hypothesis: "arrived later", run: arrivesLater},
		{name: "put arrives after the wait", kind: active, want: errorOf(rule, library, 0, "MPI_Put"), hypothesis: "arrived later", run: putAfterPost(late)},
		{name: "put arrives after the barrier", kind: shmem, want: errorOf(rule, library, 0, "shmem_putmem"), hypothesis: "arrived later", run: arrivesLater},
		{name: "put arrives after the UCP flush", kind: ucp, want: errorOf(rule, library, 0, "ucp_put_nbx"), hypothesis: "arrived later", run: arrivesLater},
		{name: "source read after completion", kind: shmem, want: errorOf(rule, library, 0, "shmem_putmem_nbi"), hypothesis: "read its source after",
			pastBudget: new(errorOf("wrong-data", library, 0, "shmem_putmem_nbi")), run: func(j twin) {
				source := j.r0.Buffer(payload)
				j.epoch(func() {
					j.r1.EnterBarrier()
					j.faulty(j.r0.StartPut(j.w, 1, 64, source), delivers(other))
					j.r0.Flush(j.w, 1)
					source.Store(other)
				})
			}},
		{name: "wait returns too soon", kind: shmem, want: errorOf(rule, library, 1, "shmem_int64_wait_until"), run: func(j twin) {
			j.r0.Update(j.w, 1, 64, replace, either[int64](j, large, larger))
			j.r1.WaitUntil(j.w, 64, large)
		}},
		{name: "broadcast arrives later", kind: collectives, want: errorOf(rule, library, 2, "MPI_Bcast"), hypothesis: "arrived later", run: func(j twin) {
			j.faulty(j.Collective("MPI_Bcast", 0, payload, "", "")[2], late).Lands()
			j.Barrier()
		}},
		{name: "barrier returns alone", kind: collectives, want: errorOf(rule, library, 0, "MPI_Barrier"), oneHost: true, run: func(j twin) {
			j.r0.EnterBarrier()
			if j.illegal {
				j.r0.LeaveBarrier()
			}
			j.Barrier()
		}},
	}
}

func orderingPairs() []pair {
	const rule = "ordering"
	overtakes := func(j twin) {
		j.r0.Send(1, 7, j.r0.Buffer(payload))
		j.r0.Send(1, 7, j.r0.Buffer(other))
		j.faulty(j.r1.Recv(0, 7, j.r1.Room(32)), delivers(other))
		j.faulty(j.r1.Recv(0, 7, j.r1.Room(32)), delivers(payload))
	}
	return []pair{
		{name: "message overtakes", kind: messages, want: errorOf(rule, library, 1, "MPI_Recv"), run: overtakes},
		{name: "UCP message overtakes", kind: ucp, want: errorOf(rule, library, 1, "ucp_tag_recv_nbx"), run: overtakes},
		{name: "signal overtakes its data", kind: shmem, want: errorOf(rule, library, 0, "shmem_putmem_signal"), hypothesis: "its signal", golden: true, run: func(j twin) {
			op := j.faulty(j.r0.PutSignal(j.w, 1, 64, payload, 32, 1), late)
			j.r1.WaitUntil(j.w, 32, 1)
			op.Lands()
		}},
		{name: "flag crosses a fence", kind: shmem, want: errorOf(rule, library, 0, "shmem_putmem"), hypothesis: "fence", run: func(j twin) {
			op := j.r0.Put(j.w, 1, 64, payload)
			op.IsLate()
			if j.illegal {
				j.r0.Fence()
			}
			j.r0.Update(j.w, 1, 32, replace, 1)
			j.r1.WaitUntil(j.w, 32, 1)
			op.Lands()
		}},
		{name: "UCP puts cross a fence", kind: ucp, want: errorOf(rule, library, 0, "ucp_put_nbx"), hypothesis: "fence", run: func(j twin) {
			j.epoch(func() {
				first := j.faulty(j.r0.Put(j.w, 1, 64, payload), late)
				j.r0.Fence()
				j.r0.Put(j.w, 1, 64, other).Lands()
				first.Lands()
			})
		}},
		{name: "atomics of one passive origin swap", kind: passive, want: errorOf(rule, library, 0, "MPI_Accumulate"), run: func(j twin) {
			j.whileTargetWaits(func() {
				first := j.r0.Update(j.w, 1, 64, replace, large)
				first.IsLate()
				j.Rank(either(j, 2, 0)).Update(j.w, 1, 64, replace, larger).Lands()
				first.Lands()
			})
		}},
		{name: "atomics of one origin swap", kind: active, want: errorOf(rule, library, 0, "MPI_Accumulate"), run: func(j twin) {
			j.epoch(func() {
				j.r0.Update(j.w, 1, 64, replace, large)
				j.Rank(either(j, 2, 0)).Update(j.w, 1, 64, replace, larger)
			})
			j.r1.Sees(j.w, 64, int64s(large))
		}},
	}
}

func bufferReusePairs() []pair {
	const rule = "buffer-reuse"
	sourceChanges := func(arrives string) func(twin) {
		return func(j twin) {
			source := j.r0.Buffer(payload)
			send := j.r0.Isend(1, 7, source)
			if !j.illegal {
				j.r0.Wait(send)
			}
			source.Store(other)
			j.faulty(j.r1.Recv(0, 7, j.r1.Room(32)), delivers(arrives))
			if j.illegal {
				j.r0.Wait(send)
			}
		}
	}
	putSourceChanges := func(j twin) {
		source := j.r0.Buffer(payload)
		j.epoch(func() {
			j.faulty(j.r0.StartPut(j.w, 1, 64, source), delivers(other))
			if j.illegal {
				source.Store(other)
			}
		})
		source.Store(other)
	}
	return []pair{
		{name: "source changed and sent", kind: messages, want: errorOf(rule, program, 0, "MPI_Isend"), golden: true, run: sourceChanges(other)},
		{name: "source changed harmlessly", kind: messages, want: warningOf(rule, program, 0, "MPI_Isend"), run: sourceChanges(payload)},
		{name: "destination overwritten", kind: messages, want: errorOf(rule, program, 1, "MPI_Irecv"), run: func(j twin) {
			room := j.r1.Room(32)
			receive := j.r1.Irecv(0, 7, room)
			j.r0.Send(1, 7, j.r0.Buffer(payload))
			receive.Lands()
			j.Barrier()
			room.Store(either(j, payload, other))
			j.r1.Wait(receive)
		}},
		{name: "source of a broadcast changed", kind: collectives, want: errorOf(rule, program, 0, "MPI_Ibcast"), run: func(j twin) {
			ops := j.Collective("MPI_Ibcast", 0, payload, "", "")
			j.faulty(ops[2], delivers(other))
			if !j.illegal {
				j.r0.Wait(ops[0])
			}
			ops[0].Source().Store(other)
			j.r1.Wait(ops[1])
			j.r2.Wait(ops[2])
			if j.illegal {
				j.r0.Wait(ops[0])
			}
		}},
		{name: "source changed before the fence", kind: active, want: errorOf(rule, program, 0, "MPI_Put"), run: putSourceChanges},
		{name: "source changed before the flush", kind: passive, want: errorOf(rule, program, 0, "MPI_Put"), run: putSourceChanges},
		{name: "source changed before the quiet", kind: shmem, want: errorOf(rule, program, 0, "shmem_putmem_nbi"), run: putSourceChanges},
		{name: "source of a UCP put changed", kind: ucp, want: errorOf(rule, program, 0, "ucp_put_nbx"), run: putSourceChanges},
	}
}

func racePairs() []pair {
	const rule = "race"
	twoPuts := func(origin int, second string) func(twin) {
		return func(j twin) {
			j.epoch(func() {
				j.r0.Put(j.w, 1, 64, payload)
				j.Rank(origin).Put(j.w, 1, either(j, 96, 64), second)
			})
		}
	}
	return []pair{
		{name: "two origins put", kind: active, want: errorOf(rule, program, 2, "MPI_Put"), golden: true, run: twoPuts(2, other)},
		{name: "two PEs put", kind: shmem, want: errorOf(rule, program, 2, "shmem_putmem"), run: twoPuts(2, other)},
		{name: "two origins put the same", kind: active, want: warningOf(rule, program, 2, "MPI_Put"), run: twoPuts(2, payload)},
		{name: "one origin puts twice", kind: passive, want: warningOf(rule, program, 0, "MPI_Put"), run: twoPuts(0, other)},
		{name: "get before the message", kind: passive, want: errorOf(rule, program, 2, "MPI_Get"), run: func(j twin) {
			j.epoch(func() {
				j.r0.Put(j.w, 1, 64, payload)
				if !j.illegal {
					j.r0.Flush(j.w, 1)
				}
				j.r0.Send(2, 7, j.r0.Room(0))
				j.r2.Recv(0, 7, j.r2.Room(0))
				j.r2.Get(j.w, 1, 64, 32)
			})
		}},
		{name: "shared locks", kind: passive, want: errorOf(rule, program, 2, "MPI_Put"), run: func(j twin) {
			lock := (*reference.Rank).LockExclusive
			if j.illegal {
				lock = (*reference.Rank).Lock
			}
			for i, r := range []*reference.Rank{j.r0, j.r2} {
				lock(r, j.w, 1)
				r.Put(j.w, 1, 64, []string{payload, other}[i])
				r.Unlock(j.w, 1)
			}
			j.Barrier()
		}},
	}
}

func misusePairs() []pair {
	const rule = "misuse"
	pastTheEnd := func(j twin) { j.epoch(func() { j.r0.Put(j.w, 1, either(j, 224, 225), payload) }) }
	return []pair{
		{name: "types differ", kind: messages, want: warningOf(rule, program, 1, "MPI_Recv"), run: func(j twin) {
			element := reference.Int64
			if j.illegal {
				element = reference.Double
			}
			j.r0.Send(1, 7, j.r0.Buffer(payload).As(reference.Int64))
			j.r1.Recv(0, 7, j.r1.Room(32).As(element))
		}},
		{name: "counts of a reduction differ", kind: collectives, want: errorOf(rule, program, 2, "MPI_Allreduce"), run: func(j twin) {
			j.Reduction("MPI_Allreduce", sum, reference.Int64, 0, int64s(1, 2), int64s(3, 4), either(j, int64s(5, 6), int64s(5)))
		}},
		{name: "receives overlap", kind: messages, want: warningOf(rule, program, 1, "MPI_Irecv"), run: func(j twin) {
			room := j.r1.Room(64)
			first, second := j.r1.Irecv(2, 5, room.Slice(0, 32)), j.r1.Irecv(0, 7, room.Slice(either(j, 32, 24), 32))
			j.r1.Wait(first, second, j.sendBoth())
		}},
		{name: "outside the window", kind: active, want: errorOf(rule, program, 0, "MPI_Put"), hypothesis: "outside", golden: true, run: pastTheEnd},
		{name: "outside an epoch", kind: passive, want: errorOf(rule, program, 0, "MPI_Put"), hypothesis: "epoch", run: func(j twin) {
			j.r0.Lock(j.w, either(j, 1, 2))
			j.r0.Put(j.w, 1, 64, payload)
			j.r0.Unlock(j.w, either(j, 1, 2))
			j.Barrier()
		}},
		{name: "outside the symmetric object", kind: shmem, want: errorOf(rule, program, 0, "shmem_putmem"), run: pastTheEnd},
		{name: "outside the mapping", kind: ucp, want: errorOf(rule, program, 0, "ucp_put_nbx"), run: pastTheEnd},
		{name: "UCP receive too short", kind: ucp, want: errorOf(rule, program, 1, "ucp_tag_recv_nbx"), run: func(j twin) {
			j.r0.Send(1, 7, j.r0.Buffer(payload))
			j.r1.Recv(0, 7, j.r1.Room(either(j, 32, 31)))
		}},
		{name: "misaligned atomic", kind: shmem, want: errorOf(rule, program, 0, "shmem_int64_atomic_add"), hypothesis: "align", run: func(j twin) {
			j.r0.Update(j.w, 1, either(j, 64, 68), sum, large)
		}},
	}
}

// sendBoth has ranks 2 and 0 send to rank 1, and returns a send of rank 1's that is yet to be waited for.
func (j twin) sendBoth() *reference.Op {
	j.r2.Send(1, 5, j.r2.Buffer(other))
	j.r0.Send(1, 7, j.r0.Buffer(payload))
	send := j.r1.Isend(0, 9, j.r1.Buffer(other))
	j.r0.Recv(1, 9, j.r0.Room(32))
	return send
}

func libraryErrorPairs() []pair {
	const rule = "library-error"
	stops := func(stop func(*reference.Rank)) func(twin) {
		return func(j twin) {
			message(32, func(*reference.Op) {})(j)
			if !j.illegal {
				return
			}
			stop(j.r1)
			j.r0.EnterBarrier()
			j.r2.EnterBarrier()
		}
	}
	// Rank 1 dies after an epoch, and the others wait for it.
	targetDies := func(j twin) {
		j.epoch(func() { j.r0.Put(j.w, 1, 64, payload) })
		j.Barrier()
		if j.illegal {
			j.r1.Dies()
			j.r0.EnterBarrier()
			j.r2.EnterBarrier()
		}
	}
	fails := func(op *reference.Op) { op.Fails(15) }
	return []pair{
		{name: "receive hangs", kind: messages, want: errorOf(rule, unclear, 0, "MPI_Recv"), hypothesis: "never returned", golden: true, run: func(j twin) {
			j.r1.Send(0, 7, j.r1.Buffer(payload))
			j.r0.Recv(1, either(j, 7, 8), j.r0.Room(32))
			j.r1.EnterBarrier()
			j.r2.EnterBarrier()
			if !j.illegal {
				j.Barrier()
			}
		}},
		{name: "rank dies", kind: messages, want: errorOf(rule, unclear, 1, "MPI_Recv"), hypothesis: "own code", run: stops((*reference.Rank).Dies)},
		{name: "rank exits", kind: messages, want: errorOf(rule, program, 1, "MPI_Recv"), run: stops((*reference.Rank).Exits)},
		{name: "rank aborts", kind: messages, want: errorOf(rule, program, 1, "MPI_Abort"), hypothesis: "code 3", run: stops(func(r *reference.Rank) { r.Abort(3) })},
		{name: "handled error", kind: messages, want: warningOf(rule, unclear, 1, "MPI_Recv"), hypothesis: "code 15", run: message(32, fails)},
		{name: "broadcast fails", kind: collectives, want: warningOf(rule, unclear, 2, "MPI_Bcast"), hypothesis: "code 15", run: broadcast(fails)},
		{name: "barrier hangs", kind: collectives, want: errorOf(rule, unclear, 0, "MPI_Barrier"), hypothesis: "never returned", run: func(j twin) {
			j.Collective("MPI_Bcast", 0, payload, "", "")
			j.r0.EnterBarrier()
			j.r1.EnterBarrier()
			j.r2.EnterBarrier()
			if !j.illegal {
				j.Barrier()
			}
		}},
		{name: "put fails", kind: active, want: warningOf(rule, unclear, 0, "MPI_Put"), hypothesis: "code 15", run: put(fails)},
		{name: "passive target dies", kind: passive, want: errorOf(rule, unclear, 1, "MPI_Barrier"), hypothesis: "own code", run: targetDies},
		{name: "PE dies", kind: shmem, want: errorOf(rule, unclear, 1, "shmem_barrier_all"), hypothesis: "own code", run: targetDies},
		{name: "UCP put fails", kind: ucp, want: warningOf(rule, unclear, 0, "ucp_put_nbx"), run: put(func(op *reference.Op) { op.Fails(-3) })},
	}
}
