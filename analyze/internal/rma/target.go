// Package rma checks one-sided operations at their target. Each target is checked independently of the others.
//
//  1. A target logs the accesses to its memory, its window snapshots and its clock updates (target.go, log.go).
//  2. Once no future access can be concurrent with the oldest logged ones, those are judged (judge.go).
//  3. The memory is cut into ranges, each touched by one set of accesses (ranges.go). A range's accesses are grouped
//     into phases, each complete before the next begins (phases.go).
//  4. A pass over the phases tracks what the range must hold (history.go, expected.go), and compares that with every
//     get, fetch and snapshot (reads.go, writes.go, atomics.go). Mismatches go to the Rules.
//  5. Where bytes were not recorded, checksums are compared instead (checksums.go), or for sums each block's total
//     (totals.go).
//
// The main difficulty is that a trace does not show the target's own loads and stores, so a mismatch may be a legal
// local store. local_stores.go, polling.go, snapshot_gaps.go and scattered.go gather the evidence for and against that.
package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Rules decides what a mismatch proves, and reports it. A History that is passed in is positioned at the phase in
// question.
type Rules interface {
	// Outside is called for an access that is not within the memory that its window exposes.
	Outside(t *Target, a *Access, exposed op.Span)
	// Unclosed is called for an access that is still pending at a call which assumes that none is.
	Unclosed(a *Access, by op.Call)
	// Races reports whether the phase's accesses race, so that the resulting bytes depend on timing.
	Races(h *History) bool
	// LocalStoreRaces looks for a store that the target made while the phase was in progress.
	LocalStoreRaces(h *History)
	// WrongRead is called for a get or a fetch whose result is not the expected value.
	WrongRead(h *History, m Member, got []byte)
	// WrongReadDigest is called for a result whose digests or checksums differ from those of a snapshot.
	WrongReadDigest(h *History, m Member, s *shadow.Snapshot, words Comparison) op.Verdict
	// WrongReadBack is called for a result whose digest or checksums differ from those of the preceding writes.
	WrongReadBack(h *History, m Member, words Comparison) op.Verdict
	// LateWrite reports whether the phase's write arrived after its completion, whatever the next snapshot shows.
	LateWrite(h *History) bool
	// WrongWrite is called for writes that every snapshot from first to due fails to show. They had to be visible by
	// due.
	WrongWrite(h *History, first, due *shadow.Snapshot)
	// WrongPut is called for a put that no snapshot shows, although the call site's puts have long shown. The range
	// had other words at s, which the target was free to store as far as stores says.
	WrongPut(h *History, s *shadow.Snapshot, words Comparison, stores LocalStores) op.Verdict
	// MissingPut is likewise called if the range still had its old contents at s, although the target knew by then,
	// from a call or from a flag, that the put was complete.
	MissingPut(h *History, s *shadow.Snapshot, stores LocalStores) op.Verdict
	// WrongTotal is called for additions that do not add up to what their block holds.
	WrongTotal(run *Additions)
	// NoLegalOrder is called for atomics whose results no order explains.
	NoLegalOrder(h *History, atomics *Atomics, result linearize.Result) op.Verdict
	// Stray is called for a byte that changed next to a write.
	Stray(t *Target, stray Stray)
	// Wait is called when the target returns from waiting on words of its own memory.
	Wait(t *Target, wait *op.Wait, entered order.Stamp)
	// CloseAccess is called once for each access, when its verdict is final.
	CloseAccess(t *Target, a *Access)
}

// Job is the state that the targets of one partition share. If the check is split, each part has its own copy.
type Job struct {
	PossibleSyncs order.PossibleSyncs
	// HasUnrecordedAccesses is set if some accesses or some order went unrecorded, so that nothing can be proved wrong.
	HasUnrecordedAccesses bool
	// ByClock is set if order is inferred from timestamps. Those tell when a call began, but not when its snapshot
	// ended.
	ByClock bool
	Rules   Rules

	orderIsLost bool
	// history is reused for every range, to save allocations.
	history History
}

// Take processes an event that concerns all targets.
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

