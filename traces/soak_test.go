//go:build soak

package traces_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// folderMebibytes leaves out the files that a running job removes while they are being counted.
func folderMebibytes(dir string) (total float64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			total += float64(info.Size()) / (1 << 20)
		}
		return nil
	})
	return total
}

// largestChildMebibytes returns the resident memory of the largest process that a launcher has started.
func largestChildMebibytes(launcher int) (largest float64) {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", launcher))
	for _, child := range strings.Fields(string(children)) {
		var pages, resident float64
		sizes, _ := os.ReadFile("/proc/" + child + "/statm")
		_, _ = fmt.Sscan(string(sizes), &pages, &resident)
		largest = max(largest, resident*float64(os.Getpagesize())/(1<<20))
	}
	return largest
}

// requireFlat compares the last third of a run with the middle one, since the first fills the budgets and the caches.
func requireFlat(t *testing.T, name string, mebibytes []float64) {
	const mostGrowth = 1.2
	third := len(mebibytes) / 3
	middle, last := slices.Max(mebibytes[third:2*third]), slices.Max(mebibytes[2*third:])
	t.Logf("%s: at most %.0f MiB in the middle third, and %.0f in the last", name, middle, last)
	if middle == 0 || last > mostGrowth*middle {
		t.Errorf("%s is not flat", name)
	}
}

// Each job pauses for at least 20 minutes in all. Its journals lie in the trace folder, so that stands for scratch too.
func TestSoak(t *testing.T) {
	const pauseMicroseconds, rounds, limit = 3000, 400_000, 45 * time.Minute
	for name, job := range steadyJobs() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trace := stack.NewTrace(t)
			recorder, team := followedOnTwoBootIDs(t, withEnv(paced(job, pauseMicroseconds), fmt.Sprint("ROUNDS=", rounds)), trace)
			recorder.Limit, team.Limit = limit, limit
			followers, began := team.Start(t), time.Now()

			jobEnded, sampled := make(chan struct{}), make(chan samples, 1)
			go func() {
				for measured := (samples{}); ; {
					select {
					case <-jobEnded:
						sampled <- measured
						return
					case <-time.After(time.Second):
						measured.add("the trace folder", folderMebibytes(string(trace)))
						measured.add("a follower's memory", largestChildMebibytes(followers.PID()))
					}
				}
			}()
			result := recorder.Run(t)
			close(jobEnded)
			result.RequireRight(t)
			followers.Wait(t).RequireStatus(t, 0)

			for name, mebibytes := range <-sampled {
				requireFlat(t, name, mebibytes)
			}
			coverage := savedReport(t, trace).Coverage
			t.Logf("%d of %d operations were checked in %s", coverage.Checked, coverage.Operations, time.Since(began).Round(time.Second))
			if coverage.Operations < rounds || 100*coverage.Checked < 99*coverage.Operations {
				t.Errorf("want 99%% checked, got %+v", coverage)
			}
		})
	}
}
