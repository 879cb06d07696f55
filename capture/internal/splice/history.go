// Package splice turns what remains of a job whose start was discarded into an ordinary trace, called a slice, which
// the checker reads like any other.
//
// Each process discards its journal up to a different point, so one process may still have a receive whose send another
// has discarded. A History counts the operations that a process discarded on each channel. Since a channel's operations
// pair in order, the counts tell which of the remaining ones still have their partners. One-sided communication is kept
// from the first barrier of the whole job that no access spans.
//
//  1. A Survey reads each process's remaining events, and sums them up in an Outline.
//  2. A Plan decides from the outlines of all processes what to keep.
//  3. A Slicer reads the events again, and writes those that the plan keeps.
//
// If the job is still running, the Slicer goes on to filter the events that came after the survey.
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

// History is the state that a process's earlier events leave behind, as far as is needed to interpret its later events.
//
// A capped trace stores it by gob, which matches fields by name. So the exported fields of this type and of those in it
// are part of the trace format, and so are the identities of communicators and the numbering of barriers.
type History struct {
	// Operations counts the operations that move data.
	Operations int64
	Size       int64           // the number of ranks in the job
	Comms      map[int64]*comm // by handle
	Roots      lower.Siblings  // identifies the communicators that have no parent
	Messages   messages
	Exposure   rmaState
	// Relics has the live definitions, keyed by the handle or request whose lifetime they share.
	Relics map[lifetime][]liveDefinition
	Serial int64 // numbers the live definitions, so that they can be written in their original order
	// Open has the calls that have not returned, by Seq. Overlapped is set once two threads have been inside calls at
	// the same time.
	Open       map[int64]openCall
	Overlapped bool
	HadFiles   bool // the process has used MPI-IO
	Content    content

	job *op.Job // shares the communicators' groups among all processes
}

// lifetime identifies the object, persistent request or epoch whose end also ends some live definitions.
type lifetime struct {
	Handle, Request int64
	// Epoch and Peer identify an epoch of a window, which ends before the window does.
	Epoch schema.Variant
	Peer  int64
}

// liveDefinition is an event that later events depend on: a definition, a persistent request or the start of an epoch.
type liveDefinition struct {
	Event  schema.Event
	Name   string // of the event's operation, which gob does not store
	Serial int64
	Window int64 // the handle of the window that it belongs to, or 0
}

// openCall is a call that was entered and has not returned.
type openCall struct {
	Entry    schema.Event
	Name     string
	hasEntry bool // its entry was read since the history was decoded, so it was not discarded
}

// Encode returns the history as bytes.
func (h *History) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(h)
	return encoded.Bytes(), err
}

// Decode reads an encoded history. Empty input gives the history of a process that has done nothing.
func Decode(encoded []byte) (*History, error) { return decode(encoded, &op.Job{}) }

func decode(encoded []byte, job *op.Job) (h *History, err error) {
	h = &History{
		Comms: map[int64]*comm{}, Roots: lower.Siblings{}, Relics: map[lifetime][]liveDefinition{}, Open: map[int64]openCall{}, job: job,
		Messages: messages{Tallies: map[channelEnd]*tally{}, Pending: map[int64]*operation{}, Templates: map[int64]*operation{}},
		Content:  content{Definitions: map[int64]liveDefinition{}, Receives: map[int64]liveDefinition{}},
		Exposure: rmaState{Windows: map[int64]*window{}, Regions: map[int64]*region{}, Unflushed: map[route]bool{}},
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
	// The stored count is not used, because in older traces it includes the blocks of freed windows.
	h.Exposure.Kept = 0
	for _, r := range h.Exposure.Regions {
		h.Exposure.Kept += r.countKept()
	}
	return h, nil
}

// Bytes returns the data of a snapshot.
type Bytes func(start, length int64) ([]byte, error)

// Add updates the history with the process's next event, including the changes that its window snapshots show.
func (h *History) Add(event *schema.Event, data Bytes) error {
	if err := h.track(event); err != nil {
		return err
	}
	return h.Exposure.applyChanges(event, data, func(*schema.Snapshot) bool { return true })
}

// track updates the history with an event, ignoring its window snapshots.
func (h *History) track(event *schema.Event) error {
	h.trackContent(event)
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

// isLeftOut reports whether the history does not track an event. That is so for UCP, libfabric and device calls, which
// cannot be paired by counting, and for an event that only announces a call enqueued on a GPU stream. NCCL's
// announcements are tracked, because they show its groups and its hangs.
func isLeftOut(event *schema.Event) bool {
	operation := event.Operation
	isUCP := operation.Layer == schema.LayerUCP || definesContent(operation)
	isMatchedByContent := isUCP || operation.Layer == schema.LayerOFI
	return isMatchedByContent || operation.Layer == schema.LayerDevice || event.Flags&schema.FlagQueued != 0 && operation.Layer != schema.LayerNCCL
}

// concernsFiles reports whether a call belongs to MPI-IO, where a read can be checked only if all earlier writes are
// known.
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

// keep adds a live definition.
func (h *History) keep(of lifetime, window int64, event schema.Event, name string) {
	h.Serial++
	h.Relics[of] = append(h.Relics[of], liveDefinition{event, name, h.Serial, window})
}

// define tracks a definition, or the release of one.
func (h *History) define(event *schema.Event) error {
	switch own := (lifetime{Handle: event.Handle}); {
	case event.Operation == schema.DefineComm:
		return h.defineComm(event)
	case event.Operation == schema.DefineWindow:
		h.defineWindow(event)
	case event.Operation == schema.Undefine:
		h.releaseComm(event.Handle)
		h.forgetWindow(event.Handle)
		h.Exposure.forgetRegion(event.Handle)
		delete(h.Relics, own)
	case event.Operation == schema.DefineAllocation && event.Object != 0:
		h.defineRegion(event)
	default:
		h.keep(own, 0, storable(event), event.Operation.Name)
	}
	return nil
}
