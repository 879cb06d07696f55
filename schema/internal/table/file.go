package table

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// OpenPlain opens a regular file for reading. O_NONBLOCK avoids the four system calls that os.Open makes in case the
// file is a pipe.
func OpenPlain(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Guard runs calls of parquet-go, which trusts its input, and turns their panic into an error.
// Keep our own code out of it: a panic there is a bug, and says nothing about the file.
func Guard(library func() error) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("malformed Parquet: %v", cause)
		}
	}()
	return library()
}

// openFile is a file that is open for one read, with the buffers that decoding needs. Tables share a pool of these, so
// that a job of thousands of ranks needs no more descriptors or buffers than a job of two.
type openFile struct {
	file *os.File
	size int64
	// window is the part of the file that was read last.
	window      []byte
	windowStart int64

	header        format.PageHeader
	headerInput   thrift.BytesReader
	headerDecoder *thrift.Decoder

	decompressed, repetitions, definitions []byte
	integers                               []int64
	decoded                                pageCache
}

var openFiles = sync.Pool{New: func() any {
	input := new(thrift.CompactProtocol).NewReaderFromBytes(nil)
	return &openFile{headerInput: input, headerDecoder: thrift.NewDecoder(input), decoded: pageCache{}}
}}

// location is where a table is, and how long it was when it was first opened.
type location struct {
	path string
	size int64
}

// read opens the table, calls use, and closes it again.
func (l location) read(use func(*openFile) error) error {
	file, err := OpenPlain(l.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	f := openFiles.Get().(*openFile)
	defer openFiles.Put(f)
	f.file, f.size, f.window = file, l.size, f.window[:0]
	return use(f)
}

// A small table is read whole, in one system call. A larger one is read several short pages at a time, but no more,
// since the next column's pages are far away.
const (
	smallTableBytes = 32 << 10
	windowBytes     = 2 << 10
)

// bytes returns a range of the file, which is valid until the next call.
func (f *openFile) bytes(start, length int64) ([]byte, error) {
	if start < 0 || length < 0 || length > f.size-start {
		return nil, io.ErrUnexpectedEOF
	}
	inWindow := start >= f.windowStart && start+length <= f.windowStart+int64(len(f.window))
	if !inWindow {
		size := max(length, windowBytes)
		if f.size <= smallTableBytes {
			size = f.size
		}
		f.windowStart = min(start, f.size-size)
		f.window = slices.Grow(f.window[:0], int(size))[:size]
		_, err := f.file.ReadAt(f.window, f.windowStart)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, err
		}
	}
	return f.window[start-f.windowStart:][:length], nil
}
