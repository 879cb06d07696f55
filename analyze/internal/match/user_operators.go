package match

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The checker cannot compute a user-defined operator, but the recorder has recorded the library's calls of it. A result
// is right if those calls lead to it from the ranks' inputs, using each once, and in rank order unless the operator
// commutes (MPI 4.1, section 6.9.5). derivation.go does that search. Values are compared by their digests, at the first
// of these granularities that gives an answer:
//
//  1. Whole buffers, if the library did not split them. That needs no bytes.
//  2. Each item, if the bytes were kept.
//  3. The first and the last item, whose digests are always recorded.

// reading is the recorded content of an operand or a result.
type reading struct {
	process     *op.Process
	whole, ends *schema.Snapshot // ends has the digests of the first and the last item, and may be nil
	data        []byte
}

// userReduction is a reduction with a user-defined operator.
type userReduction struct {
	rules    rules.Pass
	commutes bool
	itemSize int64
	inputs   []*reading // in order of rank
	sources  []*op.Buffer
	calls    [][3]*reading // of the operator: left operand, right operand and result
	results  []*userResult
}

// userResult is one rank's result. It is computed from the first terms inputs, from offset in each on.
type userResult struct {
	*reading
	buffer  *op.Buffer
	terms   int
	offset  int64
	verdict op.Verdict
	isWrong bool
}

// maxAppliedItems limits how many items, over all calls of the operator, are compared one by one.
const maxAppliedItems = 1 << 21

// addCallsOf adds the operator's calls that were recorded with a buffer. It returns the reading of the buffer itself,
// or nil.
func (r *userReduction) addCallsOf(b *op.Buffer) (own *reading) {
	var call [3]*reading
	var last *reading
	for i := range b.Context {
		row := &b.Context[i]
		switch operand := schema.Operand(row.Offset); {
		case row.Part != schema.PartOperatorCall || operand < 0 || operand > schema.OperandEnds:
		case operand == schema.OperandEnds && last != nil:
			last.ends = row
		case operand == schema.OperandOwn && row.Length == b.Size:
			last = &reading{process: b.Op.Process, whole: row}
			own, r.commutes = last, r.commutes || row.Changed != 0
		case operand <= schema.OperandResult:
			last = &reading{process: b.Op.Process, whole: row}
			call[operand] = last
			if operand == schema.OperandResult && isCall(call, r.itemSize) {
				r.calls = append(r.calls, call)
			}
		}
	}
	return own
}

// isCall reports whether a call has all three of its buffers, with one length of at least an item.
func isCall(call [3]*reading, itemSize int64) bool {
	return !slices.ContainsFunc(call[:], func(operand *reading) bool {
		return operand == nil || operand.whole.Length != call[2].whole.Length || operand.whole.Length < itemSize
	})
}

// addAllCalls adds the calls that were recorded with the operations' buffers, and returns each buffer's reading. It
// returns nil unless every operation succeeded and was recorded to its end.
func (r *userReduction) addAllCalls(operations ...*op.Op) map[*op.Buffer]*reading {
	readings := map[*op.Buffer]*reading{}
	for _, o := range operations {
		for _, b := range [...]*op.Buffer{o.Send, o.Compare, o.Recv} {
			if b == nil || b.Size == 0 {
				continue
			}
			if r.itemSize == 0 {
				r.itemSize = b.First.Type.Size
			}
			readings[b] = r.addCallsOf(b)
			if readings[b] == nil || !o.Succeeded() || b.First.Type.Size != r.itemSize {
				return nil
			}
		}
	}
	return readings
}

