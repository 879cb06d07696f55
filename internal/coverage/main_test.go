package main

import (
	"debug/elf"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

func TestThePageIsCurrent(t *testing.T) {
	if committed, err := os.ReadFile("../../docs/coverage.md"); err != nil || string(committed) != page() {
		t.Errorf("run make docs (%v)", err)
	}
}

func TestEveryCallThatIsRecordedOnlyHasAReason(t *testing.T) {
	for _, name := range namesOf(schema.KindUnmodelled) {
		if reasons[name] == "" {
			t.Errorf("nothing says why MPI_%s is not checked", name)
		}
	}
}

func TestEveryFunctionOfTheInstalledMPIsHasAClass(t *testing.T) {
	debian, _ := filepath.Glob("/usr/lib/*/libmpich.so")
	conda, _ := filepath.Glob("../../.tools/*/lib/libmpi.so")
	if len(debian)+len(conda) == 0 {
		t.Fatal("no MPI is installed; make test installs them")
	}
	for _, library := range append(debian, conda...) {
		file, err := elf.Open(library)
		if err != nil {
			t.Fatal(err)
		}
		symbols, err := file.DynamicSymbols()
		_ = file.Close()
		if err != nil {
			t.Fatal(err)
		}
		for _, symbol := range symbols {
			name, isMPI := strings.CutPrefix(symbol.Name, "MPI_")
			isFunction := isMPI && elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && name != strings.ToUpper(name)
			if isFunction && schema.Lookup(symbol.Name) == nil && !slices.ContainsFunc(irrelevant, func(pattern string) bool {
				matches, _ := path.Match(pattern, strings.TrimSuffix(name, "_c"))
				return matches
			}) {
				t.Errorf("%s has %s, which is in no class", library, symbol.Name)
			}
		}
	}
}
