// Package capture runs jobs under the recorder and converts their journals to traces.
//
// The recorder itself is the C under recorder/, which is preloaded into each rank. This package
// shares the journal's layout and the digest with it, and always runs in a process of its own.
package capture

// #cgo CFLAGS: -O2
// #include "journal.h"
// #include "digest.h"
import "C"

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unsafe"
)

const (
	journalsFolder = "journals"
	journalSuffix  = ".journal"
	// The longest record is an entry with a datatype's pieces.
	maxRecordBytes = 1 << 30
)

// journal reads one process's records: those in its file, then those left in its ring.
type journal struct {
	records *bufio.Reader
	left    int64
	body    []byte
	hasRing bool
}

func journalPath(dir, name string) string {
	return filepath.Join(dir, journalsFolder, name+journalSuffix)
}

// ringPaths are where the recorder maps its ring: in the trace if that is on a local disk.
func ringPaths(dir, name string) []string {
	return []string{filepath.Join(dir, journalsFolder, name+".ring"), "/dev/shm/verbatim-" + name + ".ring"}
}

func readRing(dir, name string) (*C.struct_journal_ring, error) {
	for _, path := range ringPaths(dir, name) {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		ring, again := new(C.struct_journal_ring), new(C.uint64_t)
		if _, err := file.ReadAt(bytesOf(ring), 0); err != nil {
			return nil, fmt.Errorf("its ring is cut short: %w", err)
		}
		// A running process may have emptied and refilled the ring meanwhile; the file has it then.
		if _, err := file.ReadAt(bytesOf(again), 0); err != nil || *again != ring.base {
			ring.base = ring.end
		}
		return ring, nil
	}
	return nil, nil
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func openJournal(file *os.File, dir, name string) (*journal, error) {
	ring, err := readRing(dir, name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	fileBytes, tail := info.Size(), []byte(nil)
	if ring != nil {
		inFile := uint64(min(ring.base, ring.end))
		inRing := uint64(ring.end) - inFile
		if inFile > uint64(fileBytes) || inRing > C.JOURNAL_RING_BYTES {
			return nil, errors.New("it is shorter than its ring says")
		}
		fileBytes, tail = int64(inFile), bytesOf(&ring.bytes)[:inRing]
	}
	j := &journal{left: fileBytes + int64(len(tail)), hasRing: ring != nil}
	j.records = bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(file, 0, fileBytes), bytes.NewReader(tail)), 256<<10)
	if j.left == 0 {
		return nil, errNothingJournaled
	}
	var header C.struct_journal_header
	if err := j.read(bytesOf(&header)); err != nil || header.magic != C.JOURNAL_MAGIC {
		return nil, errors.New("it is not a journal")
	}
	if header.version > C.JOURNAL_VERSION {
		return nil, fmt.Errorf("it has version %d, and this verbatim reads up to %d: use a newer verbatim",
			header.version, C.JOURNAL_VERSION)
	}
	return j, nil
}

var errNothingJournaled = errors.New("it is empty")

func (j *journal) read(into []byte) error {
	j.left -= int64(len(into))
	_, err := io.ReadFull(j.records, into)
	return err
}

// next returns a record, whose body is valid until the next call. A record that is cut short ends
// the journal, like its end, with io.EOF.
func (j *journal) next() (kind byte, body []byte, err error) {
	if j.left < 8 {
		return 0, nil, io.EOF
	}
	j.body = append(j.body[:0], make([]byte, 8)...)
	if err := j.read(j.body); err != nil {
		return 0, nil, err
	}
	header := *(*uint64)(unsafe.Pointer(&j.body[0]))
	length := int64(header >> 8)
	padded := (length + 7) &^ 7
	if length > maxRecordBytes {
		return 0, nil, fmt.Errorf("a record claims %d bytes", length)
	}
	if padded > j.left {
		return 0, nil, io.EOF
	}
	if int64(cap(j.body)) < padded {
		j.body = make([]byte, padded)
	}
	err = j.read(j.body[:padded])
	return byte(header), j.body[:length], err
}

// recorderDigest is the C side's digest, which schema.Digest must equal.
func recorderDigest(data []byte, offset int64) uint64 {
	return uint64(C.digest_bytes(unsafe.Pointer(unsafe.SliceData(data)), C.size_t(len(data)), C.uint64_t(offset)))
}

func recorderFold(digest uint64, from, to int64) uint64 {
	return uint64(C.digest_fold(C.uint64_t(digest), C.int64_t(from), C.int64_t(to)))
}
