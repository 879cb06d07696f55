package capture

import (
	"fmt"
	"os"
	"path/filepath"
)

// LinkFlags returns the flags that make a program with a static rocSHMEM call it through stubs, which the
// recorder can redirect. They go at the end of the link line.
func LinkFlags() ([]string, error) {
	recorder, err := recorderLibrary()
	if err != nil {
		return nil, err
	}
	options, stubs := filepath.Join(filepath.Dir(recorder), "verbatim-rocshmem.options"), filepath.Join(filepath.Dir(recorder), "libverbatim-rocshmem.a")
	for _, path := range []string{options, stubs} {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("the stubs for rocSHMEM are missing; make builds them on x86-64: %w", err)
		}
	}
	// The linker searches each archive once. If rocSHMEM comes before the stubs, nothing has asked for its objects
	// yet; if it comes after, nothing has asked for the stubs that its objects call.
	members := "-Wl"
	for _, symbol := range []string{
		"_ZN8rocshmem14rocshmem_my_peEv", "_ZN8rocshmem14rocshmem_quietEv", "_ZN8rocshmem24rocshmem_quiet_on_streamEP12ihipStream_t",
		"__wrap__ZN8rocshmem20rocshmem_barrier_allEv", "__wrap__ZN8rocshmem15rocshmem_mallocEm", "__wrap__ZN8rocshmem13rocshmem_freeEPv",
	} {
		members += ",-u," + symbol
	}
	return []string{"-Wl,@" + options, members, "-L" + filepath.Dir(stubs), "-lverbatim-rocshmem", "-ldl"}, nil
}
