package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unsafe"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	rowsPerGroup = 1 << 20
	// A page ends early once its lists have so many values, and a group once it has so many bytes.
	listValuesPerPage = 1 << 20
	bytesPerGroup     = 8 << 20
	magic             = "PAR1"
)

// Writer writes a table. It lays out the pages itself, from the library's encodings, because most
// columns of a page hold one value, and the library would spend on each of its rows all the same.
type Writer[R any] struct {
	// PageRows bounds what a reader must hold of each column.
	PageRows int

	output   io.Writer
	written  int64
	columns  []Column[R]
	chunks   []chunk
	integers integerColumns
	key      integerColumn
	keys     []int64
	lists    []listColumn[R]
	texts    []textColumn[R]
	groups   []format.RowGroup

	pageRows, groupRows, rows int
}

// NewWriter starts a table with the columns.
func NewWriter[R any](output io.Writer, columns []Column[R]) *Writer[R] {
	w := &Writer[R]{PageRows: 8192, output: output, columns: columns, chunks: make([]chunk, len(columns))}
	row := new(R)
	offsetOf := func(field unsafe.Pointer) uintptr { return uintptr(field) - uintptr(unsafe.Pointer(row)) }
	for i, column := range columns {
		switch chunk := &w.chunks[i]; {
		case column.Key:
			w.key.chunk, chunk.kind, chunk.encoding = chunk, format.Int64, format.DeltaBinaryPacked
		case column.Int != nil:
			w.integers.include(offsetOf(unsafe.Pointer(column.Int(row))), chunk, format.DeltaBinaryPacked)
		case column.Bits != nil:
			w.integers.include(offsetOf(unsafe.Pointer(column.Bits(row))), chunk, format.Plain)
		case column.List != nil:
			w.lists = append(w.lists, listColumn[R]{of: column.List, chunk: chunk})
		default:
			w.texts = append(w.texts, textColumn[R]{of: column.Text.Get, chunk: chunk, indexOf: map[string]int32{}})
		}
	}
	return w
}

// WriteKeyed appends a row to a table that has a key.
func (w *Writer[R]) WriteKeyed(key int64, row *R) error {
	w.keys = append(w.keys, key)
	return w.Write(row)
}

// Write appends a row.
func (w *Writer[R]) Write(row *R) error {
	w.integers.add(unsafe.Pointer(row), w.pageRows)
	for i := range w.texts {
		w.texts[i].add(row)
	}
	w.pageRows++
	full := w.pageRows >= w.PageRows
	for i := range w.lists {
		w.lists[i].add(row)
		full = full || len(w.lists[i].values) >= listValuesPerPage
	}
	if !full {
		return nil
	}
	if err := w.endPage(); err != nil {
		return err
	}
	size := 0
	for i := range w.chunks {
		size += len(w.chunks[i].pages)
	}
	if w.groupRows < rowsPerGroup && size < bytesPerGroup {
		return nil
	}
	return w.endGroup()
}

func (w *Writer[R]) endPage() (err error) {
	if w.pageRows == 0 {
		return nil
	}
	if err = w.integers.endPage(w.pageRows); len(w.keys) > 0 {
		err, w.keys = errors.Join(err, w.key.addValues(w.keys)), w.keys[:0]
	}
	for i := range w.lists {
		err = errors.Join(err, w.lists[i].endPage(w.pageRows))
	}
	for i := range w.texts {
		err = errors.Join(err, w.texts[i].endPage())
	}
	w.groupRows, w.pageRows = w.groupRows+w.pageRows, 0
	return err
}

func (w *Writer[R]) put(data []byte) error {
	count, err := w.output.Write(data)
	w.written += int64(count)
	return err
}

func (w *Writer[R]) endGroup() error {
	if w.written == 0 {
		if err := w.put([]byte(magic)); err != nil {
			return err
		}
	}
	if w.groupRows == 0 {
		return nil
	}
	for i := range w.texts {
		if err := w.texts[i].endGroup(); err != nil {
			return err
		}
	}
	group := format.RowGroup{NumRows: int64(w.groupRows), FileOffset: w.written}
	for i, path := range schemaOf(w.columns).Columns() {
		chunk := &w.chunks[i]
		described := chunk.describe(path, w.written)
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: described})
		group.TotalByteSize += described.TotalUncompressedSize
		group.TotalCompressedSize += described.TotalCompressedSize
		if err := errors.Join(w.put(chunk.dictionary), w.put(chunk.pages)); err != nil {
			return err
		}
		chunk.reset()
	}
	w.groups, w.rows, w.groupRows = append(w.groups, group), w.rows+w.groupRows, 0
	return nil
}

// Close completes the file.
func (w *Writer[R]) Close() error {
	if err := errors.Join(w.endPage(), w.endGroup()); err != nil {
		return err
	}
	// The library spells out the schema, in the footer of a file with no rows.
	var empty bytes.Buffer
	if err := NewFile(&empty, schemaOf(w.columns)).Close(); err != nil {
		return err
	}
	model, err := parquet.OpenFile(bytes.NewReader(empty.Bytes()), int64(empty.Len()))
	if err != nil {
		return err
	}
	metadata := model.Metadata()
	metadata.RowGroups, metadata.NumRows = w.groups, int64(w.rows)
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), metadata)
	if err != nil {
		return err
	}
	return w.put(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
}
