package reference

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Spec names a generated run. The kind and the seed decide its program, timing, ranks, hosts, evidence and fault.
type Spec struct {
	Kind    Kind
	Seed    uint64
	Healthy bool // the fault is left out
	WarmUp  int  // how many healthy operations come first
	// Stops makes a healthy program end at a random call, by an abort or a kill. With MPI's windows it also makes long
	// accumulates, which arrive in parts. The oracle does not judge such a run.
	Stops bool
}

// Run is a generated trace, with the oracle's verdict on it.
type Run struct {
	Config
	Dir string
	// Fault says what was injected, and FaultSite into which call. They are empty in a healthy run.
	Fault, FaultSite string
	// SnapshotsLeftOut is the percentage of window snapshots that the recorder did not take.
	SnapshotsLeftOut int
	// LooksLikeAStore is set for a put's stray write that the trace cannot tell from a store by the target: the write
	// did not come between two window snapshots of one call, or they did not record its bytes.
	LooksLikeAStore bool
	Verdict         Verdict
	Suspects        []string // see Job.Judge
}

// Generate writes the trace of a random race-free program into a temporary folder of the test's.
func Generate(t testing.TB, spec Spec) Run {
	stream := func(number uint64) *rand.Rand {
		return rand.New(rand.NewPCG(spec.Seed, 3*uint64(slices.Index(Kinds, spec.Kind))+number))
	}
	g := &generator{Rand: stream(0), faults: stream(1)}
	g.Config = Config{Kind: spec.Kind, Ranks: 2 + g.IntN(4), Evidence: oneOf(g, Bytes, Bytes, PastBudget, Digests), SeparateHosts: g.IntN(2) == 0}
	if g.Evidence == Digests && spec.Seed%3 != 0 {
		g.Evidence = Sketches
	}
	g.job, g.total, g.faultAt = New(t, g.Config), 10+g.IntN(oneOf(g, 30, 300)), -1
	if !spec.Healthy && !spec.Stops {
		g.faultAt = g.faults.IntN(g.total)
	}
	timing := Timing{Random: stream(2), LandsEarly: oneOf(g, 0, 10, 60), ReturnsLate: oneOf(g, 0, 50, 90), SplitsAccumulates: spec.Stops}
	round := g.messages
	switch spec.Kind {
	case Messages:
	case Collectives:
		round = g.collective
	default:
		program := newOneSided(g)
		program.hasLongAccumulates = spec.Stops && g.job.layer == schema.LayerMPI
		g.job.WarmUp(program.w, spec.WarmUp)
		program.begin()
		round, spec.WarmUp = program.phase, 0
		if spec.Kind != ActiveTarget { // the recorder never leaves out the snapshot at a fence or a wait
			timing.SnapshotLeftOut = oneOf(g, 0, 0, 0, 0, 0, 20, 50, 80)
		}
	}
	g.job.WarmUp(nil, spec.WarmUp)
	g.job.Timing, g.SnapshotsLeftOut = timing, timing.SnapshotLeftOut
	if spec.Stops {
		g.runUntilStopped(round)
		return g.Run
	}
	for g.made < g.total {
		round()
		if g.faulty != nil && g.faulty.fault.late {
			g.faulty.Lands()
		}
	}
	g.job.Barrier()
	g.Dir = g.job.Finish()
	g.Verdict, g.Suspects = g.job.Judge()
	op := g.faulty
	putOverruns := op != nil && op.fault.overruns && op.window != nil && op.buffer(schema.SideRecv) == nil
	if putOverruns {
		put := op.transfers[0]
		// What lies past the end of a window may be any other variable's, or the library's own.
		bytesKept := g.Evidence < Sketches && put.offset+put.size < op.window.parts[0].size
		g.LooksLikeAStore = !op.fault.betweenSnapshots || !bytesKept || g.SnapshotsLeftOut > 0
	}
	return g.Run
}

// runUntilStopped makes rounds until a rank aborts or dies in place of a random call. The other ranks are killed where
// they are.
func (g *generator) runUntilStopped(round func()) {
	// A panic abandons the program in the middle of a round.
	type abandoned struct{}
	calls := 1 + g.faults.IntN(4*g.total)
	g.job.beforeCall = func(r *Rank) {
		calls--
		if calls > 0 {
			return
		}
		g.job.beforeCall = nil
		if g.job.layer == schema.LayerMPI && g.faults.IntN(2) == 0 {
			r.Abort(1)
		} else {
			r.Dies()
		}
		g.Dir = g.job.kill()
		panic(abandoned{})
	}
	defer func() {
		if cause := recover(); cause != nil && cause != (abandoned{}) {
			panic(cause)
		}
	}()
	for {
		round()
	}
}

// generator draws the program and the fault from separate random streams, so that a seed gives the same program with
// and without its fault.
type generator struct {
	*rand.Rand
	Run
	job                  *Job
	faults               *rand.Rand
	made, total, faultAt int // operations that could have a fault
	faulty               *Op
	lastData             string
}

func oneOf[T Evidence | int | string | schema.Operator](g *generator, choices ...T) T {
	return choices[g.IntN(len(choices))]
}

func (g *generator) rank() *Rank { return g.job.ranks[g.IntN(g.Ranks)] }

func (g *generator) otherThan(r *Rank) *Rank {
	return g.job.ranks[(r.number+1+g.IntN(g.Ranks-1))%g.Ranks]
}

