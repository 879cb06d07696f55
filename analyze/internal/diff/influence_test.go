package diff

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

func TestCauseComesFirstWhateverTheClocksSay(t *testing.T) {
	// The clock of a is far ahead. What it does at 10 reaches c through b.
	a, b, c := &schema.Process{ClockOffset: 1000}, &schema.Process{}, &schema.Process{}
	o := &Observer{
		links:       []link{{point{a, 10}, point{b, 20}}},
		collectives: []collective{{entries: []point{{b, 30}}, exits: []point{{b, 40}, {c, 40}}}},
	}
	for name, test := range map[string]struct {
		origins []point
		want    int
	}{
		"through a message and a collective": {[]point{{c, 40}, {a, 10}}, 1},
		"too late for the message":           {[]point{{c, 40}, {a, 11}}, 0},
		"before the collective returned":     {[]point{{c, 39}, {a, 10}}, 0},
	} {
		if got := o.first(test.origins); got != test.want {
			t.Errorf("%s: origin %d is first, want %d", name, got, test.want)
		}
	}
}
