package schema

import (
	"slices"
	"strings"
)

// Class is how an element's bytes are read as a value.
type Class string

// The classes.
const (
	ClassBytes    Class = "bytes" // matches any type
	ClassText     Class = "text"
	ClassSigned   Class = "signed"
	ClassUnsigned Class = "unsigned"
	ClassLogical  Class = "logical"
	ClassFloat    Class = "float"    // IEEE 754, of the element's size
	ClassExtended Class = "extended" // x87: ten bytes, then padding that is recorded as zero
	ClassMarker   Class = "marker"   // MPI_LB and MPI_UB
	ClassBfloat   Class = "bfloat"   // the upper half of a float
	ClassE4M3     Class = "e4m3"     // OCP's fp8 with 4 bits of exponent
	ClassE5M2     Class = "e5m2"
	ClassE4M3FNUZ Class = "e4m3fnuz" // fp8 as AMD's gfx942 has it: no infinity, and NaN in place of -0
	ClassE5M2FNUZ Class = "e5m2fnuz"
)

// IsFloating reports whether the class is a format of floating-point numbers.
func (c Class) IsFloating() bool {
	switch c {
	case ClassFloat, ClassExtended, ClassBfloat, ClassE4M3, ClassE5M2, ClassE4M3FNUZ, ClassE5M2FNUZ:
		return true
	}
	return false
}

// Shape is how many values an element holds.
type Shape string

// The shapes.
const (
	ShapeScalar  Shape = "scalar"
	ShapeComplex Shape = "complex"
	ShapeTwin    Shape = "twin"     // a value, and an index of the same type
	ShapeWithInt Shape = "with_int" // a value, and an index that is a 4-byte int
)

// Element is a predefined datatype. Its size is in its definition, because it varies by platform.
type Element struct {
	Name  string
	Class Class
	Shape Shape
}

// Elements returns the predefined datatypes. A definition names one by its index.
func Elements() []Element { return elements }

// Traces hold indexes into this list, so it only ever grows at its end.
var elements = slices.Concat(
	named(ClassBytes, ShapeScalar, "BYTE PACKED"),
	named(ClassText, ShapeScalar, "CHAR WCHAR CHARACTER"),
	named(ClassSigned, ShapeScalar, `SIGNED_CHAR SHORT INT LONG LONG_LONG_INT INT8_T INT16_T INT32_T INT64_T
		AINT OFFSET COUNT INTEGER INTEGER1 INTEGER2 INTEGER4 INTEGER8 INTEGER16 F90_INTEGER`),
	named(ClassUnsigned, ShapeScalar, `UNSIGNED_CHAR UNSIGNED_SHORT UNSIGNED UNSIGNED_LONG UNSIGNED_LONG_LONG
		UINT8_T UINT16_T UINT32_T UINT64_T`),
	named(ClassLogical, ShapeScalar, "C_BOOL CXX_BOOL LOGICAL LOGICAL1 LOGICAL2 LOGICAL4 LOGICAL8 LOGICAL16"),
	named(ClassFloat, ShapeScalar, "FLOAT DOUBLE REAL DOUBLE_PRECISION REAL2 REAL4 REAL8 REAL16 F90_REAL"),
	named(ClassFloat, ShapeComplex, `C_FLOAT_COMPLEX C_DOUBLE_COMPLEX CXX_FLOAT_COMPLEX CXX_DOUBLE_COMPLEX
		COMPLEX DOUBLE_COMPLEX COMPLEX4 COMPLEX8 COMPLEX16 COMPLEX32 F90_COMPLEX`),
	named(ClassExtended, ShapeScalar, "LONG_DOUBLE"),
	named(ClassExtended, ShapeComplex, "C_LONG_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX"),
	named(ClassExtended, ShapeWithInt, "LONG_DOUBLE_INT"),
	named(ClassFloat, ShapeWithInt, "FLOAT_INT DOUBLE_INT"),
	named(ClassSigned, ShapeWithInt, "SHORT_INT LONG_INT"),
	named(ClassSigned, ShapeTwin, "2INT 2INTEGER"),
	named(ClassFloat, ShapeTwin, "2REAL 2DOUBLE_PRECISION"),
	named(ClassMarker, ShapeScalar, "LB UB"),
	// Where long double is IEEE binary128 rather than x87, the recorder names these instead.
	named(ClassFloat, ShapeScalar, "LONG_DOUBLE"),
	named(ClassFloat, ShapeComplex, "C_LONG_DOUBLE_COMPLEX CXX_LONG_DOUBLE_COMPLEX"),
	named(ClassFloat, ShapeWithInt, "LONG_DOUBLE_INT"),
	// SHMEM and UCP have C's types, each under one name.
	[]Element{
		{"byte", ClassBytes, ShapeScalar}, {"16 bytes", ClassBytes, ShapeScalar},
		{"int8_t", ClassSigned, ShapeScalar}, {"int16_t", ClassSigned, ShapeScalar},
		{"int32_t", ClassSigned, ShapeScalar}, {"int64_t", ClassSigned, ShapeScalar},
		{"uint8_t", ClassUnsigned, ShapeScalar}, {"uint16_t", ClassUnsigned, ShapeScalar},
		{"uint32_t", ClassUnsigned, ShapeScalar}, {"uint64_t", ClassUnsigned, ShapeScalar},
		{"float", ClassFloat, ShapeScalar}, {"double", ClassFloat, ShapeScalar},
		{"float _Complex", ClassFloat, ShapeComplex}, {"double _Complex", ClassFloat, ShapeComplex},
		{"long double", ClassExtended, ShapeScalar}, {"long double", ClassFloat, ShapeScalar},
	},
	// GPUs have narrower floating-point types.
	[]Element{
		{"float16", ClassFloat, ShapeScalar}, {"bfloat16", ClassBfloat, ShapeScalar},
		{"float8_e4m3", ClassE4M3, ShapeScalar}, {"float8_e5m2", ClassE5M2, ShapeScalar},
		{"float8_e4m3fnuz", ClassE4M3FNUZ, ShapeScalar}, {"float8_e5m2fnuz", ClassE5M2FNUZ, ShapeScalar},
	},
)

// elementNamed returns the index of the first element with the name.
func elementNamed(name string) int {
	return slices.IndexFunc(elements, func(element Element) bool { return element.Name == name })
}

func named(class Class, shape Shape, names string) []Element {
	var list []Element
	for name := range strings.FieldsSeq(names) {
		list = append(list, Element{"MPI_" + name, class, shape})
	}
	return list
}

// Operator is the function that a reduction or an atomic applies.
type Operator int64

// The operators.
const (
	OperatorNone Operator = iota
	OperatorUser
	OperatorMax
	OperatorMin
	OperatorSum
	OperatorProd
	OperatorLand
	OperatorBand
	OperatorLor
	OperatorBor
	OperatorLxor
	OperatorBxor
	OperatorMinloc
	OperatorMaxloc
	OperatorReplace
	OperatorNoOp
	OperatorCompareSwap
	OperatorAvg       // the sum divided by the number of terms
	OperatorPremulSum // the sum of each rank's operand times that rank's factor
)

var operatorNames = strings.Fields(`NONE USER MAX MIN SUM PROD LAND BAND LOR BOR LXOR BXOR MINLOC MAXLOC
	REPLACE NO_OP COMPARE_SWAP AVG PREMUL_SUM`)

// String returns the operator's name without a library's prefix, such as "SUM".
func (o Operator) String() string { return operatorNames[o] }
