package replay

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// settings are the environment variables that a reproducer may set for itself, each as NAME=VALUE.
type settings struct {
	// given are tuning variables from the user's environment or launcher. They are removed from both, so that the
	// search can find out which ones matter.
	given []string
	// recorded are the job's variables that neither the environment nor the launcher sets.
	recorded []string
	// guessed are the variables that a C file sets if nothing is run: all but the stackSettings.
	guessed []string
}

var (
	// launcherSettings matches the variables that a launcher generates for each run, and verbatim's own.
	launcherSettings = regexp.MustCompile(`^(VERBATIM_|OMPI_MCA_(orte_|ess|pmix|initial_wdir|shmem_RUNTIME|num_procs|cpu_type|mpi_oversubscribe|` +
		`mca_base_env_list|rmaps_|hwloc_|prte_|oob_)|MPIR_CVAR_CH3_INTERFACE_HOSTNAME)`)

	// stackSettings matches the variables that select a transport, a device or a component, or that are read when a
	// library is loaded. They define which stack the user wants to test, so they are not removed from the user's
	// environment, and a C file lists them in its run command.
	stackSettings = regexp.MustCompile(`^(UC[XC]_(TLS|CLS|\w+_DEVICES|MEM\w+|RCACHE_\w+)|FI_(PROVIDER|\w+_IFACE)|MPICH_GPU_\w+_ENABLED|` +
		`[NR]CCL_(NET|SOCKET_IFNAME|IB_\w+|\w+_(ENABLE|DISABLE))|I_MPI_(FABRICS|OFI_PROVIDER|SHM)|PSM[23]_DEVICES|HSA_\w+|` +
		`OMPI_MCA_(pml|osc|btl|mtl|coll|op|io|memory|spml|atomic|smsc|accelerator|mpi_yield_when_idle|\w+_(tls|devices|provider_(in|ex)clude)))$`)
)

// chosenSettings returns a process's settings without the launcherSettings.
func chosenSettings(process *schema.Process) map[string]string {
	chosen := maps.Clone(process.Settings)
	maps.DeleteFunc(chosen, func(name, _ string) bool { return launcherSettings.MatchString(name) })
	return chosen
}

// settingReaders maps a prefix of variables to the library that reads them.
var settingReaders = map[string]string{"OMPI_MCA_": "libopen-pal", "UCX_": "libuc", "FI_": "libfabric"}

// settingsInUse returns a process's chosen settings, without those of libraries that it did not load. A site's
// environment modules set many of those.
func settingsInUse(process *schema.Process) map[string]string {
	used := chosenSettings(process)
	for prefix, library := range settingReaders {
		isReader := func(module schema.Module) bool { return strings.Contains(module.Path, library) }
		if len(process.Modules) > 0 && !slices.ContainsFunc(process.Modules, isReader) {
			maps.DeleteFunc(used, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
		}
	}
	return used
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

func choosesStack(variable string) bool { return stackSettings.MatchString(nameOf(variable)) }

// maySet reports whether a replay may set a variable that came from an untrusted trace.
func maySet(name, value string) bool {
	return redact.MayBeSet(name, value) && !launcherSettings.MatchString(name) && name != crayGPUSupport
}

// crayGPUSupport makes Cray's MPI abort unless its GTL library is loaded, which a program on host memory has no need of.
const crayGPUSupport = "MPICH_GPU_SUPPORT_ENABLED"

// environment returns a replay's environment: the user's, without verbatim's own variables and those in unset.
func (s *replayer) environment() (variables []string) {
	for _, variable := range os.Environ() {
		name := nameOf(variable)
		if name == crayGPUSupport && s.gpu == calls.NoGPU {
			variable = name + "=0"
		}
		if !strings.HasPrefix(name, "VERBATIM_") && !slices.Contains(s.unset, name) {
			variables = append(variables, variable)
		}
	}
	return variables
}

func (k *shrinker) classifySettings() (sorted settings) {
	given := map[string]string{}
	if k.how.Run {
		for _, variable := range slices.Concat(os.Environ(), redact.SettingsIn(k.Launcher)) {
			name, value, _ := strings.Cut(variable, "=")
			given[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if maySet(name, given[name]) && !choosesStack(name) {
			sorted.given = append(sorted.given, name+"="+given[name])
		}
	}
	recorded := settingsInUse(k.job.Processes[k.program.Ops[k.failingOp].Rank])
	for _, name := range slices.Sorted(maps.Keys(recorded)) {
		if _, isGiven := given[name]; !isGiven && maySet(name, recorded[name]) {
			sorted.recorded = append(sorted.recorded, name+"="+recorded[name])
		}
	}
	sorted.guessed = slices.DeleteFunc(sorted.all(), choosesStack)
	return sorted
}

// unsetGivenSettings removes the given settings from the environment and the launcher, since each subset sets its own.
func (k *shrinker) unsetGivenSettings() {
	for _, variable := range k.settings.given {
		k.unset = append(k.unset, nameOf(variable))
	}
	k.Launcher = redact.WithoutSettings(k.Launcher, k.unset)
}

func (s settings) all() []string { return slices.Concat(s.given, s.recorded) }

// fewerThan returns the settings to try next if a library cannot start with these variables: first without the job's
// stackSettings, and then without any of the job's.
func (s settings) fewerThan(variables []string) []string {
	if len(variables) > len(s.guessed) {
		return s.guessed
	}
	return s.given
}
