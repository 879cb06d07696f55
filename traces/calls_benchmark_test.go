package traces_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// loopTimes has the nanoseconds of a round of each loop of programs/loops.c, under its name and size.
type loopTimes struct {
	names               []string
	plain, theirs, ours samples
}

// raceLoops runs a scenario under EZTrace and then recorded. Nothing converts the journal.
func raceLoops(b *testing.B, scenario string) *loopTimes {
	times := &loopTimes{plain: samples{}, theirs: samples{}, ours: samples{}}
	program := stack.OpenMPI4.Build(b, "programs/loops.c", "-O2")
	for b.Loop() {
		trace := stack.NewTrace(b)
		ours := slices.Concat([]string{"env", "VERBATIM_PARENT_CONVERTS=1"}, preload(trace))
		for _, tool := range []struct {
			prefix []string
			added  samples
		}{{[]string{"eztrace", "-t", "openmpi", "-o", string(trace)}, times.theirs}, {ours, times.ours}} {
			output, _ := timed(b, onTwoCores("LIBRARY=libmpi.so.40", append(tool.prefix, program, scenario)...))
			stack.Must(b, os.RemoveAll(string(trace)))
			times.add(b, output, tool.added)
		}
	}
	return times
}

func (times *loopTimes) add(b *testing.B, output string, added samples) {
	for _, line := range stack.After("LOOP", output) {
		var loop string
		var size, seen, unseen float64
		_, err := fmt.Sscan(line, &loop, &size, &seen, &unseen)
		stack.Must(b, err)
		name := fmt.Sprintf("%s, %.0f bytes", strings.ReplaceAll(loop, "_", " "), size)
		if !slices.Contains(times.names, name) {
			times.names = append(times.names, name)
		}
		times.plain.add(name, unseen)
		added.add(name, seen-unseen)
	}
}

func (times *loopTimes) printAside(name string) {
	fmt.Printf("  ns a round: %.0f unrecorded, %.0f added by EZTrace, %.0f by verbatim\n",
		times.plain.median(name), times.theirs.median(name), times.ours.median(name))
}

func (times *loopTimes) printOverPlain(name string, target float64) {
	atMost(name+": time, over the plain step's", 1+times.ours.median(name)/times.plain.median(name), target)
	times.printAside(name)
}

func BenchmarkShortCalls(b *testing.B) {
	times, logarithms := raceLoops(b, "short_calls"), 0.0
	for _, name := range times.names {
		ratio := times.ours.median(name) / times.theirs.median(name)
		atMost(name+": added time, over EZTrace's", ratio, 1)
		times.printAside(name)
		logarithms += math.Log(ratio)
	}
	atMost("short calls: the geometric mean of those", math.Exp(logarithms/float64(len(times.names))), 0.5)
}

func BenchmarkLongCalls(b *testing.B) {
	times := raceLoops(b, "long_calls")
	for _, name := range times.names {
		times.printOverPlain(name, 2)
	}
}

// EZTrace does not see a flush or an accumulate, so both short loops are set against what it adds to the put.
func BenchmarkOneSidedCalls(b *testing.B) {
	const shortPut = "put and fence, 8 bytes"
	times := raceLoops(b, "one_sided")
	times.printOverPlain("put and fence, 65536 bytes", 5)
	for _, name := range []string{shortPut, "accumulate and flush, 8 bytes"} {
		atMost(name+": added time, over EZTrace's for the put", times.ours.median(name)/times.theirs.median(shortPut), 4)
		times.printAside(name)
	}
}

func BenchmarkJournalSize(b *testing.B) {
	s := samples{}
	for b.Loop() {
		for _, form := range []string{"blocking", "nonblocking"} {
			for _, size := range []int{8, 256} {
				s.add(fmt.Sprintf("%s, %d bytes", form, size), journalBytesOfAnOperation(b, 2, "in_a_ring_"+form, fmt.Sprint("INTS=", size/4)))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		atMost(name+": bytes of journal for a send or a receive", s.median(name), 64)
	}
}
