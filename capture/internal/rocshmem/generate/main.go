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
	list := func(macro string, functions []rocshmem.Function) {
		for _, function := range functions {
			fmt.Fprintf(&table, "%s(%s, %s)\n", macro, function.Name, function.Symbol)
			fmt.Fprintln(&symbols, function.Symbol)
			fmt.Fprintf(&options, "--wrap=%s\n", function.Symbol)
		}
	}
	list("FUNCTION", rocshmem.Functions())
	list("OVERLOAD", rocshmem.Overloads)
	for _, function := range rocshmem.Functions() {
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
