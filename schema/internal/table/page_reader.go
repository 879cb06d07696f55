package table

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// pageReader reads one column's pages, through all row groups.
type pageReader struct {
	name   string
	chunks []chunkRange
	// ahead has been read from the start of the first chunk, into the buffer.
	ahead, buffer []byte
	// stored is the last page as the file has it, until more is read.
	stored []byte
	plain  []byte
}

type chunkRange struct {
	start, end int64
	compressed bool
}

// page is valid until the next is read.
type page struct {
	format.DataPageHeaderV2
	dictionary                     bool
	repetitions, definitions, data []byte
}

func pagesOf(metadata *format.FileMetaData, name string, fileSize int64) (*pageReader, error) {
	p := &pageReader{name: name, chunks: make([]chunkRange, 0, len(metadata.RowGroups))}
	for _, group := range metadata.RowGroups {
		var column *format.ColumnMetaData
		for i := 0; i < len(group.Columns) && column == nil; i++ {
			if described := &group.Columns[i].MetaData; described.PathInSchema[0] == name {
				column = described
			}
		}
		if column == nil {
			return nil, fmt.Errorf("it has no column %q", name)
		}
		start, err := startOf(column)
		if err != nil {
			return nil, err
		} else if start < 0 || column.TotalCompressedSize < 0 || column.TotalCompressedSize > fileSize-start {
			return nil, errors.New("its columns are longer than it is")
		}
		p.chunks = append(p.chunks, chunkRange{start, start + column.TotalCompressedSize, column.Codec == format.Zstd})
	}
	return p, nil
}

func startOf(column *format.ColumnMetaData) (int64, error) {
	if column.Codec != format.Zstd && column.Codec != format.Uncompressed {
		return 0, fmt.Errorf("it is compressed with %s, and only zstd is read", column.Codec)
	} else if column.DictionaryPageOffset != 0 {
		return column.DictionaryPageOffset, nil
	}
	return column.DataPageOffset, nil
}

func (p *pageReader) blame(err error) error { return fmt.Errorf("column %q: %w", p.name, err) }

// require reads until so many bytes of the current chunk are at hand, or all that it has.
func (p *pageReader) require(file *heldFile, length int) error {
	for len(p.ahead) == 0 && len(p.chunks) > 0 && p.chunks[0].start == p.chunks[0].end {
		p.chunks = p.chunks[1:]
	}
	if len(p.chunks) == 0 {
		return io.ErrUnexpectedEOF
	}
	chunk, held := &p.chunks[0], len(p.ahead)
	if held >= length || chunk.start == chunk.end {
		return nil
	}
	more := min(max(int64(length-held+maxHeaderBytes), file.readAhead), chunk.end-chunk.start)
	if size := held + int(more); size > cap(p.buffer) {
		p.buffer = slices.Grow([]byte(nil), size)
	}
	p.ahead = append(p.buffer[:0], p.ahead...)[:held+int(more)]
	chunk.start += more
	return file.readAt(p.ahead[held:], chunk.start-more)
}

// skipRepeat passes over the next page if it is stored as the given one is.
func (p *pageReader) skipRepeat(stored []byte) bool {
	repeats := len(stored) > 0 && bytes.HasPrefix(p.ahead, stored)
	if repeats {
		p.ahead = p.ahead[len(stored):]
	}
	return repeats
}

const (
	// A header is this short unless it has statistics.
	maxHeaderBytes = 64
	// Decoders load whole words, and so may read this far past a page.
	padding = 16
)

var decompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

func (p *pageReader) header(file *heldFile) (header format.PageHeader, length int, err error) {
	for _, room := range []int{maxHeaderBytes, 16 << 10} {
		if err := p.require(file, room); err != nil {
			return header, 0, err
		}
		input := new(thrift.CompactProtocol).NewReaderFromBytes(p.ahead)
		if err = thrift.NewDecoder(input).Decode(&header); err == nil {
			return header, input.BytesRead(), nil
		}
	}
	return header, 0, err
}

// next returns the next page, unless it holds more bytes than the limit.
func (p *pageReader) next(file *heldFile, limit int64) (next page, err error) {
	header, start, err := p.header(file)
	if err != nil {
		return next, err
	}
	if err := checkSize(&header, limit); err != nil {
		return next, err
	}
	end := start + int(header.CompressedPageSize)
	if err := p.require(file, end); err != nil {
		return next, err
	} else if end < start || end > len(p.ahead) {
		return next, io.ErrUnexpectedEOF
	}
	p.stored, p.ahead = p.ahead[:end:end], p.ahead[end:]
	body := p.stored[start:]
	if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(body) {
		return next, errors.New("a page's checksum does not match")
	}
	switch header.Type {
	case format.DataPageV2:
		next.DataPageHeaderV2 = header.DataPageHeaderV2.V
	case format.DictionaryPage:
		next.dictionary, next.NumValues = true, header.DictionaryPageHeader.V.NumValues
	default:
		return next, fmt.Errorf("it has a page of type %s, which is not read", header.Type)
	}
	if next.NumRows < 0 || next.NumRows > next.NumValues {
		return next, errors.New("a page has an impossible number of rows")
	}
	levels := int(next.RepetitionLevelsByteLength) + int(next.DefinitionLevelsByteLength)
	p.plain = slices.Grow(p.plain[:0], int(header.UncompressedPageSize)+padding)
	if p.chunks[0].compressed && (!next.IsCompressed.Valid || next.IsCompressed.V) {
		decoder, err := decompressor()
		if err != nil {
			return next, err
		}
		if p.plain, err = decoder.DecodeAll(body[levels:], append(p.plain, body[:levels]...)); err != nil {
			return next, err
		}
	} else {
		p.plain = append(p.plain, body...)
	}
	if len(p.plain) != int(header.UncompressedPageSize) {
		return next, errors.New("a page is not as long as it says")
	}
	next.repetitions, next.definitions = p.plain[:next.RepetitionLevelsByteLength], p.plain[next.RepetitionLevelsByteLength:levels]
	next.data = p.plain[levels:]
	return next, nil
}

func checkSize(header *format.PageHeader, limit int64) error {
	values := max(header.DataPageHeaderV2.V.NumValues, header.DataPageHeader.V.NumValues, header.DictionaryPageHeader.V.NumValues)
	if size := max(int64(header.UncompressedPageSize), int64(header.CompressedPageSize), 8*int64(values)); size > limit {
		return fmt.Errorf("a page decompresses to %d bytes, and the limit is %d", size, limit)
	}
	return nil
}
