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
	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/format"
)

// pageReader reads one column's pages, through all row groups.
type pageReader struct {
	name   string
	chunks []chunkRange
	// ahead has been read from the start of the first chunk, into the buffer.
	ahead, buffer []byte
}

type chunkRange struct {
	start, end int64
	compressed bool
}

// page is valid until the next is read.
type page struct {
	format.DataPageHeaderV2
	stored                         []byte // as the file has it
	dictionary                     bool
	repetitions, definitions, data []byte
}

func pagesOf(metadata *footer, name string, fileSize int64) (*pageReader, error) {
	p := &pageReader{name: name, chunks: make([]chunkRange, 0, len(metadata.RowGroups))}
	for _, group := range metadata.RowGroups {
		var column *extent
		for i := 0; i < len(group.Columns) && column == nil; i++ {
			if described := &group.Columns[i].Extent; described.Path[0] == name {
				column = described
			}
		}
		if column == nil {
			return nil, fmt.Errorf("it has no column %q", name)
		}
		start, err := startOf(column)
		if err != nil {
			return nil, err
		} else if start < 0 || column.Size < 0 || column.Size > fileSize-start {
			return nil, errors.New("its columns are longer than it is")
		}
		p.chunks = append(p.chunks, chunkRange{start, start + column.Size, column.Codec == format.Zstd})
	}
	return p, nil
}

func startOf(column *extent) (int64, error) {
	if column.Codec != format.Zstd && column.Codec != format.Uncompressed {
		return 0, fmt.Errorf("it is compressed with %s, and only zstd is read", column.Codec)
	} else if column.DictionaryStart != 0 {
		return column.DictionaryStart, nil
	}
	return column.DataStart, nil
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
	more := min(max(int64(length-held), file.readAhead), chunk.end-chunk.start)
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
	padding = 2 * bitpack.PaddingInt64
)

var decompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

func (p *pageReader) header(file *heldFile) (header *format.PageHeader, length int, err error) {
	for _, room := range []int{maxHeaderBytes, 16 << 10} {
		if err := p.require(file, room); err != nil {
			return nil, 0, err
		}
		w := file.workspace()
		w.header = format.PageHeader{}
		w.input.ResetBytes(p.ahead)
		if err = w.decoder.Decode(&w.header); err == nil {
			return &w.header, w.input.BytesRead(), nil
		}
	}
	return nil, 0, err
}

// take returns the next so many bytes. It keeps no room for a long page, which is of no use once it is decompressed.
func (p *pageReader) take(file *heldFile, length int) (stored []byte, err error) {
	chunk, held := &p.chunks[0], len(p.ahead)
	if length <= held {
		stored, p.ahead = p.ahead[:length:length], p.ahead[length:]
		return stored, nil
	} else if int64(length-held) > chunk.end-chunk.start {
		return nil, io.ErrUnexpectedEOF
	}
	w, total := file.workspace(), held+int(min(int64(length-held+maxRepeatBytes), chunk.end-chunk.start))
	w.stored = append(slices.Grow(w.stored[:0], total), p.ahead...)[:total]
	err = file.readAt(w.stored[held:], chunk.start)
	p.buffer, chunk.start = append(p.buffer[:0], w.stored[length:]...), chunk.start+int64(total-held)
	p.ahead = p.buffer
	return w.stored[:length], err
}

// next decompresses the next page into the room, unless it holds more bytes than the limit.
func (p *pageReader) next(file *heldFile, room *[]byte, limit int64) (next page, err error) {
	header, start, err := p.header(file)
	if err != nil {
		return next, err
	}
	if err := checkSize(header, limit); err != nil {
		return next, err
	}
	if next.stored, err = p.take(file, start+int(header.CompressedPageSize)); err != nil {
		return next, err
	}
	body := next.stored[start:]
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
	*room = slices.Grow((*room)[:0], int(header.UncompressedPageSize)+padding)
	plain := *room
	if p.chunks[0].compressed && (!next.IsCompressed.Valid || next.IsCompressed.V) {
		decoder, err := decompressor()
		if err != nil {
			return next, err
		}
		if plain, err = decoder.DecodeAll(body[levels:], append(plain, body[:levels]...)); err != nil {
			return next, err
		}
	} else {
		plain = append(plain, body...)
	}
	if len(plain) != int(header.UncompressedPageSize) {
		return next, errors.New("a page is not as long as it says")
	}
	next.repetitions, next.definitions = plain[:next.RepetitionLevelsByteLength], plain[next.RepetitionLevelsByteLength:levels]
	next.data = plain[levels:]
	return next, nil
}

func checkSize(header *format.PageHeader, limit int64) error {
	values := max(header.DataPageHeaderV2.V.NumValues, header.DataPageHeader.V.NumValues, header.DictionaryPageHeader.V.NumValues)
	if size := max(int64(header.UncompressedPageSize), int64(header.CompressedPageSize), 8*int64(values)); size > limit {
		return fmt.Errorf("a page decompresses to %d bytes, and the limit is %d", size, limit)
	}
	return nil
}
