// parquet-go decodes the footer, but into types that have only what page_reader.go needs. This opens and reads a rank
// of a few dozen events 2.2 times as fast as parquet.OpenFile does, in a thirtieth of the memory (the short halo of
// BenchmarkRead in traces/parquet).

package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const magic = "PAR1"

// footer is the part of a file's metadata that says where its pages are. The rest is quicker skipped than decoded.
type footer struct {
	NumRows   int64 `thrift:"3,required"`
	RowGroups []struct {
		Columns []columnChunk `thrift:"1,required"`
		NumRows int64         `thrift:"3,required"`
	} `thrift:"4,required"`
}

// columnChunk is one column of a row group.
type columnChunk struct {
	Metadata struct {
		Path            []string                `thrift:"3,required"`
		Codec           format.CompressionCodec `thrift:"4,required"`
		Size            int64                   `thrift:"7,required"`
		DataStart       int64                   `thrift:"9,required"`
		DictionaryStart int64                   `thrift:"11,optional"`
	} `thrift:"3,required"`
}

// readFooter opens a table for the first time, decodes its footer, and calls use while the file is open.
func readFooter(path string, use func(*openFile, *footer) error) (location, error) {
	info, err := os.Stat(path)
	if err != nil {
		return location{}, err
	}
	table := location{path, info.Size()}
	return table, table.read(func(f *openFile) error {
		metadata, err := f.footer()
		if err != nil {
			return err
		}
		return use(f, metadata)
	})
}

func (f *openFile) footer() (*footer, error) {
	const trailerBytes = int64(4 + len(magic))
	trailer, err := f.bytes(f.size-trailerBytes, trailerBytes)
	if err != nil {
		return nil, err
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	if string(trailer[4:]) != magic || length > f.size-trailerBytes {
		return nil, errors.New("it does not end as a Parquet file does")
	}
	encoded, err := f.bytes(f.size-trailerBytes-length, length)
	if err != nil {
		return nil, err
	}
	// The decoded strings point into their input, and the window is reused.
	input := new(thrift.CompactProtocol).NewReaderFromBytes(slices.Clone(encoded))
	metadata := &footer{}
	decoder := thrift.NewDecoder(boundedLists{input.(thriftInput), length})
	if err := Guard(func() error { return decoder.Decode(metadata) }); err != nil {
		return nil, err
	}
	return metadata, metadata.validate(f.size)
}

// boundedLists refuses a list with more items than its input has bytes. The decoder would allocate them all.
type boundedLists struct {
	thriftInput
	length int64
}

// thriftInput has the method that the decoder looks for when it skips a string.
type thriftInput interface {
	thrift.Reader
	Discard(length int) (int, error)
}

var errLongList = errors.New("its footer has a list that is longer than the footer")

func (b boundedLists) ReadList() (thrift.List, error) {
	list, err := b.thriftInput.ReadList()
	if int64(list.Size) > b.length {
		return list, errLongList
	}
	return list, err
}

func (m *footer) validate(fileSize int64) error {
	left := fileSize
	for _, group := range m.RowGroups {
		for _, chunk := range group.Columns {
			column := &chunk.Metadata
			if len(column.Path) == 0 {
				return errors.New("a column has no name")
			}
			if decompressors[column.Codec] == nil {
				return fmt.Errorf("it is compressed with %s, and only Snappy and zstd are read", column.Codec)
			}
			start := chunk.pages().start
			if start < 0 || column.Size < 0 || column.Size > min(left, fileSize-start) {
				return errors.New("its columns are longer than it is")
			}
			left -= column.Size
		}
	}
	return nil
}

func (c *columnChunk) pages() pageRange {
	start := c.Metadata.DataStart
	if c.Metadata.DictionaryStart != 0 {
		start = c.Metadata.DictionaryStart
	}
	return pageRange{start, start + c.Metadata.Size, c.Metadata.Codec}
}

// pagesOf returns where a column is in each row group.
func (m *footer) pagesOf(name string) (columnPages, error) {
	pages := make(columnPages, len(m.RowGroups))
	for i, group := range m.RowGroups {
		found := slices.IndexFunc(group.Columns, func(c columnChunk) bool { return c.Metadata.Path[0] == name })
		if found < 0 {
			return nil, fmt.Errorf("it has no column %q", name)
		}
		pages[i] = group.Columns[found].pages()
	}
	return pages, nil
}