// checkUserOperator judges a reduction if its operator is user-defined and that operator's calls were recorded. It
// reports whether it did.
func (c *collective) checkUserOperator() bool {
	if c.participants[0].Operator != schema.OperatorUser || !c.isFull() || len(c.participants) < 2 {
		return false
	}
	watched := userReduction{rules: c.rules}
	readings := watched.addAllCalls(c.participants...)
	if len(readings) == 0 {
		return false
	}
	var sides []*userReduction
	for _, members := range c.sides {
		side := watched
		areValid := side.addResults(c, members, readings)
		if !areValid {
			return false
		}
		sides = append(sides, &side)
	}
	overall := op.Checked
	for _, side := range sides {
		side.judge()
		for _, result := range side.results {
			result.buffer.Op.Note(result.verdict)
			overall = overall.Worse(result.verdict)
		}
	}
	// A member that gets no result counts as checked as far as the results that it contributes to are.
	for _, o := range c.participants {
		if o.Recv == nil || o.Recv.Size == 0 {
			o.Note(overall)
		}
	}
	for _, members := range c.sides {
		if c.participants[0].Operation.Variant == schema.VariantAllreduce && !slices.ContainsFunc(members, func(o *op.Op) bool { return o.Recv == nil }) {
			c.checkIdentical(members, [2]*operands{operandsOf(c.sides[0]), operandsOf(c.sides[1])})
		}
	}
	return true
}

// addResults adds the results of one group's members, and the inputs that those come from. It returns false if their
// sizes and offsets are inconsistent.
func (r *userReduction) addResults(c *collective, members []*op.Op, readings map[*op.Buffer]*reading) bool {
	for _, o := range members {
		if readings[o.Recv] == nil {
			continue
		}
		peers := c.peersOf(o)
		for _, peer := range peers[len(r.inputs):] {
			if readings[peer.Send] == nil || peer.Send.Size != peers[0].Send.Size {
				return false
			}
			r.inputs, r.sources = append(r.inputs, readings[peer.Send]), append(r.sources, peer.Send)
		}
		result := &userResult{reading: readings[o.Recv], buffer: o.Recv, terms: len(peers), offset: o.Offset * r.itemSize}
		switch o.Operation.Variant {
		case schema.VariantScan:
			result.terms = int(o.Comm.Rank) + 1
		case schema.VariantExscan:
			result.terms = int(o.Comm.Rank)
		}
		size := r.sources[0].Size
		isWithinOperands := o.Offset >= 0 && o.Offset <= size/r.itemSize && result.offset+o.Recv.Size <= size
		if result.terms == 0 || result.terms > len(peers) || !isWithinOperands {
			return false
		}
		r.results = append(r.results, result)
	}
	return true
}

// checkSpecialLocal judges a local operation that is a conversion or that has a user-defined operator. isJudged is
// false for any other, and if the operator's calls were not recorded.
func checkSpecialLocal(pass rules.Pass, o *op.Op) (verdict op.Verdict, isJudged bool) {
	if o.Operation.Kind == schema.KindConvert {
		return checkConversion(pass, o), true
	}
	if o.Operator != schema.OperatorUser {
		return op.Checked, false
	}
	r := userReduction{rules: pass, sources: []*op.Buffer{o.Send, o.Compare}}
	readings := r.addAllCalls(o)
	if len(readings) < 3 || o.Send.Size != o.Recv.Size {
		return op.Checked, false
	}
	r.inputs = []*reading{readings[o.Send], readings[o.Compare]}
	r.results = []*userResult{{reading: readings[o.Recv], buffer: o.Recv, terms: 2}}
	r.judge()
	return r.results[0].verdict, true
}

// checkConversion compares a destination with what the recorder's own conversion gave.
func checkConversion(pass rules.Pass, o *op.Op) op.Verdict {
	switch {
	case !o.Done:
		return op.Unfinished
	case !o.Succeeded() || o.Send == nil || o.Recv == nil:
		return op.Failed
	case o.Send.Unknown || o.Recv.Unknown:
		return op.NoArithmetic
	case o.Recv.Size == 0 || o.Recv.Payload() == nil:
		return o.Recv.Missing(0)
	case o.Compare.Payload() == nil:
		return op.NoArithmetic
	case o.Compare.Payload().Digest == o.Recv.Payload().Digest:
	case o.Send.Shared || o.Recv.Shared:
		return op.SharedMismatch
	default:
		pass.WrongConversion(o)
	}
	return op.Checked
}

func (r *userReduction) judge() {
	switch {
	case len(r.results) == 0 || r.judgeWhole():
	case r.load():
		r.judgeItems()
	default:
		r.judgeEnds()
	}
}

