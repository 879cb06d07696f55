package reference

// This file models capture/recorder's call.c, event.c and manifest.c: the rows of calls and definitions.

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// recorder is the state of the recorder in one rank.
type recorder struct {
	writer       *schema.Writer
	seq, handles int64
	elements     map[Type]int64
	uses         map[int64]int // how many operations each site has started
	open         *call
	position     int // counts entries and exits
	atExit       bool
	active       []*Op // the operations that own buffers, the latest last
	late         []*Op // completed operations whose buffers are still watched for late changes
}

// call is a call that a rank has entered.
type call struct {
	event       schema.Event
	entry, exit node
	blocked     bool   // it cannot return yet
	atExit      func() // records what the call did
}

// The sites of a warm-up come after any that the program can have.
const firstWarmUpSite = 1 << 20

// site returns a new call site, with a line number of its own. A warm-up does not affect the numbering.
func (j *Job) site(name string) int64 {
	if j.warmUpSites == nil {
		j.sites++
		return j.sites
	}
	if j.warmUpSites[name] == 0 {
		j.warmUpSites[name] = firstWarmUpSite + int64(len(j.warmUpSites))
	}
	return j.warmUpSites[name]
}

func siteOf(id int64) schema.Site {
	if id >= firstWarmUpSite {
		return schema.Site{ID: id, Module: "app", Function: "warm_up", File: "warm_up.c", Line: id - firstWarmUpSite + 1}
	}
	return schema.Site{ID: id, Module: "app", Function: "main", File: "app.c", Line: id}
}

// clockOrigin gives each separate host a very different clock, so that their timestamps cannot be compared.
func (r *Rank) clockOrigin() int64 {
	if r.job.SeparateHosts {
		return int64(r.number*3%5) * 1e12
	}
	return 0
}

func (r *Rank) clock() int64 {
	r.job.now += 500
	return r.clockOrigin() + r.job.now
}

// enter begins a call. The atEntry functions record its buffers.
func (r *Rank) enter(name string, e schema.Event, atEntry ...func()) *call {
	r.resume()
	j := r.job
	if j.beforeCall != nil {
		j.beforeCall(r)
	}
	r.seq++
	e.Operation = schema.Lookup(name)
	if e.Operation == nil {
		j.t.Fatalf("the table of operations has no %q", name)
	}
	e.Seq = r.seq
	e.Phase = schema.PhaseWhole
	e.Site = j.site(name)
	e.Start = r.clock()
	e.Flags |= e.Operation.Flags
	r.uses[e.Site]++
	c := &call{event: e}
	r.open, r.atExit = c, false
	r.position++
	for _, record := range atEntry {
		record()
	}
	r.observeSurroundings()
	c.entry, c.exit = r.step(), r.step()
	j.work, j.entered = append(j.work, j.progress), true
	return c
}

func (r *Rank) leave() {
	c := r.open
	r.atExit = true
	r.position++
	c.event.End = r.clock()
	if c.atExit != nil {
		c.atExit()
	}
	r.observeSurroundings()
	r.job.must(r.writer.Write(&c.event))
	r.open = nil
}

// observeSurroundings takes the snapshots that the recorder takes at an entry or an exit: of pending buffers, of
// recently completed ones, and of windows.
func (r *Rank) observeSurroundings() {
	const mostWatched = 16
	if len(r.active) <= mostWatched {
		for _, op := range slices.Backward(r.active) {
			op.watch()
		}
	}
	operation := r.open.event.Operation
	switch operation.Kind {
	case schema.KindAccess, schema.KindAllocate, schema.KindCreateType, schema.KindAbort, schema.KindOpen:
		return
	}
	r.late = slices.DeleteFunc(r.late, func(op *Op) bool { return !op.watchLate() })
	if operation.Variant != schema.VariantFlush {
		r.snapshotWindows()
	}
}

