package capture

// #include "journal.h"
import "C"

import (
	"cmp"
	"encoding/binary"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Brief records are the compact encoding of small blocking sends and receives in journals of version 2. Version 3 has
// short records instead.

// briefState is the decoder's state, to which brief records are relative.
type briefState struct {
	Forms [C.JOURNAL_FORMS]form
	Time  int64  // of the last brief record
	Seq   int64  // of the last brief entry
	Form  uint64 // the index in Forms of that entry's form
}

// form has the arguments that repeated sends or receives from one call site have in common.
type form struct {
	Operation, Site, Thread int64
	Object, Peer, Tag, Size int64
	Buffer                  schema.Buffer
	Receives                bool

	operation *schema.Operation // caches the lookup of Operation
}

func (c *converter) form(body []byte) error {
	f, _, err := take[C.struct_journal_form](body)
	if err != nil {
		return err
	}
	operation := c.operations[int64(f.operation)]
	if operation == nil || f.number >= C.JOURNAL_FORMS || f.size < 0 {
		return errMalformed
	}
	c.brief.Forms[f.number] = form{
		Operation: int64(f.operation), Site: int64(f.site), Thread: int64(f.thread),
		Object: int64(f.object), Peer: int64(f.peer), Tag: int64(f.tag), Size: int64(f.size),
		Buffer:   schema.Buffer{Address: int64(f.address), Count: int64(f.count), Type: int64(f._type), Segments: 1},
		Receives: operation.Takes(schema.RoleRecvBuffer),
	}
	return nil
}

// briefRecord is a brief record that is being read.
type briefRecord struct {
	flags     uint64
	rest      []byte
	malformed bool
}

func (r *briefRecord) word() uint64 {
	if len(r.rest) < 8 {
		r.malformed = true
		return 0
	}
	word := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[8:]
	return word
}

// openBrief starts reading a brief record, and advances the time.
func (c *converter) openBrief(r *briefRecord, first uint64, body []byte) {
	r.flags, r.rest = first>>C.BRIEF_FLAGS_SHIFT, body
	c.brief.Time += int64(first >> C.BRIEF_TIME_SHIFT)
	if r.flags&C.BRIEF_TIME != 0 {
		c.brief.Time = int64(r.word())
	}
}

// briefSnapshot adds the record's snapshot, if it has one.
func (c *converter) briefSnapshot(r *briefRecord, event *schema.Event, length int64, marks schema.Marks) (err error) {
	if r.flags&(C.BRIEF_DIGEST|C.BRIEF_BYTES) != 0 {
		snapshot := extend(&event.Snapshots)
		snapshot.Owner = c.brief.Seq
		snapshot.Marks = marks
		snapshot.Length = length
		snapshot.Data = schema.NoData
		if c.brief.Forms[c.brief.Form].Receives {
			snapshot.Side = schema.SideRecv
		}
		switch {
		case r.flags&C.BRIEF_DIGEST != 0:
			snapshot.Digest = r.word()
		case length < 0 || length > int64(len(r.rest)):
			r.malformed = true
		default:
			snapshot.Digest = schema.Digest(r.rest[:length], 0)
			snapshot.Data, err = c.output.WritePayload(r.rest[:length])
		}
	}
	if r.malformed {
		return errMalformed
	}
	return err
}

func (c *converter) briefEntry(first uint64, body []byte) error {
	if err := c.flushEntered(); err != nil {
		return err
	}
	c.brief.Form = first >> C.BRIEF_FORM_SHIFT % C.JOURNAL_FORMS
	f := &c.brief.Forms[c.brief.Form]
	if f.operation == nil {
		f.operation = c.operations[f.Operation]
		if f.operation == nil || f.Buffer.Segments == 0 {
			return errMalformed
		}
	}
	var r briefRecord
	c.openBrief(&r, first, body)
	if r.flags&C.BRIEF_ADDRESS != 0 {
		f.Buffer.Address = int64(r.word())
	}
	c.lastSeq++
	c.brief.Seq, c.hasEntered = c.lastSeq, true
	e := &c.entered
	snapshots := e.Snapshots[:0]
	*e = schema.Event{}
	e.Seq = c.lastSeq
	e.Phase = schema.PhaseEntry
	e.Operation = f.operation
	e.Thread = f.Thread
	e.Site = f.Site
	e.Object = f.Object
	e.Start, e.End, e.Snapshots = c.brief.Time, c.brief.Time, snapshots
	if f.Receives {
		e.Source, e.SourceTag = f.Peer, f.Tag
		e.Recv = f.Buffer
	} else {
		e.Peer, e.Tag = f.Peer, f.Tag
		e.Send = f.Buffer
	}
	c.process.Start, c.process.End = cmp.Or(c.process.Start, e.Start), max(c.process.End, e.Start)
	return c.briefSnapshot(&r, e, f.Size, schema.MarkInitial)
}

func (c *converter) briefExit(first uint64, body []byte) error {
	var r briefRecord
	c.openBrief(&r, first, body)
	f, done := &c.brief.Forms[c.brief.Form], extend(&c.exit.Completions)
	done.Request, done.Bytes = c.brief.Seq, -1
	if f.Receives {
		done.Source, done.Tag, done.Bytes = f.Peer, f.Tag, f.Size
	}
	if r.flags&C.BRIEF_STATUS != 0 {
		route := r.word()
		done.Source, done.Tag, done.Bytes = int64(int32(route)), int64(int32(route>>32)), int64(r.word())
	}
	marks := schema.MarkAtExit | schema.MarkWatched | schema.MarkFinal
	if r.flags&C.BRIEF_UNTOUCHED != 0 {
		marks |= schema.MarkUnchanged | schema.MarkUntouched
	}
	if err := c.briefSnapshot(&r, &c.exit, done.Bytes, marks); err != nil {
		return err
	}
	return c.finishCall(&C.struct_journal_exit{seq: C.int64_t(c.brief.Seq), time: C.int64_t(c.brief.Time)})
}
