package replayed_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestSlowLAMMPS(t *testing.T) {
	job := stack.Job{Stack: stack.OpenMPI4, Command: []string{"lmp"}, Args: "-in /usr/share/lammps/examples/melt/in.melt -log none"}
	requireFaithful(t, job, "full")
	requireFaithful(t, job, "digest")
}

func TestSlowHPCC(t *testing.T) {
	job := stack.Job{Stack: stack.OpenMPI4, Command: []string{"hpcc"}, Dir: t.TempDir()}
	example := stack.Read(t, "/usr/share/doc/hpcc/examples/_hpccinf.txt")
	stack.Write(t, filepath.Join(job.Dir, "hpccinf.txt"), strings.Replace(example, "2            Ps", "1            Ps", 1))
	requireFaithful(t, job, "full")
	requireFaithful(t, job, "digest")
}
