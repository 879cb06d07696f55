package files

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// simulation is a job on one file, with a library and a recorder that share no arithmetic with the checker.
type simulation struct {
	t      testing.TB
	job    *op.Job
	stamps []order.Stamp
	steps  []func(*Checker)

	folder   string
	content  []byte
	modified int64
	now      int64
	scope    op.Scope
	shared   int64
	payloads int64

	// keepsBytes says whether the next accesses are recorded with their bytes.
	keepsBytes, hasCoarseTimes bool
	cellSize                   int64
	limits                     Limits
}

var byteType, _ = datatype.NewElement(0, 1, 1)

// stripes is the view of run bytes in every period, from a displacement on.
func stripes(displacement, run, period int64) op.View {
	layout, err := datatype.New([]datatype.Piece{{Blocks: 1, Items: run, Type: byteType}}, period)
	if err != nil {
		panic(err)
	}
	return op.View{Displacement: displacement, Type: layout, Unit: 1}
}

var flat = stripes(0, 1, 1)

func offsetIn(view op.View, index int64) int64 {
	return view.Displacement + index/view.Type.Size*view.Type.Extent + index%view.Type.Size
}

func simulate(t testing.TB, ranks int) *simulation {
	var manifests []*schema.Process
	for rank := range ranks {
		manifests = append(manifests, &schema.Process{Rank: int64(rank), Size: int64(ranks), Clock: "one", Level: schema.LevelAuto})
	}
	folder, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := &simulation{t: t, job: op.NewJob(nil, manifests), folder: folder, keepsBytes: true, cellSize: 64, limits: DefaultLimits, now: 1e18}
	for _, process := range s.job.Processes {
		process.Live = live.NewStore()
		s.stamps = append(s.stamps, order.Stamp{Point: order.Point{Rank: process.Rank}})
	}
	s.modified = s.now
	s.open()
	return s
}

func (s *simulation) path() string { return filepath.Join(s.folder, "data") }

func (s *simulation) state() op.FileState {
	return op.FileState{Known: true, Local: true, Settled: !s.hasCoarseTimes, Size: int64(len(s.content)), Modified: s.modified, Identity: 7}
}

// take adds a step of a rank's.
func (s *simulation) take(rank int, step op.FileStep) {
	s.stamps[rank].Position++
	stamp := s.stamps[rank]
	s.steps = append(s.steps, func(c *Checker) {
		if step.Result != nil {
			result := *step.Result
			step.Result = &result
		}
		c.Take(&step, stamp)
	})
}

// call makes one, whose effect fills in its result.
func (s *simulation) call(rank int, name string, step op.FileStep, effect func(op.Call, *op.FileResult)) {
	s.now += 1e6
	step.Scope, step.Call = s.scope, op.Call{Process: s.job.Processes[rank], Operation: schema.Lookup(name), Seq: int64(len(s.steps)), Time: s.now}
	s.take(rank, step)
	step.Result = &op.FileResult{Succeeded: true, Before: s.state(), Ended: step.Call}
	if effect != nil {
		effect(step.Call, step.Result)
	}
	step.Result.After = s.state()
	if step.Action == op.OpenFile {
		s.hear(rank)
	}
	s.take(rank, step)
}

func (s *simulation) hear(rank int) { s.stamps[rank].Clock = order.Merge(s.stamps...) }

func (s *simulation) barrier() {
	for rank := range s.stamps {
		s.hear(rank)
	}
}

func (s *simulation) all(name string, step op.FileStep) {
	for rank := range s.stamps {
		if step.Action == op.OpenFile {
			step.File = &op.File{Path: s.path(), Members: len(s.stamps), Rank: int64(rank)}
		}
		s.call(rank, name, step, nil)
	}
}

func (s *simulation) open() {
	s.scope, s.shared = s.scope+1, 0
	s.all("MPI_File_open", op.FileStep{Action: op.OpenFile})
}

func (s *simulation) close() { s.all("MPI_File_close", op.FileStep{Action: op.CloseFile}) }
func (s *simulation) sync()  { s.all("MPI_File_sync", op.FileStep{Action: op.SyncFile}) }

func (s *simulation) publish() {
	s.sync()
	s.barrier()
	s.sync()
}

func (s *simulation) setSize(size int64) {
	for rank := range s.stamps {
		s.call(rank, "MPI_File_set_size", op.FileStep{Action: op.SetFileSize, Value: size}, func(op.Call, *op.FileResult) {
			s.grow(size)
			s.content, s.modified = s.content[:size], s.now
		})
	}
}

func (s *simulation) grow(size int64) {
	s.content = append(s.content, make([]byte, max(size-int64(len(s.content)), 0))...)
}

// patch changes the file from outside the job.
func (s *simulation) patch(offset int64) {
	s.now += 1e9
	s.content[offset]++
	s.modified = s.now
}

func (s *simulation) sums(view op.View, start int64, data []byte) *op.FileSums {
	sums := &op.FileSums{Length: int64(len(data)), CellSize: s.cellSize}
	if len(data) == 0 {
		return sums
	}
	first, last, modulus := offsetIn(view, start)/s.cellSize, offsetIn(view, start+sums.Length-1)/s.cellSize, big.NewInt(prime)
	image := make([]byte, (last-first+1)*s.cellSize)
	for i, value := range data {
		image[offsetIn(view, start+int64(i))-first*s.cellSize] = value
	}
	for cell := range slices.Chunk(image, int(s.cellSize)) {
		slices.Reverse(cell)
		sum := new(big.Int).Exp(big.NewInt(256), big.NewInt((first+int64(len(sums.Cells)))*s.cellSize), modulus)
		sums.Cells = append(sums.Cells, sum.Mod(sum.Mul(sum, new(big.Int).SetBytes(cell)), modulus).Uint64())
	}
	return sums
}

