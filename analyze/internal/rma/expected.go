package rma

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Expected is what a range must hold.
type Expected struct {
	Fold arith.Fold // it has no terms if that is not known
	// Sure is set if no store of the target's can have gone unseen before the phase Since.
	Sure  bool
	Since *Phase
	// MayShowLaterWrite is set if it was taken from a snapshot that a write after that phase may have reached, and no
	// read has found it yet.
	MayShowLaterWrite bool
	// Allows replaces the fold, where the order of atomics leaves several values possible.
	Allows func([]byte) bool
	// Prior is what it held before the latest writes, and PriorWasPut is set if an access had stored that.
	Prior       []byte
	PriorWasPut bool
	// Writers made those writes, one for each term. The first has no Access if its term is Prior.
	Writers []Member

	unverified []Member
}

// IsKnown reports whether anything is expected.
func (e *Expected) IsKnown() bool { return len(e.Fold.Terms) > 0 }

// isFolded reports whether the fold alone says what is expected.
func (e *Expected) isFolded() bool { return e.IsKnown() && e.Allows == nil }

// isSameInAnyOrder reports whether the order of the fold's terms does not matter.
func (e *Expected) isSameInAnyOrder() bool {
	return len(e.Fold.Terms) == 1 || arith.Commutes(e.Fold.Element, e.Fold.Operator)
}

// LastWriter returns the latest of the authors, of which there must be one.
func (e *Expected) LastWriter() Member { return e.Writers[len(e.Writers)-1] }

// Updates returns how many accesses made what is expected.
func (e *Expected) Updates() (count int) {
	for _, author := range e.Writers {
		if author.Access != nil && author.Carried != nil {
			count += author.Carried.updates
		} else if author.Access != nil {
			count++
		}
	}
	return count
}

// Conclude gives a verdict to the writes that are waiting for one.
func (e *Expected) Conclude(verdict op.Verdict) {
	for _, m := range e.unverified {
		m.Note(verdict)
	}
	e.unverified = e.unverified[:0]
}

// DescribeMismatch sets the Mismatch of the writes that are waiting for a verdict.
func (e *Expected) DescribeMismatch(describe func(Member) string) {
	for _, m := range e.unverified {
		m.Mismatch = describe(m)
	}
}

// Expect sets what the range is known to hold from the phase on, which may be nil.
func (h *History) Expect(value []byte, sure bool) {
	h.Expected = Expected{Sure: sure && value != nil, Since: h.Phase, unverified: h.unverified}
	if value != nil {
		h.onlyTerm[0], h.Fold.Terms = value, h.onlyTerm[:]
	}
}

// Judge compares bytes with what is expected, and returns the offsets of the first few elements that are wrong.
func (h *History) Judge(value []byte) (arith.Verdict, []int64) {
	switch {
	case h.Allows != nil && h.Allows(value), len(h.Fold.Terms) == 1 && bytes.Equal(h.Fold.Terms[0], value):
		return arith.Right, nil
	case len(h.Fold.Terms) == 1:
		return arith.Wrong, nil
	}
	verdict, offsets := h.Fold.Judge(value)
	if verdict == arith.Unspecified && h.Semantics().WordAtomics {
		verdict = arith.Wrong
	}
	return verdict, offsets
}

// Fits reports whether bytes are as expected.
func (h *History) Fits(value []byte) bool {
	verdict, _ := h.Judge(value)
	return verdict == arith.Right
}

// ValueAfter returns what an access leaves if it finds one value and carries another, or nil.
func (a *Access) ValueAfter(found, operand []byte) []byte {
	if a.Overwrites() || a.Operator == schema.OperatorCompareSwap {
		return operand
	}
	if !arith.Supports(a.Element(), a.Operator) {
		return nil
	}
	size := int64(min(len(found), len(operand)))
	size -= size % a.Element().Size
	if size == 0 {
		return nil
	}
	return arith.Fold{Element: a.Element(), Operator: a.Operator, Terms: [][]byte{found[:size], operand[:size]}}.Result()
}

// step applies one access, which is ordered if it is sure to follow those before it.
func (h *History) step(m Member, ordered bool) {
	if m.Is(op.OwnBuffer | op.Unknown) {
		return
	}
	if m.Carried != nil {
		h.restore(m)
		return
	}
	if m.Is(op.Reads) {
		h.checkRead(m)
	}
	if !m.Is(op.Writes) {
		return
	}
	isPartOfAWord := m.Is(op.Atomic) && !m.Overwrites() && !h.HoldsElements(m)
	if isPartOfAWord && (ordered || len(h.Phase.Members) == 1) {
		applied := h.stepPartly(m)
		if applied {
			return
		}
	}
	switch operand := h.Gather(m, m.Operand()); {
	case m.Operator == schema.OperatorCompareSwap:
		h.overwrite(m, h.swapped(m, operand))
	case m.Overwrites():
		h.overwrite(m, operand)
	default:
		h.combine(m, operand, ordered)
	}
}

