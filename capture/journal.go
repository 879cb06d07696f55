package capture

// #cgo CFLAGS: -O2
// #include "journal.h"
// #include "digest.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"unsafe"
)

const (
	// The longest record is an entry with a datatype's pieces.
	maxRecordBytes = 640 << 20
	readSize       = 64 << 10
)

// journal reads one process's records: those in its files, then those left in its ring.
type journal struct {
	*journalFiles
	version      uint64
	buffer, rest []byte   // rest is the part of buffer that next has not returned yet
	reserve      *reserve // disk space that the conversion must leave free, or nil
}

// start reads the header. The files may have been read before.
func (j *journal) start() error {
	j.position = 0
	// A rank creates its ring before it gives it a size, and writes the header only after that.
	info, err := j.head.Stat()
	if err != nil {
		return err
	}
	err = j.readRing()
	if err != nil && info.Size() == 0 {
		return errNothingJournaled
	} else if err != nil {
		return err
	}
	var header C.struct_journal_header
	count, err := j.head.ReadAt(bytesOf(&header), 0)
	switch {
	case count == 0 && errors.Is(err, io.EOF) && j.ring.start == 0:
		return errNothingJournaled
	case err != nil || header.magic != C.JOURNAL_MAGIC || header.version == 0:
		return errors.New("it is not a journal")
	case header.version > C.JOURNAL_VERSION:
		return fmt.Errorf("it has version %d, and this verbatim reads up to %d: use a newer verbatim",
			header.version, C.JOURNAL_VERSION)
	}
	j.version, j.position = uint64(header.version), int64(count)
	j.useChapter(j.head, 0)
	return nil
}

// recordPosition returns the position of the next record.
func (j *journal) recordPosition() int64 { return j.position - int64(len(j.rest)) }

// fill reads until rest has length bytes. The buffer grows only as bytes arrive, so a damaged length cannot cause a
// huge allocation.
func (j *journal) fill(length int) error {
	for len(j.rest) < length {
		if err := j.reserve.check(j.position); err != nil {
			return err
		}
		j.buffer = slices.Grow(append(j.buffer[:0], j.rest...), max(readSize, len(j.rest)))
		count, err := j.Read(j.buffer[len(j.buffer):cap(j.buffer)])
		j.rest = j.buffer[:len(j.buffer)+count]
		if errors.Is(err, io.EOF) && j.ring.isWhole && len(j.rest) > 0 {
			return j.damaged() // a ring always ends with a whole record
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (j *journal) damaged() error { return fmt.Errorf("it is damaged at byte %d", j.recordPosition()) }

// next returns the next record's first word and its body, which is valid until the next call. It returns io.EOF at the
// journal's end, or if the last record is incomplete.
func (j *journal) next() (first uint64, body []byte, err error) {
	if len(j.rest) < 8 {
		if err := j.fill(8); err != nil {
			return 0, nil, err
		}
	}
	first = binary.LittleEndian.Uint64(j.rest)
	kind := byte(first)
	length, isShort := shortLength(kind)
	if !isShort {
		length = first >> C.JOURNAL_LENGTH_SHIFT
	}
	if j.version == 1 && !isShort {
		length = first >> 8
	} else if kind == C.RECORD_BRIEF_ENTRY || kind == C.RECORD_BRIEF_EXIT {
		length = length % (1 << (C.BRIEF_FORM_SHIFT - C.BRIEF_WORDS_SHIFT)) * 8
	}
	if length > maxRecordBytes {
		return 0, nil, j.damaged()
	}
	size := int(8 + (length+7)&^7)
	if len(j.rest) < size {
		if err := j.fill(size); err != nil {
			return 0, nil, err
		}
	}
	if j.version > 1 && !isIntact(j.rest[:size]) {
		return 0, nil, j.damaged()
	}
	body, j.rest = j.rest[8:8+length], j.rest[size:]
	return first, body, nil
}

// isIntact verifies a record's check bits, as journal_check in journal.h computes them.
func isIntact(record []byte) bool {
	const checkBits = 0xffff << 8
	words := unsafe.Slice((*uint64)(unsafe.Pointer(&record[0])), len(record)/8)
	sum := words[0] &^ checkBits
	for _, word := range words[1:] {
		sum ^= word
	}
	// The recorder amends the time and count of a failed poll in place, so the check leaves them out.
	if record[0] == C.RECORD_EXIT {
		if exit, _, err := take[C.struct_journal_exit](record[8:]); err == nil && exit.polls != 0 {
			sum ^= uint64(exit.time ^ exit.polls)
		}
	}
	sum ^= sum >> 32
	return (sum^sum>>16)<<8&checkBits == words[0]&checkBits
}

// recorderDigest is the C side's digest, which schema.Digest must equal.
func recorderDigest(data []byte, offset int64) uint64 {
	return uint64(C.digest_bytes(unsafe.Pointer(unsafe.SliceData(data)), C.size_t(len(data)), C.uint64_t(offset)))
}

func recorderFold(digest uint64, from, to int64) uint64 {
	return uint64(C.digest_fold(C.uint64_t(digest), C.int64_t(from), C.int64_t(to)))
}
