package schema

import (
	"cmp"
	"fmt"
	"io"
	"math"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

// Reader streams one process's events in order, each validated and joined with its snapshots and
// completions.
type Reader struct {
	source  *source
	current *batch
	rest    []Event
	// With room for a second batch, that one is read while the first is used.
	ahead chan *batch
}

// source is the tables that events are made from.
type source struct {
	process     *Process
	path        string
	events      *table.Reader[Event]
	snapshots   stream[Snapshot]
	completions stream[Completion]
	row         int64
}

// batch is some events, the memory that they refer to, and the error that follows them, if any.
type batch struct {
	events      []Event
	snapshots   []Snapshot
	completions []Completion
	err         error
}

const (
	// A smaller batch is read sooner than another goroutine can be woken for it.
	readAheadRows = 512
	// With more processes than a few, batches of that size would have left the cache when they are used.
	fewProcesses, smallBatch = 7, 16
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
	s.snapshots.eventOf, s.completions.eventOf = func(row *Snapshot) int64 { return row.event }, func(row *Completion) int64 { return row.event }
	// All processes may be read at once, so they share the memory and the processor's cache.
	size, readAhead := int64(smallBatch), min(max(4<<20/int64(len(t.Processes)), 256), 16<<10)
	if len(t.Processes) <= fewProcesses {
		size = readAheadRows
	}
	size = min(size, rows.Events+1)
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
	r := &Reader{source: s, current: &batch{events: make([]Event, size)}}
	if size == readAheadRows {
		r.ahead = make(chan *batch, 1)
		r.ahead <- &batch{events: make([]Event, 0, size)}
	}
	return r, nil
}

// Next returns the next event, or io.EOF. The event, but not its Args, is valid only until the
// next call.
func (r *Reader) Next() (*Event, error) {
	for len(r.rest) == 0 {
		if r.current.err != nil {
			return nil, r.current.err
		}
		if r.ahead == nil {
			r.source.fill(r.current)
		} else {
			spare := r.current
			if r.current = <-r.ahead; r.current.err == nil {
				go func() { r.ahead <- r.source.fill(spare) }()
			}
		}
		r.rest = r.current.events
	}
	event := &r.rest[0]
	r.rest = r.rest[1:]
	return event, nil
}

func (s *source) fill(b *batch) *batch {
	events, err := s.events.Read(b.events[:cap(b.events)])
	if b.events = b.events[:0]; err != nil {
		b.err = damaged(s.path, err)
		return b
	}
	end, step := s.row+int64(len(events)), max(len(events)/4, 16)
	if len(events) == 0 {
		end = s.row + 1
	}
	b.err = cmp.Or(s.snapshots.load(&b.snapshots, end, step), s.completions.load(&b.completions, end, step))
	for i := 0; i < len(events) && b.err == nil; i++ {
		event := &events[i]
		event.Snapshots, event.Completions = s.snapshots.take(s.row), s.completions.take(s.row)
		if err := event.validate(s.process); err != nil {
			b.err = damaged(s.path, fmt.Errorf("row %d: %w", s.row, err))
		} else {
			b.events, s.row = events[:i+1], s.row+1
		}
	}
	if b.err == nil && len(events) == 0 {
		b.err = cmp.Or(s.snapshots.settle(math.MaxInt64), s.completions.settle(math.MaxInt64), io.EOF)
	} else if b.err == nil {
		// Behind a row that is out of place, events lack theirs.
		if b.err = cmp.Or(s.snapshots.settle(end), s.completions.settle(end)); b.err != nil {
			b.events = b.events[:0]
		}
	}
	return b
}
