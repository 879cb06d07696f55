package schema

import (
	"errors"
	"fmt"
	"io"
)

// Reader streams one process's events in order, each validated and joined with its snapshots and
// completions.
type Reader struct {
	process     *Process
	events      stream[Event]
	snapshots   stream[Snapshot]
	completions stream[Completion]
	row         int64

	joinedSnapshots   []Snapshot
	joinedCompletions []Completion
}

// Events returns a reader of a process's events.
func (t *Trace) Events(process *Process) (*Reader, error) {
	r := &Reader{process: process}
	batch := min(max(32768/len(t.Processes), 16), 2048)
	path := func(folder string) string { return tablePath(t.dirs[process], folder, process.Name) }
	err := r.events.open(path(eventsFolder), eventColumns, process.Rows.Events, batch)
	if err == nil {
		err = r.snapshots.open(path(snapshotsFolder), snapshotColumns, process.Rows.Snapshots, batch)
	}
	if err == nil {
		err = r.completions.open(path(completionsFolder), completionColumns, process.Rows.Completions, batch)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Next returns the next event, or io.EOF. The event, but not its Args, is valid only until the
// next call.
func (r *Reader) Next() (*Event, error) {
	event, err := r.events.peek()
	if err != nil {
		return nil, err
	}
	if event == nil {
		return nil, r.finish()
	}
	r.events.rest = r.events.rest[1:]
	r.joinedSnapshots, err = r.snapshots.join(r.joinedSnapshots[:0], func(s *Snapshot) bool { return s.event == r.row })
	if err != nil {
		return nil, err
	}
	r.joinedCompletions, err = r.completions.join(r.joinedCompletions[:0], func(c *Completion) bool { return c.event == r.row })
	if err != nil {
		return nil, err
	}
	event.Snapshots, event.Completions = r.joinedSnapshots, r.joinedCompletions
	if err := event.validate(r.process); err != nil {
		return nil, damaged(r.events.path, fmt.Errorf("row %d: %w", r.row, err))
	}
	r.row++
	return event, nil
}

func (r *Reader) finish() error {
	orphans := errors.New("it has rows that belong to no event")
	switch {
	case len(r.snapshots.rest) > 0:
		return damaged(r.snapshots.path, orphans)
	case len(r.completions.rest) > 0:
		return damaged(r.completions.path, orphans)
	}
	return io.EOF
}
