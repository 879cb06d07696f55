package codec

import (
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
	recentSites  [32]siteKey // some of those, which saves looking them up
}

// NewLiveEncoder returns one for a job that is still running. The function reports whether the receiver reads a rank itself.
func NewLiveEncoder(isHome func(*op.Process) bool) *Encoder {
	return &Encoder{carrier: &carrier{isHome: isHome, sentSites: map[siteKey]bool{}, sentPayloads: map[payloadRange]bool{}}}
}

// ForgetPayloads is for when the receiver may have forgotten those that it was sent.
func (e *Encoder) ForgetPayloads() { clear(e.carrier.sentPayloads) }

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
	if c == nil || process == nil {
		return
	}
	recent := &c.recentSites[uint64(id+int64(process.Index))%uint64(len(c.recentSites))]
	if *recent == key || c.isHome(process) {
		return
	} else if c.sentSites[key] {
		*recent = key
		return
	}
	if site, isKnown := process.Live.Sites[id]; isKnown {
		c.sites, c.sentSites[key] = append(c.sites, carriedSite{process, site}), true
		c.noteSite(process, site.Caller)
	}
}

// notePayloadsIn takes a buffer that is about to be sent, and notePayloadsOf a step.
func (c *carrier) notePayloadsIn(b *op.Buffer) {
	if c == nil {
		return
	}
	for i := range b.Versions {
		c.noteSnapshots(b.Op.Process, b.Versions[i].Snapshots...)
	}
	c.noteSnapshots(b.Op.Process, b.Context...)
}

func (c *carrier) notePayloadsOf(step op.Step) {
	if c == nil {
		return
	}
	switch step := step.(type) {
	case *op.Issue:
		if step.Source != nil {
			c.noteSnapshots(step.Op.Process, *step.Source)
		}
	case *op.WindowSnapshot:
		// A sequencer reads only the memory of a rank that waits for words of it.
		if step.Call.Process.Waits {
			c.noteSnapshots(step.Call.Process, step.Snapshots...)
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

// putCarried ends a message.
func (e *Encoder) putCarried() {
	c := e.carrier
	if c == nil {
		return
	}
	put(e, &c.sites)
	for _, r := range c.payloads {
		e.putNumber(int64(r.process.Index))
		e.putNumber(r.start)
		e.putBytes(r.process.Read(r.start, r.length))
	}
	c.sites, c.payloads = c.sites[:0], c.payloads[:0]
}

func (d *Decoder) takeCarried() {
	if len(d.data) == wordSize {
		return
	}
	for _, carried := range take[[]carriedSite](d) {
		carried.Process.Live.Sites[carried.Site.ID] = carried.Site
	}
	for len(d.data) > wordSize {
		process, start := d.job.Processes[d.takeNumber()], d.takeNumber()
		process.Live.Put(start, d.takeBytes())
	}
}
