package replay

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Request is what to replay, and what to keep.
type Request struct {
	Options
	// Vary is NAME=a,b: a setting, and the values to run with. A value with a comma is in double quotes.
	Vary string
	// SkipUnmodelled leaves out calls that are recorded by name only, such as MPI-IO.
	SkipUnmodelled bool
	// Level is how much the replay records of itself. By default it is full if the trace is, and else auto.
	Level schema.Level
	// Keep is a folder for the trace of the first run with a finding, or else of the last.
	Keep string
}

// Replay runs the trace's calls again, writes what came of it, and reports whether there was a finding.
func Replay(ctx context.Context, trace *schema.Trace, request Request, output io.Writer) (failed bool, err error) {
	settings, err := parseVary(request.Vary)
	if err != nil {
		return false, err
	}
	if _, err := os.Lstat(request.Keep); err == nil {
		return false, fmt.Errorf("%s already exists; remove it or choose another folder", request.Keep)
	}
	s, err := newSubject(trace, request.Options)
	if err != nil {
		return false, err
	}
	defer s.close()
	l, err := s.planWhole(ctx, request.SkipUnmodelled)
	if err != nil {
		return false, err
	}
	l.level = cmp.Or(request.Level, schema.LevelAuto)
	if request.Level == "" && s.job.Processes[0].Level == schema.LevelFull {
		l.level = schema.LevelFull
	}
	t := &tally{subject: s, output: output}
	for _, setting := range settings {
		l.setting = setting
		t.rows = append(t.rows, row{setting: setting, recurred: make([]int, len(s.findings))})
		for range max(s.Repeat, 1) {
			r, err := s.run(ctx, l)
			if errors.Is(err, errRefused) && len(settings) > 1 {
				t.rows[len(t.rows)-1].trouble = err.Error()
				break
			} else if err != nil {
				return false, err
			}
			t.add(r)
		}
	}
	if t.shown == nil {
		return false, errors.New(t.rows[0].trouble)
	}
	if err := t.write(); err != nil {
		return false, err
	}
	if request.Keep != "" {
		if err := private.CopyFolder(request.Keep, t.shown.trace.Dir); err != nil {
			return false, err
		}
	}
	return t.verdict()
}

var settingName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func parseVary(vary string) ([]string, error) {
	if vary == "" {
		return []string{""}, nil
	}
	name, list, _ := strings.Cut(vary, "=")
	values, err := csv.NewReader(strings.NewReader(list)).Read()
	if err != nil || !settingName.MatchString(name) {
		return nil, fmt.Errorf(`--vary takes NAME=a,b or NAME='"a,b",c', not %q`, vary)
	}
	for i := range values {
		values[i] = name + "=" + values[i]
	}
	return values, nil
}

// planWhole streams the whole job into a plan.
func (s *subject) planWhole(ctx context.Context, skipUnmodelled bool) (l launch, err error) {
	planner, refused := calls.New(s.setting(s.everyRank())), refusals{}
	accepted := func(op *script.Op) bool {
		if op.Refusal == script.ErrUnmodelled.Error() && skipUnmodelled {
			s.job.Notes[op.Name()+" is left out"]++
		} else if op.Refusal != "" {
			refused.add(op, op.Refusal)
		}
		return op.Refusal == ""
	}
	err = s.survey(func(op *script.Op) error {
		if op.Refusal == "" {
			planner.Cover(op)
		}
		return ctx.Err()
	})
	if err != nil {
		return l, err
	}
	l, err = s.writePlan(planner, func(write func(*script.Op, []plan.Step) error) error {
		return s.job.Read(func(op *script.Op) error {
			if !accepted(op) {
				return nil
			}
			steps, err := planner.Steps(op)
			if err != nil {
				refused.add(op, err.Error())
			}
			if len(refused) > 0 {
				return ctx.Err()
			}
			return cmp.Or(write(op, steps), ctx.Err())
		})
	}, planner.Begin)
	if len(s.job.Starts) == 0 && len(s.job.Layers) == 0 {
		refused["the job: it made no call that can be replayed"] = &refusal{}
	}
	return l, cmp.Or(err, refused.err())
}

// writePlan puts a plan in place of the last.
func (s *subject) writePlan(planner *calls.Planner, body func(func(*script.Op, []plan.Step) error) error, begin func(int) ([]plan.Step, error)) (launch, error) {
	l := launch{plan: filepath.Join(s.dir, "plan"), ranks: len(planner.Ranks), level: schema.LevelAuto}
	if err := errors.Join(os.RemoveAll(l.plan), os.Mkdir(l.plan, 0o700)); err != nil {
		return l, err
	}
	writer := plan.NewWriter(l.plan)
	err := writer.Write(plan.Everyone, beginning, planner.Start())
	for rank := 0; rank < l.ranks && err == nil; rank++ {
		var steps []plan.Step
		steps, err = begin(rank)
		if err == nil {
			err = writer.Write(rank, beginning, steps)
		}
	}
	if err == nil {
		err = body(func(op *script.Op, steps []plan.Step) error { return writer.Write(op.Rank, op.Seq, steps) })
	}
	for rank := 0; rank < l.ranks && err == nil; rank++ {
		err = writer.Write(rank, stopping, planner.Stop())
	}
	l.launched = planner.NeedsLauncher()
	return l, cmp.Or(err, writer.Close())
}

// tally is what the runs of a replay came to.
type tally struct {
	*subject
	output      io.Writer
	rows        []row
	shown       *result // the first run with a finding, or else the last
	shownFailed bool
	failed      bool
	hangs       []string
	trouble     error
}

// row is the runs with one setting.
type row struct {
	setting, trouble    string
	runs, failed, stood int
	recurred            []int // for each of the job's findings
}

func (t *tally) add(r *result) {
	current := &t.rows[len(t.rows)-1]
	// A replay makes none of the program's loads, and so can lack an order that the job had.
	r.report.Findings = slices.DeleteFunc(r.report.Findings, func(finding analyze.Finding) bool {
		isOwn := finding.Cause == causeProgram || r.stood != nil && finding.Rule == "library-error"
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
	// A clean replay proves nothing however much of it was checked, so only one that shows nothing at all is refused.
	showsNothing := len(r.report.Incomplete) > 0 || r.report.Coverage.Checked == 0
	if r.stood != nil {
		current.stood++
		if t.hangs == nil {
			t.hangs = t.whereRanksStood(r.stood)
		}
		t.trouble = fmt.Errorf("no rank moved for %s, so the replay was ended", t.Timeout)
	} else if err := r.report.Inconclusive(); err != nil && showsNothing && t.trouble == nil {
		t.trouble = fmt.Errorf("the replay could not be judged: %w%s", err, r.lastWords())
	} else if r.status != 0 && t.trouble == nil {
		t.trouble = fmt.Errorf("the replay ended with status %d%s", r.status, r.lastWords())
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
	if t.shown.status != 0 && t.shown.stood == nil {
		t.line("the run ended with status %d%s", t.shown.status, t.shown.lastWords())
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
		case row.stood > 0:
			t.line("  %-*s  failed in %d of %s, and hung in %d", width, row.setting, row.failed, count(row.runs, "run"), row.stood)
		default:
			t.line("  %-*s  failed in %d of %s", width, row.setting, row.failed, count(row.runs, "run"))
		}
	}
}

// whereRanksStood names the event of the original trace that each rank was in.
func (s *subject) whereRanksStood(events []int64) []string {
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

func (s *subject) describeEvent(process *schema.Process, seq int64) string {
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
