package schema

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Site is one frame of the call stack of a recorded call. A place in the program has a Site for each stack that led to
// it.
type Site struct {
	ID       int64  `parquet:"site"`
	Module   string `parquet:"module"`
	Offset   int64  `parquet:"module_offset"`
	Function string `parquet:"function"`
	File     string `parquet:"file"`
	Line     int64  `parquet:"line"`
	// Caller is the ID of the next frame outwards, or 0.
	Caller       int64 `parquet:"caller"`
	InExecutable bool  `parquet:"in_executable"`
}

// String returns the site as people name it: file and line, or else function or module.
func (s Site) String() string {
	switch {
	case s.File != "":
		return fmt.Sprintf("%s:%d", filepath.Base(s.File), s.Line)
	case s.Module == "":
		return "unknown"
	case s.Function != "":
		return fmt.Sprintf("%s (%s+%#x)", withoutTemplateArguments(s.Function), filepath.Base(s.Module), s.Offset)
	}
	return fmt.Sprintf("%s+%#x", filepath.Base(s.Module), s.Offset)
}

// withoutTemplateArguments shortens a long C++ name. PyTorch's names can fill a screen.
func withoutTemplateArguments(function string) string {
	const longestKept = 80
	name, _, isTemplate := strings.Cut(function, "<")
	if isTemplate && len(function) > longestKept {
		return name + "<...>"
	}
	return function
}

// CallStack is a site and its callers, the innermost first.
type CallStack []Site

const maxFrames = 64

// StackOf returns the call stack of a site, as far as lookUp knows the callers. lookUp must return a zero Site for an
// unknown id.
func StackOf(id int64, lookUp func(id int64) Site) CallStack {
	stack := CallStack{lookUp(id)}
	for caller := stack[0].Caller; caller != 0 && len(stack) < maxFrames; caller = stack[len(stack)-1].Caller {
		site := lookUp(caller)
		if site.ID == 0 {
			break
		}
		stack = append(stack, site)
	}
	return stack
}

// These are the functions of libraries that communicate on a program's behalf, and are often linked into its executable.
var libraryFunction = regexp.MustCompile(`^(?:P?ARMCII?X?_|armci_|gmr_|comex_|p?n?ga_|N?GA_|wnga_|gai_|BI_|PB_C|C?blacs_|C?[sdczi](?:ge|tr)(?:sd|rv|bs|br)2d|` +
	`C?[sdczi]g(?:sum|amx|amn)2d|p[sdcz][a-z0-9]{3,5}_$|Petsc|Vec[A-Z]|Mat[A-Z]|KSP[A-Z]|PC[A-Z]|MPIU_|H5|hypre_|HYPRE_|ncmpi|_gfortran_caf_|boost::mpi::)`)

// Own returns the index of the innermost frame that is the program's own: in its executable, and not in a known
// library. It returns 0 if there is none.
func (s CallStack) Own() int {
	return max(slices.IndexFunc(s, func(site Site) bool { return site.InExecutable && !libraryFunction.MatchString(site.Function) }), 0)
}

// String names the program's own frame, and then the innermost frame if that differs.
func (s CallStack) String() string {
	if own := s.Own(); own > 0 {
		return fmt.Sprintf("%s, through %s", s[own], s[0])
	}
	return s[0].String()
}