func (s *simulation) record(call op.Call, result *op.FileResult, data []byte, mark schema.Marks) *op.Buffer {
	o := &op.Op{Call: call, Semantics: &op.Semantics{}, Counted: true, Done: true, Ended: call}
	payload := schema.Snapshot{Length: int64(len(data)), Digest: schema.Digest(data, 0), Data: schema.NoData}
	if s.keepsBytes {
		call.Process.Live.Put(s.payloads, slices.Clone(data))
		payload.Data, s.payloads = s.payloads, s.payloads+payload.Length
	}
	b := &op.Buffer{Op: o, First: op.Segment{Address: 4096, Count: payload.Length, Type: byteType}, Segments: 1,
		Versions: []op.Version{{Marks: mark, Snapshots: []schema.Snapshot{payload}}}}
	b.Measure()
	result.Op, result.HasAnswer, result.AnswerIsSeen = o, true, true
	return b
}

func (s *simulation) store(view op.View, start int64, data []byte) {
	s.grow(offsetIn(view, start+int64(len(data))-1) + 1)
	for i, value := range data {
		s.content[offsetIn(view, start+int64(i))] = value
	}
	s.modified = s.now
}

func (s *simulation) write(rank int, view op.View, start int64, data []byte) {
	step := op.FileStep{Action: op.WriteFile, View: view, Start: start, Size: int64(len(data))}
	s.call(rank, "MPI_File_write_at", step, func(call op.Call, result *op.FileResult) {
		s.store(view, start, data)
		source := s.record(call, result, data, schema.MarkInitial)
		result.Op.Send, result.Sums, result.Answer = source, s.sums(view, start, data), step.Size
	})
}

// append writes through the shared pointer, at a place of the library's choice.
func (s *simulation) append(rank int, place int64, data []byte) {
	step := op.FileStep{Action: op.WriteFile, View: flat, Pointer: op.SharedPointer, Start: schema.UnknownOffset, Size: int64(len(data))}
	s.call(rank, "MPI_File_write_shared", step, func(call op.Call, result *op.FileResult) {
		s.store(flat, place, data)
		source := s.record(call, result, data, schema.MarkInitial)
		result.Op.Send, result.Sums, result.Answer = source, s.sums(flat, 0, data), step.Size
	})
}

// read lets a fault change what it got.
func (s *simulation) read(rank int, view op.View, start, size int64, faults ...func(data []byte, result *op.FileResult)) {
	step := op.FileStep{Action: op.ReadFile, View: view, Start: start, Size: size}
	s.call(rank, "MPI_File_read_at", step, func(call op.Call, result *op.FileResult) {
		data, got := make([]byte, size), int64(0)
		for ; got < size && offsetIn(view, start+got) < int64(len(s.content)); got++ {
			data[got] = s.content[offsetIn(view, start+got)]
		}
		result.Answer = got
		for _, fault := range faults {
			fault(data, result)
		}
		destination := s.record(call, result, data, schema.MarkFinal)
		result.Op.Recv, result.Sums = destination, s.sums(view, start, data[:got])
	})
}

// save puts the file on the disk, as it is now.
func (s *simulation) save() {
	err := os.WriteFile(s.path(), s.content, 0o600)
	if err == nil {
		err = os.Chtimes(s.path(), time.Time{}, time.Unix(0, s.modified))
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

type outcome struct {
	*ledger.Ledger
	findings []*ledger.Finding
}

func (o outcome) String() string {
	text := fmt.Sprintf("%d of %d checked, %d sampled", o.Checked, o.Operations, o.Sampled)
	for key, count := range o.Unchecked {
		text += fmt.Sprintf("; %d of %s: %s", count, key.Operation.Name, key.Verdict)
	}
	for _, f := range o.findings {
		text += fmt.Sprintf("\n%s %s, warning %t: %s %s: %s", f.Rule, f.Cause, f.IsWarning(), f.Call.Operation.Name, f.Message, f.Explanation)
	}
	return text
}

func (o outcome) unchecked(verdict op.Verdict) (count int64) {
	for key, its := range o.Unchecked {
		if key.Verdict == verdict {
			count += its
		}
	}
	return count
}

// follow is check for a job that is still running, and whose ranks have all heard of its calls so far.
func (s *simulation) follow() outcome {
	pass := rules.Pass{Ledger: ledger.New(nil)}
	c := New(s.job, pass, nil, s.limits)
	for _, step := range s.steps {
		step(c)
	}
	c.JudgeNow()
	c.Advance(func(order.Point) bool { return true })
	return outcome{pass.Ledger, pass.Conclude()}
}

// check can be called once.
func (s *simulation) check(folders ...string) outcome {
	pass := rules.Pass{Ledger: ledger.New(nil)}
	c := New(s.job, pass, folders, s.limits)
	for _, step := range s.steps {
		step(c)
	}
	c.End()
	if err := s.job.Err(); err != nil {
		s.t.Fatal(err)
	}
	if c.weight != 0 {
		s.t.Errorf("accesses of weight %d were never retired", c.weight)
	}
	return outcome{pass.Ledger, pass.Conclude()}
}
