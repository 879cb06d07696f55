// Payloads are read through page_reader.go for its limit on the size of a page, not for speed: that is 0.9 to 1.6 times
// as fast as parquet-go's Pages (BenchmarkPayloads in traces/parquet). Pages has no such limit, so CheckPages would
// have to decompress a whole file before any of it was read.

package table

import (
	"errors"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// Blobs gives random access to the column "bytes" of a table that has one row in each page. It is not safe for
// concurrent use.
type Blobs struct {
	table location
	// groups has, for each row group and each page located so far, the range from that page to the end of the column
	// chunk.
	groups [][]pageRange
	ends   []int64 // the number of rows up to the end of each group
}

// OpenBlobs opens a table for random access.
func OpenBlobs(path string) (*Blobs, error) {
	b := &Blobs{}
	table, err := readFooter(path, func(_ *openFile, metadata *footer) error {
		chunks, err := metadata.pagesOf("bytes")
		var rows int64
		for i, chunk := range chunks {
			count := metadata.RowGroups[i].NumRows
			if count < 0 || count > chunk.end-chunk.start {
				return errors.New("a row group has an impossible number of rows")
			}
			rows += count
			b.groups, b.ends = append(b.groups, []pageRange{chunk}), append(b.ends, rows)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	b.table = table
	return b, nil
}

// Read returns one row.
func (b *Blobs) Read(row int64) (blob []byte, err error) {
	err = b.table.read(func(f *openFile) error {
		p, err := b.find(f, row)
		if err != nil {
			return err
		}
		contents, err := p.data(f, format.Plain)
		if err != nil {
			return err
		}
		blob, _, err = byteArrays(contents.values)
		return err
	})
	return blob, err
}

// find returns a row's page. It locates pages by skipping over those before, and remembers where each starts.
func (b *Blobs) find(f *openFile, row int64) (page, error) {
	group, _ := slices.BinarySearch(b.ends, row+1)
	if group == len(b.groups) {
		return page{}, fmt.Errorf("it has no row %d", row)
	}
	if group > 0 {
		row -= b.ends[group-1]
	}
	for found := int64(len(b.groups[group])) - 1; found < row; found++ {
		rest := b.groups[group][found]
		if err := rest.skip(f); err != nil {
			return page{}, err
		}
		b.groups[group] = append(b.groups[group], rest)
	}
	rest := b.groups[group][row]
	return rest.next(f, maxPageBytes)
}
