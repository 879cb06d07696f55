package table

import (
	"io"

	"github.com/parquet-go/parquet-go"
)

const rowsPerGroup = 1 << 20

// Writer writes a table.
type Writer[R any] struct {
	// PageRows bounds what a reader must hold of each column.
	PageRows int

	columns   []Column[R]
	file      *File
	page      []R
	values    []parquet.Value
	groupRows int
}

// NewWriter starts a table with the columns.
func NewWriter[R any](output io.Writer, columns []Column[R]) *Writer[R] {
	return &Writer[R]{PageRows: 8192, columns: columns, file: NewFile(output, schemaOf(columns))}
}

// Write appends a row. Its lists must not change afterwards.
func (w *Writer[R]) Write(row *R) error {
	w.page = append(w.page, *row)
	if len(w.page) < w.PageRows {
		return nil
	}
	return w.writePage()
}

// Close completes the file.
func (w *Writer[R]) Close() error {
	if err := w.writePage(); err != nil {
		return err
	}
	return w.file.Close()
}

func (w *Writer[R]) writePage() error {
	for i, output := range w.file.ColumnWriters() {
		w.values = w.columns[i].appendValues(w.values[:0], w.page, i)
		if _, err := output.WriteRowValues(w.values); err != nil {
			return err
		}
		if err := output.Flush(); err != nil {
			return err
		}
	}
	w.groupRows += len(w.page)
	w.page = w.page[:0]
	if w.groupRows < rowsPerGroup {
		return nil
	}
	w.groupRows = 0
	return w.file.Flush()
}

func (c *Column[R]) appendValues(values []parquet.Value, rows []R, index int) []parquet.Value {
	for i := range rows {
		switch row := &rows[i]; {
		case c.Int != nil:
			values = append(values, parquet.Int64Value(*c.Int(row)))
		case c.Bits != nil:
			values = append(values, parquet.Int64Value(int64(*c.Bits(row))))
		case c.Text != nil:
			values = append(values, parquet.ValueOf(c.Text.Get(row)))
		case len(*c.List(row)) == 0:
			values = append(values, parquet.NullValue().Level(0, 0, index))
		default:
			for position, item := range *c.List(row) {
				values = append(values, parquet.Int64Value(item).Level(min(position, 1), 1, index))
			}
		}
	}
	return values
}