// swapped returns what a compare-and-swap leaves, or nil.
func (h *History) swapped(m Member, operand []byte) []byte {
	if operand == nil || len(h.Fold.Terms) != 1 || !h.HoldsElements(m) {
		return nil
	}
	switch compare := h.Gather(m, m.Compare.Bytes()); {
	case compare == nil:
		return nil
	case bytes.Equal(compare, h.Fold.Terms[0]):
		return operand
	}
	return h.Fold.Terms[0]
}

func (h *History) overwrite(m Member, operand []byte) {
	var prior []byte
	if h.IsKnown() {
		prior = h.Fold.Result()
	}
	// Concurrent puts of the same bytes share their verdict, since either may be the one that shows.
	repeatsPut := h.Since == h.Phase && m.Overwrites() && operand != nil && bytes.Equal(operand, prior)
	if !repeatsPut {
		h.Conclude(op.Overwritten)
	} else if len(h.Writers) > 0 {
		prior = h.Prior
	}
	h.Expect(operand, true)
	h.onlyAuthor[0] = m
	h.Prior, h.Writers, h.unverified = prior, h.onlyAuthor[:], append(h.unverified, m)
	h.Sure, h.PriorWasPut = true, bytes.Equal(prior, h.lastPut)
	if m.Overwrites() || !bytes.Equal(operand, prior) {
		h.lastPut = operand
	}
}

func (h *History) combine(m Member, operand []byte, ordered bool) {
	if trouble := h.prepareFold(m, operand, ordered); trouble != op.Checked {
		h.Conclude(op.Overwritten)
		h.Expect(nil, false)
		m.Note(trouble)
		return
	}
	if len(h.Fold.Terms) == 1 {
		h.Prior = h.Fold.Terms[0]
		h.PriorWasPut = bytes.Equal(h.Fold.Terms[0], h.lastPut)
		h.Writers = []Member{{}}
	}
	h.Fold.Element = m.Element()
	h.Fold.Operator = m.Operator
	h.Fold.Terms = append(h.Fold.Terms, operand)
	h.Writers, h.unverified = append(h.Writers, m), append(h.unverified, m)
}

// prepareFold makes the fold one that an operand can be added to. It returns why it cannot, or Checked.
func (h *History) prepareFold(m Member, operand []byte, ordered bool) op.Verdict {
	fold := &h.Fold
	switch {
	case !arith.Supports(m.Element(), m.Operator) || !h.HoldsElements(m):
		return op.NoArithmetic
	case operand == nil:
		return m.whyNoBytes()
	case !h.isFolded():
		return h.whyUnknown()
	case len(fold.Terms) == 1:
		return op.Checked
	}
	continues := fold.Operator == m.Operator && fold.Element == m.Element()
	switch {
	case fold.HasOneResult() && (ordered || !continues):
		*fold = arith.Fold{Terms: [][]byte{fold.Result()}}
	case !continues:
		return op.NoArithmetic
	}
	return op.Checked
}

// stepPartly applies an atomic whose word the range is only part of, because narrower accesses have cut it. It reports
// whether it could.
func (h *History) stepPartly(m Member) bool {
	operand, result := m.Operand(), m.Result()
	if operand == nil || m.Element() == nil {
		return false
	}
	if result != nil {
		left := m.ValueAfter(result, operand)
		if m.Compare != nil && !bytes.Equal(m.Compare.Bytes(), result) {
			left = result
		}
		isExact := left != nil && (m.Compare != nil && m.Compare.Bytes() != nil || arith.Reproducible(m.Element(), m.Operator))
		if isExact {
			h.overwrite(m, h.Gather(m, left))
		}
		return isExact
	}
	// The rest of the word is not known, and matters only by what it carries into the range.
	carries := m.Operator == schema.OperatorSum && m.Layout.Count == 1 && len(h.Pieces) == 1
	isOneValue := len(h.Fold.Terms) == 1 && h.Allows == nil
	isSeparable := (carries || m.IsBitwise()) && arith.Commutes(m.Element(), m.Operator)
	if !isSeparable || !isOneValue {
		return false
	}
	var left [2][]byte
	for i, rest := range []byte{0, 0xff} {
		word := h.Scatter(m, bytes.Repeat([]byte{rest}, len(operand)), h.Fold.Terms[0])
		left[i] = h.Gather(m, m.ValueAfter(word, operand))
	}
	sure, since := h.Sure, h.Since
	h.overwrite(m, left[0])
	h.Sure, h.Since = sure, since
	if !bytes.Equal(left[0], left[1]) {
		h.Allows = func(value []byte) bool { return bytes.Equal(value, left[1]) || bytes.Equal(value, left[0]) }
	}
	return true
}

// IsBitwise reports whether its operator takes each bit alone.
func (a *Access) IsBitwise() bool {
	return a.Operator == schema.OperatorBand || a.Operator == schema.OperatorBor || a.Operator == schema.OperatorBxor
}
