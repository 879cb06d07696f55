package engine

import (
	"encoding/binary"
	"reflect"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// carrier adds to the messages for one process the sites and payloads that they refer to, where that process cannot
// read those itself. Nil adds nothing.
type carrier struct {
	// isHome reports whether the receiver reads a rank itself.
	isHome func(*op.Process) bool
	// These are for the message that is being written.
	sites    []carriedSite
	payloads []payloadRange
	// These have been sent. Only long payloads are listed, and only for as long as the receiver is sure to keep them.
	sentSites    map[siteKey]bool
	sentPayloads map[payloadRange]bool
}

type siteKey struct {
	process *op.Process
	id      int64
}

type carriedSite struct {
	Process *op.Process
	Site    schema.Site
}

type payloadRange struct {
	process       *op.Process
	start, length int64
}

func (c *carrier) noteSite(process *op.Process, id int64) {
	key := siteKey{process, id}
	if c == nil || process == nil || c.isHome(process) || c.sentSites[key] {
		return
	}
	if site, isKnown := process.Live.Sites[id]; isKnown {
		c.sites, c.sentSites[key] = append(c.sites, carriedSite{process, site}), true
		c.noteSite(process, site.Caller)
	}
}

// notePayloads takes a pointer that is about to be sent.
func (c *carrier) notePayloads(pointer any) {
	if c == nil {
		return
	}
	switch p := pointer.(type) {
	case *op.Buffer:
		for i := range p.Versions {
			c.noteSnapshots(p.Op.Process, p.Versions[i].Snapshots...)
		}
		c.noteSnapshots(p.Op.Process, p.Context...)
	case *op.Issue:
		if p.Source != nil {
			c.noteSnapshots(p.Op.Process, *p.Source)
		}
	case *op.WindowSnapshot:
		// The sequencer reads only the memory of a rank that waits for words of it.
		if p.Call.Process.Waits {
			c.noteSnapshots(p.Call.Process, p.Snapshots...)
		}
	}
}

func (c *carrier) noteSnapshots(process *op.Process, snapshots ...schema.Snapshot) {
	const longPayload = 256
	for i := range snapshots {
		r := payloadRange{process, snapshots[i].Data, snapshots[i].DataLength()}
		if r.start == schema.NoData || c.isHome(process) {
			continue
		}
		if r.length >= longPayload {
			if c.sentPayloads[r] {
				continue
			}
			c.sentPayloads[r] = true
		}
		c.payloads = append(c.payloads, r)
	}
}

// writeCarried ends a message.
func (e *encoder) writeCarried() {
	c := e.carrier
	if c == nil {
		return
	}
	e.value(reflect.ValueOf(&c.sites).Elem())
	for _, r := range c.payloads {
		data := r.process.Read(r.start, r.length)
		e.put(int64(r.process.Index), r.start)
		e.data = append(binary.AppendVarint(e.data, int64(len(data))), data...)
	}
	c.sites, c.payloads = c.sites[:0], c.payloads[:0]
}

func (d *decoder) readCarried() {
	if len(d.data) == 0 {
		return
	}
	for _, carried := range decoded[[]carriedSite](d) {
		carried.Process.Live.Sites[carried.Site.ID] = carried.Site
	}
	for len(d.data) > 0 {
		process, start, length := d.job.Processes[d.take()], d.take(), d.take()
		process.Live.Put(start, d.data[:length])
		d.data = d.data[length:]
	}
}
