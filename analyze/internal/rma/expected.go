package rma

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Expected is what a range must hold.
type Expected struct {
	Fold arith.Fold // the value, as a first term and the operands accumulated since; no terms if it is unknown
	// Sure is set if the value was certain at the start of the phase Since: no unseen local store can have preceded
	// that.
	Sure  bool
	Since *Phase
	// MayShowLaterWrite is set if the value comes from a snapshot that a write after that phase may have reached, and
	// no read has confirmed it yet.
	MayShowLaterWrite bool
	// Allows, if it is set, decides instead of Fold, because several values are possible.
	Allows func([]byte) bool
	// Prior is what the range held before the latest writes. PriorWasPut is set if an access had stored that value.
	Prior       []byte
	PriorWasPut bool
	// Writers are the accesses that made those writes, one for each term. The first has no Access if its term is Prior.
	Writers []Member

	// unverified are the writes that no snapshot or read has confirmed yet.
	unverified []Member
}

// IsKnown reports whether there is an expected value.
func (e *Expected) IsKnown() bool { return len(e.Fold.Terms) > 0 }

// isFolded reports whether the fold alone says what is expected.
func (e *Expected) isFolded() bool { return e.IsKnown() && e.Allows == nil }

// isSameInAnyOrder reports whether the order of the fold's terms does not matter.
func (e *Expected) isSameInAnyOrder() bool {
	return len(e.Fold.Terms) == 1 || arith.Commutes(e.Fold.Element, e.Fold.Operator)
}

// LastWriter returns the latest of the Writers, which must not be empty.
func (e *Expected) LastWriter() Member { return e.Writers[len(e.Writers)-1] }

// Updates returns how many accesses contributed to the expected value.
func (e *Expected) Updates() (count int) {
	for _, writer := range e.Writers {
		if writer.Access != nil && writer.Carried != nil {
			count += writer.Carried.updates
		} else if writer.Access != nil {
			count++
		}
	}
	return count
}

// Conclude gives a verdict to the writes that are still unverified.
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

// Expect sets the value that the range holds from the current phase on. Nil means that it is unknown.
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

// ValueAfter returns what the access leaves, given the old value and its operand, or nil if that cannot be computed. A
// compare-and-swap is taken to succeed.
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

// step checks what one access fetched, and applies what it wrote. ordered says that the access is sure to follow those
// applied before it.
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
		h.checkRepeatedGet(m)
		if m.Ready && m.Verdict == op.TargetStores && h.HasStoredUnderLock() {
			m.Verdict = op.UnorderedStores // the target is known to take turns with the origin, so this is no mismatch
		}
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
		// What the swap leaves depends on what it found, so without its result it is no surer than the old value.
		isSure := h.Sure || m.Result() != nil
		h.overwrite(m, h.swapped(m, operand))
		h.Sure = isSure
	case m.Overwrites():
		h.overwrite(m, operand)
	default:
		h.combine(m, operand, ordered)
	}
}

// swapped returns what a compare-and-swap leaves, or nil if that is not known.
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

// overwrite makes operand the expected value, written by m. The operand is nil if its bytes are not known.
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
	h.onlyWriter[0] = m
	h.Prior, h.Writers, h.unverified = prior, h.onlyWriter[:], append(h.unverified, m)
	h.Sure, h.PriorWasPut = true, bytes.Equal(prior, h.lastPut)
	if m.Overwrites() || !bytes.Equal(operand, prior) {
		h.lastPut = operand
	}
}

// combine adds an accumulate's operand to the fold.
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

// prepareFold gets the fold ready for another operand, reducing its terms to one where it may. It returns Checked, or
// the reason why the operand cannot be added.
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

// stepPartly applies an atomic whose element lies only partly in the range, because narrower accesses have cut it. It
// reports whether it could.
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
	// The rest of the element is not known, and affects the range only by a carry. Trying all zeros and all ones there
	// gives both possible results.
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

// IsBitwise reports whether the access's operator acts on each bit independently.
func (a *Access) IsBitwise() bool {
	return a.Operator == schema.OperatorBand || a.Operator == schema.OperatorBor || a.Operator == schema.OperatorBxor
}
