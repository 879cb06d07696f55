package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

// differences says how a replay's placement, libraries and settings differ from the job's.
func differences(job, replayed []*schema.Process) (lines []string) {
	if len(job) == len(replayed) {
		for _, what := range []struct {
			name string
			of   func(*schema.Process) string
		}{{"node", func(p *schema.Process) string { return p.Host }}, {"GPU", gpuOf}} {
			if before, now := placement(job, what.of), placement(replayed, what.of); !slices.Equal(before, now) && slices.Max(before) >= 0 && slices.Max(now) >= 0 {
				lines = append(lines, fmt.Sprintf("warning: the ranks share %ss differently than recorded: %s in the job, %s in the replay",
					what.name, count(slices.Max(before)+1, what.name), count(slices.Max(now)+1, what.name)))
			}
		}
	}
	for _, pair := range []struct {
		name        string
		before, now map[string]string
	}{{"library", job[0].Libraries, replayed[0].Libraries}, {"setting", chosenSettings(job[0]), chosenSettings(replayed[0])}} {
		names := slices.Concat(slices.Collect(maps.Keys(pair.before)), slices.Collect(maps.Keys(pair.now)))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			if before, now := brief(pair.before, name), brief(pair.now, name); before != now {
				lines = append(lines, fmt.Sprintf("%s differs: %s was %s, and is %s", pair.name, name, before, now))
			}
		}
	}
	return lines
}

func gpuOf(process *schema.Process) string {
	if len(process.GPUs) == 0 {
		return ""
	}
	return process.Host + " " + process.GPUs[0].Bus
}

// placement numbers each rank's node or GPU in order of appearance, with -1 for none.
func placement(job []*schema.Process, of func(*schema.Process) string) (numbers []int) {
	seen := map[string]int{"": -1}
	for _, process := range job {
		if _, known := seen[of(process)]; !known {
			seen[of(process)] = len(seen) - 1
		}
		numbers = append(numbers, seen[of(process)])
	}
	return numbers
}

func brief(values map[string]string, name string) string {
	value, set := values[name]
	if !set {
		return "absent"
	}
	line, _, _ := strings.Cut(value, "\n")
	line, _, _ = strings.Cut(line, ", package")
	return fmt.Sprintf("%.100q", strings.Join(strings.Fields(line), " "))
}
