package traces_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Reference traces are never recorded again: they are what earlier releases wrote. traces/README.md lists them.
func TestATraceOfEachFormatVersionOpensWhole(t *testing.T) {
	t.Parallel()
	for version := 1; version <= schema.FormatVersion; version++ {
		trace := stack.Trace(stack.Path(fmt.Sprintf("traces/reference/v%d", version)))
		report := trace.Check(t)
		finding := report.Require(t, stack.Want{Rule: "offset-loss", Cause: "library", Call: "MPI_Put", Says: "8 bytes early"})
		report.RequireChecked(t, 100)
		if len(report.Findings) != 1 || report.Coverage.Operations != 13 || finding.Rank != 0 || len(report.Ranks) != 2 {
			t.Errorf("version %d: want one finding, on rank 0 of 2, among 13 operations\n%s", version, report.Result)
		}
		stack.Verbatim("show", string(trace)).Run(t).RequireStatus(t, 0).RequireOutput(t, "tour.c:", "MPI_Alltoallv")
	}
}

func TestReferenceTracesGiveTheReportsOfTheirRelease(t *testing.T) {
	t.Parallel()
	for _, path := range stack.Glob(t, stack.Path("traces/reference/*.json")) {
		trace := stack.Trace(strings.TrimSuffix(path, ".json"))
		t.Run(filepath.Base(string(trace)), func(t *testing.T) {
			var released stack.Report
			stack.Must(t, json.Unmarshal([]byte(stack.Read(t, path)), &released))
			requireNoWorse(t, released, trace.Check(t).WithoutExcusedMismatches())
			stack.Verbatim("show", string(trace), "--buffers").Run(t).RequireStatus(t, 0)

			collected := trace.Copy(t)
			stack.Verbatim("collect", string(collected)).Run(t).RequireStatus(t, 0)
			requireNoWorse(t, released, collected.Check(t).WithoutExcusedMismatches())
		})
	}
}

// requireNoWorse lets a later release reword a finding and check more, and nothing else.
func requireNoWorse(t *testing.T, released, now stack.Report) {
	t.Helper()
	withoutWording := func(findings []stack.Finding) (facts []stack.Finding) {
		for _, finding := range findings {
			finding.Message, finding.Explanation, finding.Common = "", "", nil
			finding.Severity = cmp.Or(finding.Severity, "error") // format 1's release had no other
			facts = append(facts, finding)
		}
		return facts
	}
	sameFindings := reflect.DeepEqual(withoutWording(released.Findings), withoutWording(now.Findings))
	noLessChecked := now.Coverage.Operations == released.Coverage.Operations && now.Coverage.Checked >= released.Coverage.Checked
	if !sameFindings || !noLessChecked || !reflect.DeepEqual(released.Ranks, now.Ranks) {
		t.Errorf("the release reported\n%s%+v\nand this build\n%s%+v", released, released.Ranks, now, now.Ranks)
	}
}

func TestTheTourIsClean(t *testing.T) {
	t.Parallel()
	program(stack.OpenMPI4, "tour").RequireClean(t).RequireChecked(t, 100)
}
