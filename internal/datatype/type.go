// Package datatype works out where a datatype's bytes lie and which elements they form.
//
// An element is a predefined type. An item is one instance of a datatype, as counted by MPI's count argument. The
// packed bytes of some items are their data in the order of the type map, without gaps.
package datatype

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/verbatim-hpc/verbatim/schema"
)

// No address space is larger, so sums of a few such values cannot overflow.
const maxExtent = 1 << 57

// Element is a predefined type with its size on the recorded platform.
type Element struct {
	schema.Element
	Size int64
	// AnyRounding is set if the job used a rounding mode other than to nearest.
	AnyRounding bool
}

// ValueSize returns the size of the element's first value: all of a scalar, the real part of a complex number, or the
// part of a pair before its index.
func (e *Element) ValueSize() int64 {
	switch e.Shape {
	case schema.ShapeWithInt:
		return e.Size - 4
	case schema.ShapeTwin, schema.ShapeComplex:
		return e.Size / 2
	}
	return e.Size
}

// Type is a datatype: one element, or pieces of other types.
type Type struct {
	Size, Extent int64
	Low, High    int64 // the range of bytes that one item touches, relative to its address
	// Uniform is the element that it consists of, or nil if it has several kinds or none.
	Uniform  *Element
	Extended bool // it holds an x87 number, whose padding is not data
	Padded   bool // a library may copy bytes next to its elements
	Untyped  bool // it holds bytes that match any type

	dense     bool    // an item's bytes are adjacent and in order, and hold no x87 number
	ascending bool    // an item's bytes are in order, perhaps with gaps
	runs      float64 // an upper bound on the runs in one item
	starts    []int64 // where each piece starts among an item's packed bytes
	depth     int
	pieces    []Piece
	signature signature
}

// Piece is Blocks blocks, Stride bytes apart, of Items consecutive items of a type.
type Piece struct {
	Displacement, Blocks, Stride, Items int64
	Type                                *Type
}

// elements interns elements, so that equal ones compare equal as pointers, whichever rank defined them.
var elements sync.Map

func intern(element Element) *Element {
	interned, _ := elements.LoadOrStore(element, &element)
	return interned.(*Element)
}

// WithAnyRounding returns a copy of a predefined type whose element has AnyRounding set.
func (t *Type) WithAnyRounding() *Type {
	if t.Uniform == nil {
		return t
	}
	other, element := *t, *t.Uniform
	element.AnyRounding = true
	other.Uniform = intern(element)
	return &other
}

// NewElement returns a predefined type, given its index in schema.Elements.
func NewElement(index, size, extent int64) (*Type, error) {
	if index < 0 || index >= int64(len(schema.Elements())) {
		return nil, fmt.Errorf("it has the unknown element %d; a newer verbatim may know it", index)
	}
	element := intern(Element{Element: schema.Elements()[index], Size: min(max(size, 0), 65)})
	if element.Class == schema.ClassMarker {
		return &Type{dense: true, ascending: true, signature: emptySignature}, nil
	}
	isPlausible := element.ValueSize() > 0 && size <= extent && extent <= 64
	if !isPlausible {
		return nil, fmt.Errorf("%s has size %d and extent %d", element.Name, size, extent)
	}
	t := &Type{Size: size, Extent: extent, High: size, Uniform: element, signature: signatureOf(element), ascending: true, runs: 2}
	if element.Shape == schema.ShapeWithInt {
		t.High = max(element.ValueSize(), 4) + 4
	}
	t.Extended, t.Untyped = element.Class == schema.ClassExtended, element.Class == schema.ClassBytes
	t.Padded, t.dense = t.Extended || extent != size, !t.Extended && t.High == size
	return t, nil
}

var errTooLarge = errors.New("a datatype is larger than any address space")

// New returns a derived type.
func New(pieces []Piece, extent int64) (*Type, error) {
	t := &Type{Extent: extent, dense: true, ascending: true, signature: emptySignature}
	if !fits(extent, 1) {
		return nil, errTooLarge
	}
	for _, piece := range pieces {
		if piece.Type == nil || piece.Blocks < 0 || piece.Items < 0 {
			return nil, errors.New("a datatype has a malformed piece")
		}
		t.depth = max(t.depth, piece.Type.depth+1)
		if t.depth > schema.MaxTypeDepth {
			return nil, fmt.Errorf("a datatype is nested more than %d deep", schema.MaxTypeDepth)
		}
		if piece.Blocks == 0 || piece.Items == 0 || piece.Type.Size == 0 {
			continue
		}
		sizeFits := fits(piece.Blocks, piece.Items) && piece.Type.Fits(piece.Items) && fits(piece.Blocks*piece.Items, piece.Type.Size)
		boundsFit := fits(piece.Blocks-1, piece.Stride) && fits(piece.Displacement, 1)
		if !sizeFits || !boundsFit {
			return nil, errTooLarge
		}
		t.add(piece)
		if !fits(t.Size, 1) || !fits(t.Low, 1) || !fits(t.High, 1) {
			return nil, errTooLarge
		}
	}
	return t, nil
}

