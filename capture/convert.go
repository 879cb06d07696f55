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

// sink receives a converter's events and payloads. schema.Writer implements it.
type sink interface {
	Write(*schema.Event) error
	WritePayload([]byte) (int64, error)
	SetJobSize(ranks int64)
}

// converter turns one journal's records into events. A call is journaled as an entry record, then snapshot and
// completion records, then an exit record. It becomes one event, unless another call or a definition comes between its
// entry and its exit; then each gets an event of its own.
type converter struct {
	output     sink
	symbols    *symbols.Resolver
	process    schema.Process
	sites      []schema.Site
	operations map[int64]*schema.Operation // by their numbers in this journal
	recent     [64]numberedOperation       // a direct-mapped cache of operations
	lastSeq    int64
	// dataStart is the number of payload bytes that were discarded. It is subtracted from the journal's payload
	// offsets.
	dataStart int64
	short     shortState
	brief     briefState

	// entered is the latest call's entry, if hasEntered is set. It is held back so that the exit can share its event.
	entered     schema.Event
	hasEntered  bool
	definitions []schema.Event // made since that entry, perhaps between its snapshots
	lastOwner   int64          // the Owner of the last long snapshot record
	spareArgs   []int64        // see copyArgs
	// exit collects the snapshots and completions that precede an exit record.
	exit schema.Event
	open map[int64]schema.Event // by Seq: the calls whose entry has been written and whose exit has not
}

type numberedOperation struct {
	number    int64
	operation *schema.Operation
}

