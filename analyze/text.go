package analyze

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/schema"
)

// printer writes lines of text, and escapes anything from a trace that could control a terminal.
type printer struct{ *bufio.Writer }

// line prints one line. An error is left for Flush to return.
func (p printer) line(format string, arguments ...any) {
	_, _ = p.WriteString(strings.TrimRight(safe.Line(fmt.Sprintf(format, arguments...)), " ") + "\n")
}

// WriteText prints the report for a person.
func (r *Report) WriteText(output io.Writer) error {
	p := printer{bufio.NewWriter(output)}
	for _, finding := range r.Findings {
		finding.print(p)
	}
	if r.Hint != "" {
		p.line("hint: %s", r.Hint)
	}
	for _, finding := range r.Ignored {
		p.line("ignored: %s at %s, %s", finding.Rule, finding.Site, plural(finding.Count, "time"))
	}
	for _, gap := range r.Incomplete {
		p.line("incomplete: %s", gap)
	}
	c := r.Coverage
	p.line("%s. Checked %d of %s.", r.headline(), c.Checked, cmp.Or(plural(c.Operations, "operation"), "0 operations"))
	for _, line := range c.inexact() {
		p.line("  %s", line)
	}
	c.printUnchecked(p)
	if verdict, reason := r.verdict(); verdict == VerdictInconclusive {
		p.line("Inconclusive: %s.", reason)
	}
	return p.Flush()
}

// The text and HTML reports show this many call sites for each reason. The JSON report has all.
const sitesShown = 3

func (c Coverage) printUnchecked(p printer) {
	for _, group := range c.byReason() {
		first := group[0]
		p.line("  %d unchecked: %s%s", c.Unchecked[first.Reason], first.Reason, first.note())
		for _, row := range group[:min(len(group), sitesShown)] {
			if row.Call != "" {
				p.line("      %d of %s at %s", row.Count, row.Call, row.Site)
			}
		}
		if len(group) > sitesShown {
			p.line("      and %s", plural(int64(len(group)-sitesShown), "other call site"))
		}
		if first.Remedy != "" {
			p.line("      to check them, %s", first.Remedy)
		}
	}
}

// plural returns a count with its noun, or "" for 0.
func plural(count int64, noun string) string {
	switch count {
	case 0:
		return ""
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func (f *Finding) print(p printer) {
	p.line("%-70s  %s, cause: %s", fmt.Sprintf("%d. %s: %s", f.Number, f.Rule, f.Message), f.Severity, f.Cause)
	width := 0
	for _, step := range f.Steps {
		width = max(width, len(step.ownSite()))
	}
	for _, step := range f.Steps {
		p.line("  %s  %-*s  %s", step.who(), width, step.ownSite(), step.Text)
	}
	if f.Want != "" {
		p.line("    want  %s", f.Want)
		p.line("    got   %s", f.Got)
	}
	if f.Explanation != "" {
		p.line("    %s", f.Explanation)
	}
	if stack := f.callStack(); stack != "" {
		p.line("  stack: %s", stack)
	}
	if where := fmt.Sprintf("%s, on %s at %s.", f.Stack, f.Host, f.timeOfDay()); f.Count > 1 {
		p.line("  %s %d times; this is the first.", where, f.Count)
	} else {
		p.line("  %s", where)
	}
	for _, trait := range f.Common {
		p.line("  in common: %s", trait)
	}
	if len(f.CallSites) > 0 {
		p.line("  Every mismatch in a window with this shift is counted here:")
	}
	for _, site := range f.CallSites {
		p.line("      %d of %s at %s", site.Count, site.Call, site.Site)
	}
	if f.Next != "" {
		p.line("  next: %s", f.Next)
	}
	p.line("")
}

// callStack lists the innermost frames, up to a few beyond the program's own. It is empty if only one frame is known.
func (f *Finding) callStack() string {
	const beyondOwn = 3
	own := slices.IndexFunc(f.Callers, func(frame Frame) bool { return frame.Site == f.ProgramSite })
	frames := []string{f.Site}
	for _, frame := range f.Callers[:min(len(f.Callers), own+1+beyondOwn)] {
		frames = append(frames, frame.Site)
	}
	if len(frames) == 1 {
		return ""
	}
	return strings.Join(frames, " < ")
}

// ownSite returns the frame that the program's author can change.
func (s Step) ownSite() string { return cmp.Or(s.ProgramSite, s.Site) }

// timeOfDay returns the time of the call by its host's clock, so that it can be looked up in that host's logs.
func (f *Finding) timeOfDay() string {
	return time.Unix(0, f.Time).UTC().Format("2006-01-02 15:04:05.000 UTC")
}

// who names the process by its rank, if it has one.
func (s Step) who() string {
	if s.Rank < 0 {
		return s.Process
	}
	return fmt.Sprint("rank ", s.Rank)
}

var versionNoise = regexp.MustCompile(`(?i)^MPI VERSION\s*:\s*|\s+version:?|,.*`)

// stackOf names a process's libraries in a few words.
func stackOf(process *schema.Process) string { return stackAt(process, "", "") }

// stackAt is stackOf for a fault in one layer: it leaves out the transports that the data did not pass through.
// provider is the libfabric provider that carried the data, if that is known.
func stackAt(process *schema.Process, layer schema.Layer, provider string) string {
	// A library may load several transports and use one.
	usedLibfabric := layer == schema.LayerOFI || provider != ""
	provider = cmp.Or(provider, process.Libraries[schema.LibraryProviders])
	var names []string
	for _, name := range []string{"NCCL", "RCCL", "SHMEM", "MPI", "UCX", "libfabric"} {
		version, _, _ := strings.Cut(process.Libraries[name], "\n")
		switch {
		case version == "" || name == "UCX" && usedLibfabric:
		case name == "libfabric" && provider != "":
			names = append(names, fmt.Sprintf("%s %s (provider %s)", name, version, provider))
		case name == "SHMEM" || name == "MPI":
			names = append(names, strings.Join(strings.Fields(versionNoise.ReplaceAllString(version, "")), " "))
		default:
			names = append(names, name+" "+version)
		}
	}
	if len(names) == 0 && len(process.GPUs) > 0 {
		return fmt.Sprintf("%s with %s %s", process.GPUs[0].Name, strings.ToUpper(process.GPUs[0].Vendor), process.GPUs[0].Driver)
	}
	if len(names) < 2 {
		return cmp.Or(strings.Join(names, ""), "An unidentified library")
	}
	return names[0] + " with " + strings.Join(names[1:], " and ")
}