// Target is the state of the check of one rank's exposed memory. A rank has one for the program's calls, and another
// for the nested calls that its library makes.
type Target struct {
	*Job
	// Rules are the job's. They are wrapped in delayTolerantRules once a write is logged whose arrival may only be
	// presumed.
	Rules   Rules
	Process *op.Process
	// Log has the accesses in an order that respects happens-before.
	Log []*Access

	// The rules keep these, because earlier findings at this target affect how later mismatches are explained.
	WritesLate   bool  // a write has arrived after its completion
	KernelsWrite bool  // a mismatch has looked like a write by a GPU kernel
	LastShift    int64 // the distance by which the last misplaced write was off
	Searches     int   // how often such a distance has been searched for

	memory  shadow.Memory
	windows map[op.Scope]*window
	open    int // how many of the windows are not freed
	// shared is set while other processes can store directly into all of the target's memory.
	shared bool
	queues accessQueues
	presumptions

	// position is the target's latest, and updates and intervals are its own timeline (timeline.go).
	position  op.Position
	updates   []clockUpdate
	intervals []*op.Interval
	// droppedUntil is the position up to which accesses or snapshots may have been dropped to bound memory
	// (overflow.go). snapshotsDroppedUntil is the same for snapshots alone.
	droppedUntil, snapshotsDroppedUntil op.Position
	hasEnded                            bool // no event is to come
	// lastUrgentAt is the target's position at the previous Advance with the urgency JobRuns.
	lastUrgentAt op.Position

	added int // how many accesses have ever been logged
	// entries counts the accesses, snapshots, updates and intervals held. Judging starts when it reaches judgeAt. The
	// Log overflows when its length reaches overflowAt.
	entries, judgeAt, overflowAt int
	counterGaps                  map[int64]*linearize.Gaps // by address
	sites                        map[callSite]*siteRecord
	matches                      map[callSite]matches
	lastGets                     map[getPlace]lastGet
	suspects                     []*suspectGet
	storeRecords                 map[*shadow.Region]*storeRecord
	seenUnsynchronised           int // how many writes by peers were visible without a window synchronisation (unified.go)
}

// window is the target's own part of a window.
type window struct {
	*op.Window
	regions []*shadow.Region
	scratch []op.Span // offsets that the library may write
	freedAt op.Position
}

// NewTarget returns a target with no memory.
func NewTarget(job *Job, process *op.Process) *Target {
	t := &Target{Job: job, Rules: job.Rules, Process: process, memory: shadow.Memory{Target: process}, windows: map[op.Scope]*window{},
		sites: map[callSite]*siteRecord{}, matches: map[callSite]matches{}, storeRecords: map[*shadow.Region]*storeRecord{}}
	t.judgeAt, t.overflowAt = t.batchSize(), t.capacity()
	return t
}

// Take processes the target's next event.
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
		t.guaranteeDelivery(step, event.Stamp)
	case *op.RemoteWriteCount:
		t.countWrites(step, event.Stamp)
	case *op.Finish:
		t.finish(step)
	case *op.WindowSnapshot:
		t.memory.Observe(step)
		t.resolveSuspects(step.Position)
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
	t.markUntracedWrites(t.position, op.Never)
}

// markUntracedWrites records that anything may have been written to the regions that were exposed between two
// positions.
func (t *Target) markUntracedWrites(from, until op.Position) {
	for _, region := range t.memory.Regions {
		region.Shared = region.Shared || region.DetachedAt > from && region.AttachedAt <= until
	}
}

// IsScratch reports whether the library may write a byte of a region whenever it likes.
func (t *Target) IsScratch(region *shadow.Region, address int64) bool {
	w, offset := t.windows[region.Window.Scope], address-region.Start
	return w != nil && slices.ContainsFunc(w.scratch, func(offsets op.Span) bool { return offsets.Start <= offset && offset < offsets.End })
}

// MayHaveChangedBack reports whether some bytes of a window may have changed and changed back since a stamp of the
// target's. That takes two writes, or a writer that the trace does not show.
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
