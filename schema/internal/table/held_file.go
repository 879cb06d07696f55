package table

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// OpenPlain opens a plain file for reading, without the four system calls that os.Open spends on a pipe's behalf.
func OpenPlain(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// heldFile is open from its first use in a read until the end of that read.
type heldFile struct {
	path      string
	open      *os.File
	readAhead int64
	borrowed  *workspace
}

// workspace is memory that a page needs only while it is turned, and that thousands of tables so can share.
type workspace struct {
	stored, plain []byte
	header        format.PageHeader
	input         thrift.BytesReader
	decoder       *thrift.Decoder
}

var workspaces = sync.Pool{New: func() any {
	input := new(thrift.CompactProtocol).NewReaderFromBytes(nil)
	return &workspace{input: input, decoder: thrift.NewDecoder(input)}
}}

// workspace returns one that is the file's until it is released.
func (f *heldFile) workspace() *workspace {
	if f.borrowed == nil {
		f.borrowed = workspaces.Get().(*workspace)
	}
	return f.borrowed
}

func (f *heldFile) readAt(buffer []byte, offset int64) (err error) {
	if f.open == nil {
		if f.open, err = OpenPlain(f.path); err != nil {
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
	if f.borrowed != nil {
		workspaces.Put(f.borrowed)
		f.borrowed = nil
	}
}

// footer is the part of a file's metadata that says where its pages are. The rest is quicker skipped than decoded.
type footer struct {
	NumRows   int64 `thrift:"3,required"`
	RowGroups []struct {
		Columns []struct {
			Extent extent `thrift:"3,required"`
		} `thrift:"1,required"`
		NumRows int64 `thrift:"3,required"`
	} `thrift:"4,required"`
}

// extent is one column of a row group.
type extent struct {
	Path            []string                `thrift:"3,required"`
	Codec           format.CompressionCodec `thrift:"4,required"`
	Size            int64                   `thrift:"7,required"`
	DataStart       int64                   `thrift:"9,required"`
	DictionaryStart int64                   `thrift:"11,optional"`
}

// footer returns the file's metadata and its size.
func (f *heldFile) footer() (*footer, int64, error) {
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
	encoded, metadata := make([]byte, length), &footer{}
	if err := f.readAt(encoded, end-length); err != nil {
		return nil, 0, err
	}
	return metadata, info.Size(), thrift.NewDecoder(new(thrift.CompactProtocol).NewReaderFromBytes(encoded)).Decode(metadata)
}
