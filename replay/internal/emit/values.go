package emit

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/schema"
)

// scalar is a C type in which bytes are printed.
type scalar struct {
	name, format string
	size         int64
	class        schema.Class
}

var scalars = []scalar{
	{"unsigned char", "%d", 1, schema.ClassUnsigned}, {"unsigned", "%#x", 4, schema.ClassBytes},
	{"unsigned short", "%d", 2, schema.ClassUnsigned}, {"unsigned", "%u", 4, schema.ClassUnsigned}, {"unsigned long", "%lu", 8, schema.ClassUnsigned},
	{"signed char", "%d", 1, schema.ClassSigned}, {"short", "%d", 2, schema.ClassSigned}, {"int", "%d", 4, schema.ClassSigned}, {"long", "%ld", 8, schema.ClassSigned},
	{"float", "%.9g", 4, schema.ClassFloat}, {"double", "%.17g", 8, schema.ClassFloat},
}

// scalarOf returns the element's own type if the data can be written as its literals, and otherwise 32-bit words or
// bytes.
func scalarOf(element *datatype.Element, data []byte) scalar {
	for _, s := range scalars {
		isOwnType := element != nil && element.Shape != schema.ShapeWithInt && s.class == element.Class && s.size == element.ValueSize()
		if isOwnType && int64(len(data))%s.size == 0 && s.hasLiterals(data) {
			return s
		}
	}
	if len(data)%4 == 0 {
		return scalars[1]
	}
	return scalars[0]
}

func (s scalar) float(value []byte) float64 {
	if s.size == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(value))
}

// hasLiterals reports whether every value survives being printed as a literal, which NaN, infinity and -0 do not.
func (s scalar) hasLiterals(data []byte) bool {
	const negativeZero = 1 << 63
	for at := int64(0); s.class == schema.ClassFloat && at < int64(len(data)); at += s.size {
		if value := s.float(data[at:]); math.IsNaN(value) || math.IsInf(value, 0) || math.Float64bits(value) == negativeZero {
			return false
		}
	}
	return true
}

func (s scalar) writeLiteral(into *statement, value []byte) {
	bits, unused := arith.Unsigned(value[:s.size]), 64-8*s.size
	switch {
	case s.class == schema.ClassFloat:
		into.write(strconv.FormatFloat(s.float(value), 'g', -1, int(8*s.size)))
	case s.class == schema.ClassBytes:
		into.number(int64(bits), hex)
	case s.class == schema.ClassSigned:
		into.number(int64(bits)<<unused>>unused, plain)
	case bits > math.MaxInt64:
		into.write(fmt.Sprintf("%dUL", bits))
	default:
		into.number(int64(bits), plain)
	}
}

// patternIn returns the position in the pattern at which the data starts, and how many of its bytes follow the pattern.
func patternIn(data []byte) (start, length int64) {
	for phase := int64(0); phase < 4 && phase+4 <= int64(len(data)); phase++ {
		from, matched := 4*int64(binary.LittleEndian.Uint32(data[phase:]))-phase, int64(0)
		for from >= 1<<24 && matched < int64(len(data)) && data[matched] == plan.PatternByte(from+matched) {
			matched++
		}
		if matched > length {
			start, length = from, matched
		}
	}
	return start, length
}

// piece is bytes that one statement can express: the tile repeated, or without a tile the pattern from start on.
type piece struct {
	length, start int64
	scalar        scalar
	tile          []byte
}

// firstPiece returns a prefix of the data: the pattern if it matches, or else the longest repetition of up to 16
// values.
func firstPiece(data []byte, element *datatype.Element) piece {
	const shortestPattern, mostValues = 8, 16
	if start, length := patternIn(data); length >= shortestPattern {
		return piece{length: length, start: start, scalar: scalarOf(nil, data[:length])}
	}
	s := scalarOf(element, data[:min(len(data), 1<<12)])
	if int64(len(data))%s.size != 0 {
		s = scalars[0]
	}
	best := piece{length: min(mostValues*s.size, int64(len(data))), scalar: s}
	best.tile = data[:best.length]
	for period := best.length - s.size; period > 0; period -= s.size {
		length := period
		for length < int64(len(data)) && bytes.Equal(data[length:length+s.size], data[length-period:][:s.size]) {
			length += s.size
		}
		if length >= best.length && length >= 2*period {
			best.length, best.tile = length, data[:period]
		}
	}
	return best
}

