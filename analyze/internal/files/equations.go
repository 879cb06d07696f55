package files

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// cell is the part of an access that one of its checksums covers.
type cell struct {
	owner  *walker
	bounds op.Span
	sum    uint64
	coverage
	// equation is set for a read's cell.
	equation            *equation
	wasSought, isOnDisk bool

	// These are for a write's cell while equations are grouped. first is the first equation that has a term in the
	// cell, and read is the bytes of all such terms.
	first *equation
	read  coverage
}

// coverage summarises a multiset of a file's bytes by their count, their fingerprint (see fingerprintOf) and their
// range.
type coverage struct {
	bytes       int64
	fingerprint uint64
	span        op.Span
}

func (c *coverage) cover(span op.Span) { c.add(coverage{span.Size(), fingerprintOf(span), span}) }

func (c *coverage) add(other coverage) {
	c.bytes, c.fingerprint, c.span = c.bytes+other.bytes, c.fingerprint+other.fingerprint, hull(c.span, other.span)
}

// equation says that the checksums of its terms add up to rest: the reader's checksum, less the parts whose expected
// bytes are known.
type equation struct {
	reader *walker
	rest   uint64
	terms  []*term
	coverage
	doubt     op.Verdict
	isUnknown bool
	group     *equation // the parent in a union-find forest
}

// term is the part of a write's cell that an equation's reader got.
type term struct {
	cell *cell
	coverage
	// isKnown is set if the write's bytes are known, so that the term has already been subtracted from rest.
	isKnown bool
}

// equations checks reads against writes when one side has no bytes, but only a checksum for each cell.
//
//  1. Each cell of a read gives an equation: its checksum is the sum of those of the parts of writes that it got.
//  2. The checksum of such a part is not known. So equations that share cells of writes are grouped, and added up.
//  3. If a group covers each of those cells completely, its total can be compared with the cells' checksums.
//
// This is tried for each read alone, and then for all remaining reads together. The second try checks a file that is
// read back in a different decomposition than it was written in.
type equations struct {
	open []*equation
	// openUntil is the furthest end of any cell that the sweep has entered. The open equations can be solved from there
	// on.
	openUntil int64
	terms     map[termKey]*term
	// ofBytes has the equations of readers whose bytes are known: one for each cell of a write that they overlap.
	ofBytes map[readerKey]*equation
}

type (
	termKey struct {
		equation *equation
		cell     *cell
	}
	readerKey struct {
		reader *walker
		cell   *cell
	}
)

// cellOf returns the cell of a walker that contains a range. An access without checksums is a single cell.
func (s *sweep) cellOf(w *walker, span op.Span) *cell {
	if w.cell != nil && span.Start < w.cell.bounds.End {
		return w.cell
	}
	w.cell = &cell{owner: w, bounds: w.span}
	if w.sums.cells != nil {
		w.cell.bounds, w.cell.sum = w.sums.at(span.Start)
		s.openUntil = max(s.openUntil, min(w.cell.bounds.End, w.span.End))
	}
	return w.cell
}

func (s *sweep) newEquation(reader *walker, sum uint64) *equation {
	if s.terms == nil {
		s.terms, s.ofBytes = map[termKey]*term{}, map[readerKey]*equation{}
	}
	e := &equation{reader: reader, rest: sum}
	s.open = append(s.open, e)
	return e
}

// equationFor returns the equation that a range of a read belongs to. got is the read's bytes there, or nil.
func (s *sweep) equationFor(reader *walker, from source, span op.Span, got []byte) *equation {
	if got == nil {
		own := s.cellOf(reader, span)
		if own.equation == nil {
			own.equation = s.newEquation(reader, own.sum)
		}
		return own.equation
	}
	key := readerKey{reader, from.write.cell}
	e := s.ofBytes[key]
	if e == nil {
		e = s.newEquation(reader, 0)
		s.ofBytes[key] = e
	}
	e.rest = add(e.rest, multiply(sumOf(got), s.powers.at(span.Start)))
	return e
}

// addTerm adds a range to an equation. It is for ranges where the read or its source has only checksums.
func (s *sweep) addTerm(reader *walker, from source, span op.Span, got []byte) {
	e, covered := s.equationFor(reader, from, span, got), coverage{}
	covered.cover(span)
	e.add(covered)
	e.doubt, e.isUnknown = e.doubt.Worse(from.doubt), e.isUnknown || from.isUnknown
	if from.data != nil {
		e.rest = subtract(e.rest, multiply(sumOf(from.data), s.powers.at(span.Start)))
	}
	if from.write == nil {
		return
	}
	s.termOf(e, from).add(covered)
}

