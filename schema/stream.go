package schema

import "github.com/verbatim-hpc/verbatim/schema/internal/table"

// stream is a table with one row of lookahead.
type stream[R any] struct {
	path        string
	table       *table.Reader[R]
	batch, rest []R
	// With room for a second batch, that one is read while the first is used.
	next  []R
	ahead chan batchRead[R]
}

type batchRead[R any] struct {
	rows []R
	err  error
}

// A smaller batch is read sooner than another goroutine can be woken for it.
const readAheadRows = 1024

func (s *stream[R]) open(path string, columns []table.Column[R], rows int64, batch int) (err error) {
	s.path, s.batch = path, make([]R, min(int64(batch), rows))
	if s.table, err = table.Open(path, columns, rows); err != nil {
		return damaged(path, err)
	}
	if batch >= readAheadRows && rows > int64(batch) {
		s.next, s.ahead = make([]R, batch), make(chan batchRead[R], 1)
		go s.readAhead(s.next)
	}
	return nil
}

func (s *stream[R]) readAhead(into []R) {
	rows, err := s.table.Read(into)
	s.ahead <- batchRead[R]{rows, err}
}

func (s *stream[R]) read() ([]R, error) {
	if s.ahead == nil {
		return s.table.Read(s.batch)
	}
	read := <-s.ahead
	if read.err != nil || len(read.rows) == 0 {
		s.ahead <- read
	} else {
		s.batch, s.next = s.next, s.batch
		go s.readAhead(s.next)
	}
	return read.rows, read.err
}

// peek returns the next row without consuming it, or nil at the end.
func (s *stream[R]) peek() (row *R, err error) {
	if len(s.rest) == 0 {
		if s.rest, err = s.read(); err != nil {
			return nil, damaged(s.path, err)
		}
		if len(s.rest) == 0 {
			return nil, nil
		}
	}
	return &s.rest[0], nil
}

// join moves rows to joined for as long as they belong.
func (s *stream[R]) join(joined []R, belongs func(*R) bool) ([]R, error) {
	for {
		row, err := s.peek()
		if row == nil || !belongs(row) {
			return joined, err
		}
		joined, s.rest = append(joined, *row), s.rest[1:]
	}
}
