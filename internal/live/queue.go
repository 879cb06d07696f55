package live

import (
	"errors"
	"io"

	"github.com/verbatim-hpc/verbatim/internal/queue"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ErrLater says that a process has no more events yet.
var ErrLater = errors.New("no more events have been recorded yet")

// Queue has the events that have been read from one process's journal. An event is written, then released, and then
// read. Events are released only up to a time that all journals of the job have reached, so that no rank gets ahead of
// the others.
type Queue struct {
	*Store
	// pages has the events in order. The first given events have been read already, and the next readable have been
	// released. Each of the rest has an entry in waiting.
	pages           queue.Queue[*page]
	sparePages      []*page
	given, readable int
	waiting         queue.Queue[waitingEvent]
	// repeats has the ranges of earlier payloads that the waiting events refer to, since a payload that is sent again
	// is recorded only once. They count as used when their event is released.
	repeats queue.Queue[payloadRange]

	// These are offsets in the payloads.
	releasedEnd int64 // the end of those that have been released
	writtenEnd  int64 // the end of those whose events have been written
	payloadEnd  int64 // the end of all

	aside int64 // how many bytes AddSynthetic has stored

	lastSeq         int64
	quietUntil      int64
	isClosed, isCut bool
}

// page is memory for some events. It is reused once they have been read.
type page struct {
	events      []schema.Event
	snapshots   []schema.Snapshot
	completions []schema.Completion
}

const eventsPerPage = 128

// waitingEvent has all that Release needs of an event, so that it need not touch the event itself, which has left the
// processor's cache by then.
type waitingEvent struct {
	start, seq, payloadEnd int64
	repeats                int
}

type payloadRange struct{ start, length int64 }

// NewQueue returns an empty queue whose payloads start at an offset.
func NewQueue(payloadStart int64) *Queue {
	return &Queue{Store: NewStore(), releasedEnd: payloadStart, writtenEnd: payloadStart, payloadEnd: payloadStart}
}

// Write appends a copy of an event.
func (q *Queue) Write(event *schema.Event) error {
	p := q.pageWithRoom()
	p.events = append(p.events, *event)
	copied := &p.events[len(p.events)-1]
	copied.Snapshots, copied.Completions = copyInto(&p.snapshots, event.Snapshots), copyInto(&p.completions, event.Completions)

	waiting := waitingEvent{start: event.Start, seq: event.Seq, payloadEnd: q.payloadEnd}
	for i := range event.Snapshots {
		s := &event.Snapshots[i]
		if s.Data != schema.NoData && s.Data < q.writtenEnd {
			q.repeats.Push(payloadRange{s.Data, s.DataLength()})
			waiting.repeats++
		}
	}
	q.waiting.Push(waiting)
	q.writtenEnd = waiting.payloadEnd
	return nil
}

func copyInto[T any](room *[]T, items []T) []T {
	start := len(*room)
	*room = append(*room, items...)
	return (*room)[start:len(*room):len(*room)]
}

func (q *Queue) pageWithRoom() *page {
	pages := q.pages.All()
	if len(pages) > 0 && len(pages[len(pages)-1].events) < eventsPerPage {
		return pages[len(pages)-1]
	}
	if len(q.sparePages) == 0 {
		q.sparePages = append(q.sparePages, &page{events: make([]schema.Event, 0, eventsPerPage)})
	}
	p := q.sparePages[len(q.sparePages)-1]
	q.sparePages = q.sparePages[:len(q.sparePages)-1]
	*p = page{p.events[:0], p.snapshots[:0], p.completions[:0]}
	q.pages.Push(p)
	return p
}

// WritePayload appends bytes to the payloads, and returns their offset.
func (q *Queue) WritePayload(data []byte) (int64, error) {
	start := q.payloadEnd
	q.Put(start, data)
	q.payloadEnd += int64(len(data))
	return start, nil
}

// PayloadEnd returns the offset of the next payload.
func (q *Queue) PayloadEnd() int64 { return q.payloadEnd }

// AddSynthetic stores bytes that are not in the journal, and returns their offset, which is beyond that of any journal.
func (q *Queue) AddSynthetic(data []byte) int64 {
	start := 1<<56 + q.aside
	q.Put(start, data)
	q.aside += int64(len(data))
	return start
}

// LastSeq returns the greatest Seq that has been released.
func (q *Queue) LastSeq() int64 { return q.lastSeq }

// ReleasePayloads releases all payloads, unless an event is waiting. Their own event may be still to come, or may have
// been dropped.
func (q *Queue) ReleasePayloads() {
	if q.waiting.Len() == 0 {
		q.releasedEnd = q.payloadEnd
	}
}

// Close says that no more will be written.
func (q *Queue) Close() { q.isClosed = true }

// Cut ends the queue after what has been released.
func (q *Queue) Cut() { q.isCut = true }

// Waiting returns how many events and payload bytes have not been released.
func (q *Queue) Waiting() (events, bytes int) {
	return q.waiting.Len(), int(q.payloadEnd - q.releasedEnd)
}

// Release makes the events readable that began by a time, which is by the process's clock. The caller must know that
// all such events have been written.
func (q *Queue) Release(until int64) {
	// Payloads count as used until their events are released, so that the store keeps them.
	usedFrom := q.releasedEnd
	q.use(usedFrom, q.payloadEnd-usedFrom)
	for q.waiting.Len() > 0 && q.waiting.Front().start <= until {
		event := q.waiting.Pop()
		q.readable++
		q.lastSeq, q.releasedEnd = max(q.lastSeq, event.seq), event.payloadEnd
		for range event.repeats {
			repeat := q.repeats.Pop()
			if repeat.start < usedFrom {
				q.use(repeat.start, repeat.length)
			}
		}
	}
	q.quietUntil = until
}

// QuietUntil returns the time up to which all events have been released.
func (q *Queue) QuietUntil() int64 { return q.quietUntil }

// Read is like schema.Reader's, but returns ErrLater once all released events have been read. The events are valid
// until the queue is next used.
func (q *Queue) Read(_ *schema.Batch, most int) ([]schema.Event, error) {
	if q.readable == 0 {
		if q.isCut || q.isClosed && q.waiting.Len() == 0 {
			return nil, io.EOF
		}
		return nil, ErrLater
	}
	events := q.pages.Front().events[q.given:]
	events = events[:min(len(events), most, q.readable)]
	q.given, q.readable = q.given+len(events), q.readable-len(events)
	if q.given == eventsPerPage {
		q.sparePages, q.given = append(q.sparePages, q.pages.Pop()), 0
	}
	return events, nil
}
