package exposed

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// stepPartly applies an atomic whose word the strand is only part of, because narrower accesses
// have cut it. It reports whether it could.
func (w *walk) stepPartly(p *phase, m member) bool {
	if m.operand == nil || m.element() == nil {
		return false
	}
	if m.result != nil {
		left := w.effect(m, m.result, m.operand)
		if m.Compare != nil && !bytes.Equal(m.Compare.Bytes(), m.result) {
			left = m.result
		}
		exact := m.Compare != nil && m.Compare.Bytes() != nil || arith.Reproducible(m.element(), m.Operator)
		if exact && left != nil {
			w.overwrite(p, m, w.gather(m, left))
		}
		return exact && left != nil
	}
	// The rest of the word is not known, and matters only by what it carries into the strand.
	carries := m.Operator == schema.OperatorSum && m.layout.Count == 1
	bitwise := m.Operator == schema.OperatorBand || m.Operator == schema.OperatorBor || m.Operator == schema.OperatorBxor
	if !carries && !bitwise || !arith.Commutes(m.element(), m.Operator) || len(w.fold.Terms) != 1 || w.allows != nil || len(w.pieces) > 1 && carries {
		return false
	}
	var left [2][]byte
	for i, rest := range []byte{0, 0xff} {
		left[i] = w.gather(m, w.effect(m, w.scatter(m, bytes.Repeat([]byte{rest}, len(m.operand)), w.fold.Terms[0]), m.operand))
	}
	sure, since := w.sure, w.since
	w.overwrite(p, m, left[0])
	if w.sure, w.since = sure, since; !bytes.Equal(left[0], left[1]) {
		w.allows = func(value []byte) bool { return bytes.Equal(value, left[1]) || bytes.Equal(value, left[0]) }
	}
	return true
}
