// Package doctor finds out what a machine has, and whether recording will work on it.
package doctor

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Family is the libraries of one kind.
type Family struct {
	Name    string
	pattern *regexp.Regexp
}

// Families lists the kinds of library. The first ones must be in the same order as layers, in program.go.
var Families = []Family{
	{"MPI", regexp.MustCompile(`^libmpi(ch|_abi|_ibm|_(gnu|cray|amd|aocc|intel|nvidia)[_0-9]*)?\.so`)},
	{"UCX", regexp.MustCompile(`^libucp\.so`)},
	{"SHMEM", regexp.MustCompile(`^lib((oshmem|sma|shmem|nvshmem_host)\.so|rocshmem\.(so|a$))`)},
	{"NCCL", regexp.MustCompile(`^lib[nr]ccl\.so`)},
	{"libfabric", regexp.MustCompile(`^libfabric\.so`)},
	{"GPU", regexp.MustCompile(`^lib(cuda|cudart|amdhip64|mpi_gtl_[a-z]+)\.so`)},
}

// Among returns the paths that belong to the family, with symbolic links resolved and without duplicates.
func (f Family) Among(paths []string) (found []string) {
	for _, path := range paths {
		if f.pattern.MatchString(filepath.Base(path)) {
			if file, err := filepath.EvalSymlinks(path); err == nil && !slices.Contains(found, file) {
				found = append(found, file)
			}
		}
	}
	return found
}

// Launchers returns the distinct launchers on the PATH. Slurm's counts only inside an allocation,
// since outside one it would queue a job.
func Launchers() (launchers []string) {
	names := []string{"mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich"}
	if os.Getenv("SLURM_JOB_ID") != "" {
		names = append(names, "srun")
	}
	var files []string
	for _, name := range names {
		path, _ := exec.LookPath(name) // the empty path has no file
		if file, err := filepath.EvalSymlinks(path); err == nil && path != "" && !slices.Contains(files, file) {
			launchers, files = append(launchers, path), append(files, file)
		}
	}
	return launchers
}

// SharedObjects lists the files where the loader looks, beside the launchers, and in GPU toolkits.
func SharedObjects(launchers []string) (paths []string) {
	folders := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH") + ":" + os.Getenv("CRAY_LD_LIBRARY_PATH"))
	prefixes := []string{os.Getenv("ROCM_PATH"), os.Getenv("CUDA_HOME"), os.Getenv("NVSHMEM_HOME"), "/opt/rocm", "/usr/local/cuda"}
	for _, launcher := range launchers {
		if file, err := filepath.EvalSymlinks(launcher); err == nil {
			prefixes = append(prefixes, filepath.Dir(filepath.Dir(file)))
		}
	}
	for _, prefix := range prefixes {
		if prefix != "" {
			folders = append(folders, filepath.Join(prefix, "lib"), filepath.Join(prefix, "lib64"))
		}
	}
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder) // most do not exist
		for _, entry := range entries {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	cache, _ := exec.Command("/sbin/ldconfig", "-p").Output() // if this fails, only the folders are searched
	found, _ := resolved(string(cache))
	return append(paths, found...)
}

// resolved reads the lines "NAME => PATH" of ldconfig and ldd.
func resolved(listing string) (paths, missing []string) {
	for line := range strings.Lines(listing) {
		name, path, found := strings.Cut(strings.TrimSpace(line), " => ")
		path, _, _ = strings.Cut(path, " (0x")
		if path == "not found" {
			missing = append(missing, name)
		} else if found {
			paths = append(paths, path)
		}
	}
	return paths, missing
}
