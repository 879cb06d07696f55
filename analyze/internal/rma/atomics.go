package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Atomics is a set of accesses that take effect one at a time on each element of a range, in an unknown order. It
// translates them into a linearize.History, one element at a time.
type Atomics struct {
	Members []Member          // one for each operation of the history
	Element *datatype.Element // nil if the accesses only replace and read
	// IsAtomicityGuaranteed is set if the standard makes the accesses atomic with respect to each other.
	IsAtomicityGuaranteed bool
	// ByDigest is set if the accesses' digests stand for their bytes, which were not all recorded.
	ByDigest bool
	// History is that of the element that was checked last.
	History linearize.History

	operator schema.Operator // of the last write
	mixed    bool            // the writes have several operators
	// These have the range's bytes for each member, or nil.
	operands, compares, results [][]byte
	// size and offset locate the current element. If it is wider than a word, the History has indexes into values.
	size, offset int64
	values       []string
	numbers      map[string]uint64
}

// maxChains is the most chains for which an order is searched.
const maxChains = 1 << 13

// newAtomics prepares members for the search. If they cannot be searched, it returns nil and the reason.
func (h *History) newAtomics(members []Member) (*Atomics, op.Verdict) {
	// A chain is an origin's accesses for as long as each is ordered after the last.
	type chain struct {
		last          *Access
		number, index int // index is that of last among the Members
	}
	// A read that was pending when the job stopped constrains nothing, and its missing result must not hide the others.
	members = slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !m.Done && !m.Is(op.Writes) })
	s := &Atomics{size: h.Size, IsAtomicityGuaranteed: true, ByDigest: h.needsDigests(members)}
	if s.ByDigest {
		s.size = op.WordSize
	}
	chains, chainCount, sameClock := map[*op.Process]chain{}, 0, true
	for _, m := range members {
		if m.Is(op.OwnBuffer|op.Unknown) || m.Carried != nil {
			continue
		}
		own := chains[m.Process]
		if own.last == nil || !own.last.IsOrderedBefore(m.Access) && !own.last.Precedes(m.Access) {
			own.number, chainCount = chainCount, chainCount+1
		}
		chains[m.Process], sameClock = chain{m.Access, own.number, len(s.Members)}, sameClock && m.Began.Clock.Equal(members[0].Began.Clock)
		if verdict := s.add(h, m, own.number); verdict != op.Checked {
			return nil, verdict
		}
		if own.last != nil && m.writesBack(own.last) && !h.HasProgramRace() {
			put := len(s.Members) - 1
			s.results[put], s.History.Ops[put].Fetches = s.results[own.index], s.History.Ops[own.index].Fetches
		}
	}
	if chainCount > maxChains {
		return nil, op.SearchBound
	}
	s.History.Apply, s.History.Commutes = s.apply, s.IsAtomicityGuaranteed && !s.mixed && arith.Commutes(s.Element, s.operator)
	s.IsAtomicityGuaranteed = s.IsAtomicityGuaranteed || chainCount == 1
	if !sameClock || chainCount > len(chains) {
		s.History.Before = func(i, j int) bool { return s.Members[i].Precedes(s.Members[j].Access) }
	}
	return s, op.Checked
}

// writesBack reports whether the access is a put that follows a get in one exclusive epoch. No other rank can come
// between the two (MPI 4.1, section 12.5.3), so the put replaces what the get returned, as a swap would.
func (a *Access) writesBack(get *Access) bool {
	isOneEpoch := a.Lock == op.ExclusiveLock && get.Lock == op.ExclusiveLock && a.SharesOrigin(get) && a.Epoch == get.Epoch
	return isOneEpoch && a.Effect == op.Writes && get.Effect == op.Reads && get.IsOver(a.Began)
}

// needsDigests reports whether some of the members lack their bytes, and all are puts or gets of exactly the range. To
// the search, their values are only equal or different, so digests serve as well.
func (h *History) needsDigests(members []Member) bool {
	lacksBytes := false
	for _, m := range members {
		isPut := m.Effect == op.Writes && m.Carried == nil && !m.Refused && m.hasReliableSource()
		isGet := m.Effect == op.Reads && m.Recv != nil && !m.Recv.Shared
		if !isPut && !isGet || !h.IsAllOf(m) || !m.hasSamePlace(members[0].Access) {
			return false
		}
		if payload := m.moved().Payload(); payload == nil || payload.Length != h.Size || m.moved().First.Type.Extended {
			return false
		}
		lacksBytes = lacksBytes || m.Operand() == nil && m.Result() == nil
	}
	return lacksBytes
}

// moved returns the origin's buffer of a put or a get.
func (a *Access) moved() *op.Buffer {
	if a.Is(op.Writes) {
		return a.Send
	}
	return a.Recv
}

