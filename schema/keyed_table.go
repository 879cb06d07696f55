package schema

import "github.com/verbatim-hpc/verbatim/schema/internal/table"

// keyedTable reads the snapshots or the completions table, whose rows are keyed by the row number of their event.
type keyedTable[R any] struct {
	path  string
	table *table.Reader[R]
}

func (s *keyedTable[R]) open(path string, columns []table.Column[R], rows int64) (err error) {
	s.path = path
	s.table, err = table.Open(path, columns, rows)
	if err != nil {
		return damaged(path, err)
	}
	return nil
}

// load reads into buffer the rows of the events from first up to, but not including, end.
func (s *keyedTable[R]) load(buffer *table.Keyed[R], first, end int64) error {
	if err := s.table.ReadRange(first, end, buffer); err != nil {
		return damaged(s.path, err)
	}
	return nil
}

// end requires that no row is left after the last event.
func (s *keyedTable[R]) end() error {
	if s.table.Left() > 0 {
		return damaged(s.path, table.ErrOutOfOrder)
	}
	return nil
}
