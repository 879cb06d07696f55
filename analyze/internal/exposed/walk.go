package exposed

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// walk judges one strand.
type walk struct {
	*Owner
	*strand
	region *Region
	phases []phase
	// nextWriter is, for each phase, the next one that writes; or len(phases).
	nextWriter []int
	// eraEnd is where writes that are not among its members may begin.
	eraEnd order.Position

	expected
	inFlightUntil order.Position // when the owner knew that the last write was complete

	breach *breach // the latest

	lastPut   []byte     // the latest value that an access stored as it was given
	lastReads [2]reading // the latest first; most strands are read before a write and after it

	// Most values have one term and one author, which are kept here.
	onlyTerm   [1][]byte
	onlyAuthor [1]member
}

// expected is what the strand must hold.
type expected struct {
	fold arith.Fold // it has no terms if that is not known
	// sure is set if no store of the owner's can have gone unseen before the phase since.
	sure  bool
	since *phase
	// allows replaces the fold, where the order of atomics leaves several values possible.
	allows func([]byte) bool
	// prior is what it held before the latest writes, and authors made those, one for each term.
	prior      []byte
	priorPut   bool // prior is the lastPut of its time
	authors    []member
	unverified []member
}

// newWalk returns one that is valid until the next call.
func newWalk(owner *Owner, s *strand, eraEnd order.Position) *walk {
	scratch := &owner.job.scratch
	w, unverified := &scratch.walk, scratch.walk.unverified[:0]
	*w = walk{}
	w.Owner, w.strand, w.phases, w.eraEnd, w.unverified = owner, s, scratch.phasesOf(s.members), eraEnd, unverified
	low, high := s.bounds()
	for _, m := range s.members {
		if m.region.start <= low && high <= m.region.end() && (w.region == nil || m.due()) {
			if w.region = m.region; m.due() {
				break
			}
		}
	}
	scratch.nextWriter = slices.Grow(scratch.nextWriter[:0], len(w.phases))[:len(w.phases)]
	w.nextWriter = scratch.nextWriter
	for i, next := len(w.phases)-1, len(w.phases); i >= 0; i-- {
		if w.nextWriter[i] = next; w.phases[i].effects&Writes != 0 {
			next = i
		}
	}
	return w
}

// rivalsFrom returns where the writes after a phase may begin to show.
func (w *walk) rivalsFrom(index int) order.Position {
	if next := w.nextWriter[index]; next < len(w.phases) {
		return w.phases[next].from
	}
	return w.eraEnd
}

func (w *walk) run() {
	if w.region == nil {
		return
	}
	for i := range w.phases {
		p := &w.phases[i]
		if !p.ripe && !p.members[0].judged {
			break
		}
		w.resume(i)
		w.apply(i)
		if p.effects&Writes != 0 {
			w.inFlightUntil = max(w.inFlightUntil, p.until)
			w.verify(i)
		}
		w.checkStores(i)
	}
	w.conclude(model.NotLookedAt)
}

// conclude gives a verdict to the writes that are waiting for one.
func (w *walk) conclude(verdict model.Verdict) {
	for _, m := range w.unverified {
		m.note(verdict)
	}
	w.unverified = w.unverified[:0]
}

func (w *walk) known() bool { return len(w.fold.Terms) > 0 }

// hold sets what the strand is known to hold, which may be nil.
func (w *walk) hold(value []byte, sure bool, since *phase) {
	unverified := w.unverified
	w.expected = expected{}
	w.sure, w.since, w.unverified = sure && value != nil, since, unverified
	if value != nil {
		w.onlyTerm[0], w.fold.Terms = value, w.onlyTerm[:]
	}
}

