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
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/schema"
)

// markdown builds a Markdown page. Text from a trace goes only into indented code blocks, where it cannot act as
// markup.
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

// stackModules matches the libraries of the communication stack, whose build ids the report lists.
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
		m.block("When and where", b.whenAndWhereLines()...)
	}
	if b.reproducer == nil {
		m.block("Reproducer", "There is no reproducer: "+strings.TrimPrefix(b.whyNone, ErrNoReproducer.Error()+": ")+".")
	} else {
		m.block("Reproducer", b.programLines(b.how.File, b.reproducer)...)
	}
	if b.repeater != nil {
		m.block("A program to leave running", b.programLines(b.repeaterName(), b.repeater)...)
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

// findingLines describes the finding. It gives the job's values only if the bundle holds the job's data anyway.
func (b *bundle) findingLines() []string {
	f := b.finding
	lines := []string{f.Rule + ": " + f.Message, "cause: " + f.Cause, ""}
	for _, step := range f.Steps {
		lines = append(lines, fmt.Sprintf("rank %d  %s  %s", step.Rank, step.Site, step.Text))
	}
	values, whose := f, ""
	switch best := b.best; {
	case b.payloads || b.reproducer != nil && b.reproducer.UserData:
	case best != nil && best.seen != nil && !best.holdsUserData():
		values, whose = best.seen, "These values are from the reproducer's made-up data."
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
	names := []string{b.finding.Call}
	for _, site := range b.finding.CallSites {
		if !slices.Contains(names, site.Call) {
			names = append(names, site.Call)
		}
	}
	var calls int64
	for _, process := range b.job.Processes {
		for _, name := range names {
			calls += process.Calls[name]
		}
	}
	lines = append(lines, fmt.Sprintf("in the recorded job: %s, with %s of %s", count(b.finding.Count, "time"), count(calls, "call"), strings.Join(names, " and ")))
	switch best := b.best; {
	case best != nil && best.fileShowsFault():
		return append(lines, "of the reproducer: "+best.executed.String())
	case best != nil && best.replayed.Failed > 0:
		return append(lines, "when replayed: "+best.replayed.String())
	case b.checkedReplays > 0:
		return append(lines, "when replayed: "+rate{min(len(b.accepted), b.checkedReplays), b.checkedReplays}.String())
	}
	return append(lines, "when replayed: not measured")
}

func (b *bundle) programLines(name string, made *Reproducer) []string {
	return slices.Concat([]string{name + " needs nothing but the library and a compiler:", "", "  " + made.build, "  " + made.run, "",
		"It prints the wanted and the seen values, and exits with 1 on the fault."}, b.summaryOf(made))
}

// whenAndWhereLines gives the time, hosts and addresses of the fault, so that a vendor can find it in node and fabric
// logs.
func (b *bundle) whenAndWhereLines() []string {
	f := b.finding
	own, at := b.job.Processes[rankIn(b.job.Processes, f.Process)], time.Unix(0, f.Time).UTC()
	sinceStart := at.Sub(time.Unix(0, own.Start+own.ClockOffset)).Round(time.Millisecond)
	lines := []string{fmt.Sprintf("first at %s, %s into the job", at.Format("2006-01-02 15:04:05.000 UTC"), sinceStart)}
	names := []string{f.Process}
	for _, step := range f.Steps {
		names = append(names, step.Process)
	}
	for rank, process := range b.job.Processes {
		if slices.Contains(names, process.Name) {
			lines = append(lines, fmt.Sprintf("rank %d ran on %s", rank, b.redactor.Host(process.Host)))
		}
	}
	if !b.how.Paths {
		lines = append(lines, "(--paths would give the hosts' names)")
	}
	return slices.Concat(lines, rangeLines("source", f.Source), rangeLines("destination", f.Destination))
}

func rangeLines(end string, r *analyze.Range) []string {
	if r == nil {
		return nil
	}
	lines := []string{fmt.Sprintf("%s: rank %d, bytes %s from address %#x", end, r.Rank, spans(r.Wanted), r.Address)}
	if len(r.Wrong) > 0 {
		lines = append(lines, "  damaged: bytes "+spans(r.Wrong))
	}
	if len(r.Seen) > 0 {
		lines = append(lines, "  used instead: bytes "+spans(r.Seen))
	}
	return lines
}

func spans(list []analyze.Span) string {
	const most = 8
	var parts []string
	for _, span := range list[:min(len(list), most)] {
		parts = append(parts, fmt.Sprintf("%d to %d", span.Start, span.End-1))
	}
	if len(list) > most {
		parts = append(parts, "and "+count(len(list)-most, "more range"))
	}
	return strings.Join(parts, ", ")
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

// processorHere returns this machine's processor model if this machine is the host, since a trace does not record that.
func processorHere(host string) string {
	here, _ := os.Hostname()
	information, _ := os.ReadFile("/proc/cpuinfo")
	if match := processorModel.FindSubmatch(information); match != nil && here == host {
		return string(match[1])
	}
	return ""
}
