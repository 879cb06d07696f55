package match

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// We cannot compute the program's own operator, but the recorder has watched the library call it. A result is right if
// those calls lead to it from the ranks' inputs, each once, and in order of rank unless the operator commutes (MPI 4.1,
// section 6.9.5). Values are known by their digests, at the first of these grains that tells:
//
//  1. Whole buffers, if the library did not cut them up. That needs no bytes.
//  2. Each item, while the bytes are kept.
//  3. The first and the last item, whose digests are always recorded.

// reading is a buffer that was an operand or a result.
type reading struct {
	process     *op.Process
	whole, ends *schema.Snapshot // ends may be nil
	data        []byte
}

// ownReduction is a reduction by an operator of the program's.
type ownReduction struct {
	rules    rules.Pass
	commutes bool
	itemSize int64
	inputs   []*reading // in order of rank
	sources  []*op.Buffer
	calls    [][3]*reading
	results  []*ownResult
}

// ownResult is one that comes from the first so many inputs, from an offset in them on.
type ownResult struct {
	*reading
	buffer  *op.Buffer
	terms   int
	offset  int64
	verdict op.Verdict
	isWrong bool
}

// No more items than this are compared one by one.
const maxAppliedItems = 1 << 21

// take adds the calls that are recorded with a buffer, and returns its own reading, or nil.
func (r *ownReduction) take(b *op.Buffer) (own *reading) {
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

func isCall(call [3]*reading, itemSize int64) bool {
	return !slices.ContainsFunc(call[:], func(operand *reading) bool {
		return operand == nil || operand.whole.Length != call[2].whole.Length || operand.whole.Length < itemSize
	})
}

// takeAll takes the buffers of some operations. It returns nil unless all were watched to their end.
func (r *ownReduction) takeAll(operations ...*op.Op) map[*op.Buffer]*reading {
	readings := map[*op.Buffer]*reading{}
	for _, o := range operations {
		for _, b := range [...]*op.Buffer{o.Send, o.Compare, o.Recv} {
			if b == nil || b.Size == 0 {
				continue
			}
			if r.itemSize == 0 {
				r.itemSize = b.First.Type.Size
			}
			readings[b] = r.take(b)
			if readings[b] == nil || !o.Succeeded() || b.First.Type.Size != r.itemSize {
				return nil
			}
		}
	}
	return readings
}

// checkOwnOperator judges a reduction, and reports whether it could: if its operator is the program's, and was watched.
func (c *collective) checkOwnOperator() bool {
	if c.participants[0].Operator != schema.OperatorUser || !c.isFull() || len(c.participants) < 2 {
		return false
	}
	watched := ownReduction{rules: c.rules}
	readings := watched.takeAll(c.participants...)
	if len(readings) == 0 {
		return false
	}
	var sides []*ownReduction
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
	// One that gets nothing is checked as far as the results are that it has a part in.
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

// addResults takes those of one group, and their inputs. It returns false if the calls do not fit each other.
func (r *ownReduction) addResults(c *collective, members []*op.Op, readings map[*op.Buffer]*reading) bool {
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
		result := &ownResult{reading: readings[o.Recv], buffer: o.Recv, terms: len(peers), offset: o.Offset * r.itemSize}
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

// checkOwnLocal judges those operations within a process that neither copy nor use our own arithmetic.
func checkOwnLocal(pass rules.Pass, o *op.Op) (verdict op.Verdict, isJudged bool) {
	if o.Operation.Kind == schema.KindConvert {
		return checkConversion(pass, o), true
	}
	if o.Operator != schema.OperatorUser {
		return op.Checked, false
	}
	r := ownReduction{rules: pass, sources: []*op.Buffer{o.Send, o.Compare}}
	readings := r.takeAll(o)
	if len(readings) < 3 || o.Send.Size != o.Recv.Size {
		return op.Checked, false
	}
	r.inputs = []*reading{readings[o.Send], readings[o.Compare]}
	r.results = []*ownResult{{reading: readings[o.Recv], buffer: o.Recv, terms: 2}}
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

func (r *ownReduction) judge() {
	switch {
	case len(r.results) == 0 || r.judgeWhole():
	case r.load():
		r.judgeItems()
	default:
		r.judgeEnds()
	}
}

// index returns the applications of some items of each call.
func (r *ownReduction) index(valuesOf func(*reading) []uint64) *derivation {
	var all []application
	for _, call := range r.calls {
		left, right, result := valuesOf(call[0]), valuesOf(call[1]), valuesOf(call[2])
		for i := range min(len(left), len(right), len(result)) {
			all = append(all, application{left[i], right[i], result[i]})
		}
	}
	return &derivation{applications: indexApplications(all), commutes: r.commutes}
}

func (r *ownReduction) inputValues(valueOf func(*reading) uint64) (values []uint64) {
	for _, input := range r.inputs {
		values = append(values, valueOf(input))
	}
	return values
}

// judgeWhole reports whether whole buffers settle the matter.
func (r *ownReduction) judgeWhole() bool {
	size := r.inputs[0].whole.Length
	if slices.ContainsFunc(r.results, func(result *ownResult) bool { return result.whole.Length != size }) {
		return false
	}
	if r.commutes && r.followsInTime() {
		return true
	}
	d := r.index(func(b *reading) []uint64 { return []uint64{b.whole.Digest} })
	inputs := r.inputValues(func(b *reading) uint64 { return b.whole.Digest })
	d.derive(inputs)
	isCut := slices.ContainsFunc(r.calls, func(call [3]*reading) bool { return call[0].whole.Length != size })
	// Items tell more of a fault, if they can be had.
	hasUnproved := slices.ContainsFunc(r.results, func(result *ownResult) bool { return !d.gives(result.whole.Digest, result.terms) })
	needsItems := hasUnproved && (isCut || size > r.itemSize && r.load())
	if needsItems {
		return false
	}
	for _, result := range r.results {
		r.judgeValue(d, inputs, result, result.whole.Digest, -1)
	}
	return true
}

// followsInTime reports whether all results come out if each call, in order of time, replaces its operands by its result
// where both are still at hand. That proves most reductions of an operator that commutes, at any size of job.
func (r *ownReduction) followsInTime() bool {
	timeOf := func(call [3]*reading) int64 { return int64(call[2].whole.Changed) + call[2].process.ClockOffset }
	atHand, count := map[uint64]int{}, len(r.inputs)
	for _, input := range r.inputs {
		atHand[input.whole.Digest]++
	}
	for _, call := range slices.SortedStableFunc(slices.Values(r.calls), func(a, b [3]*reading) int { return cmp.Compare(timeOf(a), timeOf(b)) }) {
		left, right := call[0].whole.Digest, call[1].whole.Digest
		if min(atHand[left], atHand[right]) > 0 && (left != right || atHand[left] > 1) {
			atHand[left]--
			atHand[right]--
			atHand[call[2].whole.Digest]++
			count--
		}
	}
	return count == 1 && !slices.ContainsFunc(r.results, func(result *ownResult) bool {
		return result.terms < len(r.inputs) || atHand[result.whole.Digest] == 0
	})
}

// load reads the bytes of all buffers, and reports whether they were kept.
func (r *ownReduction) load() bool {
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
func (r *ownReduction) item(b *reading, index int64) uint64 {
	if b.whole.Length == r.itemSize {
		return b.whole.Digest
	}
	return schema.Digest(b.data[index*r.itemSize:][:r.itemSize], 0)
}

func (r *ownReduction) judgeItems() {
	d := r.index(func(b *reading) (values []uint64) {
		for i := range b.whole.Length / r.itemSize {
			values = append(values, r.item(b, i))
		}
		return values
	})
	// Once the steps are spent, the items that are left are only required to have come out of the operator.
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
func (r *ownReduction) endsOf(b *reading) []uint64 {
	switch {
	case b.ends != nil:
		return []uint64{b.ends.Digest, b.ends.Changed}
	case b.whole.Length == r.itemSize || b.bytes() != nil:
		return []uint64{r.item(b, 0), r.item(b, b.whole.Length/r.itemSize-1)}
	}
	return nil
}

// judgeEnds relies on this: however a buffer is cut, its first item begins a piece and its last ends one. The pieces
// of a result that is scattered need not be those of the calls, so there a match counts and a mismatch does not.
func (r *ownReduction) judgeEnds() {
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

// judgeValue judges one item of a result, or with a negative index all of it.
func (r *ownReduction) judgeValue(d *derivation, inputs []uint64, result *ownResult, value uint64, index int64) {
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
	r.rules.WrongOwnReduction(&fault)
}

// excuseOf returns why a wrong result proves nothing, or Checked.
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
