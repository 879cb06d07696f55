package schema

import "github.com/verbatim-hpc/verbatim/schema/internal/table"

// stream is a table with one row of lookahead.
type stream[R any] struct {
	path        string
	table       *table.Reader[R]
	batch, rest []R
}

func (s *stream[R]) open(path string, columns []table.Column[R], rows, batch int64) (err error) {
	s.path, s.batch = path, make([]R, min(batch, rows, 256))
	if s.table, err = table.Open(path, columns, rows); err != nil {
		return damaged(path, err)
	}
	return nil
}

// peek returns the next row without consuming it, or nil at the end.
func (s *stream[R]) peek() (row *R, err error) {
	if len(s.rest) == 0 {
		if s.rest, err = s.table.Read(s.batch); err != nil {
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