// macroCall returns the call of a macro for a piece.
func (p *printer) macroCall(head string, place *plan.Place, at int64, one piece) (s statement) {
	s.write(head)
	p.pointer(&s, place.Base, at)
	s.write(", ")
	s.number(one.length/one.scalar.size, plain)
	if one.tile == nil {
		s.write(", ")
		s.number(one.start, hex)
	}
	var values statement
	for at := int64(0); at < int64(len(one.tile)); at += one.scalar.size {
		values.write(", ")
		one.scalar.writeLiteral(&values, one.tile[at:])
	}
	// Print a long list as plain text, so that it is not rolled into a loop: any two lists fit some linear formula,
	// which would only obscure the values. C++ gets plain text too, since its initialisers must not narrow a loop
	// counter.
	const mostInALoop = 3
	if p.CPlusPlus || len(values.placeholders) > mostInALoop {
		values = statement{text: values.String()}
	}
	s.append(values)
	s.write(");")
	return s
}

func (p *printer) storePiece(place *plan.Place, at int64, one piece) statement {
	head, stream := "STORE("+one.scalar.name+", ", statement{}
	p.need(p.storeSupport())
	if one.tile == nil {
		p.need(pattern, storePattern)
		head, one.scalar = "store_pattern(", scalars[0]
	} else {
		p.need(repeat, storeValues)
	}
	if place.Stream == nil {
		return p.macroCall(head, place, at, one)
	}
	stream.write("store_stream = ")
	p.variable(&stream, place.Stream)
	stream.write("; ")
	stream.append(p.macroCall(head, place, at, one))
	return wrapped("{ ", stream, " store_stream = 0; }")
}

func (p *printer) store(store *plan.Store) (statements []statement) {
	content, packed := store.Content, int64(0)
	if content.Payloads == nil && content.Tile == nil {
		for _, span := range store.Spans {
			storeRange := func(i int64) []statement {
				return []statement{p.storePiece(&store.Place, span.Offset+i*span.Stride, piece{length: span.Length, start: content.Start + packed + i*span.Length})}
			}
			if span.Count == 1 {
				statements = append(statements, storeRange(0)...)
			} else {
				statements = append(statements, loop(span.Count, storeRange(0), storeRange(1)))
			}
			packed += span.Count * span.Length
		}
		return statements
	}
	data, err := content.Bytes(store.Size())
	if err != nil {
		p.err = err
		return nil
	}
	for at, length := range store.Ranges {
		for rest := data[packed : packed+length]; len(rest) > 0; {
			one := firstPiece(rest, store.Element)
			statements = append(statements, p.storePiece(&store.Place, at, one))
			at += one.length
			rest = rest[one.length:]
		}
		packed += length
	}
	return rollIntoLoops(statements)
}

// expect prints a check as one statement for each piece of its known bytes.
func (p *printer) expect(expect *plan.Expect) (statements []statement) {
	p.rounded = p.rounded || expect.Rounded
	packed := int64(0)
	for at, length := range expect.Ranges {
		for end := packed + length; packed < end; {
			run := int64(0)
			for packed+run < end && expect.Known[packed+run] {
				run++
			}
			for rest := expect.Want[packed : packed+run]; len(rest) > 0; {
				one := firstPiece(rest, expect.Element)
				if packed+one.length > p.FirstByte && (p.MostPieces == 0 || len(statements) < p.MostPieces) {
					statements = append(statements, p.expectPiece(expect, at, one))
				}
				at, packed, rest = at+one.length, packed+one.length, rest[one.length:]
			}
			if run == 0 {
				at, packed = at+1, packed+1
			}
		}
	}
	return rollIntoLoops(statements)
}

func (p *printer) expectPiece(expect *plan.Expect, at int64, one piece) statement {
	macro := "EXPECT"
	p.need(p.loadSupport(), compare)
	if one.tile == nil {
		macro = "EXPECT_PATTERN"
		p.need(pattern, expectPattern)
	} else {
		p.need(repeat, expectValues)
	}
	return p.macroCall(fmt.Sprintf("%s(%q, %s, %q, ", macro, p.name(expect.After), one.scalar.name, one.scalar.format), &expect.Place, at, one)
}