// resume takes up the owner's own stores, where it was free to make them before a phase.
func (w *walk) resume(index int) {
	p := &w.phases[index]
	if w.inFlightUntil > p.from {
		return
	}
	w.conclude(model.NotLookedAt)
	l := w.lookBefore(p.from)
	if l == nil || !l.sameCall(p.from) {
		// A later look serves if it precedes nothing but reads. It proves nothing against them if a write that
		// followed them may have landed by then.
		if later := w.lookAfter(p.from); later != nil && p.effects&Writes == 0 && later.at <= p.until {
			w.hold(w.read(later), later.at <= w.rivalsFrom(index), p)
			return
		}
	}
	switch {
	case l != nil && l.at >= w.inFlightUntil:
		w.hold(w.read(l), l.sameCall(p.from), p)
	case w.known() && w.allows == nil:
		w.hold(w.fold.Result(), false, p)
	default:
		w.hold(nil, false, p)
	}
}

// apply takes a phase's accesses in whatever way their order allows.
func (w *walk) apply(index int) {
	p := &w.phases[index]
	spoil := func(verdict model.Verdict) {
		w.conclude(model.Overwritten)
		for _, m := range p.members {
			m.note(verdict)
		}
		w.hold(nil, false, p)
	}
	switch {
	case !p.ripe && p.effects&Writes == 0:
	case !p.ripe && len(p.members) == 1 && p.members[0].skimmed:
		w.step(index, p.members[0], true)
		w.conclude(model.Checked)
	case !p.ripe:
		spoil(model.Checked)
	case w.checkRaces(p):
		spoil(model.Erroneous)
	case slices.ContainsFunc(p.members, func(m member) bool { return m.is(Writes) && m.is(Local|Opaque) }):
		spoil(model.SharedBuffer)
	case len(p.members) > 1 && slices.ContainsFunc(p.members, func(m member) bool { return m.supersedes }):
		spoil(model.SearchBound)
	case p.effects&Writes == 0 || !p.streaks && inLine(p.members, w.isInBreach(p)):
		for _, m := range p.members {
			w.step(index, m, true)
		}
	case !p.streaks && w.foldable(p.members):
		for _, m := range p.members {
			w.step(index, m, false)
		}
	default:
		if verdict := w.linearize(index); verdict != model.Checked && (verdict != model.SearchBound || !w.foldWrites(p)) {
			spoil(verdict)
		}
	}
}

// inLine reports whether accesses are to take effect in the order of the log. Where they are in breach of the
// standard, the program's own order will do.
func inLine(members []member, inBreach bool) bool {
	for i := 1; i < len(members); i++ {
		earlier, later := members[i-1].Access, members[i].Access
		completedFirst := earlier.Window.Discipline != Epochs && earlier.Over(later.Began)
		if !earlier.inLine(later) && !completedFirst && (!inBreach || !earlier.inProgramOrder(later)) {
			return false
		}
	}
	return true
}

// foldable reports whether concurrent accesses only combine operands, by one operator.
func (w *walk) foldable(members []member) bool {
	first := members[0]
	return arith.Supports(first.element(), first.Operator) && !slices.ContainsFunc(members, func(m member) bool {
		return m.Effect != Writes|Atomic || m.Operator != first.Operator || m.element() != first.element()
	})
}

// foldWrites checks only the total of atomics whose order could not be found. It reports whether it could.
func (w *walk) foldWrites(p *phase) bool {
	first := p.members[slices.IndexFunc(p.members, func(m member) bool { return m.is(Writes) })]
	if p.streaks || !arith.Commutes(first.element(), first.Operator) || slices.ContainsFunc(p.members, func(m member) bool {
		return m.is(Writes) && (!m.is(Atomic) || m.Operator != first.Operator || m.element() != first.element())
	}) {
		return false
	}
	for _, m := range p.members {
		if m.load(); m.is(Writes) {
			w.combine(p, m, w.gather(m, m.operand), false)
		}
		if m.is(Reads) {
			m.note(model.SearchBound)
		}
	}
	return true
}