// add adds a member to a chain. It returns Checked, or the reason why it cannot.
func (s *Atomics) add(h *History, m Member, chain int) op.Verdict {
	if m.Is(op.Atomic) {
		if !h.HoldsElements(m) || s.Element != nil && s.Element != m.Element() {
			return op.NoArithmetic
		}
		s.Element, s.size = m.Element(), m.Element().Size
	}
	operand, result, compare := h.Gather(m, m.Operand()), h.Gather(m, m.Result()), []byte(nil)
	switch {
	case m.Compare != nil:
		compare = h.Gather(m, m.Compare.Bytes())
	case s.ByDigest && m.Is(op.Writes):
		operand = s.Bytes(m.Send.Payload().Digest)
	case s.ByDigest:
		result = s.Bytes(m.Recv.Payload().Digest)
	}
	lacksAnOperand := m.Is(op.Writes) && operand == nil || m.Compare != nil && compare == nil
	if lacksAnOperand {
		return m.whyNoBytes()
	}
	if m.Is(op.Reads) && result == nil {
		m.Note(m.whyNoBytes())
	}
	if m.Is(op.Writes) && m.Operator != s.operator {
		if !m.Overwrites() && compare == nil && !arith.Reproducible(s.Element, m.Operator) {
			return op.NoArithmetic
		}
		s.mixed, s.operator = s.mixed || s.operator != schema.OperatorNone, m.Operator
	}
	s.IsAtomicityGuaranteed = s.IsAtomicityGuaranteed && m.Is(op.Atomic) && (!s.mixed || h.Semantics().WordAtomics)
	s.Members = append(s.Members, m)
	s.operands = append(s.operands, operand)
	s.compares = append(s.compares, compare)
	s.results = append(s.results, result)
	s.History.Ops = append(s.History.Ops, linearize.Op{Chain: chain, Fetches: result != nil, Overwrites: m.Overwrites()})
	return op.Checked
}

// number returns the History's number for the current element of a value of the range.
func (s *Atomics) number(value []byte) uint64 { return s.numberOf(value[s.offset : s.offset+s.size]) }

func (s *Atomics) numberOf(element []byte) uint64 {
	if s.size <= op.WordSize {
		return arith.Unsigned(element)
	}
	number, known := s.numbers[string(element)]
	if !known {
		number, s.values = uint64(len(s.values)), append(s.values, string(element))
		s.numbers[string(element)] = number
	}
	return number
}

// Bytes returns the value that a number of the history stands for.
func (s *Atomics) Bytes(number uint64) []byte {
	if s.size > op.WordSize {
		return []byte(s.values[number])
	}
	value := make([]byte, s.size)
	arith.PutUnsigned(value, number)
	return value
}

// apply implements linearize.History.Apply.
func (s *Atomics) apply(i int, found uint64) uint64 {
	m := s.Members[i]
	switch {
	case s.operands[i] == nil, s.compares[i] != nil && s.number(s.compares[i]) != found:
		return found
	case s.History.Ops[i].Overwrites || s.compares[i] != nil:
		return s.number(s.operands[i])
	case m.Operator == schema.OperatorSum && s.History.Commutes:
		unusedBits := 64 - 8*s.size
		return (found + s.number(s.operands[i])) << unusedBits >> unusedBits
	}
	fold := arith.Fold{Element: s.Element, Operator: m.Operator, Terms: [][]byte{s.Bytes(found), s.operands[i][s.offset:]}}
	return s.numberOf(fold.Result())
}

// prepare sets up the History for the element at an offset. The values initial and final may be nil.
func (s *Atomics) prepare(offset int64, initial, final []byte) *linearize.History {
	s.offset = offset
	if s.size > op.WordSize {
		zero := string(make([]byte, s.size))
		s.values, s.numbers = []string{zero}, map[string]uint64{zero: 0}
	}
	h := &s.History
	h.Initial, h.Final = s.value(initial), s.value(final)
	// A sum is monotonic only if it cannot wrap. That holds if its total stays below half of the unsigned range.
	reach, isSum := float64(h.Initial.Bits), h.Commutes && s.size <= op.WordSize && s.operator == schema.OperatorSum
	for i := range h.Ops {
		if h.Ops[i].Fetches {
			h.Ops[i].Old = s.number(s.results[i])
		}
		if isSum && s.operands[i] != nil {
			reach += float64(s.number(s.operands[i]))
		}
	}
	h.Grows = isSum && h.Initial.Known && reach < float64(uint64(1)<<(8*s.size-1))
	return h
}

func (s *Atomics) value(bytes []byte) linearize.Value {
	if bytes == nil {
		return linearize.Value{}
	}
	return linearize.Value{Bits: s.number(bytes), Known: true}
}

