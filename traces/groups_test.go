package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestTheMembersOfALargeGroupAreFoundQuickly(t *testing.T) {
	t.Parallel()
	program := stack.UCX.Build(t, "tools/large_groups.c", stack.Path("capture/recorder/mpi/groups.c"),
		"-O1", "-D_GNU_SOURCE", "-iquote", stack.Path("capture"), "-I", stack.Path("build/generated"))
	stack.Command{Args: []string{program}}.Run(t).RequireRight(t)
}
