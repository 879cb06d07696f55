package table

import (
	"bufio"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// The most that one page may hold once it is decompressed. Only a list can be long.
const (
	maxPageBytes     = 16 << 20
	maxListPageBytes = 576 << 20
)

// CheckPages refuses a file with a page that would decompress to more than the limit, or to more
// than it says. The Parquet library would allocate whatever such a page asks for.
func CheckPages(path string) (err error) {
	defer Recover(&err)
	table, err := OpenFile(path)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	input, left := bufio.NewReader(nil), table.Size()
	for _, group := range table.Metadata().RowGroups {
		for _, chunk := range group.Columns {
			column := &chunk.MetaData
			if left -= column.TotalCompressedSize; left < 0 || column.TotalCompressedSize < 0 {
				return errors.New("its columns are longer than it is")
			}
			start, err := startOf(&extent{Codec: column.Codec, DataStart: column.DataPageOffset, DictionaryStart: column.DictionaryPageOffset})
			if err != nil {
				return err
			}
			input.Reset(io.NewSectionReader(file, start, column.TotalCompressedSize))
			if err := checkColumn(input, column); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkColumn(input *bufio.Reader, column *format.ColumnMetaData) error {
	limit := int64(maxPageBytes)
	if len(column.PathInSchema) > 1 {
		limit = maxListPageBytes
	}
	decoder := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(input))
	for {
		if _, err := input.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		var header format.PageHeader
		if err := decoder.Decode(&header); err != nil {
			return err
		}
		if err := checkSize(&header, limit); err != nil {
			return err
		}
		data, plain := header.DataPageHeaderV2.V, int(header.CompressedPageSize)
		if column.Codec == format.Zstd && (!data.IsCompressed.Valid || data.IsCompressed.V) {
			plain = int(data.RepetitionLevelsByteLength) + int(data.DefinitionLevelsByteLength)
		}
		if _, err := input.Discard(plain); err != nil {
			return err
		}
		if err := checkFrame(input, int(header.CompressedPageSize)-plain, int(header.UncompressedPageSize)); err != nil {
			return err
		}
	}
}

// checkFrame skips length bytes, which must be one zstd frame that yields about size at most.
func checkFrame(input *bufio.Reader, length, size int) error {
	if length == 0 {
		return nil
	}
	const blockHeader, blockBytes, repeatedByte = 3, 128 << 10, 1
	errBomb := errors.New("a page decompresses to more than it says")
	var frame zstd.Header
	start, _ := input.Peek(zstd.HeaderMaxSize)
	if err := frame.Decode(start); err != nil {
		return err
	}
	if frame.Skippable || frame.FrameContentSize > uint64(size) {
		return errBomb
	}
	skip := frame.HeaderSize
	for blocks, last := 0, false; !last; blocks++ {
		var block [blockHeader]byte
		if _, err := input.Discard(skip); err != nil {
			return err
		}
		if _, err := io.ReadFull(input, block[:]); err != nil {
			return err
		}
		length -= skip + blockHeader
		last, skip = block[0]&1 != 0, (int(block[0])|int(block[1])<<8|int(block[2])<<16)>>3
		if block[0]>>1&3 == repeatedByte {
			skip = 1
		}
		// The decoder itself holds a frame to the size that it states.
		if !frame.HasFCS && blocks*blockBytes > size {
			return errBomb
		}
	}
	if frame.HasCheckSum {
		skip += 4
	}
	if skip != length {
		return errBomb
	}
	_, err := input.Discard(skip)
	return err
}
