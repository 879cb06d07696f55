package exposed

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// phase is a run of a strand's accesses that are all complete before any later one begins.
type phase struct {
	members     []member
	first       int // its place among the strand's members
	from, until order.Position
	completed   []finish // the latest on each rank
	effects     Effect
	lock        Lock // the strongest among its members
	ripe        bool
	streaks     bool

	knownTo *order.Clock // a clock that was found to know all of it
}

// finish is where accesses were complete, and where their owner saw them land. Either will do.
type finish struct {
	order.Point
	landed order.Point
}

func (p *phase) absorb(other *phase) {
	p.from, p.until = min(p.from, other.from), max(p.until, other.until)
	p.effects, p.lock, p.ripe = p.effects|other.effects, max(p.lock, other.lock), p.ripe || other.ripe
	p.streaks, p.knownTo = p.streaks || other.streaks, nil
next:
	for _, point := range other.completed {
		// Beyond a few ranks, finding the entry would cost more than keeping another.
		for i := max(len(p.completed)-16, 0); i < len(p.completed); i++ {
			if p.completed[i].Rank == point.Rank {
				p.completed[i].Position = max(p.completed[i].Position, point.Position)
				p.completed[i].landed.Position = max(p.completed[i].landed.Position, point.landed.Position)
				continue next
			}
		}
		p.completed = append(p.completed, point)
	}
}

func (p *phase) precedes(began order.Stamp) bool {
	if began.Clock != nil && p.knownTo == began.Clock {
		return true
	}
	byClock := true
	for i := len(p.completed) - 1; i >= 0; i-- {
		if point := p.completed[i]; point.Position > began.Clock.Of(point.Rank) {
			if byClock = false; !began.Knows(point.Point) && !began.Knows(point.landed) {
				return false
			}
		}
	}
	if byClock {
		p.knownTo = began.Clock
	}
	return true
}

// phasesOf returns phases that are valid until the next call.
func (s *scratch) phasesOf(members []member) []phase {
	phases := s.phases[:0]
	s.finishes = slices.Grow(s.finishes[:0], len(members))[:len(members)]
	for i, m := range members {
		s.finishes[i] = finish{m.Completed.Point, order.Point{Rank: m.Owner, Position: m.landed}}
		phases = slices.Grow(phases, 1)[:len(phases)+1]
		p := &phases[len(phases)-1]
		p.first, p.from, p.until, p.completed, p.knownTo = i, m.from, m.until, s.finishes[i:i+1:i+1], nil
		p.effects, p.lock, p.ripe, p.streaks = m.Effect, m.Lock, m.ripe, len(m.repeats) > 0
		// Knowing one phase implies knowing those before it.
		for top := len(phases) - 1; top > 0 && !phases[top-1].precedes(m.Began); top-- {
			phases[top-1].absorb(&phases[top])
			phases = phases[:top]
		}
	}
	for i, end := len(phases)-1, len(members); i >= 0; i, end = i-1, phases[i].first {
		phases[i].members = members[phases[i].first:end]
	}
	s.phases = phases
	return phases
}

// compatible reports whether two accesses may touch the same bytes at the same time.
func (w *walk) compatible(a, b member) bool {
	switch {
	case !a.is(Writes) && !b.is(Writes), a.is(Local) && b.is(Local), a.Op == b.Op:
		return true
	case a.is(Atomic) && b.is(Atomic):
		if a.element() == nil || b.element() == nil {
			return true
		}
		alike := a.element() == b.element() || a.Window.Discipline != Epochs && a.element().Size == b.element().Size &&
			a.element().Class != schema.ClassFloat && b.element().Class != schema.ClassFloat
		return alike && (a.offsets[0] == b.offsets[0] || (a.offsets[0]-b.offsets[0])%a.element().Size == 0)
	}
	return false
}

// excluded reports whether locks keep two accesses apart.
func excluded(a, b *Access) bool {
	return a.Window == b.Window && min(a.Lock, b.Lock) > NoLock && max(a.Lock, b.Lock) == ExclusiveLock &&
		(a.Process != b.Process || a.Epoch != b.Epoch)
}

