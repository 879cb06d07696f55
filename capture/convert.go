package capture

// #include "journal.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/schema"
)

// sink takes what a journal holds. A schema.Writer is one.
type sink interface {
	Write(*schema.Event) error
	WritePayload([]byte) (int64, error)
	SetJobSize(ranks int64)
}

// converter turns one journal's records into rows.
type converter struct {
	output     sink
	symbols    *symbols.Resolver
	process    schema.Process
	sites      []schema.Site
	operations map[int64]*schema.Operation
	lastSeq    int64
	// dataStart is where, among the payloads of the whole journal, those that are left start.
	dataStart int64
	brief     briefState

	// entered is the last call to be entered. It is held back so that its exit can share its row.
	entered     schema.Event
	hasEntered  bool
	definitions []schema.Event // made since, perhaps amid its snapshots
	// exit collects the snapshots and completions that precede an exit record.
	exit schema.Event
	open map[int64]schema.Event // calls whose entry has a row of its own
}

func newConverter(output sink, resolver *symbols.Resolver) *converter {
	return &converter{
		output: output, symbols: resolver, process: newProcess(),
		operations: map[int64]*schema.Operation{}, open: map[int64]schema.Event{},
	}
}

var errMalformed = errors.New("a record is malformed")

// take splits a struct off the front of a record.
func take[T any](body []byte) (*T, []byte, error) {
	size := int(unsafe.Sizeof(*new(T)))
	if len(body) < size {
		return nil, nil, errMalformed
	}
	return (*T)(unsafe.Pointer(&body[0])), body[size:], nil
}

func (c *converter) run(input *journal) error {
	for {
		first, body, err := input.next()
		if err == nil {
			err = c.record(first, body)
		} else if errors.Is(err, io.EOF) {
			return c.flushEntered()
		}
		if err != nil {
			return err
		}
	}
}

func (c *converter) record(first uint64, body []byte) error {
	switch byte(first) {
	case C.RECORD_BRIEF_ENTRY:
		return c.briefEntry(first, body)
	case C.RECORD_BRIEF_EXIT:
		return c.briefExit(first, body)
	case C.RECORD_FORM:
		return c.form(body)
	case C.RECORD_ENTRY:
		return c.entry(body)
	case C.RECORD_EXIT:
		return c.leave(body)
	case C.RECORD_SNAPSHOT:
		return c.snapshot(body)
	case C.RECORD_COMPLETION:
		return c.completion(body)
	case C.RECORD_DATA:
		_, err := c.output.WritePayload(body)
		return err
	case C.RECORD_NAME:
		return c.name(body)
	case C.RECORD_SITE:
		return c.site(body)
	case C.RECORD_SOURCE_SITE:
		return c.sourceSite(body)
	case C.RECORD_NOTE:
		key, value, _ := strings.Cut(string(body), "\x00")
		applyNote(&c.process, key, value)
		if key == "size" {
			c.output.SetJobSize(c.process.Size)
		}
		return nil
	}
	return fmt.Errorf("a record has the unknown type %d", byte(first))
}

func (c *converter) name(body []byte) error {
	number, name, err := take[int64](body)
	if err != nil {
		return err
	}
	c.operations[*number] = schema.Lookup(string(name))
	if c.operations[*number] == nil {
		return fmt.Errorf("it has the unknown call %.80q; a newer verbatim may know it", name)
	}
	return nil
}

func (c *converter) site(body []byte) error {
	head, text, err := take[struct {
		id, caller uint32
		offset     int64
	}](body)
	if err != nil {
		return err
	}
	module, rest, _ := strings.Cut(string(text), "\x00")
	buildID, kind, _ := strings.Cut(rest, "\x00")
	site := schema.Site{ID: int64(head.id), Module: module, Offset: head.offset, Caller: int64(head.caller), InExecutable: kind == "executable"}
	// A return address belongs to the instruction after the call.
	site.Function, site.File, site.Line = c.symbols.Resolve(module, buildID, uint64(head.offset-1))
	// Without optimisation, a function of libfabric's headers has a frame of its own.
	if symbols.IsLibraryHeader(site.File) {
		if at := slices.IndexFunc(c.sites, func(other schema.Site) bool { return other.ID == site.Caller }); at >= 0 {
			site = c.sites[at]
			site.ID = int64(head.id)
		}
	}
	c.sites = append(c.sites, site)
	return nil
}

func (c *converter) sourceSite(body []byte) error {
	head, file, err := take[struct{ id, line int64 }](body)
	if err == nil {
		c.sites = append(c.sites, schema.Site{ID: head.id, File: string(file), Line: head.line})
	}
	return err
}

func fieldsOf(e *schema.Event) [C.FIELD_COUNT]*int64 {
	return [...]*int64{
		C.FIELD_OBJECT: &e.Object, C.FIELD_PEER: &e.Peer, C.FIELD_TAG: &e.Tag,
		C.FIELD_SOURCE: &e.Source, C.FIELD_SOURCE_TAG: &e.SourceTag,
		C.FIELD_SEND_ADDRESS: &e.Send.Address, C.FIELD_SEND_COUNT: &e.Send.Count, C.FIELD_SEND_TYPE: &e.Send.Type,
		C.FIELD_SEND_SEGMENTS: &e.Send.Segments, C.FIELD_SEND_ALLOCATION: &e.Send.Allocation,
		C.FIELD_RECV_ADDRESS: &e.Recv.Address, C.FIELD_RECV_COUNT: &e.Recv.Count, C.FIELD_RECV_TYPE: &e.Recv.Type,
		C.FIELD_RECV_SEGMENTS: &e.Recv.Segments, C.FIELD_RECV_ALLOCATION: &e.Recv.Allocation,
		C.FIELD_DISPLACEMENT: &e.Target.Address, C.FIELD_TARGET_COUNT: &e.Target.Count, C.FIELD_TARGET_TYPE: &e.Target.Type,
		C.FIELD_OPERATOR: (*int64)(&e.Operator), C.FIELD_FLAGS: (*int64)(&e.Flags), C.FIELD_HANDLE: &e.Handle,
		C.FIELD_PARENT: &e.Parent, C.FIELD_STREAM: &e.Stream,
	}
}