// index returns a derivation over the operator's calls. valuesOf picks the digests to use from each buffer.
func (r *userReduction) index(valuesOf func(*reading) []uint64) *derivation {
	var all []application
	for _, call := range r.calls {
		left, right, result := valuesOf(call[0]), valuesOf(call[1]), valuesOf(call[2])
		for i := range min(len(left), len(right), len(result)) {
			all = append(all, application{left[i], right[i], result[i]})
		}
	}
	return &derivation{applications: indexApplications(all), commutes: r.commutes}
}

func (r *userReduction) inputValues(valueOf func(*reading) uint64) (values []uint64) {
	for _, input := range r.inputs {
		values = append(values, valueOf(input))
	}
	return values
}

// judgeWhole judges the results by the digests of whole buffers, and reports whether that was enough.
func (r *userReduction) judgeWhole() bool {
	size := r.inputs[0].whole.Length
	if slices.ContainsFunc(r.results, func(result *userResult) bool { return result.whole.Length != size }) {
		return false
	}
	if r.commutes && r.followsInTimeOrder() {
		return true
	}
	d := r.index(func(b *reading) []uint64 { return []uint64{b.whole.Digest} })
	inputs := r.inputValues(func(b *reading) uint64 { return b.whole.Digest })
	d.derive(inputs)
	isCut := slices.ContainsFunc(r.calls, func(call [3]*reading) bool { return call[0].whole.Length != size })
	// If a result is not proved, compare items where possible. The library may have split the buffers, and items locate
	// a fault better.
	hasUnproved := slices.ContainsFunc(r.results, func(result *userResult) bool { return !d.gives(result.whole.Digest, result.terms) })
	needsItems := hasUnproved && (isCut || size > r.itemSize && r.load())
	if needsItems {
		return false
	}
	for _, result := range r.results {
		r.judgeValue(d, inputs, result, result.whole.Digest, -1)
	}
	return true
}

// followsInTimeOrder is a linear-time shortcut for an operator that commutes. It replays the calls in order of time,
// each replacing its two operands by its result if both are available. It reports whether one value remains, and every
// result equals that. This proves most reductions, however large the job.
func (r *userReduction) followsInTimeOrder() bool {
	timeOf := func(call [3]*reading) int64 { return int64(call[2].whole.Changed) + call[2].process.ClockOffset }
	available, count := map[uint64]int{}, len(r.inputs)
	for _, input := range r.inputs {
		available[input.whole.Digest]++
	}
	for _, call := range slices.SortedStableFunc(slices.Values(r.calls), func(a, b [3]*reading) int { return cmp.Compare(timeOf(a), timeOf(b)) }) {
		left, right := call[0].whole.Digest, call[1].whole.Digest
		if min(available[left], available[right]) > 0 && (left != right || available[left] > 1) {
			available[left]--
			available[right]--
			available[call[2].whole.Digest]++
			count--
		}
	}
	return count == 1 && !slices.ContainsFunc(r.results, func(result *userResult) bool {
		return result.terms < len(r.inputs) || available[result.whole.Digest] == 0
	})
}

// load reads the bytes of all buffers, and reports whether they were kept.
func (r *userReduction) load() bool {
	all, items := slices.Clone(r.inputs), int64(0)
	for _, result := range r.results {
		all = append(all, result.reading)
	}
	for _, call := range r.calls {
		all, items = append(all, call[:]...), items+call[0].whole.Length/r.itemSize
	}
	lacksBytes := func(b *reading) bool { return b.whole.Length > r.itemSize && b.whole.Data == schema.NoData }
	if items > maxAppliedItems || slices.ContainsFunc(all, lacksBytes) {
		return false
	}
	return !slices.ContainsFunc(all, func(b *reading) bool { return b.whole.Length > r.itemSize && b.bytes() == nil })
}

func (b *reading) bytes() []byte {
	if b.data == nil {
		b.data = b.process.Bytes(b.whole)
	}
	return b.data
}

// item returns the digest of one item of a buffer that has its bytes.
func (r *userReduction) item(b *reading, index int64) uint64 {
	if b.whole.Length == r.itemSize {
		return b.whole.Digest
	}
	return schema.Digest(b.data[index*r.itemSize:][:r.itemSize], 0)
}

