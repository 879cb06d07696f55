package schema

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Omissions says what the user chose not to keep of a process.
type Omissions struct {
	// Ranks lists the ranks that were to be recorded, as in "0-3,8". It is empty if all were.
	Ranks string `json:"ranks,omitempty"`
	// Sizes is the range of buffer sizes that were read, as in "1024-65536". It is empty if all were.
	Sizes string `json:"sizes,omitempty"`
	// SummaryBytes is the length of the summary of the process's discarded first events, which is at the end of its
	// payloads. Such a process cannot be checked until capture.Open has spliced its job.
	SummaryBytes int64 `json:"summary_bytes,omitempty"`
	// Operations counts the operations that move data and were left out when the job was spliced.
	Operations int64 `json:"operations,omitempty"`
}

// Ranges is a set of numbers, as a list of inclusive ranges. An empty list stands for all numbers.
type Ranges [][2]int64

// ParseRanges reads a list such as "0-3,8,1K-". K, M and G are powers of 1,024.
func ParseRanges(list string) (ranges Ranges, err error) {
	if list == "" {
		return nil, nil
	}
	for run := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(run, "-")
		bounds := [2]int64{0, math.MaxInt64}
		if first != "" || !isRange {
			bounds[0], err = ParseAmount(first)
		}
		if !isRange {
			bounds[1] = bounds[0]
		} else if last != "" && err == nil {
			bounds[1], err = ParseAmount(last)
		}
		if err != nil || bounds[0] > bounds[1] {
			return nil, fmt.Errorf("%q is not a range", run)
		}
		ranges = append(ranges, bounds)
	}
	return ranges, nil
}

// ParseAmount reads a number that may end in K, M or G.
func ParseAmount(text string) (int64, error) {
	shift := 0
	if text != "" {
		shift = 10 * (strings.IndexByte("KMG", text[len(text)-1]&^('a'-'A')) + 1)
	}
	number, err := strconv.ParseUint(text[:len(text)-min(shift, 1)], 10, 63-shift)
	return int64(number) << shift, err
}

// Has reports whether the number is in the set.
func (r Ranges) Has(number int64) bool {
	return len(r) == 0 || slices.ContainsFunc(r, func(run [2]int64) bool { return run[0] <= number && number <= run[1] })
}