func fits(a, b int64) bool { return math.Abs(float64(a)*float64(b)) <= maxExtent }

// Fits reports whether count items could fit in an address space. The other methods require such a count.
func (t *Type) Fits(count int64) bool {
	return count >= 0 && fits(count, t.Size) && fits(max(count-1, 0), t.Extent)
}

// add appends a piece that holds data, and updates the type's size, bounds and properties.
func (t *Type) add(piece Piece) {
	part := piece.Type
	low, high := part.Bounds(piece.Items)
	across := (piece.Blocks - 1) * piece.Stride
	low, high = piece.Displacement+low+min(across, 0), piece.Displacement+high+max(across, 0)
	t.dense = t.dense && part.Dense(piece.Items) && (piece.Blocks == 1 || piece.Stride == piece.Items*part.Size) &&
		(t.Size == 0 || low == t.High)
	blocksAscend := piece.Blocks == 1 || piece.Stride >= high-low-max(across, -across)
	t.ascending = t.ascending && part.Ascends(piece.Items) && blocksAscend && (t.Size == 0 || low >= t.High)
	t.runs, t.starts = t.runs+float64(piece.Blocks)*part.MostRuns(piece.Items), append(t.starts, t.Size)
	if t.Size == 0 {
		t.Low, t.High, t.Uniform = low, high, part.Uniform
	} else if t.Uniform != part.Uniform {
		t.Uniform = nil
	}
	t.Low, t.High = min(t.Low, low), max(t.High, high)
	t.Size += piece.Blocks * piece.Items * part.Size
	t.Extended = t.Extended || part.Extended
	t.Padded = t.Padded || part.Padded
	t.Untyped = t.Untyped || part.Untyped
	t.signature = t.signature.then(part.signature.repeat(piece.Blocks * piece.Items))
	t.pieces = append(t.pieces, piece)
}

// Pieces returns the pieces of a derived type that hold data.
func (t *Type) Pieces() []Piece { return t.pieces }

// Dense reports whether the bytes of count items are adjacent and in order.
func (t *Type) Dense(count int64) bool { return t.dense && (count <= 1 || t.Extent == t.Size) }

// Ascends reports whether each packed byte of count items lies after the one before.
func (t *Type) Ascends(count int64) bool {
	return t.ascending && (count <= 1 || t.Extent >= t.High-t.Low)
}

// MostRuns returns a bound on the steps that a Cursor takes over count items.
func (t *Type) MostRuns(count int64) float64 {
	switch {
	case t.isOneRun(count):
		return 1
	case t.isOneRun(1):
		return float64(count)
	}
	return float64(count) * t.runs
}

// isOneRun is like Dense, but counts the padding of an x87 number as data.
func (t *Type) isOneRun(count int64) bool {
	isWhole := t.dense || t.ascending && t.High-t.Low == t.Size
	return isWhole && (count <= 1 || t.Extent == t.Size)
}

// Bounds returns the range that count items touch, relative to their address.
func (t *Type) Bounds(count int64) (low, high int64) {
	if count == 0 || t.Size == 0 {
		return 0, 0
	}
	along := (count - 1) * t.Extent
	return t.Low + min(along, 0), t.High + max(along, 0)
}

// ElementAt returns the element that holds the packed byte at offset, the element's own packed offset, and its index
// among the elements.
func (t *Type) ElementAt(offset int64) (element *Element, start, index int64) {
	if t.Uniform != nil {
		return t.Uniform, offset - offset%t.Uniform.Size, offset / t.Uniform.Size
	}
	start, index = offset-offset%t.Size, offset/t.Size*t.elements()
	for _, piece := range t.pieces {
		items := piece.Blocks * piece.Items
		if offset < start+items*piece.Type.Size {
			element, inner, before := piece.Type.ElementAt(offset - start)
			return element, start + inner, index + before
		}
		start, index = start+items*piece.Type.Size, index+items*piece.Type.elements()
	}
	panic("datatype: pieces do not add up to the size")
}

func (t *Type) elements() (count int64) {
	if t.Uniform != nil {
		return t.Size / t.Uniform.Size
	}
	return t.signature.elements
}

// Describe names count items as a person would.
func (t *Type) Describe(count int64) string {
	switch {
	case t == nil:
		return fmt.Sprintf("%d x an unknown datatype", count)
	case t.Uniform == nil:
		return fmt.Sprintf("%d x a derived datatype of %d bytes", count, t.Size)
	case t.pieces == nil:
		return fmt.Sprintf("%d x %s", count, t.Uniform.Name)
	}
	return fmt.Sprintf("%d x a derived datatype of %d %s", count, t.elements(), t.Uniform.Name)
}
