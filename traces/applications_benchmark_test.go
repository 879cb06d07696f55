package traces_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Each of these prepares a folder, and returns a job of about 20 seconds that runs in it.

// melt is the example with eight times the atoms.
func melt(b *testing.B, dir string) stack.Command {
	stack.Write(b, dir+"/in.melt", stack.Read(b, "/usr/share/lammps/examples/melt/in.melt"))
	edit(b, dir+"/in.melt", `0 10`, "0 20", `(?m)^run\s+\d+`, "run 2600")
	return onTwoCores("", "lmp", "-in", "in.melt", "-log", "none")
}

// boxOfWater has about 6,500 atoms.
func boxOfWater(b *testing.B, dir string) stack.Command {
	stack.Write(b, dir+"/topol.top", "#include \"oplsaa.ff/forcefield.itp\"\n#include \"oplsaa.ff/spce.itp\"\n[ system ]\nwater\n[ molecules ]\n")
	stack.Write(b, dir+"/grompp.mdp", "nsteps = 5800\ndt = 0.002\ncoulombtype = PME\ngen-vel = yes\ngen-seed = 1\n")
	prepare(b, dir, "gmx solvate -cs spc216.gro -box 4 -p -o conf.gro && gmx grompp -maxwarn 1")
	return onTwoCores("", "gmx_mpi", "mdrun", "-ntomp", "1", "-dlb", "no", "-notunepme")
}

// cavity has 100 by 100 cells, and makes many small calls.
func cavity(b *testing.B, dir string) stack.Command {
	const settings = "WM_PROJECT_DIR=/usr/share/openfoam"
	stack.Must(b, os.CopyFS(dir, os.DirFS("/usr/share/doc/openfoam-examples/examples/incompressible/icoFoam/cavity/cavity")))
	edit(b, dir+"/system/blockMeshDict", `\(20 20 1\)`, "(100 100 1)")
	edit(b, dir+"/system/controlDict", `(?m)^deltaT .*`, "deltaT 0.0005;", `(?m)^endTime .*`, "endTime 1.8;", `(?m)^writeInterval .*`, "writeInterval 100000;")
	stack.Write(b, dir+"/system/decomposeParDict", "FoamFile {version 2.0; format ascii; class dictionary; object decomposeParDict;}\n"+
		"numberOfSubdomains 2; method simple; simpleCoeffs {n (2 1 1); delta 0.001;}\n")
	prepare(b, dir, "export "+settings+"; blockMesh && decomposePar")
	return onTwoCores(settings, "icoFoam", "-parallel")
}

func waterByDFT(b *testing.B, dir string) stack.Command {
	stack.Write(b, dir+"/water.nw", stack.Read(b, stack.Path("traces/programs/water_dft.nw")))
	edit(b, dir+"/water.nw", `cc-pvdz`, "aug-cc-pvtz", `task dft gradient`, "task dft optimize\ntask dft frequencies numerical")
	return onTwoCores("OMP_NUM_THREADS=1", "nwchem.openmpi", "water.nw")
}

// edit takes pairs of a pattern and its replacement.
func edit(b *testing.B, path string, pairs ...string) {
	text := stack.Read(b, path)
	for ; len(pairs) > 0; pairs = pairs[2:] {
		text = regexp.MustCompile(pairs[0]).ReplaceAllString(text, pairs[1])
	}
	stack.Write(b, path, text)
}

func prepare(b *testing.B, dir, script string) {
	stack.Command{Args: []string{"sh", "-c", script}, Dir: dir}.Run(b).RequireStatus(b, 0)
}

// The machine's speed drifts by more than a target, so the recorded job and a plain one take turns.
func BenchmarkApplications(b *testing.B) {
	for _, application := range []struct {
		name, program string
		job           func(*testing.B, string) stack.Command
		target        float64
	}{{"LAMMPS", "lmp", melt, 2}, {"GROMACS", "gmx_mpi", boxOfWater, 10}, {"OpenFOAM", "icoFoam", cavity, 10}, {"NWChem", "nwchem.openmpi", waterByDFT, 30}} {
		b.Run(application.name, func(b *testing.B) {
			if _, err := exec.LookPath(application.program); err != nil {
				b.Skip(err)
			}
			job := func() stack.Command {
				dir := b.TempDir()
				command := application.job(b, dir)
				command.Dir, command.Limit = dir, 10*time.Minute
				return command
			}
			s := samples{}
			for b.Loop() {
				trace := filepath.Join(b.TempDir(), "trace")
				results, ran := stack.InTurns(b, job(), recorded(stack.Trace(trace), job()))
				for _, result := range results {
					requireSmoothRun(b, result)
				}
				s.add("seconds", ran[0].Seconds())
				s.add("slower", 100*(ran[1].Seconds()/ran[0].Seconds()-1))
				s.add("size", bytesIn(b, trace)/(1<<20))
				stack.Must(b, os.RemoveAll(trace))
			}
			atMost(fmt.Sprint(application.name, ": percent slower, with conversion"), s.median("slower"), application.target)
			atLeast("  seconds unrecorded", s.median("seconds"), 20)
			aside("MiB of trace", s.median("size"))
		})
	}
}
