package table

import (
	"io"

	"github.com/parquet-go/parquet-go"
)

// MaxPageRows is the most rows that a page is written with.
const MaxPageRows = 8192

const (
	// The library keeps a row group in memory until it ends.
	rowsPerGroup  = 1 << 20
	bytesPerGroup = 8 << 20
	// A strip ends early once a column of lists has this many values, since a page ends only between strips.
	listValuesPerStrip = 1 << 16
)

// Writer writes a table through parquet-go's column writers, a strip of rows at a time.
type Writer[R any] struct {
	// PageRows bounds what a reader must hold of each column.
	PageRows int

	file    *File
	columns []Column[R]
	strip   []R
	keys    []int64
	lists   []listValues

	integers []integerBuffer // by column

	values [stripRows]parquet.Value // of one text column in the strip
	text   []byte                   // the bytes that values refer to

	pageRows, groupRows int
	groupStart          int64
}

// NewWriter starts a table with the columns.
func NewWriter[R any](output io.Writer, columns []Column[R]) *Writer[R] {
	w := &Writer[R]{PageRows: MaxPageRows, columns: columns, integers: make([]integerBuffer, len(columns))}
	w.file = NewFile(output, schemaOf(columns, w.integers))
	for i := range columns {
		// A column writer creates its buffer at its first write, so write nothing now. That cannot fail.
		_, _ = w.file.ColumnWriters()[i].WriteRowValues(nil)
		if columns[i].List != nil {
			w.lists = append(w.lists, listValues{column: i, empty: parquet.NullValue().Level(0, 0, i)})
		}
	}
	return w
}

// listValues is a column of lists in the strip. It is a copy, because callers reuse their lists.
type listValues struct {
	column int
	values []parquet.Value
	empty  parquet.Value // stands for an empty list, which most are
}

func (l *listValues) add(list []int64) {
	if len(list) == 0 {
		l.values = append(l.values, l.empty)
	}
	for i, value := range list {
		l.values = append(l.values, parquet.Int64Value(value).Level(min(i, 1), 1, l.column))
	}
}

// WriteKeyed appends a row to a table that has a key.
func (w *Writer[R]) WriteKeyed(key int64, row *R) error {
	w.keys = append(w.keys, key)
	return w.Write(row)
}

// Write appends a row.
func (w *Writer[R]) Write(row *R) error {
	w.strip = append(w.strip, *row)
	full := len(w.strip) == stripRows
	for i := range w.lists {
		list := &w.lists[i]
		list.add(*w.columns[list.column].List(row))
		full = full || len(list.values) >= listValuesPerStrip
	}
	if !full {
		return nil
	}
	if err := w.endStrip(); err != nil {
		return err
	}
	if w.pageRows+stripRows <= w.PageRows {
		return nil
	}
	return w.endPage()
}

func (w *Writer[R]) endStrip() error {
	outputs := w.file.ColumnWriters()
	for i := range w.lists {
		list := &w.lists[i]
		if _, err := outputs[list.column].WriteRowValues(list.values); err != nil {
			return err
		}
		list.values = list.values[:0]
	}
	for i := range w.columns {
		switch column := &w.columns[i]; {
		case column.Key:
			copy(w.integers[i].extend(len(w.keys)), w.keys)
		case column.Text != nil:
			if _, err := outputs[i].WriteRowValues(w.textOf(column)); err != nil {
				return err
			}
		case column.List == nil:
			column.get(w.strip, w.integers[i].extend(len(w.strip)))
		}
	}
	w.pageRows += len(w.strip)
	w.strip, w.keys = w.strip[:0], w.keys[:0]
	return nil
}

func (w *Writer[R]) textOf(column *Column[R]) []parquet.Value {
	values := w.values[:len(w.strip)]
	w.text = w.text[:0]
	for i := range values {
		start := len(w.text)
		w.text = append(w.text, column.Text.Get(&w.strip[i])...)
		values[i] = parquet.ByteArrayValue(w.text[start:])
	}
	return values
}

func (w *Writer[R]) endPage() error {
	for _, output := range w.file.ColumnWriters() {
		if err := output.Flush(); err != nil {
			return err
		}
	}
	w.groupRows, w.pageRows = w.groupRows+w.pageRows, 0
	if w.groupRows < rowsPerGroup && w.file.Size()-w.groupStart < bytesPerGroup {
		return nil
	}
	err := w.file.Flush()
	w.groupRows, w.groupStart = 0, w.file.Size()
	return err
}

// Close completes the file.
func (w *Writer[R]) Close() error {
	if len(w.strip) > 0 {
		if err := w.endStrip(); err != nil {
			return err
		}
	}
	return w.file.Close()
}
