package exposed

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// Each repeat searches the list, so an entry for each would make a streak cost its length squared.
func TestAStreakListsEachSiteOnce(t *testing.T) {
	var head Access
	for seq := range int64(100) {
		if number := head.callNumber(model.Call{Seq: seq, Time: 10 * seq, Site: seq % 2}); int64(number) != seq%2 {
			t.Fatalf("call %d got entry %d", seq, number)
		}
	}
}
