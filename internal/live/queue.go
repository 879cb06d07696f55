package live

import (
	"errors"
	"io"

	"github.com/verbatim-hpc/verbatim/schema"
)

// ErrLater says that a process has no more events yet.
var ErrLater = errors.New("no more events have been recorded yet")

// Queue has the events that have been read of a process. It gives them out up to a time, so that no rank of a job gets
// ahead of the others.
type Queue struct {
	*Store
	// These have what has not been given out, after some that has.
	events      []schema.Event
	marks       []mark // one for each event
	snapshots   []schema.Snapshot
	completions []schema.Completion
	payloads    []byte
	// given events have been read, and released ones may be. stored payload bytes are in the store.
	given, released, stored int

	payloadStart int64 // the offset of the first of payloads
	aside        int64 // bytes that are no part of those
	lastSeq      int64
	quietUntil   int64
	isClosed     bool
}

// mark is how long a queue's lists were after an event had been written.
type mark struct{ snapshots, completions, payloads int }

// NewQueue returns one whose payloads start at an offset.
func NewQueue(payloadStart int64) *Queue {
	return &Queue{Store: NewStore(), payloadStart: payloadStart}
}

// Write copies an event.
func (q *Queue) Write(event *schema.Event) error {
	q.events = append(q.events, *event)
	q.snapshots, q.completions = append(q.snapshots, event.Snapshots...), append(q.completions, event.Completions...)
	q.marks = append(q.marks, mark{len(q.snapshots), len(q.completions), len(q.payloads)})
	return nil
}

// WritePayload appends to the payloads, and returns where.
func (q *Queue) WritePayload(data []byte) (int64, error) {
	q.payloads = append(q.payloads, data...)
	return q.payloadStart + int64(len(q.payloads)-len(data)), nil
}

// PayloadEnd returns the offset of the next payload.
func (q *Queue) PayloadEnd() int64 { return q.payloadStart + int64(len(q.payloads)) }

// AddAside stores bytes that the journal does not have, at an offset that no journal reaches.
func (q *Queue) AddAside(data []byte) int64 {
	start := 1<<56 + q.aside
	q.Put(start, data)
	q.aside += int64(len(data))
	return start
}

// Payload returns some of the payloads, released or not; or nil. They are valid until the queue is next used.
func (q *Queue) Payload(start, length int64) []byte {
	if at := start - q.payloadStart; at >= 0 && length <= int64(len(q.payloads))-at {
		return q.payloads[at : at+length]
	}
	if start+length > q.payloadStart {
		q.Put(q.payloadStart, q.payloads)
	}
	return q.Store.Read(start, length)
}

// LastSeq returns the greatest Seq that has been released.
func (q *Queue) LastSeq() int64 { return q.lastSeq }

// Flush stores the payloads that no event has been written for.
func (q *Queue) Flush() {
	if len(q.events) == 0 {
		q.Put(q.payloadStart, q.payloads)
		q.payloadStart, q.payloads = q.payloadStart+int64(len(q.payloads)), q.payloads[:0]
	}
}

// Close says that no more will be written.
func (q *Queue) Close() { q.isClosed = true }

// Cut ends the queue after what has been released.
func (q *Queue) Cut() { q.events, q.isClosed = q.events[:q.released], true }

// Waiting returns how many events and payload bytes have not been released.
func (q *Queue) Waiting() (events, bytes int) {
	return len(q.events) - q.released, len(q.payloads) - q.stored
}

// Release lets the events be read that began by a time of the process's. The caller knows that no other did.
func (q *Queue) Release(until int64) {
	first := q.released
	for q.released < len(q.events) && q.events[q.released].Start <= until {
		q.released, q.lastSeq = q.released+1, max(q.lastSeq, q.events[q.released].Seq)
	}
	q.quietUntil = until
	if q.released == first {
		return
	}
	from, to := q.markBefore(first), q.markBefore(q.released)
	q.Put(q.payloadStart+int64(q.stored), q.payloads[q.stored:to.payloads])
	// A payload that was sent before is recorded only once.
	for i := range q.snapshots[from.snapshots:to.snapshots] {
		s := &q.snapshots[from.snapshots+i]
		if s.Data != schema.NoData && s.Data < q.payloadStart+int64(q.stored) {
			q.use(s.Data, s.DataLength())
		}
	}
	q.stored = to.payloads
}

func (q *Queue) markBefore(index int) mark {
	if index == 0 {
		return mark{}
	}
	return q.marks[index-1]
}

// QuietUntil returns the time up to which all events have been released.
func (q *Queue) QuietUntil() int64 { return q.quietUntil }

// Read is as schema.Reader's, but returns ErrLater once all that has been released has been read. The events are valid
// until the queue is next used.
func (q *Queue) Read(_ *schema.Batch, most int) ([]schema.Event, error) {
	if q.given == q.released {
		q.dropGiven()
		if q.isClosed && len(q.events) == 0 {
			return nil, io.EOF
		}
		return nil, ErrLater
	}
	events := q.events[q.given:min(q.given+most, q.released)]
	for i := range events {
		from, to := q.markBefore(q.given+i), q.marks[q.given+i]
		events[i].Snapshots = q.snapshots[from.snapshots:to.snapshots:to.snapshots]
		events[i].Completions = q.completions[from.completions:to.completions:to.completions]
	}
	q.given += len(events)
	return events, nil
}

func (q *Queue) dropGiven() {
	if q.given == 0 {
		return
	}
	end := q.markBefore(q.given)
	q.events, q.marks = dropFirst(q.events, q.given), dropFirst(q.marks, q.given)
	q.snapshots, q.completions = dropFirst(q.snapshots, end.snapshots), dropFirst(q.completions, end.completions)
	q.payloads, q.payloadStart = dropFirst(q.payloads, end.payloads), q.payloadStart+int64(end.payloads)
	for i, m := range q.marks {
		q.marks[i] = mark{m.snapshots - end.snapshots, m.completions - end.completions, m.payloads - end.payloads}
	}
	q.given, q.released, q.stored = 0, 0, 0
}

func dropFirst[T any](items []T, count int) []T { return items[:copy(items, items[count:])] }