// operation returns nil for a number that has no name.
func (c *converter) operation(number int64) *schema.Operation {
	slot := &c.recent[uint64(number)%uint64(len(c.recent))]
	if slot.number != number || slot.operation == nil {
		*slot = numberedOperation{number, c.operations[number]}
	}
	return slot.operation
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

// record converts one record, given its first word and its body.
func (c *converter) record(first uint64, body []byte) error {
	if byte(first) >= C.RECORD_SHORT_ENTRY {
		return c.shortEntry(first, body)
	}
	switch byte(first) {
	case C.RECORD_SHORT_EXIT:
		return c.shortExit(first)
	case C.RECORD_SHORT_COMPLETION:
		c.shortCompletion(first)
		return nil
	case C.RECORD_SHORT_STATUS:
		c.shortStatus(first, body)
		return nil
	case C.RECORD_SHORT_SNAPSHOT, C.RECORD_SHORT_REPEAT:
		return c.shortSnapshot(first, body)
	case C.RECORD_SHORT_COVERED:
		return c.shortCovered(first)
	case C.RECORD_SHORT_BASE:
		c.short.BaseAge = c.lastSeq - int64(fieldsIn(first))
		return nil
	case C.RECORD_BRIEF_ENTRY:
		return c.briefEntry(first, body)
	case C.RECORD_BRIEF_EXIT:
		return c.briefExit(first, body)
	case C.RECORD_FORM:
		return c.form(body)
	case C.RECORD_ENTRY:
		return c.entry(body)
	case C.RECORD_EXIT:
		return c.exitRecord(body)
	case C.RECORD_SNAPSHOT:
		return c.snapshot(body)
	case C.RECORD_COMPLETION:
		return c.completion(body)
	case C.RECORD_DATA:
		c.short.DataEnd += int64(len(body))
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

// name reads a record that assigns an operation its number in this journal.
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

// site reads a call site's record, and resolves its address to a source line.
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
	// Without optimisation, an inline function of libfabric's headers has a frame of its own. Use its caller instead.
	if symbols.IsLibraryHeader(site.File) {
		if at := slices.IndexFunc(c.sites, func(other schema.Site) bool { return other.ID == site.Caller }); at >= 0 {
			site = c.sites[at]
			site.ID = int64(head.id)
		}
	}
	c.sites = append(c.sites, site)
	return nil
}

// sourceSite reads a call site that the recorder gave as a file and a line.
func (c *converter) sourceSite(body []byte) error {
	head, file, err := take[struct{ id, line int64 }](body)
	if err == nil {
		c.sites = append(c.sites, schema.Site{ID: head.id, File: string(file), Line: head.line, InExecutable: true})
	}
	return err
}

func setFields(e *schema.Event, f *[C.FIELD_COUNT]int64) {
	e.Object = f[C.FIELD_OBJECT]
	e.Peer = f[C.FIELD_PEER]
	e.Tag = f[C.FIELD_TAG]
	e.Source = f[C.FIELD_SOURCE]
	e.SourceTag = f[C.FIELD_SOURCE_TAG]
	e.Send.Address = f[C.FIELD_SEND_ADDRESS]
	e.Send.Count = f[C.FIELD_SEND_COUNT]
	e.Send.Type = f[C.FIELD_SEND_TYPE]
	e.Send.Segments, e.Send.Allocation = f[C.FIELD_SEND_SEGMENTS], f[C.FIELD_SEND_ALLOCATION]
	e.Recv.Address = f[C.FIELD_RECV_ADDRESS]
	e.Recv.Count = f[C.FIELD_RECV_COUNT]
	e.Recv.Type = f[C.FIELD_RECV_TYPE]
	e.Recv.Segments, e.Recv.Allocation = f[C.FIELD_RECV_SEGMENTS], f[C.FIELD_RECV_ALLOCATION]
	e.Target.Address = f[C.FIELD_DISPLACEMENT]
	e.Target.Count = f[C.FIELD_TARGET_COUNT]
	e.Target.Type = f[C.FIELD_TARGET_TYPE]
	e.Operator, e.Flags = schema.Operator(f[C.FIELD_OPERATOR]), schema.Flags(f[C.FIELD_FLAGS])
	e.Handle, e.Parent, e.Stream = f[C.FIELD_HANDLE], f[C.FIELD_PARENT], f[C.FIELD_STREAM]
}

// enter starts the event of a call or a definition.
func (c *converter) enter(number, seq, time int64) (*schema.Event, error) {
	operation, e := c.operation(number), &c.entered
	if operation == nil {
		return nil, errMalformed
	}
	if operation.Kind == schema.KindDefinition {
		e = extend(&c.definitions)
		e.Phase = schema.PhaseWhole
	} else {
		if err := c.flushEntered(); err != nil {
			return nil, err
		}
		snapshots := e.Snapshots[:0]
		*e = schema.Event{}
		c.hasEntered, e.Phase, e.Snapshots = true, schema.PhaseEntry, snapshots
	}
	e.Seq, e.Operation, e.Start, e.End = seq, operation, time, time
	c.lastSeq, c.short.Time, c.short.BaseAge = seq, time, 0
	c.process.Start, c.process.End = cmp.Or(c.process.Start, time), max(c.process.End, time)
	return e, nil
}

func (c *converter) entry(body []byte) error {
	entry, rest, err := take[C.struct_journal_entry](body)
	if err != nil {
		return err
	}
	values := unsafe.Slice((*int64)(unsafe.Pointer(unsafe.SliceData(rest))), len(rest)/8)
	if entry.fields>>C.FIELD_COUNT != 0 || bits.OnesCount32(uint32(entry.fields)) > len(values) {
		return errMalformed
	}
	e, err := c.enter(int64(entry.operation), int64(entry.seq), int64(entry.time))
	if err != nil {
		return err
	}
	e.Thread, e.Site = int64(entry.thread), int64(entry.site)
	var fields [C.FIELD_COUNT]int64
	for present := uint32(entry.fields); present != 0; present &= present - 1 {
		fields[bits.TrailingZeros32(present)], values = values[0], values[1:]
	}
	setFields(e, &fields)
	e.Args = c.copyArgs(values)
	return nil
}

// copyArgs returns a copy that stays valid, or nil for no arguments. Short lists share an allocation.
func (c *converter) copyArgs(args []int64) []int64 {
	const sharedWords = 128
	if len(args) == 0 {
		return nil
	} else if len(args) > len(c.spareArgs) {
		c.spareArgs = make([]int64, max(len(args), sharedWords))
	}
	length := copy(c.spareArgs, args)
	args, c.spareArgs = c.spareArgs[:length:length], c.spareArgs[length:]
	return args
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

func (c *converter) exitRecord(body []byte) error {
	exit, _, err := take[C.struct_journal_exit](body)
	if err != nil {
		return err
	}
	return c.finishCall(exit)
}

// finishCall writes a call's exit, in one event with its entry if that is still held back and no definition came
// between.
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
	e.End = int64(exit.time)
	e.Result = int64(exit.result)
	e.Polls = int64(exit.polls)
	e.Handle = int64(exit.handle)
	e.Snapshots, e.Completions = append(e.Snapshots, c.exit.Snapshots...), c.exit.Completions
	c.exit.Snapshots, c.exit.Completions = c.exit.Snapshots[:0], c.exit.Completions[:0]
	c.process.End, c.hasEntered = max(c.process.End, e.End), false
	return c.output.Write(e)
}

// extend appends a zero element and returns a pointer to it. Filling that in is much faster than appending a struct
// that was just built, whose copy stalls until its fields have been stored.
func extend[T any](list *[]T) *T {
	var zero T
	*list = slices.Grow(*list, 1)[:len(*list)+1]
	last := &(*list)[len(*list)-1]
	*last = zero
	return last
}

// addSnapshot adds a snapshot to the next exit if it has MarkAtExit, and otherwise to the last entry.
func (c *converter) addSnapshot(marks schema.Marks) (*schema.Snapshot, error) {
	event := &c.entered
	if marks&schema.MarkAtExit != 0 {
		event = &c.exit
	} else if !c.hasEntered {
		return nil, errMalformed
	}
	row := extend(&event.Snapshots)
	row.Marks = marks
	return row, nil
}

func (c *converter) snapshot(body []byte) error {
	s, _, err := take[C.struct_journal_snapshot](body)
	if err != nil {
		return err
	}
	row, err := c.addSnapshot(schema.Marks(s.marks))
	if err != nil {
		return err
	}
	row.Owner, row.Side, row.Part = int64(s.owner), schema.Side(s.side), schema.Part(s.part)
	c.lastOwner = row.Owner
	row.Segment, row.Offset, row.Length = int64(s.segment), int64(s.offset), int64(s.length)
	row.Digest = uint64(s.digest)
	row.Changed = uint64(s.changed)
	row.Data = max(int64(s.data)-c.dataStart, schema.NoData)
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
