// Package synthetic writes traces without a launcher, of jobs that are too large to run here. Their rows are those
// that the recorder writes once its byte budget is spent: digests, and the bytes of reductions.
package synthetic

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Job is a program's run. Each rank takes the same steps.
type Job struct {
	Ranks, Steps int64
	Step         func(*Rank)
	// RanksPerHost is 128 unless it is set.
	RanksPerHost int64
	// FaultEvery makes about one delivery in so many wrong, unless it is 0.
	FaultEvery uint64
	// Injected counts those, unless it is nil.
	Injected *atomic.Int64
}

// Write writes the job's trace into a folder.
func (j Job) Write(dir string) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for number := range j.Ranks {
		group.Go(func() error { return (&Rank{job: j, number: number}).run(dir) })
	}
	return group.Wait()
}

// Rank is one process while it is being written.
type Rank struct {
	job               Job
	number, step, seq int64
	writer            *schema.Writer
	event             schema.Event
	err               error
}

// The handles, and the one size of payload.
const (
	world, double, window, memory = 1, 2, 3, 4
	size                          = 8
	base                          = 0x7f0000000000
)

const sites = 16

func (r *Rank) run(dir string) (err error) {
	r.writer, err = schema.Create(dir, fmt.Sprint("rank-", r.number))
	if err != nil {
		return err
	}
	r.writer.SetJobSize(r.job.Ranks)
	r.call("MPI_Init", 0)
	e := r.define(schema.DefineComm, world)
	e.SetList(schema.RoleRank, r.number)
	e.SetList(schema.RoleMembers, 0, 1, r.job.Ranks)
	e = r.define(schema.DefineElement, double)
	e.SetList(schema.RoleElement, int64(slices.IndexFunc(schema.Elements(), func(e schema.Element) bool { return e.Name == "MPI_DOUBLE" })))
	e.SetList(schema.RoleSize, size)
	e.SetList(schema.RoleExtent, size)
	for r.step = range r.job.Steps {
		r.job.Step(r)
	}
	end := r.call("MPI_Finalize", 1).End
	r.flush()
	if r.err != nil {
		r.writer.Abandon()
		return r.err
	}
	var places []schema.Site
	for site := range int64(sites) {
		places = append(places, schema.Site{ID: site, Module: "synthetic", File: "synthetic.c", Line: site + 1})
	}
	host := fmt.Sprint("node", r.number/cmp.Or(r.job.RanksPerHost, 128))
	return r.writer.Close(schema.Process{Rank: r.number, Size: r.job.Ranks, Host: host, Clock: host, Level: schema.LevelAuto,
		Command: []string{"synthetic"}, End: end, Ending: schema.EndingFinalized}, places)
}

// noise stands for data, and for the jitter of times.
func noise(a, b, c int64) uint64 { return schema.Fold(uint64(a), b, c) }

func (r *Rank) flush() {
	if r.event.Operation != nil && r.err == nil {
		r.err = r.writer.Write(&r.event)
	}
}

// next writes the last event, and returns one to fill in.
func (r *Rank) next(operation *schema.Operation) *schema.Event {
	r.flush()
	r.seq++
	e, jitter := &r.event, noise(r.seq, r.number, 0)
	start := 1000*r.seq + int64(jitter%256)
	*e = schema.Event{Seq: r.seq, Phase: schema.PhaseWhole, Operation: operation, Start: start, End: start + int64(jitter>>8%512),
		Args: e.Args[:0], Snapshots: e.Snapshots[:0], Completions: e.Completions[:0]}
	return e
}

func (r *Rank) call(name string, site int64) *schema.Event {
	e := r.next(schema.Lookup(name))
	e.Site = site
	return e
}

func (r *Rank) define(operation *schema.Operation, handle int64) *schema.Event {
	e := r.next(operation)
	e.Handle = handle
	return e
}

func buffer(slot int64) schema.Buffer {
	return schema.Buffer{Address: base + 4096*slot, Count: 1, Type: double, Segments: 1}
}

const (
	given = schema.MarkInitial
	left  = schema.MarkFinal | schema.MarkAtExit | schema.MarkWatched
)

// observe adds a snapshot of a payload to the current event, and returns its bytes.
func (r *Rank) observe(owner int64, side schema.Side, marks schema.Marks, value uint64) (data [size]byte) {
	if marks == left {
		value = r.deliver(value)
	}
	binary.LittleEndian.PutUint64(data[:], value)
	r.event.Snapshots = append(r.event.Snapshots,
		schema.Snapshot{Owner: owner, Side: side, Marks: marks, Length: size, Digest: schema.Digest(data[:], 0), Data: schema.NoData})
	return data
}

const faultyBit = 1 << 53

func (r *Rank) deliver(value uint64) uint64 {
	if r.job.FaultEvery > 0 && noise(int64(value), r.number, r.seq)%r.job.FaultEvery == 0 {
		if r.job.Injected != nil {
			r.job.Injected.Add(1)
		}
		return value ^ faultyBit
	}
	return value
}

// keep gives the last snapshot its bytes.
func (r *Rank) keep(data []byte) {
	if r.err == nil {
		r.event.Snapshots[len(r.event.Snapshots)-1].Data, r.err = r.writer.WritePayload(data)
	}
}

func (r *Rank) complete(request int64) {
	r.event.Completions = append(r.event.Completions, schema.Completion{Request: request, Bytes: -1})
}

func (r *Rank) send(name string, to, tag int64) int64 {
	e := r.call(name, 2+tag)
	e.Object, e.Peer, e.Tag, e.Send = world, to, tag, buffer(tag)
	r.observe(e.Seq, schema.SideSend, given, noise(r.step, r.number, tag))
	return e.Seq
}

func (r *Rank) post(name string, from, tag int64) int64 {
	e := r.call(name, 4+tag)
	e.Object, e.Source, e.SourceTag, e.Recv = world, from, tag, buffer(2+tag)
	r.observe(e.Seq, schema.SideRecv, given, noise(r.step-1, from, tag))
	return e.Seq
}

func (r *Rank) receive(request, from, tag int64) {
	r.observe(request, schema.SideRecv, left, noise(r.step, from, tag))
	r.event.Completions = append(r.event.Completions, schema.Completion{Request: request, Source: from, Tag: tag, Bytes: size})
}

// reduce sums over the first so many ranks a term that makes the sum round.
func (r *Rank) reduce(name string, site, ranks int64) {
	e, unit := r.call(name, site), float64(r.step)+0.1
	e.Object, e.Operator, e.Send, e.Recv = world, schema.OperatorSum, buffer(4), buffer(5)
	data := r.observe(e.Seq, schema.SideSend, given, math.Float64bits(unit))
	r.keep(data[:])
	r.observe(e.Seq, schema.SideRecv, given, 0)
	data = r.observe(e.Seq, schema.SideRecv, left, math.Float64bits(unit*float64(ranks)))
	r.keep(data[:])
	r.complete(e.Seq)
}