// allows reports whether some order of the accesses may lead from initial to final.
func (s *Atomics) allows(initial, final []byte) bool {
	for offset := int64(0); offset < int64(len(final)); offset += s.size {
		if linearize.Check(s.prepare(offset, initial, final)).Verdict == linearize.Illegal {
			return false
		}
	}
	return true
}

// linearize judges the phase by searching for a legal order. It returns Checked, or the verdict for all of the phase's
// accesses.
func (h *History) linearize() op.Verdict {
	p := h.Phase
	s, verdict := h.newAtomics(p.Members)
	if s == nil {
		return verdict
	}
	size, initial := h.Size, []byte(nil)
	if s.ByDigest {
		size = s.size
	} else if h.isFolded() && h.isSameInAnyOrder() {
		initial = h.Fold.Result()
	}
	left, result := s.search(size, initial)
	targetMayHaveStoredFirst := func() bool { return !h.Sure || result.Steps == 0 && h.LocalStores(h.Since, p) != NoStores }
	if result.Verdict == linearize.Illegal && initial != nil && targetMayHaveStoredFirst() {
		initial = nil
		left, result = s.search(h.Size, nil)
	}
	switch result.Verdict {
	case linearize.Undecided:
		return op.SearchBound
	case linearize.Illegal:
		return h.Rules.NoLegalOrder(h, s, result)
	}
	if s.ByDigest {
		h.noteUnmatchedDigests(s.Members)
		h.skipPhase(op.Checked)
		return op.Checked
	}
	if initial != nil && p.Effects&op.Reads != 0 {
		h.Conclude(op.Checked)
	}
	h.Conclude(op.Overwritten)
	if left == nil {
		return h.whyUnknown()
	}
	h.expectAfter(s, initial, left)
	return op.Checked
}

// noteUnmatchedDigests leaves unchecked what a legal order of digests does not confirm: a put that no get returned and
// the snapshot after the phase lacks, and a get that no put sent and the snapshot before it lacks.
func (h *History) noteUnmatchedDigests(members []Member) {
	p, effects := h.Phase, map[uint64]op.Effect{}
	for _, m := range members {
		effects[m.moved().Payload().Digest] |= m.Effect
	}
	for _, m := range members {
		if effects[m.moved().Payload().Digest] != m.Effect {
			continue
		}
		s := h.View.Before(p.From)
		if m.Is(op.Writes) {
			s = h.View.After(p.Until)
		}
		verdict, equal := h.holds(m, m.moved(), m.moved().Bytes(), s)
		if !equal {
			verdict = op.NoBytes
		}
		m.Note(verdict)
	}
}

// search checks each element's history. It returns the first result that is not legal, or else the value that a legal
// order leaves, which is nil if that is not determined.
func (s *Atomics) search(size int64, initial []byte) (left []byte, result linearize.Result) {
	isDetermined := true
	for offset := int64(0); offset < size; offset += s.size {
		result = linearize.Check(s.prepare(offset, initial, nil))
		if result.Verdict != linearize.Legal {
			return nil, result
		}
		left, isDetermined = append(left, s.Bytes(result.Value.Bits)...), isDetermined && result.Value.Known
	}
	if !isDetermined {
		return nil, result
	}
	return left, result
}

// revealsInitialValue reports whether a range is one counter that only grows, and that every write fetches. The least
// result is then what it held at first.
func (s *Atomics) revealsInitialValue(size int64) bool {
	for i, operand := range s.operands {
		if operand != nil && s.results[i] == nil {
			return false
		}
	}
	return s.size == size && s.History.Grows
}

// expectAfter sets the expected value to left, which one legal order of the phase leaves.
func (h *History) expectAfter(s *Atomics, initial, left []byte) {
	// Results that fit an unsure initial value may fit another one too, in another order.
	since, restsOnUnsureValue := h.Since, initial != nil && !h.Sure && !s.revealsInitialValue(h.Size)
	isSerial := s.IsAtomicityGuaranteed || h.Phase.Lock == op.ExclusiveLock
	h.Expect(left, isSerial && !restsOnUnsureValue)
	if initial != nil {
		h.Since = since
	}
	h.Prior = initial
	writes := slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return !m.Is(op.Writes) })
	if len(writes) == 0 {
		return
	}
	// The search has checked the writes that fetch, except for the effect of the last. The others need a snapshot.
	for i, m := range writes {
		if !m.Is(op.Reads) || i == len(writes)-1 {
			h.unverified = append(h.unverified, m)
		}
	}
	h.Writers = append([]Member{{}}, writes...)
	// Another order may leave another value. Even if the writes commute, without the initial value it is not known
	// which non-fetching updates a fetch had seen.
	if !s.History.Commutes || initial == nil {
		h.Allows = func(value []byte) bool { return s.allows(initial, value) }
	}
}
