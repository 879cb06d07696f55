// Package plan is the flat program that a trace is lowered to. It knows no API: a call is a name and
// typed arguments. The interpreter runs a plan, and the emitter prints it as C.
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

// Class is a kind of variable, with its name and type in C.
type Class struct{ Name, CType string }

// Variable holds one machine word: a handle, an address or a number.
type Variable struct {
	Class *Class
	Index int // among those of its class
	Slot  int // among all of the rank's
}

// Call calls a function. No name in it comes from a trace.
type Call struct {
	Function string
	// Fallback is called instead by a library that lacks Function.
	Fallback string
	Args     []Arg
	// Result is the Value that takes what the function returns.
	Result *Arg
	// Until repeats the call until the variable holds an int other than zero.
	Until *Variable
	// ListOwner is the request that the call's lists must last for.
	ListOwner *Variable
	// Helper says that the function is the interpreter's own. C does without it, unless it has Support.
	Helper bool
	// EachRound says that a program which repeats itself makes this part of its beginning every time.
	EachRound bool
	// Support is the definitions that the call needs in C.
	Support string
}

// Allocate gives a variable Size bytes that start Phase bytes into a page.
type Allocate struct {
	Variable         *Variable
	Size, PageOffset int64
	Memory           schema.Memory
}

// Release frees what Allocate gave.
type Release Allocate

// Span is Count ranges of Length bytes, Stride bytes apart, at an offset from a variable.
type Span struct{ Offset, Length, Stride, Count int64 }

// Place is memory, in the order in which its content is packed.
type Place struct {
	Base    *Variable
	Origin  int64 // the address that Base had in the trace
	Spans   []Span
	Memory  schema.Memory
	Element *datatype.Element // how to print it; nil for bytes
	Stream  *Variable         // that orders the access, or nil
}

// Store is a store of the program's own.
type Store struct {
	Place
	Content Content
	// ByValue is set for an operand that is passed by value. It has no Base, and only says what the operand is.
	ByValue bool
}

// Expect compares memory with what a correct library leaves there. Only the C file does that:
// a replay is judged by the checker.
type Expect struct {
	Place
	Want []byte
	// Known says which of them are to be compared.
	Known []bool
	// Rounded allows for a floating-point result that depends on the order of evaluation.
	Rounded bool
	After   string // the function whose result it is
}

// ArgKind is how an argument is made.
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
	Name     string // a constant's; or how C spells a number or a record
	CType    string // of a list's items or a record; or what C casts a value to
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

// Named returns an integer that C spells with a name.
func Named(name string, value int64) Arg { return Arg{Name: name, Number: value} }

// Null is the null pointer.
var Null = Named("NULL", 0)

// Text returns a string. C takes only a word of letters, digits and a few signs.
func Text(text string) Arg { return Arg{Kind: ArgBytes, Bytes: []byte(text)} }

// Expression returns one that only C can evaluate. Nothing in it comes from a trace.
func Expression(text string) Arg { return Arg{Kind: ArgRecord, Name: text} }

// Constant returns a value that differs between libraries.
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
