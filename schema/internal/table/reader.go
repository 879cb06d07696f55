package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Reader reads a table in order. It ignores columns that it was not asked for. A page stays encoded
// while its rows are taken, and no file stays open, so that thousands of tables can be read at once.
type Reader[R any] struct {
	file     heldFile
	integers []integerCursor
	texts    []textCursor[R]
	lists    []listCursor[R]
	left     int64
}

// heldFile is open from its first use in a read until the end of that read.
type heldFile struct {
	path      string
	open      *os.File
	readAhead int64
}

func (f *heldFile) readAt(buffer []byte, offset int64) (err error) {
	if f.open == nil {
		if f.open, err = os.Open(f.path); err != nil {
			return err
		}
	}
	if _, err = f.open.ReadAt(buffer, offset); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (f *heldFile) release() {
	if f.open != nil {
		_ = f.open.Close()
		f.open = nil
	}
}

// footer returns the file's metadata and its size.
func (f *heldFile) footer() (*format.FileMetaData, int64, error) {
	info, err := os.Stat(f.path)
	if err != nil {
		return nil, 0, err
	}
	var trailer [4 + len(magic)]byte
	end := info.Size() - int64(len(trailer))
	if end < 0 {
		return nil, 0, io.ErrUnexpectedEOF
	}
	if err := f.readAt(trailer[:], end); err != nil {
		return nil, 0, err
	}
	length := int64(binary.LittleEndian.Uint32(trailer[:]))
	if string(trailer[4:]) != magic || length > end {
		return nil, 0, errors.New("it does not end as a Parquet file does")
	}
	encoded, metadata := make([]byte, length), &format.FileMetaData{}
	if err := f.readAt(encoded, end-length); err != nil {
		return nil, 0, err
	}
	return metadata, info.Size(), thrift.Unmarshal(new(thrift.CompactProtocol), encoded, metadata)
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
	row := new(R)
	for _, column := range columns {
		pages, err := pagesOf(metadata, column.Name, size)
		switch {
		case err != nil:
			return nil, err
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

// So many rows stay in the nearest cache while each column visits them.
const stripRows = 64

// Read fills the start of rows and returns it. It is empty at the end of the table.
func (r *Reader[R]) Read(rows []R) (filled []R, err error) {
	defer Recover(&err)
	defer r.file.release()
	rows = rows[:min(int64(len(rows)), r.left)]
	r.left -= int64(len(rows))
	for strip := range slices.Chunk(rows, stripRows) {
		if err := r.readStrip(strip); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (r *Reader[R]) readStrip(rows []R) error {
	clear(rows)
	for i := range r.integers {
		c := &r.integers[i]
		if c.rows >= len(rows) && c.constant && c.value == 0 { // as most pages are
			c.rows -= len(rows)
		} else if err := c.read(&r.file, fields{unsafe.Add(unsafe.Pointer(&rows[0]), c.offset), unsafe.Sizeof(rows[0]), len(rows)}); err != nil {
			return c.pages.blame(err)
		}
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
