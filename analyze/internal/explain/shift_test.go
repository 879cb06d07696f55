package explain

import "testing"

func TestAShiftMustExplainMoreThanItsAbsence(t *testing.T) {
	const ones, zero = "\x01\x00\x00\x00\x01\x00\x00\x00", "\x00\x00\x00\x00"
	for name, c := range map[string]struct {
		before, payload, after, got string
		distance                    int64 // 0 if no shift is to be found
	}{
		"varied data, early":                    {zero, "abcdefgh", zero, zero + "abcd", -4},
		"varied data, late":                     {zero, "abcdefgh", zero, "efgh" + zero, 4},
		"repeating data and a telling margin":   {"wxyz", ones, zero, "wxyz" + ones[:4], -4},
		"repeating data, its first word zeroed": {zero, ones, zero, zero + ones[:4], 0},
		"repeating data, its last word zeroed":  {"wxyz", ones, zero, ones[:4] + zero, 0},
	} {
		distance, found := findShift([]byte(c.before+c.payload+c.after), len(c.before), []byte(c.got))
		if found != (c.distance != 0) || found && distance != c.distance {
			t.Errorf("%s: got %d, %t; want %d", name, distance, found, c.distance)
		}
	}
}
