package datatype

import (
	"hash/crc32"
	"math/bits"

	"github.com/verbatim-hpc/verbatim/schema"
)

// signature is a polynomial hash of a type signature. It distinguishes values only by their size and floating-point
// format: sending an int and receiving an int32_t is against the letter of the standard, but harmless.
type signature struct {
	hash, scale uint64 // scale is radix to the power of the number of values
	elements    int64
}

const (
	prime = 1<<61 - 1
	radix = 0x1234567890abcdf
)

var emptySignature = signature{scale: 1}

func multiply(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return bits.Rem64(high, low, prime)
}

// then returns the signature of s followed by next.
func (s signature) then(next signature) signature {
	return signature{(multiply(s.hash, next.scale) + next.hash) % prime, multiply(s.scale, next.scale), s.elements + next.elements}
}

func (s signature) repeat(count int64) signature {
	repeated := emptySignature
	for ; count > 0; count /= 2 {
		if count%2 == 1 {
			repeated = repeated.then(s)
		}
		s = s.then(s)
	}
	return repeated
}

func valueSignature(class schema.Class, size int64) signature {
	switch {
	case class == schema.ClassFloat || class == schema.ClassExtended:
		size += 100
	case class.IsFloating(): // formats of one size differ
		size += int64(crc32.ChecksumIEEE([]byte(class)))
	}
	return signature{hash: uint64(size), scale: radix}
}

func signatureOf(element *Element) signature {
	s := valueSignature(element.Class, element.ValueSize())
	switch element.Shape {
	case schema.ShapeWithInt:
		s = s.then(valueSignature(schema.ClassSigned, 4))
	case schema.ShapeTwin, schema.ShapeComplex:
		s = s.then(s)
	}
	s.elements = 1
	return s
}

// prefix returns the signature of the first bytes packed bytes of an array of items.
func (t *Type) prefix(bytes int64) signature {
	s, rest := t.signature.repeat(bytes/t.Size), bytes%t.Size
	if rest > 0 && t.pieces == nil {
		return s.then(valueSignature(t.Uniform.Class, rest))
	}
	for _, piece := range t.pieces {
		if rest == 0 {
			break
		}
		part := min(rest, piece.Blocks*piece.Items*piece.Type.Size)
		s, rest = s.then(piece.Type.prefix(part)), rest-part
	}
	return s
}

// Match reports whether bytes sent as one type may be received as the other.
func Match(sent, received *Type, bytes int64) bool {
	matchesAnyType := sent.Untyped || received.Untyped
	if bytes == 0 || matchesAnyType || sent.signature == received.signature {
		return true
	}
	return sent.Size > 0 && received.Size > 0 && sent.prefix(bytes).hash == received.prefix(bytes).hash
}
