package schema

import (
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

// stream is a table whose rows belong to events.
type stream[R any] struct {
	path    string
	table   *table.Reader[R]
	eventOf func(*R) int64
	// rest has been read, and not yet been given to an event.
	rest []R
}

func (s *stream[R]) open(path string, columns []table.Column[R], rows, readAhead int64) (err error) {
	s.path = path
	if s.table, err = table.Open(path, columns, rows, readAhead); err != nil {
		return damaged(path, err)
	}
	return nil
}

// load reads into room, a step at a time, until it has all rows of the events before end.
func (s *stream[R]) load(room *[]R, end int64, step int) error {
	rows := append((*room)[:0], s.rest...)
	for last := int64(0); ; {
		if len(rows) > 0 {
			last = s.eventOf(&rows[len(rows)-1])
		}
		if last >= end {
			break
		}
		rows = slices.Grow(rows, step)
		read, err := s.table.Read(rows[len(rows) : len(rows)+step])
		if err != nil {
			return damaged(s.path, err)
		} else if len(read) == 0 {
			break
		}
		if rows = rows[:len(rows)+len(read)]; s.eventOf(&read[len(read)-1]) < last {
			return s.orphans()
		}
	}
	*room, s.rest = rows, rows
	return nil
}

// take returns the rows of the next event.
func (s *stream[R]) take(event int64) (rows []R) {
	count := 0
	for count < len(s.rest) && s.eventOf(&s.rest[count]) == event {
		count++
	}
	rows, s.rest = s.rest[:count:count], s.rest[count:]
	return rows
}

// settle requires that no row is left of the events before end.
func (s *stream[R]) settle(end int64) error {
	if len(s.rest) > 0 && s.eventOf(&s.rest[0]) < end {
		return s.orphans()
	}
	return nil
}

func (s *stream[R]) orphans() error {
	return damaged(s.path, errors.New("it has rows that belong to no event"))
}
