package replay

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbatim-hpc/verbatim/internal/private"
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
	// SkipUnmodelled leaves out calls that are recorded by name only.
	SkipUnmodelled bool
	// Level is the level at which the replay is recorded. The default is full if the trace is, and otherwise auto.
	Level schema.Level
	// Keep is a folder for the trace of the first run with a finding, or else of the last.
	Keep string
}

// Replay runs the trace's calls again, writes a report to output, and returns whether there was a finding.
func Replay(ctx context.Context, trace *schema.Trace, request Request, output io.Writer) (failed bool, err error) {
	settings, err := parseVary(request.Vary)
	if err != nil {
		return false, err
	}
	if _, err := os.Lstat(request.Keep); err == nil {
		return false, fmt.Errorf("%s already exists; remove it or choose another folder", request.Keep)
	}
	s, err := newReplayer(trace, request.Options)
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
	t := &tally{replayer: s, output: output}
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
func (s *replayer) planWhole(ctx context.Context, skipUnmodelled bool) (l launch, err error) {
	planner, refused := calls.New(s.plannerConfig(s.everyRank())), refusals{}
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
			planner.Scan(op)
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

// writePlan writes a plan into the scratch folder, replacing the previous one. Begin returns a rank's first steps, and
// body passes each operation's steps to its argument.
func (s *replayer) writePlan(planner *calls.Planner, body func(func(*script.Op, []plan.Step) error) error, begin func(int) ([]plan.Step, error)) (launch, error) {
	l := launch{plan: filepath.Join(s.dir, "plan"), ranks: len(planner.Ranks), level: schema.LevelAuto}
	if err := errors.Join(os.RemoveAll(l.plan), os.Mkdir(l.plan, 0o700)); err != nil {
		return l, err
	}
	var disk unix.Statfs_t
	if unix.Statfs(l.plan, &disk) == nil && uint64(planner.BytesWritten) > disk.Bavail*uint64(disk.Bsize)/2 {
		return l, fmt.Errorf("%w: it would write %d bytes to files, more than half of what the scratch folder has free; choose another with --scratch",
			errRefused, planner.BytesWritten)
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
