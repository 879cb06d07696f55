package analyze_test

import (
	"fmt"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
)

// lastCall is how far a rank got with its finalize.
type lastCall schema.Phase

const (
	neverEntered = lastCall(0)
	killedInside = lastCall(schema.PhaseEntry)
	returned     = lastCall(schema.PhaseWhole)
)

func writeEnding(t *testing.T, dir string, rank, size int64, last lastCall) {
	t.Helper()
	writer, err := schema.Create(dir, fmt.Sprint("rank-", rank))
	if err != nil {
		t.Fatal(err)
	}
	events := []schema.Event{{Seq: 1, Phase: schema.PhaseWhole, Operation: schema.Lookup("MPI_Init"), Start: 1, End: 2}}
	if last != neverEntered {
		events = append(events, schema.Event{Seq: 2, Phase: schema.Phase(last), Operation: schema.Lookup("MPI_Finalize"), Start: 3, End: 3})
	}
	for i := range events {
		err = writer.Write(&events[i])
		if err != nil {
			t.Fatal(err)
		}
	}
	process := schema.Process{Rank: rank, Size: size, Level: schema.LevelAuto, Start: 1, End: 3}
	if last == returned {
		process.Ending = schema.EndingFinalized
	}
	err = writer.Close(process, []schema.Site{{File: "ending.c", Line: 1}})
	if err != nil {
		t.Fatal(err)
	}
}

func TestARankKilledInAFinalizeThatAnotherHasLeftIsOnlyAWarning(t *testing.T) {
	for name, c := range map[string]struct {
		ranks    []lastCall
		severity string
	}{
		"one has left":               {[]lastCall{killedInside, returned, killedInside}, analyze.SeverityWarning},
		"none has left":              {[]lastCall{killedInside, killedInside, killedInside}, analyze.SeverityError},
		"one has left, one not come": {[]lastCall{killedInside, returned, neverEntered}, analyze.SeverityError},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for rank, last := range c.ranks {
				writeEnding(t, dir, int64(rank), int64(len(c.ranks)), last)
			}
			report := checkFolder(t, dir)
			if len(report.Findings) != 1 || report.Findings[0].Rule != "library-error" || report.Findings[0].Severity != c.severity {
				t.Errorf("want one library-error of severity %s, got %+v", c.severity, report.Findings)
			}
		})
	}
}