func (s *sweep) termOf(e *equation, from source) *term {
	if last := len(e.terms) - 1; last >= 0 && e.terms[last].cell == from.write.cell {
		return e.terms[last]
	}
	key := termKey{e, from.write.cell}
	t := s.terms[key]
	if t == nil {
		t = &term{cell: from.write.cell, isKnown: from.data != nil}
		s.terms[key], e.terms = t, append(e.terms, t)
	}
	return t
}

func (e *equation) readerNumber() int64 {
	if e.reader.access == nil {
		return 0
	}
	return e.reader.number
}

// solve judges the open equations. The sweep must have passed all of their cells.
func (s *sweep) solve() {
	if len(s.open) == 0 {
		return
	}
	slices.SortStableFunc(s.open, func(a, b *equation) int { return cmp.Compare(a.readerNumber(), b.readerNumber()) })
	var left []*equation
	for rest := s.open; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].reader == rest[0].reader {
			count++
		}
		unsolved := s.solveGroups(rest[:count])
		if rest[0].reader == s.disk {
			s.excuseAll(unsolved, op.PartOfSum)
		} else {
			left = append(left, unsolved...)
		}
		rest = rest[count:]
	}
	s.excuseAll(s.solveGroups(left), op.PartOfSum)
	s.open = s.open[:0]
	// Clearing a map takes time in proportion to the largest that it has been, so a large one is replaced.
	if len(s.terms) > 1<<10 {
		s.terms = nil
	}
	clear(s.terms)
	clear(s.ofBytes)
}

func (s *sweep) excuseAll(equations []*equation, reason op.Verdict) {
	for _, e := range equations {
		s.excuse(e.reader, nil, reason)
		for _, t := range e.terms {
			s.excuse(e.reader, t.cell.owner, reason)
		}
	}
}

// leader returns the root of the equation's group.
func (e *equation) leader() *equation {
	for e.group != e {
		e.group = e.group.group
		e = e.group
	}
	return e
}

// solveGroups judges each group of equations that share cells of writes, and returns those whose groups cannot be judged.
func (s *sweep) solveGroups(equations []*equation) (unsolved []*equation) {
	var usable []*equation
	for _, e := range equations {
		if e.isUnknown {
			s.excuseAll([]*equation{e}, e.doubt)
			continue
		}
		e.group, usable = e, append(usable, e)
		for _, t := range e.terms {
			t.cell.first, t.cell.read = nil, coverage{}
		}
	}
	for _, e := range usable {
		for _, t := range e.terms {
			if !t.isKnown {
				t.cell.first = cmp.Or(t.cell.first, e)
				t.cell.read.add(t.coverage)
				e.leader().group = t.cell.first.leader()
			}
		}
	}
	for _, group := range groupsOf(usable) {
		if !s.solveGroup(group) {
			unsolved = append(unsolved, group...)
		}
	}
	return unsolved
}

func groupsOf(equations []*equation) (groups [][]*equation) {
	if len(equations) == 1 {
		return [][]*equation{equations}
	}
	indexes := map[*equation]int{}
	for _, e := range equations {
		index, isKnown := indexes[e.leader()]
		if !isKnown {
			index, groups = len(groups), append(groups, nil)
			indexes[e.leader()] = index
		}
		groups[index] = append(groups[index], e)
	}
	return groups
}

// solveGroup judges a group of equations. It returns false if it cannot, because the group does not cover every byte of
// some write's cell equally often.
func (s *sweep) solveGroup(group []*equation) bool {
	difference, doubt := uint64(0), op.Checked
	for _, e := range group {
		difference, doubt = add(difference, e.rest), doubt.Worse(e.doubt)
		for _, t := range e.terms {
			c := t.cell
			if t.isKnown || c.first != e {
				continue
			}
			times := c.read.bytes / c.bytes
			if c.read.bytes != times*c.bytes || c.read.fingerprint != uint64(times)*c.fingerprint {
				return false
			}
			difference = subtract(difference, multiply(c.sum, uint64(times)))
		}
	}
	switch {
	case difference == 0:
		noteAllRight(group)
	case doubt != op.Checked:
		s.excuseAll(group, doubt)
	default:
		s.addSuspect(s.suspectOf(group))
	}
	return true
}

func noteAllRight(group []*equation) {
	for _, e := range group {
		e.reader.noteRight(e.bytes, e.span)
		for _, t := range e.terms {
			t.cell.owner.noteRight(t.bytes, t.span)
		}
	}
}

func (s *sweep) suspectOf(group []*equation) *suspect {
	found := &suspect{file: s.file}
	for _, e := range group {
		found.span = hull(found.span, e.span)
		found.add(e.reader, nil)
		for _, t := range e.terms {
			found.add(e.reader, t.cell.owner)
		}
	}
	return found
}
