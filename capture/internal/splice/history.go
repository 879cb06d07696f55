// Package splice makes a whole trace out of a stretch of a job whose start has been discarded, or
// whose end has not come yet.
//
// Each process's journal is cut at a place of its own, so what is left of one has operations whose
// partners are gone from another. A History counts what each process did on each channel, which
// tells the operations that can still be paired. Exposed memory is taken up at a barrier of the whole
// job that no access spans. The result is an ordinary trace, which needs nothing of the checker.
package splice

import (
	"bytes"
	"encoding/gob"
	"fmt"

	"github.com/verbatim-hpc/verbatim/schema"
)

// History is what later events of a process need to know of its earlier ones.
type History struct {
	// Operations counts those that move data.
	Operations int64
	Size       int64 // of the job
	Comms      map[int64]*comm
	Roots      map[uint64]uint64 // how many communicators without a parent were made, by their members
	Messages   messages
	Exposure   exposure
	// Relics are the events that still matter, by the handle or request whose life they share.
	Relics map[holder][]relic
	Serial int64
	// Open has the calls that have not returned, and Overlapped is set once two threads had one each.
	Open       map[int64]openCall
	Overlapped bool
}

type holder struct {
	Handle, Request int64
	// Lock and Peer tell apart a window's relics that end before it does.
	Epoch schema.Variant
	Peer  int64
}

// relic is an event without its snapshots and completions.
type relic struct {
	Event  schema.Event
	Name   string
	Serial int64
	Window int64 // that it belongs to, or 0
}

type openCall struct {
	Entry  schema.Event
	Name   string
	recent bool // its entry has not been discarded
}

// NewHistory returns the history of a process that has done nothing.
func NewHistory() *History {
	return &History{
		Comms: map[int64]*comm{}, Roots: map[uint64]uint64{}, Relics: map[holder][]relic{}, Open: map[int64]openCall{},
		Messages: newMessages(), Exposure: newExposure(),
	}
}

// Encode returns the history as bytes.
func (h *History) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(h)
	return encoded.Bytes(), err
}

// Decode reads an encoded history. No bytes stand for an empty one.
func Decode(encoded []byte) (*History, error) {
	h := NewHistory()
	if len(encoded) == 0 {
		return h, nil
	}
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(h); err != nil {
		return nil, fmt.Errorf("the summary of what was discarded is damaged: %w", err)
	}
	return h, nil
}

// Bytes returns the data of a snapshot.
type Bytes func(start, length int64) ([]byte, error)

// Add takes the process's next event.
func (h *History) Add(event *schema.Event, data Bytes) error {
	h.follow(event)
	return h.Exposure.absorb(event, data, func(*schema.Snapshot) bool { return true })
}

// follow takes all of an event but its looks.
func (h *History) follow(event *schema.Event) {
	if isApart(event) {
		if event.Phase&schema.PhaseEntry != 0 && movesData(event) {
			h.Operations++
		}
		return
	}
	if event.Operation.Kind == schema.KindDefinition {
		h.define(event)
		return
	}
	entry, whole := event, event.Phase == schema.PhaseWhole
	if event.Phase&schema.PhaseEntry != 0 {
		h.enter(event)
	} else if open, found := h.Open[event.Seq]; found {
		entry = &open.Entry
		entry.Operation = event.Operation
		whole = open.recent
		delete(h.Open, event.Seq)
	}
	if event.Phase&schema.PhaseExit != 0 {
		h.complete(entry, event)
		h.synchronise(entry, event, whole)
	}
}

// isApart reports whether an event is of a layer whose operations cannot be paired without the start, or
// only announces a call that a stream will make.
func isApart(event *schema.Event) bool {
	operation := event.Operation
	return event.Flags&schema.FlagQueued != 0 || operation.Layer == schema.LayerUCP || operation.Layer == schema.LayerDevice ||
		operation == schema.DefineWorker || operation == schema.DefineEndpoint
}

func movesData(event *schema.Event) bool {
	return event.Operation.Form != schema.FormPersistent && event.Flags&schema.FlagQueued == 0 && event.Send.Segments+event.Recv.Segments > 0
}

func (h *History) enter(event *schema.Event) {
	for _, other := range h.Open {
		h.Overlapped = h.Overlapped || other.Entry.Thread != event.Thread
	}
	if event.Phase == schema.PhaseEntry {
		h.Open[event.Seq] = openCall{bare(event), event.Operation.Name, true}
	}
	if movesData(event) {
		h.Operations++
	}
	h.post(event)
	h.Exposure.enter(event)
}

// bare returns what a relic keeps of an event.
func bare(event *schema.Event) schema.Event {
	kept := *event
	kept.Operation, kept.Snapshots, kept.Completions = nil, nil, nil
	return kept
}

func (h *History) keep(owner holder, window int64, event schema.Event, name string) {
	h.Serial++
	h.Relics[owner] = append(h.Relics[owner], relic{event, name, h.Serial, window})
}

func (h *History) define(event *schema.Event) {
	switch own := (holder{Handle: event.Handle}); {
	case event.Operation == schema.DefineComm:
		h.defineComm(event)
	case event.Operation == schema.DefineWindow:
		h.defineWindow(event)
	case event.Operation == schema.Undefine:
		h.releaseComm(event.Handle)
		h.forgetWindow(event.Handle)
		delete(h.Exposure.Regions, event.Handle)
		delete(h.Relics, own)
	case event.Operation == schema.DefineAllocation && event.Object != 0:
		h.expose(event)
	default:
		h.keep(own, 0, bare(event), event.Operation.Name)
	}
}
