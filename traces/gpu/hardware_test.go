package gpu_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

var (
	verbatim   = flag.String("verbatim", stack.Path("bin/verbatim"), "the command that checks the recordings")
	recordings = flag.String("recordings", stack.Path("traces/gpu/recorded"), "the folder that run.sh filled")
)

// recording names one run of run.sh.
type recording string

func (r recording) trace() string { return filepath.Join(*recordings, string(r)+".trace") }

func (r recording) output(t *testing.T) stack.Result {
	t.Helper()
	return stack.Result{Stdout: stack.Read(t, filepath.Join(*recordings, string(r)+".txt"))}
}

func (r recording) check(t *testing.T) stack.Report {
	t.Helper()
	report := stack.Report{Result: stack.Command{Args: []string{*verbatim, "check", r.trace(), "--format", "json"}}.Run(t)}
	if err := json.Unmarshal([]byte(report.Result.Stdout), &report); err != nil {
		t.Fatalf("check printed no report: %v\n%s", err, report.Result)
	}
	return report
}

func right(t *testing.T, r recording) { r.output(t).RequireRight(t) }

func clean(t *testing.T, r recording) {
	right(t, r)
	r.check(t).RequireClean(t).RequireChecked(t, 100)
}

func cleanIn(memory string) func(*testing.T, recording) {
	return func(t *testing.T, r recording) {
		clean(t, r)
		requireMemory(t, r.trace(), memory)
	}
}

func latePut(t *testing.T, r recording) {
	unrecorded, seen := len(recording("late_put_unrecorded").output(t).Wrong()), len(r.output(t).Wrong())
	if unrecorded == 0 {
		t.Skip("this stack does not have the fault")
	}
	report, reported := r.check(t), 0
	report.Require(t, stack.Want{Rule: "early-completion", Cause: "library"})
	for _, finding := range report.Findings {
		if finding.Rule == "early-completion" && finding.Cause == "library" {
			reported += finding.Count
		}
	}
	t.Logf("wrong rounds: %d unrecorded, %d recorded, %d reported", unrecorded, seen, reported)
	if 2*seen < unrecorded || 10*reported < 9*seen {
		t.Errorf("want half of the rounds to stay wrong, and 90%% of those reported\n%s", report.Result)
	}
}

func droppedOffsets(t *testing.T, r recording) {
	report := r.check(t)
	report.Require(t, stack.Want{Rule: "offset-loss", Cause: "library"})
	counts := map[[2]bool]int{}
	for _, finding := range report.Findings {
		counts[[2]bool{finding.Says("sent from the base"), finding.Says("landed at the base")}] += finding.Count
	}
	if counts[[2]bool{true, false}] != 2 || counts[[2]bool{false, true}] != 2 || counts[[2]bool{true, true}] != 2 ||
		report.Occurrences() != len(r.output(t).Wrong()) {
		t.Errorf("want each of the three cases once for each rank\n%s", report.Result)
	}
}

// The times are the benchmark's own, as ratios within its one run.
func fastDigests(t *testing.T, r recording) {
	right(t, r)
	lines := stack.After("TIME", r.output(t).Stdout)
	if len(lines) == 0 || !strings.HasPrefix(lines[len(lines)-1], "1024 ") {
		t.Fatalf("want times up to 1 GiB\n%s", r.output(t))
	}
	for _, line := range lines {
		var mebibytes, digest, unaligned, read, copied float64
		_, err := fmt.Sscan(line, &mebibytes, &digest, &unaligned, &read, &copied)
		stack.Must(t, err)
		if mebibytes >= 16 && copied < 10*digest || mebibytes == 1024 && read < 0.8*digest {
			t.Errorf("%v MiB: the digest took %v us, a plain read %v and a copy %v", mebibytes, digest, read, copied)
		}
	}
}

func TestRecordedOnHardware(t *testing.T) {
	for r, judge := range map[recording]func(*testing.T, recording){
		"digest_benchmark":        fastDigests,
		"late_put":                latePut,
		"captures":                right,
		"captures_shared_runtime": right,
		"offsets_auto":            cleanIn("device"),
		"offsets_digest":          cleanIn("device"),
		"offsets_dropped_auto":    droppedOffsets,
		"offsets_dropped_digest":  droppedOffsets,
		"buffers_managed":         cleanIn("managed"),
		"buffers_pinned":          cleanIn("pinned"),
		"buffers_copied":          cleanIn("device"),
		"buffers_digest":          cleanIn("device"),
		"ucp_device":              cleanIn("device"),
		"ucp_managed":             cleanIn("managed"),
		"ucp_pinned":              cleanIn("pinned"),
		"ucp_atomics_managed":     clean,
		"ucp_atomics_pinned":      clean,
		"work":                    clean,
		"buffers_device": func(t *testing.T, r recording) {
			cleanIn("device")(t, r)
			requireAddressComesBack(t, r.trace())
		},
		"late_put_without_ipc": func(t *testing.T, r recording) {
			right(t, r)
			t.Logf("%+v", r.check(t).RequireClean(t).Coverage)
		},
		"work_mistake": func(t *testing.T, r recording) { requireNotTheLibrary(t, r.check(t)) },
	} {
		t.Run(string(r), func(t *testing.T) { judge(t, r) })
	}
}
