package analyze_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

// swapWithResetFlags has two PEs fill each other's mailbox, again and again. A PE is told that its peer's is free by a flag
// that is always 1 by the time that it waits for that, and that it then clears.
func swapWithResetFlags(t *testing.T, faultyRound int) *analyze.Report {
	const rounds, isFree, counter, mailbox, words = 300, 0, 8, 64, 8
	j := reference.New(t, reference.Config{Kind: shmem, Ranks: 2})
	w, ranks := j.Window(mailbox+8*words), []*reference.Rank{j.Rank(0), j.Rank(1)}
	j.Loop(rounds, func(round int) {
		for own, r := range ranks {
			r.Put(w, 1-own, isFree, int64s(1)).Lands()
		}
		for own, r := range ranks {
			r.WaitUntil(w, isFree, 1)
			r.Store(w, isFree, int64s(0))
			j.Timing = noSnapshots() // as the recorder takes none at an access
			put := r.Put(w, 1-own, mailbox, randomInt64s(uint64(2*round+own), words))
			if round == faultyRound && own == 0 {
				flipsBit(put)
			}
			put.Lands()
			r.Fence()
			r.Update(w, 1-own, counter, schema.OperatorSum, 1).Lands()
			j.Timing = reference.Timing{}
		}
		for _, r := range ranks {
			r.WaitUntil(w, counter, int64(1+round))
		}
	})
	j.Barrier()
	return checkFolder(t, j.Finish())
}

func TestAFlagThatIsClearedAndSetAgainOrdersPuts(t *testing.T) {
	healthy := swapWithResetFlags(t, -1)
	requirePass(t, healthy)
	if coverage := healthy.Coverage; coverage.Checked != coverage.Operations {
		t.Errorf("want every operation checked\n%s", printed(t, healthy.WriteText))
	}
	if report := swapWithResetFlags(t, 200); len(report.Findings) != 1 || !report.Failed() || report.Findings[0].Cause != library {
		t.Errorf("want one error of the library's\n%s", printed(t, report.WriteText))
	}
}
