package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// Reader reads a table in order. It ignores columns that it was not asked for. A page stays encoded
// while its rows are taken, and no file stays open, so that thousands of tables can be read at once.
type Reader[R any] struct {
	file heldFile
	left int64
	// For so many more rows no column of integers turns a page. Most pages hold one value, which the template has.
	steady   int
	template R
	varying  []*integerCursor
	texts    []textCursor[R]
	lists    []listCursor[R]
	integers []integerCursor
	repeats  repeats

	// The key of a table that has one is read ahead of its rows.
	key       *integerCursor
	keys      []int64
	keysTaken int
}

// Open opens a table that must have the columns and the number of rows. Each column reads so many
// bytes of the file ahead.
func Open[R any](path string, columns []Column[R], rows, readAhead int64) (reader *Reader[R], err error) {
	defer Recover(&err)
	reader = &Reader[R]{file: heldFile{path: path, readAhead: readAhead}, left: rows, integers: make([]integerCursor, 0, len(columns))}
	defer reader.file.release()
	metadata, size, err := reader.file.footer()
	if err != nil {
		return nil, err
	}
	if metadata.NumRows != rows {
		return nil, fmt.Errorf("it has %d rows, and the manifest says %d", metadata.NumRows, rows)
	}
	row := &reader.template
	for _, column := range columns {
		pages, err := pagesOf(metadata, column.Name, size)
		switch {
		case err != nil:
			return nil, err
		case column.Key:
			reader.key = &integerCursor{pages: pages}
		case column.Int != nil:
			reader.integers = append(reader.integers, integerCursor{offset: offsetIn(row, column.Int(row)), pages: pages})
		case column.Bits != nil:
			reader.integers = append(reader.integers, integerCursor{offset: offsetIn(row, column.Bits(row)), pages: pages})
		case column.Text != nil:
			reader.texts = append(reader.texts, textCursor[R]{parse: column.Text.Parse, pages: pages})
		default:
			reader.lists = append(reader.lists, listCursor[R]{of: column.List, pages: pages})
		}
	}
	return reader, nil
}

func offsetIn[R, F any](row *R, field *F) uintptr {
	return uintptr(unsafe.Pointer(field)) - uintptr(unsafe.Pointer(row))
}

// Left returns how many rows have not been read.
func (r *Reader[R]) Left() int64 { return r.left }

// Read fills the start of rows and returns it. It is empty at the end of the table.
func (r *Reader[R]) Read(rows []R) (filled []R, err error) {
	defer Recover(&err)
	defer r.file.release()
	rows = rows[:min(int64(len(rows)), r.left)]
	return rows, r.fill(rows)
}

// ReadBefore reads into room the rows up to the first whose key is not below end. It returns them, and
// their keys, which are valid until the next call.
func (r *Reader[R]) ReadBefore(end int64, room []R) (rows []R, keys []int64, err error) {
	defer Recover(&err)
	defer r.file.release()
	const step = 32
	r.keys = append(r.keys[:0], r.keys[r.keysTaken:]...)
	count := 0
	for ; int64(count) < r.left; count++ {
		if count == len(r.keys) {
			more := int(min(step, r.left-int64(count)))
			r.keys = slices.Grow(r.keys, more)[:count+more]
			if err := r.key.read(&r.file, &r.repeats, r.keys[count:]); err != nil {
				return nil, nil, r.key.pages.blame(err)
			}
		}
		if r.keys[count] >= end {
			break
		} else if count > 0 && r.keys[count] < r.keys[count-1] {
			return nil, nil, ErrOutOfOrder
		}
	}
	rows, r.keysTaken = slices.Grow(room[:0], count)[:count], count
	return rows, r.keys[:count], r.fill(rows)
}

// ErrOutOfOrder is the error for a key that is less than the one before it.
var ErrOutOfOrder = errors.New("it has rows that belong to no event")

// So many bytes of rows stay in the nearest cache while each column visits them.
const stripBytes = 20 << 10

func (r *Reader[R]) fill(rows []R) error {
	r.left -= int64(len(rows))
	for len(rows) > 0 {
		if r.steady == 0 {
			if err := r.turnPages(); err != nil {
				return err
			}
		}
		count := min(len(rows), r.steady, stripBytes/int(unsafe.Sizeof(r.template)))
		if err := r.fillStrip(rows[:count]); err != nil {
			return err
		}
		rows, r.steady = rows[count:], r.steady-count
	}
	return nil
}

func (r *Reader[R]) turnPages() error {
	r.varying, r.steady = r.varying[:0], math.MaxInt
	for i := range r.integers {
		c := &r.integers[i]
		if err := c.ready(&r.file, &r.repeats); err != nil {
			return c.pages.blame(err)
		}
		if r.steady = min(r.steady, c.rows); c.constant {
			*(*int64)(unsafe.Add(unsafe.Pointer(&r.template), c.offset)) = c.value
		} else {
			r.varying = append(r.varying, c)
		}
	}
	for i := range r.integers {
		r.integers[i].rows -= r.steady
	}
	return nil
}

func (r *Reader[R]) fillStrip(rows []R) error {
	rows[0] = r.template
	for done := 1; done < len(rows); {
		done += copy(rows[done:], rows[:done])
	}
	var room unpacked
	for _, c := range r.varying {
		c.take(fields{unsafe.Add(unsafe.Pointer(&rows[0]), c.offset), unsafe.Sizeof(rows[0]), uintptr(len(rows))}, &room)
	}
	for i := range r.texts {
		if err := r.texts[i].read(&r.file, rows); err != nil {
			return r.texts[i].pages.blame(err)
		}
	}
	for i := range r.lists {
		if err := r.lists[i].read(&r.file, rows); err != nil {
			return r.lists[i].pages.blame(err)
		}
	}
	return nil
}
