package schema

import (
	"reflect"
	"testing"
)

func TestProcessesAreSortedIntoTheirLaunches(t *testing.T) {
	process := func(name string, rank int64, job, host string, parent, start, end int64) *Process {
		return &Process{Name: name, Rank: rank, Size: 2, Job: job, Host: host, ParentID: parent, Start: start, End: end}
	}
	for name, c := range map[string]struct {
		processes []*Process
		want      []string
	}{
		"variables that differ between nodes": {
			[]*Process{process("a", 0, "", "x", 1, 0, 9), process("b", 1, "SLURM_STEP_ID=0", "y", 1, 0, 9)}, []string{"ab"}},
		"two jobs whose ranks do not repeat": {
			[]*Process{process("a", 0, "PMIX_NAMESPACE=1", "x", 1, 0, 9), process("b", 1, "PMIX_NAMESPACE=2", "y", 1, 0, 9)}, []string{"a", "b"}},
		"named steps at once": {
			[]*Process{process("a", 0, "1", "x", 1, 0, 9), process("b", 0, "2", "x", 1, 0, 9),
				process("c", 1, "2", "y", 1, 0, 9), process("d", 1, "1", "y", 1, 0, 9)}, []string{"ad", "bc"}},
		"two daemons on one node": {
			[]*Process{process("a", 0, "", "x", 1, 0, 9), process("b", 0, "", "x", 2, 0, 9),
				process("c", 1, "", "x", 2, 0, 9), process("d", 1, "", "x", 1, 0, 9)}, []string{"ad", "bc"}},
		"one after another": {
			[]*Process{process("a", 0, "", "x", 1, 0, 4), process("b", 0, "", "x", 2, 5, 9),
				process("c", 1, "", "y", 1, 0, 4), process("d", 1, "", "y", 2, 5, 9)}, []string{"ac", "bd"}},
		"no way to tell": {
			[]*Process{process("a", 0, "", "x", 1, 0, 9), process("b", 0, "", "x", 2, 0, 9),
				process("c", 1, "", "y", 1, 0, 9), process("d", 1, "", "y", 2, 0, 9)}, []string{"a", "b", "c", "d"}},
	} {
		var got []string
		for _, job := range Jobs(c.processes) {
			got = append(got, "")
			for _, member := range job {
				got[len(got)-1] += member.Name
			}
		}
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
