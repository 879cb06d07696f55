package doctor

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Diagnosis is what can be told of a program without running it.
type Diagnosis struct {
	Script    bool
	Obstacle  string   // why it cannot be recorded, or empty
	Layers    []string // that it is known to use through the dynamic linker
	Libraries []string
	Notes     []string
}

// layer has the symbols that show whether a program calls a library, or has it statically linked.
type layer struct {
	name           string
	calls, defines *regexp.Regexp
}

var layers = []layer{
	{"MPI", regexp.MustCompile(`(?i)^p?mpi_`), regexp.MustCompile(`^P?MPI_Init(_thread)?$`)},
	{"UCX", regexp.MustCompile(`^ucp_`), regexp.MustCompile(`^ucp_init_version$`)},
	{"SHMEM", regexp.MustCompile(`^(p?shmem_|nvshmem|_ZN8rocshmem)`), regexp.MustCompile(`^p?shmem_init$`)},
	{"NCCL", regexp.MustCompile(`^p?nccl[A-Z]`), regexp.MustCompile(`^ncclCommInitRank$`)},
}

// Examine inspects a program. If name is not an existing path, it is looked up on the PATH.
func Examine(name string) (*Diagnosis, error) {
	path := name
	if _, err := os.Stat(path); err != nil {
		path, err = exec.LookPath(name)
		if err != nil {
			return nil, fmt.Errorf("there is no program %s", name)
		}
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a program", name)
	}
	file, err := elf.Open(path)
	if err != nil {
		return examineScript(path)
	}
	defer func() { _ = file.Close() }()
	d := &Diagnosis{}
	switch {
	case file.Type != elf.ET_EXEC && file.Type != elf.ET_DYN:
		return nil, fmt.Errorf("%s is not a linked program", name)
	case file.Machine != ownMachine():
		d.Obstacle = fmt.Sprintf("it is for another kind of processor (%s)", file.Machine)
	case file.Section(".interp") == nil && !needsLibraries(file):
		d.Obstacle = "it is statically linked, so nothing can be preloaded into it; link it dynamically"
	case info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0:
		d.Obstacle = "it is set-user-ID or set-group-ID, so the loader ignores LD_PRELOAD"
	default:
		d.examineLinks(path, file)
	}
	return d, nil
}

func needsLibraries(file *elf.File) bool {
	needed, _ := file.ImportedLibraries() // a static program has no list
	return len(needed) > 0
}

func ownMachine() elf.Machine {
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		return elf.EM_NONE
	}
	defer func() { _ = self.Close() }()
	return self.Machine
}

func examineScript(path string) (*Diagnosis, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	magic := make([]byte, 2)
	if _, err := file.Read(magic); err != nil || string(magic) != "#!" {
		return nil, fmt.Errorf("%s is neither a program nor a script", path)
	}
	return &Diagnosis{Script: true}, nil
}

func (d *Diagnosis) examineLinks(path string, file *elf.File) {
	// A stripped program has only the dynamic symbol table.
	symbols, _ := file.Symbols()
	dynamic, _ := file.DynamicSymbols()
	symbols = append(symbols, dynamic...)
	has := func(pattern *regexp.Regexp, defined bool) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return (s.Section != elf.SHN_UNDEF) == defined && pattern.MatchString(s.Name) })
	}
	absolute, _ := filepath.Abs(path) // if this fails, so does ldd
	listing, _ := exec.Command("ldd", absolute).Output()
	needed, missing := resolved(string(listing))
	if len(missing) > 0 {
		d.Notes = append(d.Notes, "it will not start in this environment, which lacks "+strings.Join(missing, ", "))
	}
	var contained []string
	for i, l := range layers {
		switch libraries := Families[i].Among(needed); {
		case has(l.defines, true) && !has(l.calls, false):
			contained = append(contained, l.name)
		case has(l.calls, false) || len(libraries) > 0:
			d.Layers, d.Libraries = append(d.Layers, l.name), append(d.Libraries, libraries...)
		}
	}
	if !slices.Contains(d.Layers, "MPI") && len(contained) == 0 && holdsMPIText(file) {
		contained = []string{"MPI"}
	}
	if len(contained) > 0 {
		d.Obstacle = fmt.Sprintf("its %s is statically linked, so those calls never pass the dynamic linker; link it to the shared library", contained[0])
	}
	d.examineRocSHMEM(has)
	if file.Section(".debug_line") == nil && file.Section(".zdebug_line") == nil && len(d.Layers) > 0 {
		d.Notes = append(d.Notes, "it has no line numbers; build it with -g to have files and lines in findings")
	}
}

// holdsMPIText recognises a statically linked MPI in a stripped program by the library's strings.
func holdsMPIText(file *elf.File) bool {
	section := file.Section(".rodata")
	if section == nil {
		return false
	}
	text, _ := section.Data() // what could be read will do
	return bytes.Count(text, []byte("MPIR_CVAR_")) > 20 || bytes.Contains(text, []byte("ompi_mpi_init: "))
}

func (d *Diagnosis) examineRocSHMEM(has func(pattern *regexp.Regexp, defined bool) bool) {
	const relink = "relink it with the flags from \"verbatim link-flags\""
	switch {
	case !has(regexp.MustCompile(`^_ZN8rocshmem\d+rocshmem_init`), true):
	case has(regexp.MustCompile(`^__wrap__ZN8rocshmem`), true):
		d.Layers = append(d.Layers, "rocSHMEM")
	case has(regexp.MustCompile(`^rocprofiler_register_library_api_table$`), false):
		d.Layers = append(d.Layers, "rocSHMEM")
		d.Notes = append(d.Notes, "its rocSHMEM is static, so only the on-stream calls are recorded; for the rest, "+relink)
	default:
		d.Obstacle = "its rocSHMEM is statically linked; " + relink
	}
}
