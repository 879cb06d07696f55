package schema

import (
	"errors"
	"fmt"
	"io"
	"slices"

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

// A smaller batch is read sooner than another goroutine can be woken for it.
const readAheadRows = 1024

// Events returns a reader of a process's events.
func (t *Trace) Events(process *Process) (*Reader, error) {
	m := t.manifests[process]
	for _, folder := range []string{eventsFolder, snapshotsFolder, completionsFolder} {
		if _, err := m.verify(folder); err != nil {
			return nil, err
		}
	}
	path := func(folder string) string { return tablePath(m.dir, folder, process.Name) }
	s, rows := &source{process: process, path: path(eventsFolder)}, process.Rows
	size := min(max(32768/int64(len(t.Processes)), 16), readAheadRows, rows.Events+1)
	var err error
	if s.events, err = table.Open(s.path, eventColumns, rows.Events); err != nil {
		return nil, damaged(s.path, err)
	}
	if err := s.snapshots.open(path(snapshotsFolder), snapshotColumns, rows.Snapshots, size); err != nil {
		return nil, err
	}
	if err := s.completions.open(path(completionsFolder), completionColumns, rows.Completions, size); err != nil {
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
	b.snapshots, b.completions = b.snapshots[:0], b.completions[:0]
	if b.events, b.err = s.events.Read(b.events[:cap(b.events)]); b.err != nil {
		b.err = damaged(s.path, b.err)
	} else if len(b.events) == 0 {
		b.err = s.finish()
	}
	for i := range b.events {
		if b.err = s.join(b, &b.events[i]); b.err != nil {
			b.events = b.events[:i]
			break
		}
	}
	return b
}

func (s *source) join(b *batch, event *Event) (err error) {
	snapshots, completions := len(b.snapshots), len(b.completions)
	if b.snapshots, err = s.snapshots.join(b.snapshots, func(row *Snapshot) bool { return row.event == s.row }); err != nil {
		return err
	}
	if b.completions, err = s.completions.join(b.completions, func(row *Completion) bool { return row.event == s.row }); err != nil {
		return err
	}
	event.Snapshots, event.Completions = slices.Clip(b.snapshots[snapshots:]), slices.Clip(b.completions[completions:])
	if err := event.validate(s.process); err != nil {
		return damaged(s.path, fmt.Errorf("row %d: %w", s.row, err))
	}
	s.row++
	return nil
}

func (s *source) finish() error {
	orphans := errors.New("it has rows that belong to no event")
	switch {
	case len(s.snapshots.rest) > 0:
		return damaged(s.snapshots.path, orphans)
	case len(s.completions.rest) > 0:
		return damaged(s.completions.path, orphans)
	}
	return io.EOF
}
