// Package rocshmem works out the mangled C++ symbols of rocSHMEM's functions from the table of operations.
package rocshmem

import (
	"fmt"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Function is an operation and its symbol.
type Function struct{ Name, Symbol string }

// Overloads are the symbols of the set-up functions that take an MPI_Comm, in Open MPI's and MPICH's builds.
var Overloads = []Function{
	{"rocshmem_init", "_ZN8rocshmem13rocshmem_initEP19ompi_communicator_t"},
	{"rocshmem_init", "_ZN8rocshmem13rocshmem_initEi"},
	{"rocshmem_init_thread", "_ZN8rocshmem20rocshmem_init_threadEiPii"},
}

// Functions returns one symbol for each of rocSHMEM's operations.
func Functions() (functions []Function) {
	for _, operation := range schema.Operations() {
		if strings.HasPrefix(operation.Name, "rocshmem_") {
			functions = append(functions, Function{operation.Name, symbolOf(operation)})
		}
	}
	return functions
}

// Alias is a second symbol of an operation, with the same parameters as the Original.
type Alias struct {
	Function
	Original string
}

// Aliases returns rocSHMEM 2's symbols for the functions that take a context. In that version the context's struct has
// no tag, so it is mangled by its typedef name.
func Aliases() (aliases []Alias) {
	for _, function := range Functions() {
		if older := strings.Replace(function.Symbol, context, "NS_14rocshmem_ctx_tE", 1); older != function.Symbol {
			aliases = append(aliases, Alias{Function{function.Name, older}, function.Symbol})
		}
	}
	return aliases
}

// Types are written as the Itanium C++ ABI mangles them, before substitutions.
const (
	team    = "Pm"
	context = "NS_12rocshmem_ctxE"
	config  = "PKNS_22rocshmem_team_config_tE"
)

// irregular has the parameter types of the functions for which typesOf cannot derive them.
var irregular = map[string][]string{
	"rocshmem_init_thread":        {"i", "Pi", "P19ompi_communicator_t"},
	"rocshmem_init_attr":          {"j", "PNS_20rocshmem_init_attr_tE"},
	"rocshmem_ctx_create":         {"l", "P" + context},
	"rocshmem_ptr":                {"PKv", "i"},
	"rocshmem_team_split_strided": {team, "i", "i", "i", config, "l", "P" + team},
	"rocshmem_team_split_2d":      {team, "i", config, "l", "P" + team, config, "l", "P" + team},

	"rocshmem_alltoallvmem_on_stream": {team, "Pv", "PKm", "PKm", "Pv", "PKm", "PKm", "P12ihipStream_t"},
}

var scalars = map[string]string{
	"float": "f", "double": "d", "char": "c", "schar": "a", "short": "s", "int": "i", "long": "l", "longlong": "x",
	"uchar": "h", "ushort": "t", "uint": "j", "ulong": "m", "ulonglong": "y", "int8": "a", "int16": "s", "int32": "i",
	"int64": "l", "uint8": "h", "uint16": "t", "uint32": "j", "uint64": "m", "size": "m", "ptrdiff": "l", "signal": "m",
}

// typesOf returns the mangled types of a function's parameters, which it derives from their names and the type in the
// function's name.
func typesOf(operation *schema.Operation) (types []string) {
	if listed, found := irregular[operation.Name]; found {
		return listed
	}
	word, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(operation.Name, "rocshmem_"), "ctx_"), "_")
	item, found := scalars[word]
	if !found {
		item = "v"
	}
	remote := "P" + item
	if operation.Variant == schema.VariantGet {
		remote = "PK" + item
	}
	byParameter := map[string]string{
		"ctx": context, "team": team, "stream": "P12ihipStream_t", "target": remote, "sendbuf": "PK" + item, "recvbuf": "P" + item,
		"address": "P" + item, "values": "P" + item, "value": item, "cond": item, "signal": "Pm", "indices": "Pm", "mask": "PKi",
		"nelems": "m", "size": "m", "alignment": "m", "signalvalue": "m",
		"intnelems": "i", "peer": "i", "root": "i", "cmp": "i", "signalop": "i", "code": "i",
		"setstart": "i", "setstride": "i", "setsize": "i", "psync": "Pl",
	}
	for _, param := range operation.Params {
		if param.Name != "_" { // the second word of a context
			types = append(types, byParameter[param.Name])
		}
	}
	return types
}

// seen lists a symbol's substitution candidates: the types that it has spelled out so far, after its namespace.
type seen []string

// mangle returns a type's encoding, in which a type that has been seen is replaced by a back reference.
func (s *seen) mangle(name string) string {
	if len(name) == 1 {
		return name
	}
	if at := slices.Index(*s, name); at >= 0 {
		return fmt.Sprintf("S%d_", at)
	}
	mangled := name
	if name[0] == 'P' || name[0] == 'K' {
		mangled = name[:1] + s.mangle(name[1:])
	}
	*s = append(*s, name)
	return mangled
}

func symbolOf(operation *schema.Operation) string {
	name := strings.TrimSuffix(operation.Name, schema.OverActiveSet)
	symbol, types := fmt.Sprintf("_ZN8rocshmem%d%sE", len(name), name), typesOf(operation)
	if len(types) == 0 {
		return symbol + "v"
	}
	var earlier seen
	for _, name := range types {
		symbol += earlier.mangle(name)
	}
	return symbol
}
