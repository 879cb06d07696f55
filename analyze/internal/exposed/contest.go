package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/atomics"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// contest is a phase whose accesses take effect one at a time on each cell, in an unknown order.
type contest struct {
	members  []member
	acts     []actOf           // one for each operation of the history
	element  *datatype.Element // nil if the accesses only replace and read
	cellSize int64
	operator schema.Operator // of the last write
	// promised is set if the standard makes the accesses atomic with respect to each other.
	promised bool
	mixed    bool // its writes have several operators
	history  atomics.History

	// These hold the strand's bytes for each member, one after another.
	operands, compares, results []byte
	size, cell                  int64
	values                      []string // those wider than a word, by number
	numbers                     map[string]uint64
}

// chain is an origin's accesses for as long as each is ordered after the last.
type chain struct {
	last   *Access
	number int
}

func (w *walk) newContest(p *phase) (*contest, model.Verdict) {
	c := &contest{members: p.members, size: w.size, cellSize: w.size, promised: true}
	if p.effects&(Local|Opaque) != 0 {
		c.members = slices.DeleteFunc(slices.Clone(p.members), func(m member) bool { return m.is(Local | Opaque) })
	}
	count := len(c.members)
	for _, m := range c.members {
		count += len(m.repeats)
	}
	c.acts, c.history.Ops = make([]actOf, 0, count), make([]atomics.Op, 0, count)
	chains, chainCount, sameClock := map[*model.Process]chain{}, 0, true
	for i, m := range c.members {
		own := chains[m.Process]
		if own.last == nil || !own.last.inLine(m.Access) && !own.last.before(m.Access) {
			own.number, chainCount = chainCount, chainCount+1
		}
		chains[m.Process], sameClock = chain{m.Access, own.number}, sameClock && m.Began.Clock == c.members[0].Began.Clock
		if verdict := w.enter(c, i, own.number); verdict != model.Checked {
			return nil, verdict
		}
	}
	if chainCount > maxChains {
		return nil, model.SearchBound
	}
	c.history.Apply = c.apply
	c.history.Commutes = c.promised && !c.mixed && arith.Commutes(c.element, c.operator)
	c.promised = c.promised || chainCount == 1
	if !sameClock || chainCount > len(chains) {
		c.history.Before = func(i, j int) bool { return c.member(i).before(c.member(j).Access) }
	}
	return c, model.Checked
}

// actOf places an operation of the history: repeat is -1 for a member itself.
type actOf struct {
	member, repeat int32
	operator       int8
	effect         Effect
}

func (c *contest) member(i int) member { return c.members[c.acts[i].member] }

// act returns all that is known of an operation of the history.
func (c *contest) act(i int) act {
	if repeat := c.acts[i].repeat; repeat >= 0 {
		return c.member(i).repeats[repeat]
	}
	return c.member(i).act()
}

// enter adds a member and its repeats to a contest. It returns why it cannot, or Checked.
func (w *walk) enter(c *contest, index, chain int) model.Verdict {
	m := c.members[index]
	if m.is(Atomic) {
		if !w.holdsElements(m) || c.element != nil && c.element != m.element() {
			return model.NoArithmetic
		}
		c.element, c.cellSize = m.element(), m.element().Size
	}
	var compare []byte
	if m.load(); m.Compare != nil {
		compare = m.Compare.Bytes()
	}
	if m.is(Writes) && w.gather(m, m.operand) == nil || m.Compare != nil && compare == nil {
		return m.unloaded()
	} else if m.is(Reads) && m.result == nil {
		m.note(m.unloaded())
	}
	own := m.act()
	verdict := w.add(c, actOf{member: int32(index), repeat: -1}, &own, chain, m.operand, compare, m.result)
	for i := 0; i < len(m.repeats) && verdict == model.Checked; i++ {
		a := &m.repeats[i]
		verdict = w.add(c, actOf{member: int32(index), repeat: int32(i)}, a, chain, a.operand[:], a.compare[:], a.result[:])
	}
	return verdict
}

func (w *walk) add(c *contest, place actOf, a *act, chain int, operand, compare, result []byte) model.Verdict {
	m, i, compares := c.members[place.member], len(c.acts), a.operator == schema.OperatorCompareSwap
	if a.writes() && a.operator != c.operator {
		if !a.overwrites() && !compares && !arith.Reproducible(c.element, a.operator) {
			return model.NoArithmetic
		}
		c.mixed, c.operator = c.mixed || c.operator != schema.OperatorNone, a.operator
		c.promised = c.promised && (!c.mixed || w.discipline() != Epochs)
	}
	c.promised = c.promised && a.effect&Atomic != 0
	place.operator, place.effect = int8(a.operator), a.effect
	fetches := a.effect&Reads != 0 && result != nil
	c.acts, c.history.Ops = append(c.acts, place), append(c.history.Ops, atomics.Op{Chain: chain, Fetches: fetches, Overwrites: a.overwrites()})
	c.store(&c.operands, i, w.gather(m, operand))
	if fetches {
		c.store(&c.results, i, w.gather(m, result))
	}
	if compares {
		c.store(&c.compares, i, w.gather(m, compare))
	}
	return model.Checked
}

func (c *contest) store(all *[]byte, i int, value []byte) {
	if value != nil && *all == nil {
		*all = make([]byte, int64(cap(c.acts))*c.size)
	}
	if value != nil {
		copy(c.of(*all, i), value)
	}
}

func (c *contest) of(all []byte, i int) []byte { return all[int64(i)*c.size:] }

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
	operator := schema.Operator(c.acts[i].operator)
	switch compares := operator == schema.OperatorCompareSwap; {
	case c.acts[i].effect&Writes == 0, compares && c.number(c.of(c.compares, i)) != found:
		return found
	case c.history.Ops[i].Overwrites || compares:
		return c.number(c.of(c.operands, i))
	case operator == schema.OperatorSum && c.history.Commutes:
		return (found + c.number(c.of(c.operands, i))) << (64 - 8*c.cellSize) >> (64 - 8*c.cellSize)
	default:
		var before, after [64]byte
		fold := arith.Fold{Element: c.element, Operator: operator, Terms: [][]byte{c.bytesOf(found, before[:]), c.of(c.operands, i)[c.cell:]}}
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
	h.Grows = h.Commutes && c.cellSize <= 8 && c.operator == schema.OperatorSum
	for i := range h.Ops {
		if h.Ops[i].Fetches {
			h.Ops[i].Old = c.number(c.of(c.results, i))
		}
		if h.Grows && c.acts[i].effect&Writes != 0 {
			reach += float64(c.number(c.of(c.operands, i)))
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
