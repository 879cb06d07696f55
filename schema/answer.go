package schema

import "strings"

// Question is something that a library tells the program, other than data. Traces hold these numbers, so the list only
// ever grows at its end.
type Question int64

// The questions.
const (
	QuestionSource Question = iota // of a status; so are the next two
	QuestionTag
	QuestionBytes
	QuestionItems    // how many items of a datatype a status counts
	QuestionElements // and how many predefined elements
	QuestionPosition // a file pointer, or how far a buffer has been packed
	QuestionByteOffset
	QuestionSize // of a file or a datatype
	QuestionLowerBound
	QuestionExtent
	QuestionTrueLowerBound
	QuestionTrueExtent
)

// QuestionNames has their names, in order.
var QuestionNames = strings.Fields(`source tag bytes items elements position byte_offset size lower_bound extent
	true_lower_bound true_extent`)

// Operand says which buffer a snapshot of a call of the program's own operator shows.
type Operand int64

// The operands.
const (
	OperandLeft Operand = iota
	OperandRight
	OperandResult // its Changed is the time
	// OperandOwn is the reduction's own source or destination, if every call of the operator was recorded. Its Changed is 1
	// if the operator commutes.
	OperandOwn
	// OperandEnds follows one of the others whose bytes were not kept. Its Digest is that of the first item, and its
	// Changed that of the last.
	OperandEnds
)

// OperandNames has their names, in order.
var OperandNames = strings.Fields("left right result own ends")
