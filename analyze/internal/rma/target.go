// Package rma checks one-sided operations at their target, each target alone.
//
//  1. A target logs the accesses to its memory, its window snapshots and its clock updates (target.go).
//  2. Once nothing still to come can be concurrent with the first accesses, those are judged (settle.go).
//  3. The memory is cut into ranges, each touched by one set of accesses (ranges.go), and a range's accesses into
//     phases, each complete before the next begins (phases.go).
//  4. A pass over the phases keeps what the range must hold (history.go), and compares that with every get, fetch and
//     snapshot on the way (reads.go, writes.go, atomics.go). What does not fit goes to the Rules.
//  5. Where bytes were not kept, checksums stand in for them (checksums.go), and for additions each block's total
//     (totals.go).
package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Rules decides what a mismatch proves, and reports it. A History is at the phase in question.
type Rules interface {
	// Outside takes an access that is not within the memory that its window exposes, and Unclosed one that a call
	// assumes not to exist.
	Outside(t *Target, a *Access, exposed op.Span)
	Unclosed(a *Access, by op.Call)
	// Races reports whether a race among the phase's accesses leaves its bytes to timing.
	Races(h *History) bool
	// LocalStoreRaces looks for a store of the target's while the phase was under way.
	LocalStoreRaces(h *History)
	// WrongRead takes a result that is not what is expected, and WrongReadDigest one that is unlike a snapshot.
	WrongRead(h *History, m Member, got []byte)
	WrongReadDigest(h *History, m Member, s *shadow.Snapshot, words Comparison) op.Verdict
	// WrongReadBack takes a result whose digest or checksums are not those of the writes before it.
	WrongReadBack(h *History, m Member, words Comparison) op.Verdict
	// LateWrite reports whether the phase's write landed after it had to, whatever the next snapshot shows.
	LateWrite(h *History) bool
	// WrongWrite takes writes that were absent from the first snapshot after them up to one that was due.
	WrongWrite(h *History, first, due *shadow.Snapshot)
	// WrongTotal takes additions that do not add up to what their block holds.
	WrongTotal(run *Additions)
	NoLegalOrder(h *History, atomics *Atomics, result linearize.Result) op.Verdict
	Stray(t *Target, stray Stray)
	Wait(t *Target, wait *op.Wait, entered order.Stamp)
	// CloseAccess takes an access that has had all of its verdicts.
	CloseAccess(t *Target, a *Access)
}

// Job is what the targets of one partition of a job share. Each part of a split check has a copy.
type Job struct {
	PossibleSyncs order.PossibleSyncs
	// HasUnrecordedAccesses is set if some accesses or some order went unrecorded, so that nothing can be proved wrong.
	HasUnrecordedAccesses bool
	// ByClock is set if order comes from the time of day, which tells when a call began but not when its snapshot ended.
	ByClock bool
	Rules   Rules

	orderIsLost bool
	// history serves for one range after another.
	history History
}

// Take takes an event that is for all targets.
func (j *Job) Take(event *order.Event) {
	switch step := event.Step.(type) {
	case *order.PossibleSyncRun:
		j.PossibleSyncs.Add(*step)
	case *order.PossibleSyncSummary:
		j.PossibleSyncs.Summaries.Add(*step)
	case *order.Unrecorded:
		j.HasUnrecordedAccesses, j.orderIsLost = true, j.orderIsLost || step.OrderIsLost
	}
}

// Target is one rank's exposed memory, as the program's calls use it or as the nested calls do.
type Target struct {
	*Job
	// Rules are the job's, until a write comes that may only be presumed to have arrived.
	Rules   Rules
	Process *op.Process
	// Log has the accesses in an order that respects happens-before.
	Log []*Access

	// What has been found here bears on the explanation of later faults.
	WritesLate   bool // a write has landed after its completion
	KernelsWrite bool
	LastShift    int64
	Searches     int // for a shifted write

	memory  shadow.Memory
	windows map[op.Scope]*window
	open    int // how many of those are not freed
	// shared is set while other processes can store into all of its memory.
	shared bool
	routes routes
	presumptions

	position  op.Position
	updates   []clockUpdate
	intervals []*op.Interval
	// gapUntil is the position up to which accesses or snapshots may have been dropped early.
	gapUntil op.Position
	// hurriedAt is its position when it was last told to make haste.
	hurriedAt op.Position

	added int // accesses, ever
	// entries counts what all of the logs hold, and settleAt how many are worth judging.
	entries, settleAt, overflowAt int
	counters                      map[int64]*linearize.Gaps // by address
	sites                         map[callSite]*siteRecord
	matches                       map[callSite]matches
	suspects                      []*suspectGet
	stores                        map[*shadow.Region]*storeRecord
	seenUnsynchronised            int // writes of its peers
}

