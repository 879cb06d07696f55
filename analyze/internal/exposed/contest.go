package exposed

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/arith"
	"github.com/verbatim-hpc/verbatim/analyze/internal/atomics"
	"github.com/verbatim-hpc/verbatim/analyze/internal/datatype"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// contest is a phase whose accesses take effect one at a time on each cell, in an unknown order.
type contest struct {
	members  []member
	element  *datatype.Element // nil if the accesses only replace and read
	cellSize int64
	// promised is set if the standard makes the accesses atomic with respect to each other.
	promised bool
	history  atomics.History

	operands, compares, results [][]byte
	cell                        int64
	values                      []string // those wider than a word, by number
	numbers                     map[string]uint64
}

func (w *walk) newContest(p *phase) (*contest, model.Verdict) {
	c := &contest{cellSize: w.size, promised: true}
	operator, chains, sameClock := schema.OperatorNone, map[*model.Process]member{}, true
	numbers := map[*Access]int{}
	for _, m := range p.members {
		if m.is(Local | Opaque) {
			continue
		}
		m.load()
		operand, result, compare := w.gather(m, m.operand), w.gather(m, m.result), []byte(nil)
		if m.Compare != nil {
			compare = w.gather(m, m.Compare.Bytes())
		}
		if m.is(Writes) && operand == nil || m.Compare != nil && compare == nil {
			return nil, m.unloaded()
		} else if m.is(Reads) && result == nil {
			m.note(m.unloaded())
		}
		if m.is(Atomic) {
			if !w.holdsElements(m) || c.element != nil && *c.element != *m.element() ||
				m.is(Writes) && !m.overwrites() && m.Compare == nil && !arith.Reproducible(m.element(), m.Operator) {
				return nil, model.NoArithmetic
			}
			c.element, c.cellSize = m.element(), m.element().Size
		}
		if m.is(Writes) {
			c.promised = c.promised && (operator == schema.OperatorNone || operator == m.Operator)
			operator = m.Operator
		}
		c.promised = c.promised && m.is(Atomic)
		// A chain goes on for as long as each of an origin's accesses is ordered after its last.
		last, chain := chains[m.Process], len(numbers)
		if last.Access != nil && (last.inLine(m.Access) || last.before(m.Access)) {
			chain = numbers[last.Access]
			delete(numbers, last.Access)
		}
		chains[m.Process], numbers[m.Access] = m, chain
		sameClock = sameClock && m.Began.Clock == p.members[0].Began.Clock
		c.members, c.operands, c.compares, c.results = append(c.members, m), append(c.operands, operand), append(c.compares, compare), append(c.results, result)
		c.history.Ops = append(c.history.Ops, atomics.Op{Chain: chain, Fetches: result != nil, Overwrites: m.overwrites()})
	}
	if len(numbers) > maxChains {
		return nil, model.SearchBound
	}
	c.history.Apply = c.apply
	c.history.Commutes = c.promised && arith.Commutes(c.element, operator)
	if !sameClock || len(numbers) > len(chains) {
		c.history.Before = func(i, j int) bool { return c.members[i].before(c.members[j].Access) }
	}
	return c, model.Checked
}

const maxChains = 1 << 13

func (c *contest) number(strand []byte) uint64 {
	value := strand[c.cell : c.cell+c.cellSize]
	if c.cellSize <= 8 {
		return arith.Unsigned(value)
	}
	return c.intern(value)
}

func (c *contest) intern(value []byte) uint64 {
	number, known := c.numbers[string(value)]
	if !known {
		number, c.values = uint64(len(c.values)), append(c.values, string(value))
		c.numbers[string(value)] = number
	}
	return number
}

func (c *contest) bytesOf(number uint64, into []byte) []byte {
	if into = into[:c.cellSize]; c.cellSize <= 8 {
		arith.PutUnsigned(into, number)
	} else {
		copy(into, c.values[number])
	}
	return into
}

func (c *contest) apply(i int, found uint64) uint64 {
	switch m := c.members[i]; {
	case !m.is(Writes), m.Compare != nil && c.number(c.compares[i]) != found:
		return found
	case m.overwrites() || m.Compare != nil:
		return c.number(c.operands[i])
	case m.Operator == schema.OperatorSum && c.history.Commutes:
		return (found + c.number(c.operands[i])) << (64 - 8*c.cellSize) >> (64 - 8*c.cellSize)
	default:
		var before, after [64]byte
		fold := arith.Fold{Element: c.element, Operator: m.Operator, Terms: [][]byte{c.bytesOf(found, before[:]), c.operands[i][c.cell:]}}
		if fold.ResultInto(after[:c.cellSize]); c.cellSize <= 8 {
			return arith.Unsigned(after[:c.cellSize])
		}
		return c.intern(after[:c.cellSize])
	}
}

// check searches one cell's history. Initial and final may be nil.
func (c *contest) check(cell int64, initial, final []byte) atomics.Result {
	if c.cell = cell; c.cellSize > 8 {
		c.values, c.numbers = []string{string(make([]byte, c.cellSize))}, map[string]uint64{string(make([]byte, c.cellSize)): 0}
	}
	h := &c.history
	h.Initial, h.Final = atomics.Value{}, atomics.Value{}
	if initial != nil {
		h.Initial = atomics.Value{Bits: c.number(initial), Known: true}
	}
	if final != nil {
		h.Final = atomics.Value{Bits: c.number(final), Known: true}
	}
	// A sum only grows if it cannot wrap, which a total far below the top rules out.
	reach := float64(h.Initial.Bits)
	h.Grows = h.Commutes && c.cellSize <= 8
	for i, m := range c.members {
		if h.Ops[i].Fetches {
			h.Ops[i].Old = c.number(c.results[i])
		}
		if h.Grows = h.Grows && (!m.is(Writes) || m.Operator == schema.OperatorSum); h.Grows && m.is(Writes) {
			reach += float64(c.number(c.operands[i]))
		}
	}
	h.Grows = h.Grows && h.Initial.Known && reach < float64(uint64(1)<<(8*c.cellSize-1))
	return atomics.Check(h)
}

func (c *contest) allows(initial, final []byte) bool {
	for cell := int64(0); cell < int64(len(final)); cell += c.cellSize {
		if c.check(cell, initial, final).Verdict == atomics.Illegal {
			return false
		}
	}
	return true
}
