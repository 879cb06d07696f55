package replayed_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	// Counts, addresses, times and the last digits of a result differ from run to run. Those of one digit do not.
	varying = regexp.MustCompile(` *\d+s of|\d+ communication|\b(0x[0-9a-f]+|[0-9a-f]{2}|\d{2,})\b`)
)

// requireLike requires each line that a page shows of a command's output, in any order.
func requireLike(t *testing.T, result stack.Result, shown string) {
	t.Helper()
	masked := varying.ReplaceAllString(result.Stdout+result.Stderr, "N")
	for line := range strings.Lines(shown) {
		line = strings.TrimSpace(line)
		if line != "..." && !strings.Contains(masked, varying.ReplaceAllString(line, "N")) {
			t.Errorf("docs/ticket.md shows %q\n%s", line, result)
		}
	}
}

func TestSlowTheTicketIsTrue(t *testing.T) {
	const rightEnergy = "-75.98397"
	dir := t.TempDir()
	stack.Write(t, filepath.Join(dir, "water_scf.nw"), stack.Read(t, stack.Path("traces/programs/water_scf.nw")))
	// The page's launchers have no flags, so the environment keeps them on this machine.
	env := []string{"PATH=" + stack.Path("bin") + ":" + os.Getenv("PATH"), "HYDRA_IFACE=lo", "HYDRA_LAUNCHER=fork",
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_oob_tcp_if_include=lo",
		"OMPI_MCA_rmaps_base_oversubscribe=1"}
	blocks := consoleBlock.FindAllStringSubmatch(stack.Read(t, stack.Path("docs/ticket.md")), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no commands")
	}
	for _, block := range blocks {
		for _, step := range strings.Split("\n"+block[1], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(step, "\n")
			result := stack.Command{Args: []string{"sh", "-c", command}, Env: env, Dir: dir, Limit: 5 * time.Minute}.Run(t)
			requireLike(t, result, shown)
			if strings.Contains(shown, rightEnergy) {
				result.RequireOutput(t, rightEnergy)
			}
		}
	}
}
