package analyze

import (
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/analyze/internal/job"
	"github.com/verbatim-hpc/verbatim/schema"
)

// threadsFor returns how many threads should share a check. Each uses a second core for reading. With
// fewer ranks each, copying operations and waiting for each other cost them more than they gain.
func threadsFor(trace *schema.Trace) int {
	const ranksEach, eventsEach, most = 128, 1 << 18, 16
	if !slices.ContainsFunc(Jobs(trace.Processes), job.Divisible) {
		return 1
	}
	return min(runtime.GOMAXPROCS(0)/2, most, len(trace.Processes)/ranksEach, int(eventsIn(trace.Processes)/eventsEach))
}

func (c Checker) checkInThreads(trace *schema.Trace, count int) (*Report, error) {
	links := make([]chan []byte, count*count)
	for i := range links {
		links[i] = make(chan []byte, 1)
	}
	var others errgroup.Group
	for index := 1; index < count; index++ {
		others.Go(func() error {
			_, err := Checker{Team: thread{index, count, links}}.checkInTeam(trace)
			return err
		})
	}
	c.Team = thread{0, count, links}
	report, err := c.checkInTeam(trace)
	if err != nil {
		return nil, err
	}
	return report, others.Wait()
}

// thread is a member of a team within one process.
type thread struct {
	index, count int
	links        []chan []byte // from each to each
}

func (t thread) Place() (index, count int) { return t.index, t.count }

func (t thread) Exchange(messages [][]byte) ([][]byte, error) {
	for to, message := range messages {
		t.links[t.index*t.count+to] <- message
	}
	incoming := make([][]byte, t.count)
	for from := range incoming {
		incoming[from] = <-t.links[from*t.count+t.index]
	}
	return incoming, nil
}
