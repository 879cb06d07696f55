package schema

import "github.com/verbatim-hpc/verbatim/schema/internal/table"

// stream is a table whose rows belong to events.
type stream[R any] struct {
	path  string
	table *table.Reader[R]
	// rest has been read, and not yet been given to its events.
	rest   []R
	events []int64
}

func (s *stream[R]) open(path string, columns []table.Column[R], rows, readAhead int64) (err error) {
	s.path = path
	if s.table, err = table.Open(path, columns, rows, readAhead); err != nil {
		return damaged(path, err)
	}
	return nil
}

// load reads into room the rows of the events from first up to end.
func (s *stream[R]) load(room *[]R, first, end int64) (err error) {
	if s.rest, s.events, err = s.table.ReadBefore(end, *room); err == nil && len(s.events) > 0 && s.events[0] < first {
		err = table.ErrOutOfOrder
	}
	if *room = s.rest; err != nil {
		return damaged(s.path, err)
	}
	return nil
}

// take returns the rows of the next event.
func (s *stream[R]) take(event int64) (rows []R) {
	count := 0
	for count < len(s.events) && s.events[count] == event {
		count++
	}
	rows, s.rest, s.events = s.rest[:count:count], s.rest[count:], s.events[count:]
	return rows
}

// end requires that no row is left after the last event.
func (s *stream[R]) end() error {
	if s.table.Left() > 0 {
		return damaged(s.path, table.ErrOutOfOrder)
	}
	return nil
}
