package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Reader reads a table in order. It ignores columns that it was not asked for. It holds one page of
// each column and no open file, so that thousands of tables can be read at once.
type Reader[R any] struct {
	table   location
	left    int64
	cursors []cursor[R]
	key     cursor[R] // the key column, if the table has one

	// rowsUntilNextPage is how many rows can be read before some column needs a new page. Until then, most columns are
	// constant. Their values are in template, which is copied to each row, and only the varying columns are filled in.
	rowsUntilNextPage int
	template          [1]R
	varying           []*cursor[R]
}

// Open opens a table that must have the columns and the number of rows.
func Open[R any](path string, columns []Column[R], rows int64) (r *Reader[R], err error) {
	r = &Reader[R]{left: rows, cursors: make([]cursor[R], 0, len(columns))}
	r.table, err = readFooter(path, func(_ *openFile, metadata *footer) error {
		if metadata.NumRows != rows {
			return fmt.Errorf("it has %d rows, and the manifest says %d", metadata.NumRows, rows)
		}
		for i := range columns {
			pages, err := metadata.pagesOf(columns[i].Name)
			if err != nil {
				return err
			}
			r.add(cursor[R]{column: &columns[i], pages: pages})
		}
		return nil
	})
	return r, err
}

func (r *Reader[R]) add(c cursor[R]) {
	if c.column.Text != nil || c.column.List != nil {
		c.variable = &variable[R]{}
	}
	if c.column.Key {
		r.key = c
	} else {
		r.cursors = append(r.cursors, c)
	}
}

// Left returns how many rows have not been read.
func (r *Reader[R]) Left() int64 { return r.left }

// Read fills the start of rows and returns it. It is empty at the end of the table.
func (r *Reader[R]) Read(rows []R) ([]R, error) {
	rows = rows[:min(int64(len(rows)), r.left)]
	return rows, r.fill(rows)
}

// Keyed is some rows and their keys.
type Keyed[R any] struct {
	Rows []R
	Keys []int64
}

// RunEnd returns the index after the run of rows, from start on, that have the key.
func (k *Keyed[R]) RunEnd(start int, key int64) int {
	end := start
	for end < len(k.Keys) && k.Keys[end] == key {
		end++
	}
	return end
}

// ErrOutOfOrder is the error for a key that is less than the one before it.
var ErrOutOfOrder = errors.New("it has rows that belong to no event")

// ReadRange reads into buffer the next rows whose keys are below end. It returns ErrOutOfOrder if a key is below first,
// or below the key before it.
func (r *Reader[R]) ReadRange(first, end int64, buffer *Keyed[R]) error {
	keys, c := buffer.Keys[:0], &r.key
	for least := first; int64(len(keys)) < r.left; {
		if c.rows == 0 {
			if err := r.table.read(c.nextPage); err != nil {
				return err
			}
		}
		rows := int(min(int64(c.rows), r.left-int64(len(keys))))
		values, left := c.values, c.rows
		for range rows {
			// One value stands for all of a constant page.
			key := values[max(len(values)-left, 0)]
			if key >= end {
				break
			}
			if key < least {
				return ErrOutOfOrder
			}
			keys, least, left = append(keys, key), key, left-1
		}
		c.rows = left
		if left > 0 {
			break
		}
	}
	buffer.Keys, buffer.Rows = keys, slices.Grow(buffer.Rows[:0], len(keys))[:len(keys)]
	return r.fill(buffer.Rows)
}

// A strip is the rows that are filled or written together, a column at a time. stripRows is few enough for a strip to
// stay in the L1 cache.
const stripRows = 64

func (r *Reader[R]) fill(rows []R) error {
	for len(rows) > 0 {
		if r.rowsUntilNextPage == 0 {
			if err := r.table.read(r.nextPages); err != nil {
				return err
			}
		}
		strip := rows[:min(len(rows), r.rowsUntilNextPage, stripRows)]
		for done := copy(strip, r.template[:]); done < len(strip); {
			done += copy(strip[done:], strip[:done])
		}
		for _, c := range r.varying {
			c.fill(strip)
		}
		rows, r.rowsUntilNextPage, r.left = rows[len(strip):], r.rowsUntilNextPage-len(strip), r.left-int64(len(strip))
	}
	if r.left == 0 {
		*r = Reader[R]{} // frees the last pages
	}
	return nil
}

// nextPages loads a page for each column that needs one, and sorts the columns into constant and varying ones.
func (r *Reader[R]) nextPages(f *openFile) error {
	for i := range r.cursors {
		c := &r.cursors[i]
		if err := c.nextPage(f); err != nil {
			return err
		}
		if c.constant() && c.variable == nil {
			c.column.set(r.template[:], c.values)
		}
	}
	r.dropFinished()
	r.varying, r.rowsUntilNextPage = r.varying[:0], math.MaxInt
	for i := range r.cursors {
		r.rowsUntilNextPage = min(r.rowsUntilNextPage, r.cursors[i].rows)
	}
	for i := range r.cursors {
		if c := &r.cursors[i]; c.constant() {
			c.rows -= r.rowsUntilNextPage
		} else {
			r.varying = append(r.varying, c)
		}
	}
	return nil
}

// dropFinished frees the cursors of the columns that stay constant to the table's end, since the template has their values.
func (r *Reader[R]) dropFinished() {
	unfinished := slices.DeleteFunc(r.cursors, func(c cursor[R]) bool { return c.constant() && int64(c.rows) >= r.left })
	if len(unfinished) < len(r.cursors) {
		r.cursors = slices.Clone(unfinished)
	}
}
