package replay

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/schema"
)

// tally collects the results of a replay's runs.
type tally struct {
	*replayer
	output      io.Writer
	rows        []row
	shown       *result // the run to report: the first with a finding, or else the last
	shownFailed bool
	failed      bool
	hangs       []string
	trouble     error
}

// row counts the runs with one value of --vary.
type row struct {
	setting, trouble   string
	runs, failed, hung int
	recurred           []int // for each of the job's findings, how many runs had it
}

func (t *tally) add(r *result) {
	current := &t.rows[len(t.rows)-1]
	// Drop the findings that the replay itself caused. It lacks the application's loads, so it can lack an ordering
	// that the job had, and killing a stalled run looks like a library error.
	r.report.Findings = slices.DeleteFunc(r.report.Findings, func(finding analyze.Finding) bool {
		isOwn := finding.Cause == causeProgram || r.stalledAt != nil && finding.Rule == "library-error"
		if isOwn && !slices.ContainsFunc(t.findings, func(original analyze.Finding) bool {
			return original.Rule == finding.Rule && calls.SameCall(finding.Call, original.Call)
		}) {
			if finding.Cause == causeProgram {
				t.job.Notes["the replay had a "+finding.Rule+" in "+finding.Call+" that the job did not; it is not counted"]++
			}
			return true
		}
		return false
	})
	for i := range t.findings {
		if r.recurrence(&t.findings[i]) != nil {
			current.recurred[i]++
		}
	}
	current.runs++
	if len(r.report.Findings) > 0 {
		current.failed++
	}
	t.failed = t.failed || r.report.Failed()
	// A clean replay proves nothing anyway, so partial coverage is accepted. Only an incomplete or wholly unchecked run
	// is an error.
	showsNothing := len(r.report.Incomplete) > 0 || r.report.Coverage.Checked == 0 && len(r.report.Findings) == 0
	if r.stalledAt != nil {
		current.hung++
		if t.hangs == nil {
			t.hangs = t.describeHang(r.stalledAt)
		}
		t.trouble = fmt.Errorf("no rank moved for %s, so the replay was ended", t.Timeout)
	} else if err := r.report.Inconclusive(); err != nil && showsNothing && t.trouble == nil {
		t.trouble = fmt.Errorf("the replay could not be judged: %w%s", err, r.quotedOutput())
	} else if r.status != 0 && t.trouble == nil {
		t.trouble = fmt.Errorf("the replay ended with status %d%s", r.status, r.quotedOutput())
	}
	if t.shownFailed {
		r.discard()
		return
	}
	t.shown.discard()
	t.shown, t.shownFailed = r, len(r.report.Findings) > 0
}

func (t *tally) verdict() (failed bool, err error) {
	if t.failed {
		return true, nil
	}
	return false, t.trouble
}

func (t *tally) line(format string, arguments ...any) {
	_, _ = fmt.Fprintln(t.output, safe.Line(fmt.Sprintf(format, arguments...)))
}

func (t *tally) write() error {
	for _, note := range slices.Sorted(maps.Keys(t.job.Notes)) {
		t.line("note: %s (%s)", note, count(t.job.Notes[note], "time"))
	}
	for _, line := range differences(t.job.Processes, t.shown.trace.Processes) {
		t.line("%s", line)
	}
	for _, line := range t.hangs {
		t.line("%s", line)
	}
	if t.shown.status != 0 && t.shown.stalledAt == nil {
		t.line("the run ended with status %d%s", t.shown.status, t.shown.quotedOutput())
	}
	for i := range t.shown.report.Findings {
		t.shown.report.Findings[i].Next = ""
	}
	if err := t.shown.report.WriteText(t.output); err != nil {
		return err
	}
	t.line("")
	var total row
	for _, row := range t.rows {
		total.runs, total.failed = total.runs+row.runs, total.failed+row.failed
	}
	for i, finding := range t.findings {
		recurred := 0
		for _, row := range t.rows {
			recurred += row.recurred[i]
		}
		if recurred > 0 {
			t.line("Reproduced: %s in %s (%s) came back in %d of %s.", finding.Rule, finding.Call, finding.Site, recurred, count(total.runs, "run"))
		} else {
			t.line("Not reproduced: %s in %s (%s) did not come back: 0 of %s.", finding.Rule, finding.Call, finding.Site, count(total.runs, "run"))
		}
	}
	if len(t.findings) == 0 {
		t.line("The trace had no finding, and the replay had one in %d of %s.", total.failed, count(total.runs, "run"))
	}
	if total.failed == 0 && t.trouble == nil {
		t.line("A clean replay proves nothing: a fault can depend on timing, or on what the program does between its calls.")
	}
	t.writeTable()
	return nil
}

func (t *tally) writeTable() {
	width := 0
	for _, row := range t.rows {
		width = max(width, len(row.setting))
	}
	for _, row := range t.rows {
		switch {
		case row.setting == "":
		case row.trouble != "":
			t.line("  %-*s  %s", width, row.setting, row.trouble)
		case row.hung > 0:
			t.line("  %-*s  failed in %d of %s, and hung in %d", width, row.setting, row.failed, count(row.runs, "run"), row.hung)
		default:
			t.line("  %-*s  failed in %d of %s", width, row.setting, row.failed, count(row.runs, "run"))
		}
	}
}

// describeHang names the event of the original trace that each rank was in.
func (s *replayer) describeHang(events []int64) []string {
	lines := []string{fmt.Sprintf("time limit: no rank moved for %s", s.Timeout)}
	for rank, seq := range events {
		place := map[int64]string{notStarted: "had not started", beginning: "was allocating its memory", stopping: "was finalizing", done: "had finished"}[seq]
		if place == "" {
			place = "was in " + s.describeEvent(s.job.Processes[rank], seq)
		}
		lines = append(lines, fmt.Sprintf("  rank %d %s", rank, place))
	}
	return lines
}

func (s *replayer) describeEvent(process *schema.Process, seq int64) string {
	text := fmt.Sprint("event ", seq)
	sites, _ := s.job.Trace.Sites(process)
	_ = lower.ReadEvents(s.job.Trace, process, func(event *schema.Event) error {
		if event.Seq != seq {
			return nil
		}
		text += fmt.Sprintf(", %s at %s", event.Operation.Name, sites[event.Site])
		return lower.ErrStop
	})
	return text
}