// step applies one access.
func (w *walk) step(index int, m member, ordered bool) {
	if m.is(Local | Opaque) {
		return
	}
	m.load()
	p := &w.phases[index]
	if m.is(Reads) {
		w.checkRead(index, m)
	}
	if !m.is(Writes) {
		return
	}
	if m.is(Atomic) && !m.overwrites() && !w.holdsElements(m) && (ordered || len(p.members) == 1) && w.stepPartly(p, m) {
		return
	}
	operand := w.gather(m, m.operand)
	if m.Operator == schema.OperatorCompareSwap && operand != nil {
		compare := w.gather(m, m.Compare.Bytes())
		if len(w.fold.Terms) != 1 || compare == nil || !w.holdsElements(m) {
			operand = nil
		} else if !bytes.Equal(compare, w.fold.Terms[0]) {
			operand = w.fold.Terms[0]
		}
	}
	if m.overwrites() || m.Operator == schema.OperatorCompareSwap {
		w.overwrite(p, m, operand)
	} else {
		w.combine(p, m, operand, ordered)
	}
}

func (w *walk) overwrite(p *phase, m member, operand []byte) {
	var prior []byte
	if m.supersedes {
		prior = w.gather(m, m.replacedBytes())
		w.lastPut = prior
	} else if w.known() {
		prior = w.fold.Result()
	}
	w.conclude(model.Overwritten)
	w.hold(operand, true, p)
	w.onlyAuthor[0] = m
	w.prior, w.authors, w.unverified = prior, w.onlyAuthor[:], append(w.unverified, m)
	w.sure, w.priorPut = true, bytes.Equal(prior, w.lastPut)
	if m.overwrites() || !bytes.Equal(operand, prior) {
		w.lastPut = operand
	}
}

func (w *walk) combine(p *phase, m member, operand []byte, ordered bool) {
	trouble := model.Checked
	switch {
	case !arith.Supports(m.element(), m.Operator) || !w.holdsElements(m):
		trouble = model.NoArithmetic
	case operand == nil:
		trouble = m.unloaded()
	case !w.known() || w.allows != nil:
		trouble = w.unseen(p)
	}
	if trouble == model.Checked && len(w.fold.Terms) > 1 {
		continues := w.fold.Operator == m.Operator && w.fold.Element == m.element()
		exact := arith.Commutes(w.fold.Element, w.fold.Operator) || len(w.fold.Terms) == 2 && arith.Reproducible(w.fold.Element, w.fold.Operator)
		if exact && (ordered || !continues) {
			w.fold.Terms = [][]byte{w.fold.Result()}
		} else if !continues {
			trouble = model.NoArithmetic
		}
	}
	if trouble != model.Checked {
		w.conclude(model.Overwritten)
		w.hold(nil, false, p)
		m.note(trouble)
		return
	}
	if len(w.fold.Terms) == 1 {
		w.prior, w.priorPut, w.authors = w.fold.Terms[0], bytes.Equal(w.fold.Terms[0], w.lastPut), []member{{}}
	}
	w.fold = arith.Fold{Element: m.element(), Operator: m.Operator, Terms: append(w.fold.Terms, operand)}
	w.authors, w.unverified = append(w.authors, m), append(w.unverified, m)
}

// unseen returns why it is not known what the strand held before a phase.
func (w *walk) unseen(p *phase) model.Verdict {
	if l := w.lookBefore(p.from); l != nil && w.read(l) == nil {
		return model.NoBytes
	} else if w.process.Level == schema.LevelNone {
		return model.NoData
	}
	return model.NotLookedAt
}

// judge compares bytes with what is expected.
func (w *walk) judge(value []byte) (arith.Verdict, []int64) {
	switch {
	case w.allows != nil && w.allows(value), len(w.fold.Terms) == 1 && bytes.Equal(w.fold.Terms[0], value):
		return arith.Right, nil
	case len(w.fold.Terms) == 1:
		return arith.Wrong, nil
	}
	verdict, offsets := w.fold.Judge(value)
	if verdict == arith.Unspecified && w.discipline() != Epochs { // its atomics wrap
		verdict = arith.Wrong
	}
	return verdict, offsets
}

func (w *walk) fits(value []byte) bool {
	verdict, _ := w.judge(value)
	return verdict == arith.Right
}
