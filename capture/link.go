package capture

import (
	"fmt"
	"os"
	"path/filepath"
)

// LinkFlags returns the flags that make a program with a static rocSHMEM call it through stubs, which the
// recorder can redirect. They go after the program's own objects.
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
	// If rocSHMEM comes first on the line, nothing else has asked for its objects by then.
	const members = "-Wl,-u,_ZN8rocshmem14rocshmem_my_peEv,-u,_ZN8rocshmem14rocshmem_quietEv,-u,_ZN8rocshmem24rocshmem_quiet_on_streamEP12ihipStream_t"
	return []string{"-Wl,@" + options, members, "-L" + filepath.Dir(stubs), "-lverbatim-rocshmem", "-ldl"}, nil
}
