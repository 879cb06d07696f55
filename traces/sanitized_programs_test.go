package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestSlowCIAProgramWithAddressSanitizerIsRecordedUnderABarePreload(t *testing.T) {
	trace := stack.NewTrace(t)
	// The library leaks.
	job := withEnv(program(stack.MPICH4, "red_zones"), append(preload(trace), "ASAN_OPTIONS=detect_leaks=0")...)
	job.Flags = []string{"-O0", "-fsanitize=address"}
	job.Launch(t).Run(t).RequireRight(t)
	trace.Check(t).RequireClean(t)
}

// The program's __asan_default_options hides the recorder's.
func TestAProgramWithItsOwnSanitizerOptionsStartsUnderRecord(t *testing.T) {
	binary := t.TempDir() + "/own_options"
	stack.Write(t, binary+".c", `const char *__asan_default_options(void) { return "detect_leaks=0"; } int main(void) {}`)
	stack.Command{Args: []string{"cc", "-fsanitize=address", "-o", binary, binary + ".c"}}.Run(t).RequireStatus(t, 0)
	stack.Verbatim("record", "-o", string(stack.NewTrace(t)), "--", binary).Run(t).RequireStatus(t, 0)
}
