package schema

import "strings"

// Question identifies a value, other than data, that a library returns to the program. Traces hold these numbers, so
// new ones go only at the end.
type Question int64

// The questions.
const (
	QuestionSource Question = iota // this and the next two are fields of a status
	QuestionTag
	QuestionBytes
	QuestionItems    // how many items of a datatype a status counts
	QuestionElements // how many predefined elements a status counts
	QuestionPosition // a file pointer, or how far a buffer has been packed
	QuestionByteOffset
	QuestionSize // of a file or a datatype
	QuestionLowerBound
	QuestionExtent
	QuestionTrueLowerBound
	QuestionTrueExtent
)

// QuestionNames has the questions' names, in order.
var QuestionNames = strings.Fields(`source tag bytes items elements position byte_offset size lower_bound extent
	true_lower_bound true_extent`)

// Operand says which buffer a PartOperatorCall snapshot shows.
type Operand int64

// The operands.
const (
	OperandLeft Operand = iota
	OperandRight
	OperandResult // its Changed is the time at which the operator returned
	// OperandOwn is the reduction's own source or destination. It is present only if every call of the operator was
	// recorded. Its Changed is 1 if the operator commutes.
	OperandOwn
	// OperandEnds follows another operand's snapshot whose bytes were not kept. Its Digest is the digest of that
	// operand's first item, and its Changed is the digest of the last item.
	OperandEnds
)

// OperandNames has the operands' names, in order.
var OperandNames = strings.Fields("left right result own ends")
