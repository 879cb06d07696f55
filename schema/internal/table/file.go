package table

import (
	"fmt"
	"os"

	"github.com/parquet-go/parquet-go"
)

// reopened reads a file without holding it open, so that a job of thousands of ranks needs no
// more descriptors than a job of two.
type reopened string

func (path reopened) ReadAt(buffer []byte, offset int64) (int, error) {
	file, err := OpenPlain(string(path))
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	return file.ReadAt(buffer, offset)
}

// OpenFile opens a Parquet file.
func OpenFile(path string, options ...parquet.FileOption) (file *parquet.File, err error) {
	defer Recover(&err)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	return parquet.OpenFile(reopened(path), info.Size(),
		append(options, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))...)
}

// Recover turns a panic into an error. Defer it around the Parquet library, which trusts the
// parts of a file that have no checksum.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("malformed Parquet: %v", cause)
	}
}
