package replayed_test

import (
	"strings"
	"testing"
)

func TestSlowEvictionKeepsItsHistoryInALoop(t *testing.T) {
	faulty, healthy := buried(t, "cache-eviction", 2, 200)
	if made := requireShrunk(t, faulty, healthy, 2*18); strings.Count(made.text, "MPI_Send(") > 3 {
		t.Errorf("want a loop for the sends\n%s", made.text)
	}
}

func TestSlowIntermittentFault(t *testing.T) {
	faulty, healthy := buried(t, "odd-size-sometimes", 2, 0)
	made, _ := shrink(t, &faulty, recordWrong(t, faulty), "--repeat", "12")
	if !strings.Contains(made.text, "round < ") {
		t.Errorf("want the file to try many times\n%s", made.text)
	}
	made.requireFails(t, faulty)
	made.requirePasses(t, healthy)
}
