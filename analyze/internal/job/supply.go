package job

import (
	"sync"

	"github.com/verbatim-hpc/verbatim/schema"
)

// supply is the events of a rank whose turns depend on what is judged. Another core reads its next
// batch meanwhile.
type supply struct {
	rest    []schema.Event
	next    reading
	batches [2]schema.Batch
	orders  int
}

// reading returns a batch, which the first core to call it reads.
type reading func() ([]schema.Event, error)

// supplier gathers readings, since a short one is done sooner than another core can be woken for it.
type supplier struct {
	batchSize int
	ordered   []reading
	running   sync.WaitGroup
}

const eventsWorthWaking = 512

// batchSizeFor shares the cache among the ranks.
func batchSizeFor(ranks int) int {
	const least, inJob = 32, 1 << 10
	return min(max(inJob/ranks, least), eventsWorthWaking)
}

// order has a rank's next batch read.
func (s *supplier) order(r *rank) {
	r.supply.orders++
	events, batch, size := r.events, &r.supply.batches[r.supply.orders%2], s.batchSize
	r.supply.next = sync.OnceValues(func() ([]schema.Event, error) { return events.Read(batch, size) })
	if s.ordered = append(s.ordered, r.supply.next); len(s.ordered)*size < eventsWorthWaking {
		return
	}
	ordered := s.ordered
	s.ordered = make([]reading, 0, len(ordered))
	s.running.Go(func() {
		for _, read := range ordered {
			_, _ = read() // the rank gets these
		}
	})
}

// nextEvent returns an event that is valid until the next call, or else an error or io.EOF.
func (r *rank) nextEvent() (event *schema.Event, err error) {
	s := &r.supply
	if len(s.rest) == 0 {
		if s.rest, err = s.next(); err != nil {
			return nil, err
		}
		r.job.supplier.order(r)
	}
	event, s.rest = &s.rest[0], s.rest[1:]
	return event, nil
}
