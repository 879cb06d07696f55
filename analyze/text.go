package analyze

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/schema"
)

// printer writes lines in which nothing from a trace can act on a terminal.
type printer struct{ *bufio.Writer }

// line leaves its error for Flush to return.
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
	summary := fmt.Sprintf("%s. Checked %d of %s", cmp.Or(plural(int64(len(r.Findings)), "finding"), "No findings"), c.Checked,
		cmp.Or(plural(c.Operations, "operation"), "0 operations"))
	if c.Sampled > 0 {
		summary += fmt.Sprintf(", %d of them by samples", c.Sampled)
	}
	p.line("%s.", summary)
	for _, reason := range c.reasons() {
		p.line("  %d unchecked: %s", c.Unchecked[reason], reason)
	}
	return p.Flush()
}

// reasons lists why operations went unchecked, the commonest reason first.
func (c Coverage) reasons() []string {
	return slices.SortedFunc(maps.Keys(c.Unchecked), func(a, b string) int {
		return cmp.Or(cmp.Compare(c.Unchecked[b], c.Unchecked[a]), cmp.Compare(a, b))
	})
}

// plural returns "" for none.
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
	p.line("%-70s  cause: %s", f.Rule+": "+f.Message, f.Cause)
	width := 0
	for _, step := range f.Steps {
		width = max(width, len(step.Site))
	}
	for _, step := range f.Steps {
		p.line("  %s  %-*s  %s", step.who(), width, step.Site, step.Text)
	}
	if f.Want != "" {
		p.line("    want  %s", f.Want)
		p.line("    got   %s", f.Got)
	}
	if f.Explanation != "" {
		p.line("    %s", f.Explanation)
	}
	if f.Count > 1 {
		p.line("  %s. %d times; this is the first.", f.Stack, f.Count)
	} else {
		p.line("  %s.", f.Stack)
	}
	if f.Next != "" {
		p.line("  next: %s", f.Next)
	}
	p.line("")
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
func stackOf(process *schema.Process) string {
	// A library may load several transports and use one.
	var names []string
	for _, name := range []string{"SHMEM", "MPI", "UCX", "libfabric"} {
		version, _, _ := strings.Cut(process.Libraries[name], "\n")
		switch {
		case version == "":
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
