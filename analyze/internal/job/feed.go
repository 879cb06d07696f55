package job

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/verbatim-hpc/verbatim/schema"
)

// feed reads the events of ranks that never wait for each other. The order of their turns then depends
// only on their times, so one core can read while another judges.
type feed struct {
	filled, spent chan *load
	stop          chan struct{}
	current       *load
	rest          []turn
}

// load is some turns, which go from one core to the other together.
type load struct {
	turns   []turn
	read    int // of them
	reading sync.WaitGroup
}

// turn is some consecutive events of a rank, or else the error that ends them.
type turn struct {
	tap    *tap
	rank   *rank
	events []schema.Event
	err    error
	// No rank had events left from before this time.
	time  int64
	batch schema.Batch
}

// tap is the reading side's own state of a rank, which the other core does not write near.
type tap struct {
	rank       *rank
	events     *schema.Reader
	number     int
	offset     int64
	time, span int64 // that it has reached, and that its last turn took
	ended      bool
}

const (
	loads, turnsPerLoad = 4, 64
	// This weighs two things that leave the cache: what a rank leaves pending, and a rank that waits for its turn.
	eventsPerTurn = 64
)

func newFeed(ranks []*rank) *feed {
	f := &feed{filled: make(chan *load, loads), spent: make(chan *load, loads), stop: make(chan struct{})}
	var waiting queue[*tap]
	for number, r := range ranks {
		waiting.push(r.time, &tap{rank: r, events: r.events, number: number, offset: r.offset, time: r.time})
	}
	for range loads {
		f.spent <- &load{turns: make([]turn, 0, turnsPerLoad)}
	}
	go f.fill(waiting)
	return f
}

// fill takes the ranks that are about as far behind in order of rank, so that neighbours find each
// other's messages in the cache. Such ranks tend to turn their pages together, so if they fill
// several loads, those are read at once and the judge's core can help.
func (f *feed) fill(waiting queue[*tap]) {
	var due []*tap
	var pass sync.WaitGroup
	defer close(f.filled)
	defer pass.Wait()
	l := <-f.spent
	for len(waiting) > 0 {
		earliest, span := waiting[0].time, waiting[0].item.span
		for due = due[:0]; len(waiting) > 0 && waiting[0].time-earliest <= span/2; {
			due = append(due, waiting.pop().item)
		}
		slices.SortFunc(due, func(a, b *tap) int { return a.number - b.number })
		for _, tap := range due {
			if full := l; len(l.turns) == cap(l.turns) {
				if full.read < len(full.turns) {
					pass.Add(1)
					full.reading.Go(func() { full.readRest(); pass.Done() })
				}
				f.filled <- full
				select {
				case l = <-f.spent:
				case <-f.stop:
					return
				}
			}
			l.turns = l.turns[:len(l.turns)+1]
			t := &l.turns[len(l.turns)-1]
			t.tap, t.rank, t.time = tap, tap.rank, earliest
		}
		l.readRest()
		pass.Wait()
		for _, tap := range due {
			if !tap.ended {
				waiting.push(tap.time, tap)
			}
		}
	}
	f.filled <- l
}

func (l *load) readRest() {
	for ; l.read < len(l.turns); l.read++ {
		t, tap := &l.turns[l.read], l.turns[l.read].tap
		t.events, t.err = tap.events.Read(&t.batch, eventsPerTurn)
		if tap.ended = t.err != nil; !tap.ended {
			end := t.events[len(t.events)-1].End + tap.offset
			tap.time, tap.span = end, max(end-tap.time, 0)
		}
	}
}

// peek returns the next turn, or nil after the last.
func (f *feed) peek() *turn {
	for len(f.rest) == 0 {
		if f.current != nil {
			f.current.turns, f.current.read = f.current.turns[:0], 0
			f.spent <- f.current
		}
		if f.current = <-f.filled; f.current == nil {
			return nil
		}
		f.current.reading.Wait()
		f.rest = f.current.turns
	}
	return &f.rest[0]
}

// close ends the reading, whether or not all has been read.
func (f *feed) close() {
	close(f.stop)
	for range f.filled {
	}
}

// takeTurns judges turns until they are later than a time or have had so many events, and returns how many they had.
func (j *job) takeTurns(f *feed, until, most int64) (events int64, err error) {
	defer survive(&err)
	for t := f.peek(); t != nil && t.time <= until && events < most && j.ledger.Err == nil; t = f.peek() {
		r := t.rank
		if f.rest, r.exhausted = f.rest[1:], errors.Is(t.err, io.EOF); t.err != nil && !r.exhausted {
			return events, t.err
		}
		for i := 0; i < len(t.events) && j.ledger.Err == nil; i++ {
			r.arrive(&t.events[i])
			r.proceed()
		}
		events += int64(len(t.events))
		j.progress(int64(len(t.events)))
	}
	return events, j.ledger.Err
}