// writeEntry writes the first row of a call that has other rows inside it, or that never returns.
func (r *Rank) writeEntry() {
	e := &r.open.event
	if e.Phase != schema.PhaseWhole {
		return
	}
	entry := *e
	entry.Phase, entry.End = schema.PhaseEntry, e.Start
	r.job.must(r.writer.Write(&entry))
	*e = schema.Event{Seq: e.Seq, Phase: schema.PhaseExit, Operation: e.Operation, Site: e.Site, Start: e.Start, End: e.End, Object: e.Object}
}

// define writes a definition, and returns its handle.
func (r *Rank) define(definition *schema.Operation, e schema.Event) int64 {
	if r.open != nil {
		r.writeEntry()
	}
	if definition != schema.Undefine {
		r.handles++
		e.Handle = r.handles
	}
	r.seq++
	e.Seq, e.Phase, e.Operation = r.seq, schema.PhaseWhole, definition
	e.Start = r.clockOrigin() + r.job.now
	e.End = e.Start
	r.job.must(r.writer.Write(&e))
	return e.Handle
}

func (r *Rank) defineAllocation(b Buffer, window int64) {
	e := schema.Event{Object: window}
	e.SetList(schema.RoleAddress, b.address)
	e.SetList(schema.RoleSize, int64(b.size))
	e.SetList(schema.RoleMemory, int64(schema.MemoryHost))
	b.allocation = r.define(schema.DefineAllocation, e)
}

// element returns the handle of a type, which is defined just before the first call that uses it.
func (r *Rank) element(t Type) int64 {
	if r.elements[t] == 0 {
		r.resume()
		name := [...]string{"MPI_BYTE", "MPI_INT64_T", "MPI_UINT64_T", "MPI_DOUBLE"}[t]
		if r.job.layer != schema.LayerMPI {
			name = [...]string{"byte", "int64_t", "uint64_t", "double"}[t]
		}
		var e schema.Event
		e.SetList(schema.RoleElement, int64(slices.IndexFunc(schema.Elements(), func(e schema.Element) bool { return e.Name == name })))
		e.SetList(schema.RoleSize, int64(t.size()))
		e.SetList(schema.RoleExtent, int64(t.size()))
		r.elements[t] = r.define(schema.DefineElement, e)
	}
	return r.elements[t]
}

func (r *Rank) describe(b Buffer) schema.Buffer {
	described := schema.Buffer{Address: b.address + int64(b.offset), Count: 1, Type: b.vector, Segments: int64(b.segments), Allocation: b.allocation}
	if b.vector == 0 {
		described.Count, described.Type = int64(b.size/b.segments/b.element.size()), r.element(b.element)
	}
	return described
}

// record adds a snapshot of data to the open call.
func (r *Rank) record(s schema.Snapshot, data []byte, keep bool) {
	if r.atExit {
		s.Marks |= schema.MarkAtExit
	}
	s.Data = schema.NoData
	if keep && len(data) > 0 {
		var err error
		s.Data, err = r.writer.WritePayload(data)
		r.job.must(err)
	}
	r.open.event.Snapshots = append(r.open.event.Snapshots, s)
}

func (r *Rank) close() {
	if r.open != nil {
		r.writeEntry()
	}
	const launched = 1_700_000_000e9
	j := r.job
	process := schema.Process{Rank: int64(r.number), Size: int64(j.Ranks), Host: "node0", Level: schema.LevelAuto, Command: []string{"app"},
		ClockOffset: launched - r.clockOrigin(), Start: r.clockOrigin(), End: r.clock(), Ending: r.ending}
	if j.SeparateHosts {
		process.Host = fmt.Sprint("node", r.number)
	}
	process.Clock = process.Host
	if j.layer == schema.LayerUCP {
		process.UCP = []string{fmt.Sprint("worker ", worker, " ", identity(r.number))}
	}
	var sites []schema.Site
	for id := range r.uses {
		sites = append(sites, siteOf(id))
	}
	slices.SortFunc(sites, func(a, b schema.Site) int { return int(a.ID - b.ID) })
	j.must(r.writer.Close(process, sites))
}
