package table

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
)

// Reader reads a table in order. It ignores columns that it was not asked for.
type Reader[R any] struct {
	cursors []cursor[R]
	left    int64
}

// cursor is the position in one column.
type cursor[R any] struct {
	Column[R]
	chunks []parquet.ColumnChunk
	pages  parquet.Pages
	page   parquet.Page

	rows                     int  // left in the page
	blank                    bool // the page holds only zeros or empty lists, as most do
	ints                     []int64
	repetitions, definitions []byte
	indexes                  []int32
	setters                  []func(*R)
}

// Open opens a table that must have the columns and the number of rows.
func Open[R any](path string, columns []Column[R], rows int64) (reader *Reader[R], err error) {
	defer Recover(&err)
	file, err := OpenFile(path, parquet.ReadBufferSize(int(min(max(rows/8, 512), 32<<10))))
	if err != nil {
		return nil, err
	}
	if file.NumRows() != rows {
		return nil, fmt.Errorf("it has %d rows, and the manifest says %d", file.NumRows(), rows)
	}
	indexes := map[string]int{}
	for i, path := range file.Schema().Columns() {
		indexes[path[0]] = i
	}
	reader = &Reader[R]{left: rows}
	for _, column := range columns {
		index, found := indexes[column.Name]
		if !found {
			return nil, fmt.Errorf("it has no column %q", column.Name)
		}
		position := cursor[R]{Column: column}
		for _, group := range file.RowGroups() {
			position.chunks = append(position.chunks, group.ColumnChunks()[index])
		}
		reader.cursors = append(reader.cursors, position)
	}
	return reader, nil
}

// Read fills the start of rows and returns it. It is empty at the end of the table.
func (r *Reader[R]) Read(rows []R) (filled []R, err error) {
	defer Recover(&err)
	rows = rows[:min(int64(len(rows)), r.left)]
	r.left -= int64(len(rows))
	for strip := range slices.Chunk(rows, stripRows) {
		clear(strip)
		for i := range r.cursors {
			if err := r.cursors[i].read(strip); err != nil {
				return nil, fmt.Errorf("column %q: %w", r.cursors[i].Name, err)
			}
		}
	}
	return rows, nil
}

// So many rows stay in the nearest cache while each column visits them.
const stripRows = 64

func (c *cursor[R]) read(rows []R) error {
	for len(rows) > 0 {
		if c.rows == 0 {
			if err := c.nextPage(); err != nil {
				return err
			}
		}
		count := min(c.rows, len(rows))
		c.fill(rows[:count])
		c.rows, rows = c.rows-count, rows[count:]
	}
	return nil
}

func (c *cursor[R]) fill(rows []R) {
	switch {
	case c.blank:
	case c.Int != nil:
		for i, value := range c.ints[:len(rows)] {
			*c.Int(&rows[i]) = value
		}
		c.ints = c.ints[len(rows):]
	case c.Bits != nil:
		for i, value := range c.ints[:len(rows)] {
			*c.Bits(&rows[i]) = uint64(value)
		}
		c.ints = c.ints[len(rows):]
	case c.Text != nil:
		for i, index := range c.indexes[:len(rows)] {
			c.setters[index](&rows[i])
		}
		c.indexes = c.indexes[len(rows):]
	default:
		for i := range rows {
			*c.List(&rows[i]) = c.nextList()
		}
	}
}

func (c *cursor[R]) nextList() []int64 {
	levels := 1
	for levels < len(c.repetitions) && c.repetitions[levels] != 0 {
		levels++
	}
	var list []int64
	if c.definitions[0] != 0 {
		list, c.ints = c.ints[:levels:levels], c.ints[levels:]
	}
	c.repetitions, c.definitions = c.repetitions[levels:], c.definitions[levels:]
	return list
}

func (c *cursor[R]) nextPage() error {
	parquet.Release(c.page)
	c.page = nil
	for c.page == nil {
		if c.pages == nil {
			if len(c.chunks) == 0 {
				return io.ErrUnexpectedEOF
			}
			c.pages, c.chunks, c.setters = c.chunks[0].Pages(), c.chunks[1:], nil
		}
		page, err := c.pages.ReadPage()
		if errors.Is(err, io.EOF) {
			err, c.pages = c.pages.Close(), nil
		}
		if err != nil {
			return err
		}
		c.page = page
	}
	c.rows = int(c.page.NumRows())
	data := c.page.Data()
	switch {
	case c.Text != nil:
		c.indexes = data.Int32()
		return c.parseDictionary()
	case c.List != nil:
		// Rows keep their lists after the page's memory is reused.
		c.ints = append([]int64(nil), data.Int64()...)
		c.repetitions, c.definitions = c.page.RepetitionLevels(), c.page.DefinitionLevels()
		c.blank = len(c.ints) == 0
	default:
		c.ints = data.Int64()
		c.blank = len(c.ints) == c.rows && !slices.ContainsFunc(c.ints, func(value int64) bool { return value != 0 })
	}
	return nil
}

func (c *cursor[R]) parseDictionary() error {
	dictionary := c.page.Dictionary()
	for i := len(c.setters); i < dictionary.Len(); i++ {
		set, err := c.Text.Parse(dictionary.Index(int32(i)).String())
		if err != nil {
			return err
		}
		c.setters = append(c.setters, set)
	}
	return nil
}
