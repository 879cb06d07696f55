package kernels

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

const memoryHandle, deviceHandle, onHost = 1, 2, -1

// log builds the events of one word of pinned memory.
type log struct {
	events       []*schema.Event
	tickets      int64
	launch, size int64
}

func newLog(native int64) *log {
	l := &log{size: 4}
	l.add(schema.DefineSharedMemory, memoryHandle).SetList(schema.RoleMemory, int64(schema.MemoryPinned))
	l.add(schema.DefineAtomicsDevice, deviceHandle).SetList(schema.RoleOptions, native, native)
	return l
}

func (l *log) add(operation *schema.Operation, handle int64) *schema.Event {
	l.events = append(l.events, &schema.Event{Seq: int64(len(l.events) + 1), Phase: schema.PhaseWhole, Operation: operation, Handle: handle})
	return l.events[len(l.events)-1]
}

// atomic adds one that ran between two ticks. A device's atomics of the same ticks overlap.
func (l *log) atomic(name string, thread, began, ended int64, values ...int64) *log {
	event := l.add(schema.Lookup(name), 0)
	event.Object = memoryHandle
	event.SetList(schema.RoleElement, int64(slices.IndexFunc(schema.Elements(), func(e schema.Element) bool { return e.Name == "MPI_INT32_T" })))
	event.SetList(schema.RoleSize, l.size)
	event.SetList(schema.RoleValue, append(values, 0)[:3]...)
	event.SetList(schema.RoleFirst, began, 0)
	event.SetList(schema.RoleLast, ended, l.tickets)
	if thread != onHost {
		l.tickets++
		event.SetList(schema.RoleDevice, deviceHandle)
		event.SetList(schema.RoleIdentity, l.launch, thread/32, thread%32)
	}
	return l
}

func (l *log) hostAdds(found, tick int64) *log {
	return l.atomic("__atomic_fetch_add", onHost, tick, tick, found, 1)
}

func (l *log) kernelAdds(thread, found, began, ended int64) *log {
	return l.atomic("atomicAdd_system", thread, began, ended, found, 1)
}

// process returns one whose trace has nothing but its sites.
func process(t testing.TB) *op.Process {
	dir := t.TempDir()
	writer, err := schema.Create(dir, "process")
	if err == nil {
		err = writer.Close(schema.Process{Size: 1, Level: schema.LevelAuto}, nil)
	}
	trace, openErr := schema.Open(dir)
	if err != nil || openErr != nil {
		t.Fatal(err, openErr)
	}
	return op.NewJob(trace, trace.Processes).Processes[0]
}

func (l *log) check(t testing.TB) (*ledger.Ledger, error) {
	found, process := ledger.New(nil), process(t)
	kernels := lower.NewKernels(process, checker{process, found})
	for _, event := range l.events {
		if err := kernels.Take(event); err != nil {
			return found, err
		}
	}
	kernels.End()
	return found, nil
}

// outcome is the cause of the only finding, or else the only verdict.
func (l *log) outcome(t testing.TB) string {
	t.Helper()
	ledger, err := l.check(t)
	outcomes := map[string]bool{}
	if ledger.Checked > 0 {
		outcomes["clean"] = true
	}
	for key := range ledger.Unchecked {
		outcomes[key.Verdict.String()] = true
	}
	if err != nil || len(outcomes) != 1 || len(ledger.Conclude()) > 1 {
		t.Fatalf("want one verdict and at most one finding, got %v, %v and %v", outcomes, ledger.Conclude(), err)
	}
	for _, finding := range ledger.Conclude() {
		return finding.Cause + ": " + finding.Explanation
	}
	return slices.Collect(maps.Keys(outcomes))[0]
}

func crowd(native int64, found func(thread int64) int64) *log {
	l := newLog(native)
	for thread := range int64(8) {
		l.kernelAdds(thread, found(thread), 0, 0)
	}
	return l
}

