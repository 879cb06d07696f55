package analyze

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Ignore moves the findings that match a pattern to Ignored, and returns the patterns that match
// none. A pattern is a rule, a site, a site's file or function, or RULE@SITE. A site may have wildcards.
func (r *Report) Ignore(patterns []string) (unused []string) {
	for _, pattern := range patterns {
		if !slices.ContainsFunc(r.Findings, func(finding Finding) bool { return finding.matches(pattern) }) {
			unused = append(unused, pattern)
		}
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(finding Finding) bool {
		known := slices.ContainsFunc(patterns, finding.matches)
		if known {
			r.Ignored = append(r.Ignored, finding)
		}
		return known
	})
	return unused
}

func (f Finding) matches(pattern string) bool {
	if pattern == f.Rule {
		return true
	}
	pattern = strings.TrimPrefix(pattern, f.Rule+"@")
	file, _, _ := strings.Cut(f.Site, ":")
	return slices.ContainsFunc([]string{f.Site, file, f.Function}, func(name string) bool {
		matched, _ := path.Match(pattern, name) // a malformed pattern can still be a name
		return name != "" && (matched || name == pattern)
	})
}

// Advise sets the command to run next on each finding against a library. It also sets the Hint, if one host or GPU was
// involved in all faults. folders are the Checker's Folders, which shrink needs to reproduce a finding about a file.
func (r *Report) Advise(trace *schema.Trace, folders ...string) {
	r.Hint = faultyHardwareHint(r.Findings, trace.Processes)
	first := true
	for i := range r.Findings {
		if finding := &r.Findings[i]; finding.Cause == ledger.Library && finding.Layer != string(schema.LayerDevice) {
			// Without a number, shrink takes the first finding against the library.
			command := []string{"verbatim", "shrink", asArgument(trace.Dir), "-o", "repro.c"}
			for _, folder := range folders {
				command = append(command, "--files", asArgument(folder))
			}
			if !first || len(r.Ignored) > 0 {
				command = append(command, "--finding", fmt.Sprint(finding.Number))
			}
			finding.Next, first = shellquote.Join(slices.Concat(command, []string{"--"}, launcherOf(finding, trace))...), false
		}
	}
}

// asArgument keeps a path from being taken for a flag.
func asArgument(path string) string {
	if strings.HasPrefix(path, "-") {
		return "./" + path
	}
	return path
}

// launcherOf returns the launcher to suggest for a finding's job, or none if the job had none. It is always a
// well-known launcher with flags that are known to be safe, never a command copied from the trace.
func launcherOf(finding *Finding, trace *schema.Trace) []string {
	at := slices.IndexFunc(trace.Processes, func(process *schema.Process) bool { return process.Name == finding.Process })
	process := trace.Processes[max(at, 0)]
	launcher := redact.New(nil, false).LauncherOf(process)
	switch {
	case redact.HasLauncher(launcher):
		return redact.WithoutRankCount(launcher)
	case strings.Contains(process.Job, "SLURM_STEP_ID"):
		return append(launcher, "srun")
	case process.Libraries["MPI"] == "" && process.Libraries["SHMEM"] == "":
		return launcher
	}
	return append(launcher, "mpirun")
}

// faultyHardwareHint names the one GPU or host, out of several, that is involved in every error which the program did
// not cause. It returns "" if there is none.
func faultyHardwareHint(findings []Finding, processes []*schema.Process) string {
	var common []ledger.Place
	faults := int64(0)
	for _, finding := range findings {
		if !finding.IsError() || finding.Cause == ledger.Program {
			continue
		}
		places := ledgerPlaces(finding.Places)
		if faults > 0 {
			places = ledger.CommonPlaces(common, places)
		}
		common, faults = places, faults+finding.Count
	}
	hosts, gpus := map[string]bool{}, map[ledger.Place]bool{}
	for _, process := range processes {
		hosts[process.Host] = true
		for _, gpu := range process.GPUs {
			gpus[ledger.Place{Host: process.Host, GPU: gpu.Bus}] = true
		}
	}
	const advice = "That often means a faulty %s: run again without it."
	host, gpu := solePlace(common, false), solePlace(common, true)
	switch {
	case faults < 2:
	case gpu != nil && len(gpus) > 1:
		return fmt.Sprintf("All %d faults involve GPU %s on %s, one of %d GPUs. "+advice, faults, gpu.GPU, gpu.Host, len(gpus), "GPU or node")
	case host != nil && len(hosts) > 1:
		return fmt.Sprintf("All %d faults involve %s, one of %d hosts. "+advice, faults, host.Host, len(hosts), "node")
	}
	return ""
}

// solePlace returns the only host or GPU among some places, or nil. If there are several, as when all faults are
// between the same two hosts, only those where the faulty call was made count.
func solePlace(places []ledger.Place, gpus bool) *ledger.Place {
	places = slices.DeleteFunc(slices.Clone(places), func(place ledger.Place) bool { return (place.GPU != "") != gpus })
	if len(places) > 1 {
		places = slices.DeleteFunc(places, func(place ledger.Place) bool { return !place.Own })
	}
	if len(places) != 1 {
		return nil
	}
	return &places[0]
}
