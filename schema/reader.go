package schema

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

// Reader streams one process's events in order, each validated and joined with its snapshots and
// completions.
type Reader struct {
	source    *source
	batchSize int
	current   *Batch
	rest      []Event
	// With room for a second batch, that one is read while the first is used.
	ahead chan *Batch
}

// source is the tables that events are made from.
type source struct {
	process     *Process
	path        string
	events      *table.Reader[Event]
	snapshots   stream[Snapshot]
	completions stream[Completion]
	row         int64
	err         error // that follows the events that have been read
}

// Batch is memory for some events, which several readers can use in turn.
type Batch struct {
	events      []Event
	snapshots   []Snapshot
	completions []Completion
	err         error // in place of any events
}

const (
	// A smaller batch is read sooner than another goroutine can be woken for it.
	readAheadRows = 512
	// With more processes than a few, batches of that size would have left the cache when they are used.
	fewProcesses, smallBatch = 7, 32
)

// Events returns a reader of a process's events.
func (t *Trace) Events(process *Process) (*Reader, error) {
	m := t.manifests[process]
	for _, folder := range []string{eventsFolder, snapshotsFolder, completionsFolder, sitesFolder} {
		if _, err := m.verify(folder); err != nil {
			return nil, err
		}
	}
	path := func(folder string) string { return tablePath(m.dir, folder, process.Name) }
	s, rows := &source{process: process, path: path(eventsFolder)}, process.Rows
	// All processes may be read at once, so they share the memory and the processor's cache.
	size, readAhead := int64(smallBatch), min(max(4<<20/int64(len(t.Processes)), 256), 16<<10)
	if len(t.Processes) <= fewProcesses {
		size = readAheadRows
	}
	var err error
	if s.events, err = table.Open(s.path, eventColumns, rows.Events, readAhead); err != nil {
		return nil, damaged(s.path, err)
	}
	if err := s.snapshots.open(path(snapshotsFolder), snapshotColumns, rows.Snapshots, readAhead); err != nil {
		return nil, err
	}
	if err := s.completions.open(path(completionsFolder), completionColumns, rows.Completions, readAhead); err != nil {
		return nil, err
	}
	return &Reader{source: s, batchSize: int(min(size, rows.Events+1))}, nil
}

// Next returns the next event, or io.EOF. The event, but not its Args, is valid only until the
// next call.
func (r *Reader) Next() (*Event, error) {
	if len(r.rest) == 0 {
		if r.refill(); len(r.rest) == 0 {
			return nil, r.current.err
		}
	}
	event := &r.rest[0]
	r.rest = r.rest[1:]
	return event, nil
}

func (r *Reader) refill() {
	switch spare := r.current; {
	case spare == nil:
		if r.current = r.source.fill(&Batch{}, r.batchSize); r.batchSize == readAheadRows {
			r.ahead = make(chan *Batch, 1)
			r.readAhead(&Batch{})
		}
	case spare.err != nil:
	case r.ahead == nil:
		r.source.fill(spare, r.batchSize)
	default:
		r.current = <-r.ahead
		r.readAhead(spare)
	}
	r.rest = r.current.events
}

func (r *Reader) readAhead(into *Batch) {
	go func() { r.ahead <- r.source.fill(into, r.batchSize) }()
}

// Read returns up to so many events, or else an error or io.EOF. They, but not their Args, are valid
// only until the batch is used again. A reader is read with either Read or Next.
func (r *Reader) Read(batch *Batch, most int) ([]Event, error) {
	r.source.fill(batch, max(most, 1))
	return batch.events, batch.err
}

func (s *source) fill(b *Batch, most int) *Batch {
	if b.events, b.err = b.events[:0], nil; s.err == nil {
		s.err = s.join(b, most)
	}
	if len(b.events) == 0 {
		b.err = s.err
	}
	return b
}

// join leaves in the batch the events before the first error.
func (s *source) join(b *Batch, most int) error {
	b.events = slices.Grow(b.events, most)
	events, err := s.events.Read(b.events[:most])
	if err != nil {
		return damaged(s.path, err)
	} else if len(events) == 0 {
		return cmp.Or(s.snapshots.end(), s.completions.end(), io.EOF)
	}
	end := s.row + int64(len(events))
	if err := cmp.Or(s.snapshots.load(&b.snapshots, s.row, end), s.completions.load(&b.completions, s.row, end)); err != nil {
		return err
	}
	for i := range events {
		event := &events[i]
		event.Snapshots, event.Completions = s.snapshots.take(s.row), s.completions.take(s.row)
		if err := event.validate(s.process); err != nil {
			b.events = events[:i]
			return damaged(s.path, fmt.Errorf("row %d: %w", s.row, err))
		}
		s.row++
	}
	b.events = events
	return nil
}
