package capture

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func recorderLibrary() (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	library := filepath.Join(filepath.Dir(program), "..", "lib", "libverbatim.so")
	if _, err := os.Stat(library); err != nil {
		return "", fmt.Errorf("cannot find the recorder: %w", err)
	}
	return library, nil
}

// preloaded returns the job's command with the recorder first in LD_PRELOAD.
func preloaded(job Job, dir string, own launch) (*exec.Cmd, error) {
	library, err := recorderLibrary()
	if err != nil {
		return nil, err
	}
	variables, err := job.variables(dir, own)
	if err != nil {
		return nil, err
	}
	starter := filepath.Join(filepath.Dir(library), "verbatim-start")
	// LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not.
	if strings.Contains(library, " ") {
		variables = append(variables, prepended("LD_LIBRARY_PATH", filepath.Dir(library)))
		library = filepath.Base(library)
	}
	variables = append(variables, prepended("LD_PRELOAD", library))
	// The recorder makes this AddressSanitizer's default, but a program may have defaults of its own.
	variables = append(variables, prepended("ASAN_OPTIONS", "verify_asan_link_order=0"))

	command := exec.Command(job.Command[0], job.Command[1:]...)
	command.Env = append(os.Environ(), variables...)
	if !own.wrapsOneRank() {
		command.Env = append(command.Env, forOpenMPI(variables, starter)...)
	}
	return command, nil
}

func prepended(name, first string) string {
	return strings.TrimSuffix(name+"="+first+":"+os.Getenv(name), ":")
}

const forkAgent = "OMPI_MCA_orte_fork_agent"

// forOpenMPI returns the extra variables that make Open MPI's launchers forward the given ones to other nodes, as other
// launchers do by default. It adds no command-line flag, since the launcher may be deep in a script, which may also use
// -x or mca_base_env_list.
func forOpenMPI(variables []string, starter string) (added []string) {
	var names []string
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	const includeList = "PMIX_MCA_pmdl_ompi_include_envars" // for Open MPI 5
	added = []string{includeList + "=" + cmp.Or(os.Getenv(includeList), "OMPI_*,OPAL_*") + "," + strings.Join(names, ",")}
	// Open MPI 4 starts each rank through verbatim-start as its fork agent, but splits the agent's path at spaces. The
	// fallback works together with -x, but not with mca_base_env_list.
	if !exists(starter) || strings.Contains(starter, " ") {
		return append(added, "OMPI_MCA_mca_base_env_list_internal="+strings.Join(names, ";"))
	}
	for _, variable := range variables {
		added = append(added, "OMPI_VERBATIM_"+variable)
	}
	return append(added, strings.TrimSpace(forkAgent+"="+starter+" "+os.Getenv(forkAgent)))
}
