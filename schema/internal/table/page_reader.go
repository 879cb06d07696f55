// parquet-go's own Pages keep buffers for every column of every open file, decode each copy of a page
// again, and allocate whatever a header asks for. Finding the pages here, and giving only their contents
// to its decoders, reads 1,024 ranks 3.7 times as fast, in an eighth of the memory. With 16 ranks it is
// 2.0 times as fast, and with two 1.5 times (BenchmarkRead in traces/parquet).

package table

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// The most that one page may hold once it is decompressed. Only a list can be long.
const (
	maxPageBytes     = 16 << 20
	maxListPageBytes = 576 << 20
)

// pageRange is the pages of a column chunk that have not been read.
type pageRange struct {
	start, end int64
	codec      format.CompressionCodec
}

// columnPages is the pages of a column that have not been read, in all row groups.
type columnPages []pageRange

// page is one page of a file. It is valid until the next page is read.
type page struct {
	*format.PageHeader
	stored []byte // as the file has it, with the header
	codec  format.CompressionCodec
}

func (c *columnPages) next(f *openFile, limit int64) (page, error) {
	for ; len(*c) > 0; *c = (*c)[1:] {
		if chunk := &(*c)[0]; chunk.start < chunk.end {
			return chunk.next(f, limit)
		}
	}
	return page{}, io.ErrUnexpectedEOF
}

// next reads a page, unless it would decode to more bytes than the limit.
func (r *pageRange) next(f *openFile, limit int64) (page, error) {
	start := r.start
	if err := r.skip(f); err != nil {
		return page{}, err
	}
	header := &f.header
	values := max(header.DataPageHeaderV2.V.NumValues, header.DataPageHeader.V.NumValues, header.DictionaryPageHeader.V.NumValues)
	size := max(int64(header.UncompressedPageSize), int64(header.CompressedPageSize), 8*int64(values))
	if size > limit {
		return page{}, fmt.Errorf("a page decompresses to %d bytes, and the limit is %d", size, limit)
	}
	stored, err := f.bytes(start, r.start-start)
	if isCompressed := header.DataPageHeaderV2.V.IsCompressed; isCompressed.Valid && !isCompressed.V {
		return page{header, stored, format.Uncompressed}, err
	}
	return page{header, stored, r.codec}, err
}

// skipCopies skips the identical copies of p that follow it in the file's window, and counts them. A constant column
// then costs one system call for some hundred pages, not one for each.
func (r *pageRange) skipCopies(f *openFile, p page) (copies int) {
	rest := f.window[r.start-f.windowStart:]
	rest = rest[:min(int64(len(rest)), r.end-r.start)]
	for bytes.HasPrefix(rest, p.stored) {
		rest, copies = rest[len(p.stored):], copies+1
	}
	r.start += int64(copies * len(p.stored))
	return copies
}

// skip passes over a page, and leaves its header in f.
func (r *pageRange) skip(f *openFile) (err error) {
	// Only a header with statistics is long.
	for _, length := range [...]int64{64, 16 << 10} {
		var encoded []byte
		encoded, err = f.bytes(r.start, min(length, r.end-r.start))
		if err != nil {
			return err
		}
		f.header = format.PageHeader{}
		f.headerInput.ResetBytes(encoded)
		err = Guard(func() error { return f.headerDecoder.Decode(&f.header) })
		if err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	end := r.start + int64(f.headerInput.BytesRead()) + int64(f.header.CompressedPageSize)
	if f.header.CompressedPageSize < 0 || end > r.end {
		return errors.New("a page is longer than its column")
	}
	r.start = end
	return nil
}

// pageContents is a page's levels and values, decompressed but still encoded.
type pageContents struct{ repetitions, definitions, values []byte }

func (p page) contents(f *openFile) (c pageContents, err error) {
	body := p.stored[len(p.stored)-int(p.CompressedPageSize):]
	if p.CRC != 0 && uint32(p.CRC) != crc32.ChecksumIEEE(body) {
		return c, errors.New("a page's checksum does not match")
	}
	data := &p.DataPageHeaderV2.V
	repetitions, definitions := int(data.RepetitionLevelsByteLength), int(data.DefinitionLevelsByteLength)
	levels := repetitions + definitions
	if min(repetitions, definitions) < 0 || levels > min(len(body), int(p.UncompressedPageSize)) {
		return c, errors.New("a page's levels are longer than it is")
	}
	c = pageContents{body[:repetitions], body[repetitions:levels], body[levels:]}
	length := int(p.UncompressedPageSize) - levels
	// Decoders are faster where they can load whole words past the end.
	const padding = 64
	f.decompressed = slices.Grow(f.decompressed[:0], length+padding)
	c.values, err = decompressors[p.codec](f.decompressed, c.values)
	if err == nil && len(c.values) != length {
		return c, errPageLength
	}
	return c, err
}