// window is what the target contributes to one.
type window struct {
	*op.Window
	regions []*shadow.Region
	scratch []op.Span // offsets that the library may write
	freedAt op.Position
}

// NewTarget returns a target with no memory.
func NewTarget(job *Job, process *op.Process) *Target {
	t := &Target{Job: job, Rules: job.Rules, Process: process, memory: shadow.Memory{Target: process}, windows: map[op.Scope]*window{},
		sites: map[callSite]*siteRecord{}, matches: map[callSite]matches{}, stores: map[*shadow.Region]*storeRecord{}}
	t.settleAt, t.overflowAt = t.batch(), t.capacity()
	return t
}

// Take takes the target's next event.
func (t *Target) Take(event *order.Event) {
	if event.Stamp.Rank == t.Process.Rank {
		t.position = max(t.position, event.Stamp.Position)
	}
	switch step := event.Step.(type) {
	case nil:
		t.learn(event.Stamp)
	case *op.Issue:
		t.issue(step, event.Stamp)
	case *op.UseBuffer:
		t.useBuffer(step, event.Stamp)
	case *op.Complete:
		t.complete(step, event.Stamp)
	case *op.DeliveryGuarantee:
		t.promise(step, event.Stamp)
	case *op.RemoteWriteCount:
		t.count(step, event.Stamp)
	case *op.Finish:
		t.finish(step)
	case *op.WindowSnapshot:
		t.memory.Observe(step)
		t.settleSuspects(step.Position)
		t.entries++
	case *op.Interval:
		t.noteInterval(step)
	case *order.Notify:
		t.notify(step, event.Stamp)
	case *order.Waited:
		t.Rules.Wait(t, step.Wait, event.Stamp)
	case *order.Advance:
		t.advance(step.Horizon, step.Time, step.Urgency)
	default:
		t.changeMemory(step)
	}
}

func (t *Target) changeMemory(step op.Step) {
	switch step := step.(type) {
	case *op.Join:
		t.join(step.Window)
	case *op.Free:
		if w := t.windows[step.Window.Scope]; w != nil && w.freedAt == op.Never {
			w.freedAt, t.open = step.Position, t.open-1
			t.shared = t.shared && t.open > 0
		}
	case *op.Attach:
		w, region := t.join(step.Window), t.memory.Attach(step)
		w.regions, region.Shared = append(w.regions, region), t.shared
	case *op.Detach:
		t.memory.Detach(step)
	case *op.Scratch:
		w := t.window(step.Window.Scope)
		w.scratch = append(w.scratch, step.Offsets)
	case *op.Share:
		t.share()
	}
}

func (t *Target) window(scope op.Scope) *window {
	if t.windows[scope] == nil {
		t.windows[scope] = &window{freedAt: op.Never}
	}
	return t.windows[scope]
}

func (t *Target) join(joined *op.Window) *window {
	w := t.window(joined.Scope)
	if w.Window == nil {
		w.Window, t.open = joined, t.open+1
	}
	if joined.Shared {
		t.share()
	}
	return w
}

func (t *Target) share() {
	t.shared = true
	t.spoilMemory(t.position, op.Never)
}

// spoilMemory says that anything may have been written to what was exposed between two positions.
func (t *Target) spoilMemory(from, until op.Position) {
	for _, region := range t.memory.Regions {
		region.Shared = region.Shared || region.DetachedAt > from && region.AttachedAt <= until
	}
}

// IsScratch reports whether the library may write a byte of a region whenever it likes.
func (t *Target) IsScratch(region *shadow.Region, address int64) bool {
	w, offset := t.windows[region.Window.Scope], address-region.Start
	return w != nil && slices.ContainsFunc(w.scratch, func(offsets op.Span) bool { return offsets.Start <= offset && offset < offsets.End })
}

// MayHaveChangedBack reports whether some bytes of a window may have changed and changed back since a stamp of the target's.
func (t *Target) MayHaveChangedBack(w *op.Window, offsets op.Span, since order.Stamp) bool {
	const searched = 1 << 12
	writes := 0
	for _, a := range t.Log[max(len(t.Log)-searched, 0):] {
		mayTouch := a.Is(op.OwnBuffer|op.Unknown) || a.Carried != nil || a.Target.Bounds().Overlaps(offsets)
		writesWindow := a.Window.Scope == w.Scope && a.Is(op.Writes)
		if writesWindow && mayTouch && !a.IsOver(since) {
			writes++
		}
	}
	return writes > 1 || t.shared || t.HasUnrecordedAccesses
}
