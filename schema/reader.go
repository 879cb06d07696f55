package schema

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

// Reader streams one process's events in order, each validated and joined with its snapshots and completions. It is not
// safe for concurrent use. It frees its buffers when it reaches the end.
type Reader struct {
	process     *Process
	path        string
	events      *table.Reader[Event]
	snapshots   keyedTable[Snapshot]
	completions keyedTable[Completion]
	row         int64
	err         error // to be returned after the events that have been read

	// These are for Next.
	batch Batch
	rest  []Event
}

// Batch is memory for some events, which several readers can use in turn.
type Batch struct {
	events      []Event
	snapshots   table.Keyed[Snapshot]
	completions table.Keyed[Completion]
}

// Events returns a new reader of a process's events.
func (t *Trace) Events(process *Process) (*Reader, error) {
	m := t.manifests[process]
	for _, folder := range []string{eventsFolder, snapshotsFolder, completionsFolder, sitesFolder} {
		if _, err := m.verify(folder); err != nil {
			return nil, err
		}
	}
	path := func(folder string) string { return tablePath(m.dir, folder, process.Name) }
	r, rows := &Reader{process: process, path: path(eventsFolder)}, process.Rows
	var err error
	r.events, err = table.Open(r.path, eventColumns, rows.Events)
	if err != nil {
		return nil, damaged(r.path, err)
	}
	if err := r.snapshots.open(path(snapshotsFolder), snapshotColumns, rows.Snapshots); err != nil {
		return nil, err
	}
	if err := r.completions.open(path(completionsFolder), completionColumns, rows.Completions); err != nil {
		return nil, err
	}
	return r, nil
}

// Next returns the next event, or io.EOF. The event is valid only until the next call, but its Args stay valid.
func (r *Reader) Next() (event *Event, err error) {
	const batchSize = 32
	if len(r.rest) == 0 {
		r.rest, err = r.Read(&r.batch, batchSize)
		if err != nil {
			return nil, err
		}
	}
	event, r.rest = &r.rest[0], r.rest[1:]
	return event, nil
}

// Read returns at least one and at most most events, or else an error or io.EOF. The events are valid only until the
// batch is used again, but their Args stay valid. Do not mix Read and Next on one reader.
func (r *Reader) Read(batch *Batch, most int) ([]Event, error) {
	batch.events = batch.events[:0]
	if r.err == nil {
		r.err = r.join(batch, max(most, 1))
	}
	if len(batch.events) > 0 {
		return batch.events, nil
	}
	// Callers keep the readers of ranks that have ended, which need only their error.
	*r = Reader{err: r.err}
	return batch.events, r.err
}

// join reads events into the batch, and attaches their snapshots and completions. After an error, the batch has the
// events that came before it.
func (r *Reader) join(b *Batch, most int) error {
	most = int(min(int64(most), r.events.Left()))
	b.events = slices.Grow(b.events, most)
	events, err := r.events.Read(b.events[:most])
	if err != nil {
		return damaged(r.path, err)
	} else if len(events) == 0 {
		return cmp.Or(r.snapshots.end(), r.completions.end(), io.EOF)
	}
	end := r.row + int64(len(events))
	if err := cmp.Or(r.snapshots.load(&b.snapshots, r.row, end), r.completions.load(&b.completions, r.row, end)); err != nil {
		return err
	}
	snapshot, completion := 0, 0 // the first rows that are not attached to an event yet
	for i := range events {
		event := &events[i]
		snapshotsEnd, completionsEnd := b.snapshots.RunEnd(snapshot, r.row), b.completions.RunEnd(completion, r.row)
		event.Snapshots = b.snapshots.Rows[snapshot:snapshotsEnd:snapshotsEnd]
		event.Completions = b.completions.Rows[completion:completionsEnd:completionsEnd]
		snapshot, completion = snapshotsEnd, completionsEnd
		if err := event.validate(r.process); err != nil {
			b.events = events[:i]
			return damaged(r.path, fmt.Errorf("row %d: %w", r.row, err))
		}
		r.row++
	}
	b.events = events
	return nil
}
