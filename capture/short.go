package capture

// #include "journal.h"
import "C"

import (
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// shortState is the decoder's state, to which short records are relative. journal.h describes their encoding.
type shortState struct {
	Descriptors [][]int64 // by number; empty for one that has not been used
	Time        int64     // of the last entry or short exit
	BaseAge     int64     // the latest seq minus the one from which snapshots and completions count their ages
	Digest      uint64    // of the last short snapshot
	DataEnd     int64     // the number of payload bytes so far, including discarded ones
}

func (s shortState) clone() shortState {
	s.Descriptors = slices.Clone(s.Descriptors)
	for number, values := range s.Descriptors {
		s.Descriptors[number] = slices.Clone(values)
	}
	return s
}

// shortLength returns the length of a short record's body, and whether the type is that of a short record.
func shortLength(recordType byte) (length uint64, isShort bool) {
	switch {
	case recordType >= C.RECORD_SHORT_ENTRY:
		return 8 * uint64(recordType-C.RECORD_SHORT_ENTRY), true
	case recordType == C.RECORD_SHORT_STATUS || recordType == C.RECORD_SHORT_SNAPSHOT:
		return 8, true
	}
	return 0, C.RECORD_SHORT_EXIT <= recordType && recordType <= C.RECORD_SHORT_BASE
}

// shortFields is the bit fields of a short record that have not been read yet, with the next in the lowest bits.
type shortFields uint64

func fieldsIn(first uint64) shortFields { return shortFields(first >> C.JOURNAL_LENGTH_SHIFT) }

func (f *shortFields) take(bits int) int64 {
	value := *f & (1<<bits - 1)
	*f >>= bits
	return int64(value)
}

// descriptor returns the values of the last short entry that had a number. They start as zeros.
func (s *shortState) descriptor(number int64) *[C.DESCRIPTOR_VALUES]int64 {
	if len(s.Descriptors) != 1<<C.ENTRY_DESCRIPTOR_BITS {
		s.Descriptors = make([][]int64, 1<<C.ENTRY_DESCRIPTOR_BITS)
	}
	if len(s.Descriptors[number]) != C.DESCRIPTOR_VALUES {
		s.Descriptors[number] = make([]int64, C.DESCRIPTOR_VALUES)
	}
	return (*[C.DESCRIPTOR_VALUES]int64)(s.Descriptors[number])
}

// applyChanges adds to a descriptor's values the differences that a short entry lists.
func applyChanges(values *[C.DESCRIPTOR_VALUES]int64, changes []byte) error {
	for len(changes) >= 4 {
		change := int32(binary.LittleEndian.Uint32(changes))
		difference := int64(change >> C.CHANGE_INDEX_BITS)
		changes = changes[4:]
		if difference == C.CHANGE_FOLLOWS {
			if len(changes) < 8 {
				return errMalformed
			}
			difference, changes = int64(binary.LittleEndian.Uint64(changes)), changes[8:]
		}
		values[change&(1<<C.CHANGE_INDEX_BITS-1)] += difference
	}
	return nil
}

func (c *converter) shortEntry(first uint64, changes []byte) error {
	fields := fieldsIn(first)
	values := c.short.descriptor(fields.take(C.ENTRY_DESCRIPTOR_BITS))
	if err := applyChanges(values, changes); err != nil {
		return err
	}
	args, count := values[C.DESCRIPTOR_ARGS:], values[C.DESCRIPTOR_ARG_COUNT]
	if count < 0 || count > int64(len(args)) {
		return errMalformed
	}
	e, err := c.enter(values[C.DESCRIPTOR_OPERATION], c.lastSeq+1, c.short.Time+fields.take(C.ENTRY_GAP_BITS))
	if err != nil {
		return err
	}
	e.Thread, e.Site = values[C.DESCRIPTOR_THREAD], values[C.DESCRIPTOR_SITE]
	setFields(e, (*[C.FIELD_COUNT]int64)(values[:]))
	e.Args = c.copyArgs(args[:count])
	// The arguments may be one list of seqs, given as ages, after its role and its length.
	for i := 2; values[C.DESCRIPTOR_LISTS_AGES] != 0 && i < len(e.Args); i++ {
		e.Args[i] = e.Seq - e.Args[i]
	}
	return nil
}

func (c *converter) shortExit(first uint64) error {
	fields := fieldsIn(first)
	seq := c.lastSeq - fields.take(C.EXIT_AGE_BITS)
	c.short.Time += fields.take(C.EXIT_GAP_BITS)
	return c.finishCall(&C.struct_journal_exit{seq: C.int64_t(seq), time: C.int64_t(c.short.Time)})
}

func (c *converter) baseSeq() int64 { return c.lastSeq - c.short.BaseAge }

func (c *converter) shortCompletion(first uint64) {
	fields, done := fieldsIn(first), extend(&c.exit.Completions)
	done.Request = c.baseSeq() - fields.take(C.COMPLETION_AGE_BITS)
	done.Bytes = fields.take(C.COMPLETION_BYTES_BITS) - 1
	done.Source = fields.take(C.COMPLETION_SOURCE_BITS)
	done.Tag = fields.take(C.COMPLETION_TAG_BITS)
}

func (c *converter) shortStatus(first uint64, status []byte) {
	fields, done := fieldsIn(first), extend(&c.exit.Completions)
	done.Request = c.baseSeq() - fields.take(C.STATUS_AGE_BITS)
	done.Bytes = fields.take(C.STATUS_BYTES_BITS) - 1
	done.Source, done.Tag = int64(int32(binary.LittleEndian.Uint32(status))), int64(int32(binary.LittleEndian.Uint32(status[4:])))
}

func (c *converter) shortSnapshot(first uint64, digest []byte) error {
	fields := fieldsIn(first)
	row, err := c.addSnapshot(schema.Marks(fields.take(C.SNAPSHOT_MARKS_BITS)))
	if err != nil {
		return err
	}
	row.Side = schema.Side(fields.take(C.SNAPSHOT_SIDE_BITS))
	row.Part = schema.Part(fields.take(C.SNAPSHOT_PART_BITS))
	isKept := fields.take(C.SNAPSHOT_KEPT_BITS) != 0
	row.Owner = c.baseSeq() - fields.take(C.SNAPSHOT_AGE_BITS)
	row.Length = fields.take(C.SNAPSHOT_LENGTH_BITS)
	if len(digest) > 0 {
		c.short.Digest = binary.LittleEndian.Uint64(digest)
	}
	row.Digest, row.Data = c.short.Digest, schema.NoData
	if isKept {
		row.Data = max(c.short.DataEnd-row.Length-c.dataStart, schema.NoData)
	}
	return nil
}

// shortCovered reads a PartCovered snapshot of the allocation that the last long snapshot named.
func (c *converter) shortCovered(first uint64) error {
	fields := fieldsIn(first)
	row, err := c.addSnapshot(schema.Marks(fields.take(C.SNAPSHOT_MARKS_BITS)))
	if err != nil {
		return err
	}
	row.Owner = c.lastOwner
	row.Side = schema.SideExposed
	row.Part = schema.PartCovered
	row.Data = schema.NoData
	row.Offset = fields.take(C.COVERED_START_BITS) * schema.BlockSize
	row.Length = fields.take(C.COVERED_LENGTH_BITS) * schema.BlockSize
	return nil
}
