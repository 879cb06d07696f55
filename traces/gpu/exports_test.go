package gpu_test

import (
	"debug/elf"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

func cudaFile(relative string) string { return stack.Tool("gpu/targets/x86_64-linux/" + relative) }

// classify gives what the recorder makes of each GPU call among the names.
func classify(t *testing.T, names []string) map[string]string {
	t.Helper()
	standin.Make(t, "gpu-stand-in-tests")
	output := stack.Command{Args: append([]string{built("classify")}, names...)}.Run(t).RequireStatus(t, 0).Stdout
	classes := map[string]string{}
	for line := range strings.Lines(output) {
		name, class, _ := strings.Cut(strings.TrimSpace(line), " ")
		classes[name] = class
	}
	return classes
}

func exports(t *testing.T, library string) []string {
	t.Helper()
	stack.RequireTool(t, library)
	file, err := elf.Open(library)
	stack.Must(t, err)
	symbols, err := file.DynamicSymbols()
	stack.Must(t, err)
	stack.Must(t, file.Close())
	var names []string
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && elf.ST_TYPE(symbol.Info) == elf.STT_FUNC {
			names = append(names, symbol.Name)
		}
	}
	return names
}

// libraryFor asks the compiler where a library of the system's is.
func libraryFor(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(stack.Command{Args: []string{"gcc", "-print-file-name=" + name}}.Run(t).RequireStatus(t, 0).Stdout)
}

var (
	namedForWork = regexp.MustCompile(`Launch|Memcpy|Memset|WriteValue|MemOp|Callback(_|$)`)
	onlyPrepares = regexp.MustCompile(`Graph.*Node|(Activity|Api|Tracer|Complete|Start|[Rr]egister)Callback`)
)

func TestSlowCIEveryExportOfTheRealRuntimesIsKnown(t *testing.T) {
	for runtime, library := range map[string]string{
		"HIP 5.2":   libraryFor(t, "libamdhip64.so"),
		"HIP 6.3":   stack.Tool("gpu/lib/libamdhip64.so"),
		"CUDA 13.2": cudaFile("lib/stubs/libcuda.so"),
	} {
		t.Run(runtime, func(t *testing.T) {
			classes := classify(t, exports(t, library))
			if len(classes) < 350 {
				t.Fatalf("want hundreds of calls, got %v", classes)
			}
			for name, class := range classes {
				// CUDA keeps the forms with 32-bit pointers, which no header has offered since version 3.2.
				isObsolete := strings.HasPrefix(classes[name+"_v2"], "hooked")
				if class == "unknown" && !isObsolete {
					t.Errorf("%s is in neither hooks.def nor harmless.def", name)
				}
				if class == "harmless" && namedForWork.MatchString(name) && !onlyPrepares.MatchString(name) {
					t.Errorf("%s has no hook", name)
				}
			}
		})
	}
}

// streamWords gives, for each function that a header declares, which word of its arguments is the stream, or -1.
func streamWords(t *testing.T, preprocess ...string) map[string]int {
	t.Helper()
	text := stack.Command{Args: append([]string{"gcc", "-E", "-P"}, preprocess...)}.Run(t).RequireStatus(t, 0).Stdout
	stream, inMemory := regexp.MustCompile(`^\s*(CUstream|hipStream_t) \w`), regexp.MustCompile(`^\s*hip(PitchedPtr|Extent) `)
	places := map[string]int{}
	for _, match := range regexp.MustCompile(`(?:CUresult|hipError_t)\s+(\w+)\s*\(([^;{]*)\);`).FindAllStringSubmatch(text, -1) {
		places[match[1]] = -1
		words := 0
		for parameter := range strings.SplitSeq(match[2], ",") {
			switch {
			case stream.MatchString(parameter):
				places[match[1]] = words
			case strings.Contains(parameter, "dim3 "):
				words += 2
			case !inMemory.MatchString(parameter):
				words++
			}
		}
	}
	return places
}

func TestSlowCIHooksFindTheStreamWhereTheHeadersHaveIt(t *testing.T) {
	header := cudaFile("include/cuda.h")
	stack.RequireTool(t, header)
	for _, preprocess := range [][]string{
		{"-D__HIP_PLATFORM_AMD__", "/usr/include/hip/hip_runtime_api.h"},
		{header},
		{"-DCUDA_API_PER_THREAD_DEFAULT_STREAM", header},
		{"-D__CUDA_API_VERSION_INTERNAL", header},
	} {
		places, compared := streamWords(t, preprocess...), 0
		for name, class := range classify(t, slices.Collect(maps.Keys(places))) {
			if !strings.HasPrefix(class, "hooked, stream") {
				continue
			}
			compared++
			if class != fmt.Sprint("hooked, stream ", places[name]) {
				t.Errorf("%s is %s, but its stream is word %d", name, class, places[name])
			}
		}
		if compared < 50 {
			t.Errorf("%v: only %d hooks were compared", preprocess, compared)
		}
	}
}
