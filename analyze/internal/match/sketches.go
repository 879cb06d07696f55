package match

import (
	"math/bits"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A reduction whose bytes were not kept is judged by its sketches:
//
//  1. Each buffer is cut into segments, and the numbers of each are combined by the reduction's own operator.
//  2. Combining the operands' segments must give the result's. For sums, xors and products, a wrong element
//     shows there.
//  3. A maximum hides all but one element. So each rank also compares the result with its own operand: none may exceed
//     the result, and some rank's must equal it.

// sketching is a reduction together with the parameters of its sketches.
type sketching struct {
	reduction
	kind     sketch.Kind
	seed     int64
	segments int
	// In a reduce-scatter, each operand is sketched in shares, one for each rank, and the result comes from the one
	// numbered share. Otherwise there is one share.
	share, shares int
}

// runningTotal is the merged segments of the first terms operands. It is kept so that each result of a scan merges only
// one more.
type runningTotal struct {
	segments []sketch.Segment
	terms    int
	share    int
}

// checkSketch judges the result by its sketch, and reports it if it is wrong. It returns NoBytes if there are no usable
// sketches.
func (r reduction) checkSketch() op.Verdict {
	s := sketching{reduction: r, kind: sketch.KindOf(r.result.First.Type.Uniform, r.result.Op.Operator), shares: 1}
	if o := r.result.Op; o.Operation.Variant == schema.VariantReduceScatter {
		s.share, s.shares = int(o.Comm.Rank), len(r.operands)
		if o.Comm.IsInter() {
			return op.NoBytes // each group cuts its own operands into shares
		}
	}
	if s.kind.Method == sketch.None || !s.findParameters() {
		return op.NoBytes
	}
	got, total := s.ofResult(r.result), s.total()
	if got.Segments == nil || total == nil {
		return op.NoBytes
	}
	mismatch := &explain.SketchedReduction{Result: r.result, Operands: r.operands, Kind: s.kind, Got: got.Segments, Total: total,
		OperandSketch: s.ofOperand, Number: -1}
	verdict := s.judge(mismatch)
	if mismatch.Verdict == sketch.Right {
		return verdict
	}
	if excuse := r.excuse(); excuse != op.Checked {
		return excuse
	}
	r.rules.WrongSketch(mismatch)
	return op.Checked
}

// findParameters takes the seed and the number of segments from any buffer that was sketched. It returns false if none
// was.
func (s *sketching) findParameters() bool {
	found, shares := s.result.Sketch(schema.PartReduction), 1
	for i := 0; found == nil && i < len(s.operands); i++ {
		found, shares = s.operands[i].Sketch(schema.PartReduction), s.shares
	}
	if found != nil {
		s.seed, s.segments = found.Offset, int(found.DataLength()/sketch.SegmentSize)/shares
	}
	return s.segments > 0
}

// recorded returns the recorded segments of one of a buffer's shares, or nil.
func (s *sketching) recorded(b *op.Buffer, share, shares int) []sketch.Segment {
	found, size := b.Sketch(schema.PartReduction), int64(s.segments*sketch.SegmentSize)
	if found == nil || found.Offset != s.seed || found.DataLength() != size*int64(shares) {
		return nil
	}
	return sketch.ReadSegments(b.Op.Process.Read(found.Data+size*int64(share), size))
}

// ofOperand returns the segments of an operand, scaled as the operator scales it; or nil.
func (s *sketching) ofOperand(index int) []sketch.Segment {
	segments := s.ofBuffer(index)
	switch s.result.Op.Operator {
	case schema.OperatorAvg:
		sketch.Scale(segments, 1/float64(len(s.operands)))
	case schema.OperatorPremulSum:
		floats, _ := arith.FloatsOf(s.result.First.Type.Uniform)
		sketch.Scale(segments, floats.Read(s.all.factors[index]))
	}
	return segments
}

// ofBuffer returns the segments of an operand, as recorded or computed from its bytes; or nil.
func (s *sketching) ofBuffer(index int) []sketch.Segment {
	if segments := s.recorded(s.operands[index], s.share, s.shares); len(segments) > 0 {
		return segments
	}
	if data := s.all.read(index, op.Span{Start: s.offset, End: s.offset + s.result.Size}); data != nil {
		return s.kind.OfReduction(data, nil, s.seed, s.segments).Segments
	}
	return nil
}

// ofResult returns the sketch of a result, as recorded or computed from its bytes. It has no segments if there is
// neither.
func (s *sketching) ofResult(result *op.Buffer) (r sketch.Reduction) {
	r.Segments = s.recorded(result, 0, 1)
	if len(r.Segments) > 0 {
		r.Equal = result.SketchData(schema.PartEqualElements)
		return r
	}
	data := result.Bytes()
	if data == nil {
		return sketch.Reduction{}
	}
	var own []byte
	if o := result.Op; o.Operation.Variant == schema.VariantAllreduce && !o.Comm.IsInter() {
		own = o.Send.Bytes()
	}
	return s.kind.OfReduction(data, own, s.seed, s.segments)
}

// total returns the merged segments of all operands, or nil if one has neither a sketch nor its bytes.
func (s *sketching) total() []sketch.Segment {
	running := &s.all.sketched
	if len(running.segments) != s.segments || running.share != s.share || running.terms > len(s.operands) {
		*running = runningTotal{segments: make([]sketch.Segment, s.segments), share: s.share}
	}
	for ; running.terms < len(s.operands); running.terms++ {
		operand := s.ofOperand(running.terms)
		if operand == nil {
			return nil
		}
		for i := range operand {
			s.kind.Merge(&running.segments[i], operand[i])
		}
	}
	return running.segments
}

// judge compares the result's segments with the total, and records any difference in m. It returns how thorough the
// check was.
func (s *sketching) judge(m *explain.SketchedReduction) op.Verdict {
	numbers, terms, verdict := s.result.Size/s.kind.Size, int64(len(s.operands)), op.Checked
	m.PerSegment = sketch.PerSegment(numbers, s.segments)
	undecided := make([]bool, s.segments)
	for i := range m.Got {
		switch found := s.kind.Judge(m.Got[i], m.Total[i], m.PerSegment, terms); found {
		case sketch.Right:
		case sketch.Undecided:
			undecided[i], verdict = true, op.Sampled
		default:
			m.Verdict, m.Wrong = max(m.Verdict, found), append(m.Wrong, i)
		}
	}
	switch s.kind.Method {
	case sketch.FloatSum, sketch.Product:
		s.result.Op.NoteBound(s.kind.Sharpness(m.PerSegment, terms))
	case sketch.Max, sketch.Or:
		verdict = verdict.Worse(s.compareWithOperands(m, undecided))
	}
	return verdict
}

// compareWithOperands is step 3 above. It combines what each rank with this result found when it compared the result
// with its own operand.
func (s *sketching) compareWithOperands(m *explain.SketchedReduction, undecided []bool) op.Verdict {
	numbers, digest := s.result.Size/s.kind.Size, s.result.Payload().Digest
	isDecided := func(number int64) bool { return 0 <= number && number < numbers && !undecided[number/m.PerSegment] }
	equal, compared := make([]byte, (numbers+7)/8), 0
	for _, operand := range s.operands {
		result := operand.Op.Recv
		isSameResult := result == s.result || result != nil && s.result.Op.Operation.Variant == schema.VariantAllreduce &&
			result.Payload() != nil && result.Payload().Digest == digest
		if !isSameResult {
			continue
		}
		own := s.ofResult(result)
		for _, segment := range own.Segments {
			if number, found := s.kind.Exceeded(segment); found && isDecided(number) {
				m.Verdict, m.Number, m.Exceeding = sketch.Wrong, number, operand.Op
				return op.Checked
			}
		}
		if len(own.Equal) == len(equal) {
			compared++
			for i := range equal {
				equal[i] |= own.Equal[i]
			}
		}
	}
	verdict := op.Checked
	if s.kind.Method != sketch.Max || compared < len(s.operands) {
		// Checksums can show that a number is no rank's operand, but not that it is the wrong rank's.
		verdict, equal = op.Sampled, s.equalByChecksums()
		for i, total := range m.Total {
			undecided[i] = undecided[i] || s.kind.MayMixPairs(total)
		}
	}
	for i := range equal {
		if number := int64(8*i + bits.TrailingZeros8(^equal[i])); equal[i] != 0xff && isDecided(number) {
			m.Verdict, m.Number = sketch.Wrong, number
			break
		}
	}
	return verdict
}

// equalByChecksums returns a bitmap of the result's numbers whose checksums equal some operand's, or nil if checksums
// are missing.
func (s *sketching) equalByChecksums() []byte {
	// Each result of a scan is compared with all earlier operands, which takes quadratic time. And among many operands,
	// some checksum mostly matches by chance.
	const maxScanned = 64
	whole, isLongScan := op.Span{End: s.result.Size}, s.all.prefixes != nil && len(s.operands) > maxScanned
	got, _ := checksumsIn(s.result, whole)
	if got == nil || !s.kind.SelectsWords() || isLongScan {
		return nil
	}
	size := s.kind.Size
	equal := make([]byte, (whole.End/size+7)/8)
	for _, operand := range s.operands {
		its, start := checksumsIn(operand, op.Span{Start: s.offset, End: s.offset + whole.End})
		if its == nil {
			return nil
		}
		for number := range whole.End / size {
			at, end := number*size, (number+1)*size
			for at < end && got.At(at) == its.At(start+at) {
				at += sketch.ChecksummedWord
			}
			if at == end {
				equal[number/8] |= 1 << (number % 8)
			}
		}
	}
	return equal
}

// checksumsIn returns checksums that cover a span of a buffer, and the offset in them at which the span starts; or nil.
func checksumsIn(b *op.Buffer, span op.Span) (sketch.Checksums, int64) {
	const wordPair = 2 * sketch.ChecksummedWord // which shares a byte
	process, first, end := b.Op.Process, span.Start/wordPair, (span.End+wordPair-1)/wordPair
	if found := b.Sketch(schema.PartChecksums); found != nil && found.Offset == 0 && end <= found.DataLength() {
		return process.Read(found.Data+first, end-first), span.Start % wordPair
	}
	payload := b.Payload()
	if payload == nil || payload.Data == schema.NoData || span.End > payload.Length {
		return nil, 0
	}
	data := process.Read(payload.Data+span.Start, span.End-span.Start)
	if int64(len(data)) < span.End-span.Start {
		return nil, 0
	}
	return sketch.ChecksumsOf(data), 0
}

// hasOneResult reports whether the operands' sketches show that all ranks must get the same bits. IsKnown is false if
// not all operands were sketched.
func (all *operands) hasOneResult(result *op.Buffer) (hasOne, isKnown bool) {
	kind, totals := sketch.KindOf(result.First.Type.Uniform, result.Op.Operator), all.sketched.segments
	isKnown = totals != nil && all.sketched.terms == len(all.sources)
	return isKnown && !slices.ContainsFunc(totals, func(total sketch.Segment) bool { return !kind.HasOneResult(total) }), isKnown
}
