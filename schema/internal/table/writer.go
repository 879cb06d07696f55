package table

import (
	"io"
	"unsafe"

	"github.com/parquet-go/parquet-go"
)

const (
	rowsPerGroup = 1 << 20
	// A page ends early once its lists have so many values.
	listValuesPerPage = 1 << 20
)

// Writer writes a table.
type Writer[R any] struct {
	// PageRows bounds what a reader must hold of each column.
	PageRows int

	columns []Column[R]
	file    *File
	strip   []R
	values  []parquet.Value

	pageRows, pageValues, groupRows int
}

// NewWriter starts a table with the columns.
func NewWriter[R any](output io.Writer, columns []Column[R]) *Writer[R] {
	return &Writer[R]{PageRows: 8192, columns: columns, file: NewFile(output, schemaOf(columns)), strip: make([]R, 0, stripRows)}
}

// Write appends a row. Its lists must not change afterwards.
func (w *Writer[R]) Write(row *R) error {
	if w.strip = append(w.strip, *row); len(w.strip) < stripRows {
		return nil
	}
	if err := w.writeStrip(); err != nil || w.pageRows < w.PageRows && w.pageValues < listValuesPerPage {
		return err
	}
	return w.endPage()
}

// Close completes the file.
func (w *Writer[R]) Close() error {
	if err := w.writeStrip(); err != nil {
		return err
	}
	return w.file.Close()
}

func (w *Writer[R]) writeStrip() error {
	for i, output := range w.file.ColumnWriters() {
		w.values = w.columns[i].appendValues(w.values[:0], w.strip, i)
		if _, err := output.WriteRowValues(w.values); err != nil {
			return err
		}
		w.pageValues += len(w.values) - len(w.strip)
	}
	w.pageRows += len(w.strip)
	w.strip = w.strip[:0]
	return nil
}

func (w *Writer[R]) endPage() error {
	for _, output := range w.file.ColumnWriters() {
		if err := output.Flush(); err != nil {
			return err
		}
	}
	w.groupRows += w.pageRows
	if w.pageRows, w.pageValues = 0, 0; w.groupRows < rowsPerGroup {
		return nil
	}
	w.groupRows = 0
	return w.file.Flush()
}

func (c *Column[R]) appendValues(values []parquet.Value, rows []R, index int) []parquet.Value {
	switch {
	case c.Int != nil:
		for i := range rows {
			values = append(values, parquet.Int64Value(*c.Int(&rows[i])))
		}
	case c.Bits != nil:
		for i := range rows {
			values = append(values, parquet.Int64Value(int64(*c.Bits(&rows[i]))))
		}
	case c.Text != nil:
		for i := range rows {
			text := c.Text.Get(&rows[i])
			values = append(values, parquet.ByteArrayValue(unsafe.Slice(unsafe.StringData(text), len(text))))
		}
	default:
		for i := range rows {
			list := *c.List(&rows[i])
			if len(list) == 0 {
				values = append(values, parquet.NullValue().Level(0, 0, index))
			}
			for position, item := range list {
				values = append(values, parquet.Int64Value(item).Level(min(position, 1), 1, index))
			}
		}
	}
	return values
}