func (c *converter) entry(body []byte) error {
	entry, rest, err := take[C.struct_journal_entry](body)
	if err != nil {
		return err
	}
	values := unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(rest))), len(rest)/8)
	operation := c.operations[int64(entry.operation)]
	if operation == nil || entry.fields>>C.FIELD_COUNT != 0 || bits.OnesCount32(uint32(entry.fields)) > len(values) {
		return errMalformed
	}
	e := &c.entered
	if operation.Kind == schema.KindDefinition {
		c.definitions = append(c.definitions, schema.Event{Phase: schema.PhaseWhole})
		e = &c.definitions[len(c.definitions)-1]
	} else if err := c.flushEntered(); err != nil {
		return err
	} else {
		c.hasEntered, c.entered = true, schema.Event{Phase: schema.PhaseEntry, Snapshots: c.entered.Snapshots[:0]}
	}
	e.Seq, e.Operation, e.Thread, e.Site = int64(entry.seq), operation, int64(entry.thread), int64(entry.site)
	e.Start, e.End, c.lastSeq = int64(entry.time), int64(entry.time), e.Seq
	fields := fieldsOf(e)
	for present := uint32(entry.fields); present != 0; present &= present - 1 {
		*fields[bits.TrailingZeros32(present)], values = values[0], values[1:]
	}
	if len(values) > 0 {
		e.Args = slices.Clone(values)
	}
	c.process.Start, c.process.End = cmp.Or(c.process.Start, e.Start), max(c.process.End, e.Start)
	return nil
}

// flushEntered writes the entry that was held back, and the definitions made since.
func (c *converter) flushEntered() error {
	if e := &c.entered; c.hasEntered {
		c.hasEntered = false
		c.open[e.Seq] = schema.Event{Seq: e.Seq, Operation: e.Operation, Thread: e.Thread, Site: e.Site, Start: e.Start,
			Object: e.Object, Parent: e.Parent, Stream: e.Stream, Flags: e.Flags & (schema.FlagBeneath | schema.FlagQueued)}
		if err := c.output.Write(e); err != nil {
			return err
		}
	}
	for i := range c.definitions {
		if err := c.output.Write(&c.definitions[i]); err != nil {
			return err
		}
	}
	c.definitions = c.definitions[:0]
	return nil
}

func (c *converter) leave(body []byte) error {
	exit, _, err := take[C.struct_journal_exit](body)
	if err != nil {
		return err
	}
	return c.finishCall(exit)
}

func (c *converter) finishCall(exit *C.struct_journal_exit) error {
	e, seq := &c.entered, int64(exit.seq)
	if !c.hasEntered || e.Seq != seq || len(c.definitions) > 0 {
		if err := c.flushEntered(); err != nil {
			return err
		}
		head, found := c.open[seq]
		if !found {
			return errMalformed
		}
		delete(c.open, seq)
		head.Snapshots = e.Snapshots[:0]
		*e = head
	}
	e.Phase |= schema.PhaseExit
	e.End, e.Result, e.Polls, e.Handle = int64(exit.time), int64(exit.result), int64(exit.polls), int64(exit.handle)
	e.Snapshots, e.Completions = append(e.Snapshots, c.exit.Snapshots...), c.exit.Completions
	c.exit.Snapshots, c.exit.Completions = c.exit.Snapshots[:0], c.exit.Completions[:0]
	c.process.End, c.hasEntered = max(c.process.End, e.End), false
	return c.output.Write(e)
}

func (c *converter) snapshot(body []byte) error {
	s, _, err := take[C.struct_journal_snapshot](body)
	if err != nil {
		return err
	}
	event := &c.entered
	if schema.Marks(s.marks)&schema.MarkAtExit != 0 {
		event = &c.exit
	} else if !c.hasEntered {
		return errMalformed
	}
	row := extend(&event.Snapshots)
	row.Owner, row.Side, row.Part, row.Marks = int64(s.owner), schema.Side(s.side), schema.Part(s.part), schema.Marks(s.marks)
	row.Segment, row.Offset, row.Length = int64(s.segment), int64(s.offset), int64(s.length)
	row.Digest, row.Changed, row.Data = uint64(s.digest), uint64(s.changed), max(int64(s.data)-c.dataStart, schema.NoData)
	return nil
}

func (c *converter) completion(body []byte) error {
	done, _, err := take[C.struct_journal_completion](body)
	if err != nil {
		return err
	}
	c.exit.Completions = append(c.exit.Completions, schema.Completion{
		Request: int64(done.request), Outcome: schema.Outcome(done.outcome),
		Source: int64(done.source), Tag: int64(done.tag), Bytes: int64(done.bytes),
	})
	return nil
}
