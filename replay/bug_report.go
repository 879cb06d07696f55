package replay

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/schema"
)

// markdown is a page in which text from a trace stands only in indented blocks, where it is inert.
type markdown struct{ strings.Builder }

func (m *markdown) paragraph(text string) { m.WriteString(text + "\n\n") }

func (m *markdown) block(heading string, lines ...string) {
	m.paragraph("## " + heading)
	if len(lines) == 0 {
		lines = []string{"not recorded"}
	}
	for _, line := range lines {
		m.WriteString(strings.TrimRight("    "+safe.Line(strings.ReplaceAll(line, "\t", " ")), " ") + "\n")
	}
	m.WriteString("\n")
}

var stackModules = regexp.MustCompile(`^(lib(mpi|pmi|open-pal|open-rte|oshmem|uc[cmpst]|fabric|cxi|psm|ibverbs|mlx|xpmem|cuda|gdr|nvshmem|rocshmem|amdhip|hsa-)|mca_(pml|osc|btl|mtl|spml|op)_)`)

// report returns the bug report.
func (b *bundle) report() string {
	m, process := &markdown{}, b.job.Processes[0]
	if b.finding == nil {
		m.paragraph("# A recorded job with no finding")
	} else {
		process = b.job.Processes[rankIn(b.job.Processes, b.finding.Process)]
		m.paragraph(fmt.Sprintf("# `%s` in `%s`", b.finding.Rule, b.finding.Call))
		m.block("What was wanted and what was seen", b.findingLines()...)
	}
	if b.reproducer == nil {
		m.block("Reproducer", "There is no reproducer: "+strings.TrimPrefix(b.whyNone, ErrNoReproducer.Error()+": ")+".")
	} else {
		heading, _, _ := strings.Cut(b.reproducer.Text, "\n */")
		lines := []string{b.how.File + " needs nothing but the library and a compiler:", ""}
		for _, line := range strings.Split(heading, "\n")[3:5] {
			lines = append(lines, strings.TrimPrefix(line, " * "))
		}
		m.block("Reproducer", slices.Concat(lines, []string{"", "It prints the wanted and the seen values, and exits with 1 on the fault."}, b.reproducerSummary())...)
	}
	m.block("Failure rate", b.rateLines()...)
	redacted := b.redactor.Process(process)
	m.block("Versions and builds", versionLines(redacted)...)
	m.block("Hardware", b.hardwareLines(process)...)
	m.block("Launch line", cmp.Or(redacted.Launch, "not recorded"))
	settings, lines := chosenSettings(redacted), []string{}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		lines = append(lines, name+"="+settings[name])
	}
	if len(lines) == 0 {
		lines = append(lines, "none that is known to be safe was set")
	}
	m.block("Settings", lines...)
	m.block("What this bundle includes", b.contents...)
	return m.String()
}

func (b *bundle) findingLines() []string {
	f := b.finding
	lines := []string{f.Rule + ": " + f.Message, "cause: " + f.Cause, ""}
	for _, step := range f.Steps {
		lines = append(lines, fmt.Sprintf("rank %d  %s  %s", step.Rank, step.Site, step.Text))
	}
	values, whose := f, ""
	switch k := b.shrinker; {
	case b.how.Payloads || b.reproducer != nil && b.reproducer.UserData:
	case k != nil && k.seen != nil && !k.best.holdsUserData():
		values, whose = k.seen, "These values are from the reproducer's made-up data."
	case f.Want != "":
		lines = append(lines, "", "The wanted and seen values are the job's data, and are left out.")
		if b.reproducer != nil {
			lines = append(lines, "The reproducer prints what it wants and what it got, for made-up data.")
		}
		return append(lines, f.Explanation)
	}
	if values.Want != "" {
		lines = append(lines, "", "want  "+values.Want, "got   "+values.Got)
	}
	return append(lines, values.Explanation, whose)
}

func (b *bundle) rateLines() (lines []string) {
	if b.finding == nil {
		return []string{"nothing failed"}
	}
	var calls int64
	for _, process := range b.job.Processes {
		calls += process.Calls[b.finding.Call]
	}
	lines = append(lines, fmt.Sprintf("in the recorded job: %s, with %s of %s", count(b.finding.Count, "time"), count(calls, "call"), b.finding.Call))
	if k := b.shrinker; k != nil && k.runsSubsets {
		return append(lines, "when replayed: "+k.rate.String())
	}
	return append(lines, "when replayed: not measured, since no launcher was given")
}

func versionLines(process *schema.Process) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(process.Libraries)) {
		lines = append(lines, name+":")
		for line := range strings.Lines(process.Libraries[name]) {
			lines = append(lines, "  "+strings.TrimSpace(line))
		}
	}
	lines = append(lines, "")
	for _, module := range process.Modules {
		if stackModules.MatchString(filepath.Base(module.Path)) {
			lines = append(lines, module.Path+"  build id "+module.BuildID)
		}
	}
	return lines
}

func (b *bundle) hardwareLines(process *schema.Process) []string {
	nodes := slices.Max(placement(b.job.Processes, func(p *schema.Process) string { return p.Host })) + 1
	lines := []string{count(len(b.job.Processes), "rank") + " on " + count(nodes, "node"), "kernel: " + process.Kernel}
	for _, gpu := range process.GPUs {
		lines = append(lines, fmt.Sprintf("GPU: %s at %s, %s %s", gpu.Name, gpu.Bus, gpu.Vendor, gpu.Driver))
	}
	if gpus := slices.Max(placement(b.job.Processes, gpuOf)) + 1; gpus > 0 {
		lines = append(lines, count(gpus, "GPU")+" in all")
	}
	if model := processorHere(process.Host); model != "" {
		lines = append(lines, "processor: "+model)
	}
	return lines
}

var processorModel = regexp.MustCompile(`(?m)^model name\s*: (.*)$`)

// processorHere returns this machine's processor, if it is the host. A trace does not record that.
func processorHere(host string) string {
	here, _ := os.Hostname()
	information, _ := os.ReadFile("/proc/cpuinfo")
	if match := processorModel.FindSubmatch(information); match != nil && here == host {
		return string(match[1])
	}
	return ""
}
