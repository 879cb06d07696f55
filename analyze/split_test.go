package analyze_test

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/live/livetest"
	"github.com/verbatim-hpc/verbatim/schema"
)

func checkInTeam(trace *schema.Trace, count int, options engine.Options) (*analyze.Report, error) {
	members := livetest.Team(count)
	var others errgroup.Group
	for _, member := range members[1:] {
		others.Go(func() error {
			_, err := analyze.Checker{Team: member}.CheckWith(trace, options)
			return err
		})
	}
	report, err := analyze.Checker{Team: members[0]}.CheckWith(trace, options)
	return report, errors.Join(err, others.Wait())
}

// growing is a source that has only so many events yet.
type growing struct {
	*schema.Reader
	read, total int64
	percent     *int64
}

func (g *growing) Read(batch *schema.Batch, most int) ([]schema.Event, error) {
	if *g.percent < 100 {
		most = min(most, int(g.total**g.percent/100-g.read))
	}
	if most == 0 {
		return nil, live.ErrLater
	}
	events, err := g.Reader.Read(batch, most)
	g.read += int64(len(events))
	return events, err
}

func checkInIncrements(trace *schema.Trace) (*analyze.Report, error) {
	percent := int64(0)
	check := engine.New(trace, trace.Processes, engine.Options{Open: func(process *schema.Process) (engine.Source, error) {
		reader, err := trace.Events(process)
		return &growing{Reader: reader, total: process.Rows.Events, percent: &percent}, err
	}})
	var result *engine.Result
	for percent = 1; percent <= 100; percent++ {
		done, err := check.Run()
		if err == nil && done != (percent == 100) {
			err = errors.New("the check did not end with the trace")
		}
		// Asking for the findings so far must not change the later ones.
		if err == nil {
			result, err = check.Result()
		}
		if err != nil {
			return nil, err
		}
	}
	return analyze.ReportOf(result)
}

func requireSameHoweverSplit(t *testing.T, dir string) {
	trace, err := schema.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	with := func(options engine.Options) func() (*analyze.Report, error) {
		return func() (*analyze.Report, error) { return analyze.Checker{}.CheckWith(trace, options) }
	}
	reportBy := func(way string, check func() (*analyze.Report, error)) string {
		report, err := check()
		if err != nil {
			t.Fatalf("%s: %v", way, err)
		}
		return printed(t, report.WriteJSON)
	}
	want := reportBy("by one worker", with(engine.Options{Workers: 1}))
	for way, check := range map[string]func() (*analyze.Report, error){
		"by two workers":     with(engine.Options{Workers: 2}),
		"by seven workers":   with(engine.Options{Workers: 7}),
		"an event at a time": with(engine.Options{Workers: 2, EventsPerRound: 1}),
		"by three processes": func() (*analyze.Report, error) { return checkInTeam(trace, 3, engine.Options{EventsPerRound: 16}) },
		"in 100 increments":  func() (*analyze.Report, error) { return checkInIncrements(trace) },
	} {
		if got := reportBy(way, check); got != want {
			t.Errorf("checked %s, the report is\n%s\nand by one worker\n%s", way, got, want)
		}
	}
}

func TestSlowCIReportsOfGeneratedRunsDoNotDependOnTheSplit(t *testing.T) {
	eachSeed(t, func(t *testing.T, spec reference.Spec) {
		// Every other run is long enough for its targets to judge and forget on the way.
		spec.WarmUp = int(spec.Seed%2) * 1500
		requireSameHoweverSplit(t, reference.Generate(t, spec).Dir)
	})
}

// The pairs have the jobs that hang, abort or misuse their library.
func TestReportsOfPairsDoNotDependOnTheSplit(t *testing.T) {
	eachPair(t, pairs, func(p pair, t *testing.T) {
		requireSameHoweverSplit(t, p.write(t, reference.Config{}, 0, true))
	})
}

type panicking struct{}

func (panicking) Read(*schema.Batch, int) ([]schema.Event, error) { panic("a fault of the checker's") }

func TestAPanicIsReportedAsOurBugWithItsStack(t *testing.T) {
	trace, err := schema.Open(reference.Generate(t, reference.Spec{Kind: messages}).Dir)
	if err != nil {
		t.Fatal(err)
	}
	last := trace.Processes[len(trace.Processes)-1]
	options := engine.Options{Open: func(process *schema.Process) (engine.Source, error) {
		if process == last {
			return panicking{}, nil
		}
		return trace.Events(process)
	}}
	for _, processes := range []int{1, 2} {
		_, err := checkInTeam(trace, processes, options)
		ours, isBug := errors.AsType[*bug.Error](err)
		if !isBug || !strings.Contains(string(ours.Stack), "panicking.Read") || strings.Contains(err.Error(), "damaged") {
			t.Errorf("in %d processes, got %v", processes, err)
		}
	}
}