func (g *generator) data(size int) string { return string(g.job.fill(size)) }

// mayFail counts an operation that has just been made, and injects the fault if this is the chosen one. stale is the
// data to deliver if the fault is stale data.
func (g *generator) mayFail(op *Op, stale string) {
	g.made++
	if g.made-1 != g.faultAt {
		return
	}
	t := op.transfers[0]
	kinds := []string{"flipped bit", "lost update", "stale data", "late arrival"}
	if t.atomic {
		kinds = append(kinds, "doubled update")
	} else {
		kinds = append(kinds, "shift", "stray write")
	}
	kind, shift := kinds[g.faults.IntN(len(kinds))], []int{-word, 1, word, 2 * word}[g.faults.IntN(4)]
	switch kind {
	case "flipped bit":
		op.FlipsBit(g.faults.IntN(8 * t.size))
	case "lost update":
		op.IsLost()
	case "doubled update":
		op.IsDoubled()
	case "stale data":
		op.Delivers(stale)
	case "late arrival":
		op.IsLate()
	case "stray write":
		op.Overruns()
	case "shift":
		if t.result.memory != nil {
			op.ReadsAt(shift)
		} else {
			op.WritesAt(shift)
		}
	}
	g.faulty, g.Fault, g.FaultSite = op, kind+" in "+op.call.event.Operation.Name, op.Site()
}

func (g *generator) size() int { return 1 + g.IntN(oneOf(g, 8, 64, 64, 200, 1500)) }

// messages makes a round of sends, probes, receives and waits, in any order that cannot hang.
func (g *generator) messages() {
	pending := make([][]*Op, g.Ranks)
	send := func(from, to *Rank, tag, size int) {
		source := from.Buffer(g.data(size))
		if g.IntN(2) == 0 {
			from.Send(to.number, tag, source)
		} else {
			pending[from.number] = append(pending[from.number], from.Isend(to.number, tag, source))
		}
	}
	received := func(op *Op) {
		g.mayFail(op, g.lastData)
		g.lastData = string(op.transfers[0].operand)
	}
	receiveOne := func(r *Rank) {
		message, room := r.unexpected[g.IntN(len(r.unexpected))], 0
		pattern := &Op{peer: oneOf(g, message.rank.number, Any), tag: oneOf(g, message.tag, message.tag, Any)}
		for _, other := range r.unexpected {
			if pattern.accepts(other) {
				room = max(room, other.buffers[0].size)
			}
		}
		for range oneOf(g, 0, 0, 1, 3) {
			r.probe(oneOf(g, "MPI_Probe", "MPI_Iprobe"), pattern)
		}
		var op *Op
		switch g.IntN(5) {
		case 0, 1:
			received(r.Recv(pattern.peer, pattern.tag, r.Room(room)))
			return
		case 2:
			op = r.receiveMatched(oneOf(g, "MPI_Mprobe", "MPI_Improbe"), pattern)
		default:
			op = r.Irecv(pattern.peer, pattern.tag, r.Room(room))
		}
		pending[r.number] = append(pending[r.number], op)
		received(op)
	}
	for range 1 + g.IntN(30) {
		r, tag, size := g.rank(), g.IntN(3), g.size()
		switch action := g.IntN(5); {
		case action < 2 && len(r.unexpected) > 0:
			receiveOne(r)
		case action < 2: // the receive is posted first
			from := g.rank()
			op := r.Irecv(oneOf(g, from.number, Any), oneOf(g, tag, Any), r.Room(size+oneOf(g, 0, 0, 24)))
			send(from, r, tag, size)
			pending[r.number] = append(pending[r.number], op)
			received(op)
		case action == 2 && len(pending[r.number]) > 0:
			at := g.IntN(len(pending[r.number]))
			r.Wait(pending[r.number][at])
			pending[r.number] = slices.Delete(pending[r.number], at, at+1)
		default:
			send(r, g.otherThan(r), tag, size)
		}
	}
	for _, r := range g.job.ranks {
		for len(r.unexpected) > 0 {
			receiveOne(r)
		}
	}
	for i, ops := range pending {
		if len(ops) > 0 {
			g.job.ranks[i].Wait(ops...)
		}
	}
}

func (g *generator) collective() {
	name := oneOf(g, "MPI_Bcast", "MPI_Gather", "MPI_Scatter", "MPI_Allgather", "MPI_Alltoall", "MPI_Reduce", "MPI_Allreduce", "MPI_Scan")
	size, reduces := 1+g.IntN(oneOf(g, 8, 100, 500)), schema.Lookup(name).Takes(schema.RoleOp)
	switch {
	case reduces:
		size = word * (1 + size%32)
	case name == "MPI_Scatter" || name == "MPI_Alltoall":
		size *= g.Ranks
	}
	data := make([]string, g.Ranks)
	for i := range data {
		data[i] = g.data(size)
	}
	var ops []*Op
	if reduces {
		ops = g.job.Reduction(name, oneOf(g, schema.OperatorSum, schema.OperatorMax, schema.OperatorBxor), Int64, g.IntN(g.Ranks), data...)
	} else {
		ops = g.job.Collective(name, g.IntN(g.Ranks), data...)
	}
	for _, op := range ops {
		if len(op.transfers) > 0 {
			g.mayFail(op, g.lastData)
		}
	}
	g.lastData = data[0]
}
