package traces_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// The arm64 build runs under an emulator, which shows that it is right and not how fast it is.
func TestSlowCITheDigestIsTheSameOnArm64(t *testing.T) {
	t.Parallel()
	digests := func(command ...string) (lines []string) {
		result := stack.Command{Args: append(command, "1", "8", "1023", "1024", "5003", "70000")}.Run(t).RequireStatus(t, 0)
		for _, line := range stack.After("SPEEDS", result.Stdout) {
			fields := strings.Fields(line)
			lines = append(lines, fields[0]+" "+fields[3])
		}
		return lines
	}
	here, there := digests(buildDigestSpeed(t, "cc")), digests("qemu-aarch64", buildDigestSpeed(t, "aarch64-linux-gnu-gcc", "-static"))
	if len(here) != 6 || fmt.Sprint(here) != fmt.Sprint(there) {
		t.Errorf("here %v, and on arm64 %v", here, there)
	}
}
