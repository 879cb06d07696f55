package capture

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// launch describes how this "verbatim record" was started: around the launcher (verbatim record mpirun ...), or by the
// launcher around one rank (srun verbatim record ...).
type launch struct {
	rank string // empty around the launcher
	// id is the same for all ranks that one launcher command started, and differs between commands. It is empty if the
	// launcher provides no such identifier.
	id       string
	slurmJob string
	// journalList is the path of a file to which the wrapped rank's recorders add the names of their journals.
	journalList string
}

func (l launch) wrapsOneRank() bool { return l.rank != "" }

func thisLaunch() launch {
	own := launch{slurmJob: os.Getenv("SLURM_JOB_ID")}
	own.rank = firstVariable("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "FLUX_TASK_RANK")
	if own.rank == "" && slurmStep() != "" {
		own.rank = os.Getenv("SLURM_PROCID")
	}
	if !own.wrapsOneRank() {
		own.id = rand.Text()
		return own
	}
	// Slurm's step comes last, because mpirun may start only some of its ranks through srun.
	own.id = cmp.Or(hydraControlPort(), firstVariable("PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID"), slurmStep())
	return own
}

func firstVariable(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, os.Getenv(name))
	}
	return value
}

// slurmStep returns the job and step of a task that srun started. A batch script and salloc's shell have a
// SLURM_PROCID too, but their steps have no number, or one of those that Slurm reserves.
func slurmStep() string {
	const firstReserved = 0xfffffff0
	step, err := strconv.ParseUint(os.Getenv("SLURM_STEP_ID"), 10, 32)
	if err != nil || step >= firstReserved {
		return ""
	}
	return fmt.Sprintf("%s.%d", os.Getenv("SLURM_JOB_ID"), step)
}

// hydraControlPort returns the address at which MPICH's mpiexec listens. Hydra puts no name for the job in the
// environment, but gives that address to its proxy on each node, which holds the other end of PMI_FD.
func hydraControlPort() string {
	socket, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if err != nil {
		return ""
	}
	proxy, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return ""
	}
	commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", proxy.Pid))
	_, rest, _ := strings.Cut(string(commandLine), "\x00--control-port\x00")
	address, _, _ := strings.Cut(rest, "\x00")
	return address
}

// unconverted returns the remaining journals that this process is responsible for: its own rank's, or all if it wraps
// the launcher.
func (l launch) unconverted(dir string) []string {
	if !l.wrapsOneRank() {
		names, _ := journalNames(dir)
		return names
	}
	list, _ := os.ReadFile(l.journalList)
	return slices.DeleteFunc(strings.Fields(string(list)), func(name string) bool {
		_, err := os.Lstat(journalPath(dir, name))
		return err != nil
	})
}
