package capture

import (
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
	if isOpenMPILauncher(command.Path) {
		exportToOtherNodes(command, variables)
	}
	return command, nil
}

func prepended(name, first string) string {
	return strings.TrimSuffix(name+"="+first+":"+os.Getenv(name), ":")
}

func isOpenMPILauncher(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	if name := filepath.Base(resolved); name != "mpirun" {
		return name == "orterun"
	}
	_, err = os.Stat(filepath.Join(filepath.Dir(resolved), "ompi_info"))
	return err == nil
}

// exportToOtherNodes is needed because Open MPI passes on only the variables that it is told to.
// It refuses to be told in both of its ways at once.
func exportToOtherNodes(command *exec.Cmd, variables []string) {
	const list = "OMPI_MCA_mca_base_env_list"
	var names, flags []string
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		if !slices.Contains(names, name) {
			names, flags = append(names, name), append(flags, "-x", name)
		}
	}
	if at := slices.Index(command.Args, "mca_base_env_list"); at > 0 && at+1 < len(command.Args) {
		command.Args[at+1] += ";" + strings.Join(names, ";")
	} else if os.Getenv(list) != "" {
		command.Env = append(command.Env, list+"="+os.Getenv(list)+";"+strings.Join(names, ";"))
	} else {
		command.Args = slices.Insert(command.Args, 1, flags...)
	}
}
