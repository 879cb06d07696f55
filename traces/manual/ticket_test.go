package manual_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestSlowTheTicketIsTrue(t *testing.T) {
	const rightEnergy = "-75.98397"
	dir := t.TempDir()
	stack.Write(t, filepath.Join(dir, "water_scf.nw"), stack.Read(t, stack.Path("traces/programs/water_scf.nw")))
	sessions := blocks(t, stack.Path("docs/ticket.md"), "console")
	if len(sessions) == 0 {
		t.Fatal("the page has no commands")
	}
	for _, session := range sessions {
		for _, step := range strings.Split("\n"+session, "\n$ ")[1:] {
			line, shown, _ := strings.Cut(step, "\n")
			command := shell(line, dir)
			command.Limit = 5 * time.Minute
			began := time.Now()
			result := command.Run(t)
			t.Logf("after %.0f seconds:\n%s", time.Since(began).Seconds(), result)
			requireLike(t, result, shown)
			if strings.Contains(shown, rightEnergy) {
				result.RequireOutput(t, rightEnergy)
			}
		}
	}
}
