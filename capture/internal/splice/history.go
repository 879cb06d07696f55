// Package splice makes a whole trace out of a slice of a job whose start has been discarded.
//
// Each process's journal is cut at a place of its own, so what is left of one has operations whose
// partners are gone from another. A History counts what each process did on each channel, which
// tells the operations that can still be paired. Exposed memory is taken up at a barrier of the whole
// job that no access spans. The result is an ordinary trace, which needs nothing of the checker.
//
//  1. Each process's events are read once, for a Survey.
//  2. The outlines of all surveys make a Plan.
//  3. A Slicer reads the events again, and passes on those that the plan keeps. It may go on with later ones.
package splice

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// History is what later events of a process need to know of its earlier ones.
//
// A capped trace stores it by gob, which matches fields by name. So the exported fields of this type and of those in it
// are part of the trace format, and so are the identities of communicators and the numbering of barriers.
type History struct {
	// Operations counts those that move data.
	Operations int64
	Size       int64 // of the job
	Comms      map[int64]*comm
	Roots      lower.Siblings
	Messages   messages
	Exposure   exposure
	// Relics are the live definitions, by the handle or the request whose lifetime they share.
	Relics map[lifetime][]liveDefinition
	Serial int64
	// Open has the calls that have not returned, and Overlapped is set once two threads had one each.
	Open       map[int64]openCall
	Overlapped bool
	HadFiles   bool
	Content    content

	job *op.Job // has the groups of all processes
}

type lifetime struct {
	Handle, Request int64
	// Epoch and Peer tell apart those definitions of a window that end before it does.
	Epoch schema.Variant
	Peer  int64
}

// liveDefinition is an event that later ones depend on: a definition, a persistent request or the start of an epoch.
type liveDefinition struct {
	Event  schema.Event
	Name   string
	Serial int64
	Window int64 // that it belongs to, or 0
}

type openCall struct {
	Entry  schema.Event
	Name   string
	hasEntry bool // its entry has not been discarded
}

// Encode returns the history as bytes.
func (h *History) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(h)
	return encoded.Bytes(), err
}

// Decode reads an encoded history. No bytes stand for that of a process that has done nothing.
func Decode(encoded []byte) (*History, error) { return decode(encoded, &op.Job{}) }

func decode(encoded []byte, job *op.Job) (h *History, err error) {
	h = &History{
		Comms: map[int64]*comm{}, Roots: lower.Siblings{}, Relics: map[lifetime][]liveDefinition{}, Open: map[int64]openCall{}, job: job,
		Messages: messages{Tallies: map[channelEnd]*tally{}, Pending: map[int64]*operation{}, Templates: map[int64]*operation{}},
		Content:  content{Definitions: map[int64]liveDefinition{}, Receives: map[int64]liveDefinition{}},
		Exposure: exposure{Windows: map[int64]*window{}, Regions: map[int64]*region{}, Unflushed: map[route]bool{}},
	}
	if len(encoded) > 0 {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(h)
	}
	for _, c := range h.Comms {
		err = cmp.Or(err, c.decode(job))
	}
	if err != nil {
		return nil, fmt.Errorf("the summary of what was discarded is damaged: %w", err)
	}
	return h, nil
}

// Bytes returns the data of a snapshot.
type Bytes func(start, length int64) ([]byte, error)

// Add takes the process's next event.
func (h *History) Add(event *schema.Event, data Bytes) error {
	if err := h.follow(event); err != nil {
		return err
	}
	return h.Exposure.applyChanges(event, data, func(*schema.Snapshot) bool { return true })
}

// follow takes all of an event but its window snapshots.
func (h *History) follow(event *schema.Event) error {
	h.followContent(event)
	if isLeftOut(event) {
		if event.Phase&schema.PhaseEntry != 0 && movesData(event) {
			h.Operations++
		}
		return nil
	}
	h.HadFiles = h.HadFiles || concernsFiles(event.Operation)
	if event.Operation == schema.DefineFile {
		return nil
	} else if event.Operation.Kind == schema.KindDefinition {
		return h.define(event)
	}
	entry, whole := event, event.Phase == schema.PhaseWhole
	if event.Phase&schema.PhaseEntry != 0 {
		h.enter(event)
	} else if open, found := h.Open[event.Seq]; found {
		entry = &open.Entry
		entry.Operation = event.Operation
		whole = open.hasEntry
		delete(h.Open, event.Seq)
	}
	if event.Phase&schema.PhaseExit != 0 {
		h.complete(entry, event)
		h.synchronise(entry, event, whole)
	}
	return nil
}

// isLeftOut reports whether an event is of a layer whose operations cannot be paired without the start, or
// only announces a call that a stream will make. Those of NCCL are kept: they show its groups, and its hangs.
func isLeftOut(event *schema.Event) bool {
	operation := event.Operation
	isUCP := operation.Layer == schema.LayerUCP || definesContent(operation)
	isMatchedByContent := isUCP || operation.Layer == schema.LayerOFI
	return isMatchedByContent || operation.Layer == schema.LayerDevice || event.Flags&schema.FlagQueued != 0 && operation.Layer != schema.LayerNCCL
}

// concernsFiles reports whether a call is of MPI-IO, whose reads can be judged only with all writes before them.
func concernsFiles(operation *schema.Operation) bool {
	switch operation.Kind {
	case schema.KindOpenFile, schema.KindFileAccess, schema.KindFileEnd, schema.KindFileControl:
		return true
	}
	return operation == schema.DefineFile
}

func movesData(event *schema.Event) bool {
	return event.Operation.Form != schema.FormPersistent && event.Flags&schema.FlagQueued == 0 && event.Send.Segments+event.Recv.Segments > 0
}

func (h *History) enter(event *schema.Event) {
	for _, other := range h.Open {
		h.Overlapped = h.Overlapped || other.Entry.Thread != event.Thread
	}
	if event.Phase == schema.PhaseEntry {
		h.Open[event.Seq] = openCall{storable(event), event.Operation.Name, true}
	}
	if movesData(event) {
		h.Operations++
	}
	h.post(event)
	h.Exposure.enter(event)
}

// storable returns an event without its snapshots and completions, as gob can store it.
func storable(event *schema.Event) schema.Event {
	kept := *event
	kept.Operation, kept.Snapshots, kept.Completions = nil, nil, nil
	return kept
}

func (h *History) keep(of lifetime, window int64, event schema.Event, name string) {
	h.Serial++
	h.Relics[of] = append(h.Relics[of], liveDefinition{event, name, h.Serial, window})
}

func (h *History) define(event *schema.Event) error {
	switch own := (lifetime{Handle: event.Handle}); {
	case event.Operation == schema.DefineComm:
		return h.defineComm(event)
	case event.Operation == schema.DefineWindow:
		h.defineWindow(event)
	case event.Operation == schema.Undefine:
		h.releaseComm(event.Handle)
		h.forgetWindow(event.Handle)
		delete(h.Exposure.Regions, event.Handle)
		delete(h.Relics, own)
	case event.Operation == schema.DefineAllocation && event.Object != 0:
		h.defineRegion(event)
	default:
		h.keep(own, 0, storable(event), event.Operation.Name)
	}
	return nil
}