func TestLostUpdatesAndTheirTwins(t *testing.T) {
	stores := op.PlainStores.String()
	start := func(native int64) *log { return newLog(native).hostAdds(0, 1) }
	synced := start(1).hostAdds(1, 3)
	synced.add(schema.DefineSynchronisation, 0).SetList(schema.RoleFirst, 5)
	relaunched := newLog(1).kernelAdds(0, 0, 0, 0).kernelAdds(1, 1, 0, 0)
	relaunched.launch++
	halves := start(1).hostAdds(1, 3).kernelAdds(0, 1, 2, 4)
	halves.size = 2
	lockTaken := func(by, tick int64) func(*log) *log {
		return func(l *log) *log { return l.atomic("atomicCAS_system", by, tick, tick, 0, 1, 0) }
	}
	for name, c := range map[string]struct {
		log  *log
		want string
	}{
		"in turn":                 {start(1).hostAdds(1, 3).kernelAdds(0, 2, 2, 4), "clean"},
		"together":                {start(1).hostAdds(1, 3).kernelAdds(0, 1, 2, 4), "library: both found 1"},
		"together, unsupported":   {start(0).hostAdds(1, 3).kernelAdds(0, 1, 2, 4), "program: .* does not support host-native atomics"},
		"together, device scope":  {start(1).hostAdds(1, 3).atomic("atomicAdd", 0, 2, 4, 1, 1), "program: .* only within its device"},
		"in two blocks":           {start(1).atomic("atomicAdd_block", 0, 2, 2, 1, 1).atomic("atomicAdd_block", 32, 2, 2, 1, 1), "program: .* only within its block"},
		"on one device":           {start(1).kernelAdds(0, 1, 2, 2).kernelAdds(1, 1, 2, 2), "unclear: .* plain store"},
		"one after the other":     {start(1).hostAdds(1, 3).kernelAdds(0, 1, 4, 4), stores},
		"with a wait between":     {synced.kernelAdds(0, 1, 5, 5), "clean"},
		"in two launches":         {relaunched.kernelAdds(0, 1, 1, 1), "clean"},
		"from a reset's value":    {newLog(0).hostAdds(0, 3).kernelAdds(0, 0, 2, 4), stores},
		"takers of a lock":        {lockTaken(1, 2)(lockTaken(0, 2)(newLog(0).atomic("__atomic_store", onHost, 1, 1, 5, 0))), stores},
		"a crowd that counts":     {crowd(1, func(thread int64) int64 { return 7 - thread }), "clean"},
		"a crowd with no effect":  {crowd(1, func(int64) int64 { return 0 }), "library: all 8 atomics found 0"},
		"the same, unsupported":   {crowd(0, func(int64) int64 { return 0 }), "program: .* does not support host-native atomics"},
		"a thread that goes back": {start(1).kernelAdds(0, 2, 2, 2).kernelAdds(0, 1, 2, 2), stores},
	} {
		head, tail, _ := strings.Cut(c.want, ".*")
		if got := c.log.outcome(t); !strings.HasPrefix(got, head) || !strings.Contains(got, tail) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if ledger, _ := halves.hostAdds(2, 3).check(t); len(ledger.Conclude()) > 0 {
		t.Error("an atomic on half of the word may have put the value back")
	}
}

// walk is a sound history of a level that goes up and down, logged a little out of order.
func walk(random *rand.Rand, count int) *log {
	type step struct{ found, by int64 }
	steps, level := make([]step, count), int64(0)
	for i := range steps {
		steps[i] = step{int64(uint32(level)), int64(uint32(2*random.IntN(2) - 1))}
		level += int64(int32(steps[i].by))
	}
	for warp := range slices.Chunk(steps, 32) {
		random.Shuffle(len(warp), func(i, j int) { warp[i], warp[j] = warp[j], warp[i] })
	}
	l := newLog(1)
	for thread, s := range steps {
		l.atomic("atomicAdd", int64(thread), 0, 0, s.found, s.by)
	}
	return l
}

func TestValuesThatRepeatAmongThousandsOfThreadsAreDecided(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		if got := walk(random, 2000).outcome(t); got != "clean" {
			t.Fatal(got)
		}
	}
}

func TestMalformedAtomicsAreRefused(t *testing.T) {
	for _, size := range []int64{-1, 0, 9} {
		l := newLog(1)
		l.size = size
		if _, err := l.hostAdds(0, 1).check(t); err == nil {
			t.Errorf("want an atomic of %d bytes refused", size)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	l := newLog(1)
	for i := range int64(1 << 19) {
		l.kernelAdds(i%2048, i, 0, 0)
	}
	for b.Loop() {
		l.outcome(b)
	}
}