func (r *userReduction) judgeItems() {
	d := r.index(func(b *reading) (values []uint64) {
		for i := range b.whole.Length / r.itemSize {
			values = append(values, r.item(b, i))
		}
		return values
	})
	// Once the budget of steps is spent, each remaining item is only required to be the result of some call.
	items := r.inputs[0].whole.Length / r.itemSize
	steps := 1<<16 + 32*int(items)*len(r.inputs)
	for index := range items {
		inputs := r.inputValues(func(b *reading) uint64 { return r.item(b, index) })
		if steps > 0 || index == items-1 {
			steps -= d.derive(inputs)
		} else {
			d.skip(inputs)
		}
		for _, result := range r.results {
			if own := index - result.offset/r.itemSize; own >= 0 && own < result.whole.Length/r.itemSize {
				r.judgeValue(d, inputs, result, r.item(result.reading, own), own)
			}
		}
	}
}

// endsOf returns the digests of a buffer's first and last item, or nil.
func (r *userReduction) endsOf(b *reading) []uint64 {
	switch {
	case b.ends != nil:
		return []uint64{b.ends.Digest, b.ends.Changed}
	case b.whole.Length == r.itemSize || b.bytes() != nil:
		return []uint64{r.item(b, 0), r.item(b, b.whole.Length/r.itemSize-1)}
	}
	return nil
}

// judgeEnds judges the results by their first and last items. However the library splits a buffer, the first item
// begins a piece and the last ends one, so their digests were recorded with the calls. The blocks of a scattered result
// need not line up with those pieces, so there a match counts and a mismatch does not.
func (r *userReduction) judgeEnds() {
	lacksEnds := func(b *reading) bool { return r.endsOf(b) == nil }
	isKnown := !slices.ContainsFunc(r.inputs, lacksEnds) && !slices.ContainsFunc(r.calls, func(call [3]*reading) bool {
		return slices.ContainsFunc(call[:], lacksEnds)
	})
	d, size := r.index(r.endsOf), r.inputs[0].whole.Length
	for _, result := range r.results {
		result.verdict = op.NoBytes
	}
	for end := 0; isKnown && end < 2; end++ {
		inputs := r.inputValues(func(b *reading) uint64 { return r.endsOf(b)[end] })
		d.derive(inputs)
		for _, result := range r.results {
			own, length := r.endsOf(result.reading), result.whole.Length
			if own == nil || result.isWrong {
				continue
			}
			endsWereComputed := d.gives(own[end], result.terms) || d.gave(own[0]) && d.gave(own[1])
			if length < size && !endsWereComputed {
				continue
			}
			if result.verdict == op.NoBytes {
				result.verdict = op.Sampled
			}
			if length == size {
				r.judgeValue(d, inputs, result, own[end], int64(end)*(length/r.itemSize-1))
			}
		}
	}
}

// judgeValue judges one item of a result, or the whole result if index is negative, and reports it if it cannot be
// derived.
func (r *userReduction) judgeValue(d *derivation, inputs []uint64, result *userResult, value uint64, index int64) {
	if result.isWrong || d.gives(value, result.terms) {
		return
	}
	fault := rules.OperatorFault{Result: result.buffer, Operands: r.sources[:result.terms], Item: index, Unused: d.unused(result.terms)}
	fault.NotComputed = result.terms == 1 || !d.gave(value)
	if !d.isComplete() && !fault.NotComputed && fault.Unused < 0 {
		result.verdict = result.verdict.Worse(op.Sampled)
		return
	}
	result.isWrong = true
	if excuse := excuseOf(result.buffer, fault.Operands); excuse != op.Checked {
		result.verdict = excuse
		return
	}
	anyOrder := derivation{applications: d.applications, commutes: true}
	anyOrder.derive(inputs)
	fault.OutOfOrder = anyOrder.gives(value, result.terms)
	r.rules.WrongUserReduction(&fault)
}

// excuseOf returns the reason why a wrong result proves nothing, or Checked.
func excuseOf(result *op.Buffer, operands []*op.Buffer) op.Verdict {
	for _, operand := range operands {
		switch {
		case operand.Shared || result.Shared:
			return op.SharedMismatch
		case operand.Altered() != nil:
			return op.Erroneous
		}
	}
	return op.Checked
}