// arranged reports whether the program may have ordered two accesses, the earlier in the log first.
func (w *walk) arranged(a, b *Access) bool {
	// A fetch that has returned has been applied, although only a flush would promise it.
	if b.Began.Knows(a.Fetched) {
		return true
	}
	if a.Window.Discipline == Symmetric && (w.cued(a, b) || w.cued(b, a) || repeatsPut(a, b)) {
		return true
	}
	if a.Process == b.Process {
		return a.before(b) || w.job.Hints.Plausible(a.Completed, b.Began) && a.Completed.Rank != a.Process.Rank
	}
	// A rank's own buffers are guarded by the lock that it holds on itself.
	locked := excluded(a, b) || (a.is(Local) || b.is(Local)) && w.ownerLocks(min(a.from, b.from), max(a.until, b.until), max(a.Lock, b.Lock))
	return a.before(b) || locked || w.job.Hints.Plausible(a.Completed, b.Began) || w.job.Hints.Plausible(b.Completed, a.Began)
}

// cued reports whether someone may have seen that a write had landed, and so let the other access begin.
func (w *walk) cued(write, other *Access) bool {
	if !write.is(Writes) || write.is(Local) {
		return false
	}
	// An owner that polls the data itself goes on to use it in place, not through a call that names itself.
	until, polls := other.until, !w.Watches
	if other.Process == w.process && !other.is(Local) {
		until, polls = other.Began.Position, false
	}
	watched, _ := w.job.Hints.Noticed(write.Owner, write.from, until)
	isFlag := write.layout.Size() <= wordSize && (!write.is(Atomic) || !other.is(Atomic))
	return (write.Cued || watched || polls || isFlag) && w.job.Hints.Plausible(write.Began, other.Began)
}

// repeatsPut reports whether one origin put the same bytes twice, as benchmarks do. Either may win.
func repeatsPut(a, b *Access) bool {
	if a.Process != b.Process || a.Effect != Writes || b.Effect != Writes || a.layout != b.layout {
		return false
	}
	first, second := a.Send.Content().Payload(0), b.Send.Content().Payload(0)
	return first == nil || second == nil || first.Digest == second.Digest
}

// checkRaces reports conflicting accesses with no plausible order. It compares each with the last
// few kinds of access by the last few ranks, and returns whether any race leaves the bytes to timing.
func (w *walk) checkRaces(p *phase) (raced bool) {
	const remembered = 32
	if len(p.members) < 2 || p.effects&Writes == 0 || w.job.Blind || !w.showsAllOrder() {
		return false
	}
	var latest []member
	for _, m := range p.members {
		replaces := -1
		for i, other := range latest {
			if other.Process == m.Process && other.Effect == m.Effect {
				replaces = i
			}
			if w.compatible(other, m) || other.is(Opaque) || m.is(Opaque) || w.arranged(other.Access, m.Access) {
				continue
			}
			if other.inProgramOrder(m.Access) {
				w.noteBreach(p, other, m)
				continue
			}
			raced = true
			if m.ripe {
				w.reportRace(other, m)
			}
		}
		if replaces >= 0 {
			latest[replaces] = m
		} else if latest = append(latest, m); len(latest) > remembered {
			latest = latest[1:]
		}
	}
	return raced
}

func (w *walk) reportRace(first, second member) {
	for _, m := range []member{first, second} {
		if m.is(Local) && m.Recv != nil && m.Window.Discipline != Epochs {
			m.Recv.Shared = true
		}
	}
	finding := w.race(first, second)
	finding.Harmless = putSameBytes(first.Access, second.Access)
	second.Report(finding)
}

// putSameBytes reports whether two accesses leave the same, whichever wins.
func putSameBytes(a, b *Access) bool {
	if a.Effect != Writes || b.Effect != Writes || !a.dense || !b.dense || a.bounds != b.bounds {
		return false
	}
	first, second := a.Send.Content().Payload(0), b.Send.Content().Payload(0)
	return first != nil && second != nil && first.Digest == second.Digest
}

func (w *walk) race(first, second member) *model.Finding {
	low, _ := w.bounds()
	how := "nothing orders them, and at least one writes"
	if first.is(Atomic) && second.is(Atomic) {
		how = "they are atomic only with the same basic type at the same place, and nothing orders them"
	}
	return &model.Finding{
		Rule: model.Race, Cause: model.Program, Kind: first.Place(), Message: "races with " + first.Operation.Name,
		Explanation: fmt.Sprintf("both touch byte %d of rank %d's %s; %s", low-w.region.start, w.process.Rank, w.region.window.Noun(), how),
		Lines:       []model.Line{first.Summary(), second.Summary()},
	}
}
