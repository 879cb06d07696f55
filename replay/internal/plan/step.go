// Package plan defines the flat list of steps that a replay executes. A plan knows no API: a call is a function name
// and typed arguments. The interpreter runs a plan, and package emit prints it as C.
package plan

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Step is one of Call, Allocate, Release, Store and Expect.
type Step interface{ step() }

func (*Call) step()     {}
func (*Allocate) step() {}
func (*Release) step()  {}
func (*Store) step()    {}
func (*Expect) step()   {}

// Class is a kind of variable. In C, the variables of a class are one array with this element type, named
// after Name.
type Class struct{ Name, CType string }

// Variable holds one machine word: a handle, an address or a number.
type Variable struct {
	Class *Class
	Index int // among the variables of its class
	Slot  int // among all variables of its rank
}

// Call calls a function. No name in a Call comes from a trace, so a trace cannot choose what code runs.
type Call struct {
	Function string
	// Fallback is called instead of Function if the library lacks Function.
	Fallback string
	Args     []Arg
	// Result is an ArgValue that says where the function's return value is stored, or nil.
	Result *Arg
	// Until repeats the call until the variable holds an int other than zero.
	Until *Variable
	// ListOwner is the request, if any, until whose completion the call's array arguments must stay allocated.
	ListOwner *Variable
	// Helper says that the interpreter provides the function, not a library. A C file omits a helper that has no
	// Support.
	Helper bool
	// EachRound marks a setup call that a repeating C file makes in every round instead of once.
	EachRound bool
	// Support is the C source of the definitions that the call needs.
	Support string
}

// Allocate points a variable at Size new bytes, which start PageOffset bytes into a page.
type Allocate struct {
	Variable         *Variable
	Size, PageOffset int64
	Memory           schema.Memory
}

// Release frees the memory of an Allocate.
type Release Allocate

// Span is Count ranges of Length bytes, Stride bytes apart, at an offset from a variable.
type Span struct{ Offset, Length, Stride, Count int64 }

// Place is a set of memory ranges, listed in the order in which their content is packed.
type Place struct {
	Base    *Variable
	Origin  int64 // the address that Base had in the trace
	Spans   []Span
	Memory  schema.Memory
	Element *datatype.Element // the type in which C prints the values; nil for raw bytes
	Stream  *Variable         // the GPU stream that orders the access, or nil
}

// Store writes memory directly, as the application did between its calls.
type Store struct {
	Place
	Content Content
	// ByValue marks an operand that is passed by value. Such a store has no Base and is not executed: it only tells
	// package oracle what the operand is.
	ByValue bool
}

// Expect compares memory with what a correct library leaves there. Only a C file executes it, since a replay is
// recorded and then judged by the checker.
type Expect struct {
	Place
	Want []byte
	// Known says which bytes of Want are compared.
	Known []bool
	// Rounded allows for a floating-point result that depends on the order of evaluation.
	Rounded bool
	After   string // the function whose result is checked
}

// ArgKind says how an argument's value is computed.
type ArgKind uint8

// The kinds of argument, numbered as in the interpreter.
const (
	ArgNumber    ArgKind = iota
	ArgConstant          // Name, as the library defines it
	ArgValue             // Variable plus Number
	ArgReference         // the address of Variable
	ArgList              // an array of Items, each of Width
	ArgRecord            // a struct of Number bytes, whose Items are its fields
	ArgUnion             // the bitwise or of Items
	ArgFloat             // a floating-point number of Width, whose bits are Number
	ArgBytes             // an array of Bytes with a zero after them
)

// Width is the size of a list's item or a record's field.
type Width uint8

// The widths, numbered as in the interpreter.
const (
	WidthInt Width = iota
	WidthWord
	WidthHandle // of the MPI that is loaded
	WidthCount  // a word in a large-count call, and otherwise an int
	WidthByte
	WidthShort
)

// Arg is an argument.
type Arg struct {
	Kind     ArgKind
	Width    Width
	Number   int64
	Name     string // the name of a constant, or the C text of a number or a record
	CType    string // the type of a record or of a list's items, or the type to which C casts a value
	Variable *Variable
	Items    []Arg
	Bytes    []byte
	Field    *Field
}

// Field is where an argument lies in its record.
type Field struct {
	Name   string
	Offset int64
	Width  Width
}

// Number returns an integer argument.
func Number(value int64) Arg { return Arg{Number: value} }

// Named returns an integer argument that C prints by name.
func Named(name string, value int64) Arg { return Arg{Name: name, Number: value} }

// Null is the null pointer.
var Null = Named("NULL", 0)

// Text returns a string argument. A C file accepts only letters, digits and a few punctuation marks in it.
func Text(text string) Arg { return Arg{Kind: ArgBytes, Bytes: []byte(text)} }

// Expression returns a C expression, which the interpreter cannot evaluate. The text must not come from a trace.
func Expression(text string) Arg { return Arg{Kind: ArgRecord, Name: text} }

// Constant returns a named constant whose value depends on the library, such as MPI_ANY_TAG.
func Constant(name string) Arg { return Arg{Kind: ArgConstant, Name: name} }

// Value passes a variable.
func Value(variable *Variable) Arg { return Arg{Kind: ArgValue, Variable: variable} }

// Reference passes a variable's address.
func Reference(variable *Variable) Arg { return Arg{Kind: ArgReference, Variable: variable} }

// List passes an array.
func List(cType string, width Width, items ...Arg) Arg {
	return Arg{Kind: ArgList, CType: cType, Width: width, Items: items}
}

// Numbers passes an array of integers.
func Numbers(cType string, width Width, values []int64) Arg {
	items := make([]Arg, len(values))
	for i, value := range values {
		items[i].Number = value
	}
	return List(cType, width, items...)
}
