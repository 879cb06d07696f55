package standin_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Debian has HIP 5.2, which is older than these.
var newer = regexp.MustCompile(`StandIn|_spt$|^hipStreamLegacy$|^hipMemoryType(Unregistered|Managed)$`)

// One program prints each constant, size and offset, and is built with each set of headers. It also declares each
// function again, which a C compiler refuses if the types differ.
func TestSlowCITheStandInDeclaresWhatHIPDoes(t *testing.T) {
	header := stack.Read(t, stack.Path("traces/standin/include/hip/hip_runtime_api.h"))
	var body strings.Builder
	for _, kind := range [][2]string{
		{`(?m)^(?:#define (hip\w+) |    ((?:hip|HIP_)\w+) = )`, `printf("%[1]s %%ld\n", (long)%[1]s);`},
		{`(?m)^} (\w+);`, `printf("%[1]s %%zu\n", sizeof(%[1]s));`},
		{`(?m)^    (?:int |void \*|unsigned )(\w+);`, `printf("%[1]s %%zu\n", offsetof(hipPointerAttribute_t, %[1]s));`},
		{`(?m)^(hipError_t hip\w+\([^;{]*);`, "%s;"},
	} {
		for _, match := range regexp.MustCompile(kind[0]).FindAllStringSubmatch(header, -1) {
			if text := strings.Join(match[1:], ""); !newer.MatchString(text) {
				fmt.Fprintf(&body, kind[1]+"\n", text)
			}
		}
	}
	source := filepath.Join(t.TempDir(), "declarations.c")
	stack.Write(t, source, "#include <stdio.h>\n#include <hip/hip_runtime_api.h>\n#define HIP_DEFAULT(value)\nint main(void) {\n"+body.String()+"}\n")
	output := func(flags ...string) string {
		program := filepath.Join(t.TempDir(), "declarations")
		stack.Command{Args: append([]string{"gcc", source, "-o", program}, flags...)}.Run(t).RequireStatus(t, 0)
		return stack.Command{Args: []string{program}}.Run(t).RequireStatus(t, 0).Stdout
	}
	ours, hips := output("-DHIP_VERSION_MAJOR=5", "-I", stack.Path("traces/standin/include")), output("-D__HIP_PLATFORM_AMD__")
	if ours != hips || strings.Count(ours, "\n") < 60 {
		t.Errorf("the stand-in has\n%s\nand HIP has\n%s", ours, hips)
	}
}
