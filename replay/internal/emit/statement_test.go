package emit

import (
	"math"
	"testing"
)

// A UCP tag may have only its top bit set, and C takes -9223372036854775808 for the negation of an unsigned number.
func TestTheLeastLongIsSpelledAsADifference(t *testing.T) {
	for _, in := range []style{plain, hex} {
		var s statement
		s.number(math.MinInt64, in)
		if got := s.String(); got != "(-9223372036854775807 - 1)" {
			t.Errorf("got %s", got)
		}
	}
}
