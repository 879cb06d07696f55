package table

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// Blobs reads, in any order, the column "bytes" of a table that gives each of its rows a page.
type Blobs struct {
	file heldFile
	// groups has, for each page of a row group that has been found, the rest of the column from there.
	groups [][]chunkRange
	ends   []int64 // the number of rows up to the end of each group
}

// OpenBlobs opens such a table.
func OpenBlobs(path string) (blobs *Blobs, err error) {
	defer Recover(&err)
	blobs = &Blobs{file: heldFile{path: path}}
	defer blobs.file.release()
	metadata, size, err := blobs.file.footer()
	if err != nil {
		return nil, err
	}
	pages, err := pagesOf(metadata, "bytes", size)
	if err != nil {
		return nil, err
	}
	var rows int64
	for i, chunk := range pages.chunks {
		rows += metadata.RowGroups[i].NumRows
		blobs.groups, blobs.ends = append(blobs.groups, []chunkRange{chunk}), append(blobs.ends, rows)
	}
	return blobs, nil
}

// Read returns one row.
func (b *Blobs) Read(row int64) (blob []byte, err error) {
	defer Recover(&err)
	defer b.file.release()
	group, _ := slices.BinarySearch(b.ends, row+1)
	if group > 0 {
		row -= b.ends[group-1]
	}
	for found := int64(len(b.groups[group])) - 1; found < row; found++ {
		rest := b.groups[group][found]
		header, length, err := (&pageReader{chunks: []chunkRange{rest}}).header(&b.file)
		if err != nil {
			return nil, err
		}
		if rest.start += int64(length) + int64(max(header.CompressedPageSize, 0)); rest.start > rest.end {
			return nil, errors.New("a page is longer than its column")
		}
		b.groups[group] = append(b.groups[group], rest)
	}
	p, err := (&pageReader{chunks: []chunkRange{b.groups[group][row]}}).next(&b.file, new([]byte), maxPageBytes)
	if err != nil {
		return nil, err
	} else if p.dictionary || p.Encoding != format.Plain {
		return nil, errEncoding(p)
	}
	return p.data[4:len(p.data):len(p.data)][:binary.LittleEndian.Uint32(p.data)], nil
}
