// Command generate writes what the recorder and the link-time wrappers need to know of rocSHMEM's symbols.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/verbatim-hpc/verbatim/capture/internal/rocshmem"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FOLDER")
	}
	var names, table, symbols, options strings.Builder
	list := func(macro string, function rocshmem.Function, more ...string) {
		fmt.Fprintf(&table, "%s(%s)\n", macro, strings.Join(append([]string{function.Name, function.Symbol}, more...), ", "))
		fmt.Fprintln(&symbols, function.Symbol)
		fmt.Fprintf(&options, "--wrap=%s\n", function.Symbol)
	}
	for _, function := range rocshmem.Overloads {
		list("OVERLOAD", function)
	}
	table.WriteString("#ifdef ALIAS\n")
	for _, alias := range rocshmem.Aliases() {
		list("ALIAS", alias.Function, alias.Original)
	}
	table.WriteString("#endif\n")
	for _, function := range rocshmem.Functions() {
		list("FUNCTION", function)
		fmt.Fprintf(&names, "#define %[1]s %[2]s\n#define OPERATION_%[2]s OPERATION_%[1]s\n", function.Name, function.Symbol)
	}
	const notice = "/* Generated from the schema package. DO NOT EDIT. */\n"
	write := func(name, text string) error {
		return os.WriteFile(filepath.Join(os.Args[1], name), []byte(text), 0o666)
	}
	err := errors.Join(write("rocshmem_names.h", notice+names.String()), write("rocshmem.def", notice+table.String()),
		write("rocshmem.symbols", symbols.String()), write("rocshmem.options", options.String()))
	if err != nil {
		log.Fatal(err)
	}
}
