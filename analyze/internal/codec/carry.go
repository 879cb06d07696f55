package codec

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// carrier appends to each message the sites and payloads that it refers to. That is needed while a job is running, when
// only one process can read each rank's journal. A nil carrier appends nothing.
type carrier struct {
	// receiverReads reports whether the receiver reads a rank's journal itself, and so needs nothing carried.
	receiverReads func(*op.Process) bool
	// These are for the message that is being written.
	sites    []carriedSite
	payloads []payloadRange
	// These have been sent already. Only long payloads are listed, and only for as long as the receiver is sure to keep
	// them.
	sentSites    map[siteKey]bool
	sentPayloads map[payloadRange]bool
	// recentPayloads is a direct-mapped cache of the payloads of any length that have been sent.
	recentPayloads [256]payloadRange
}

// NewLiveEncoder returns an encoder for a job that is still running. receiverReads reports whether the receiver reads a
// rank's journal itself.
func NewLiveEncoder(receiverReads func(*op.Process) bool) *Encoder {
	e := NewEncoder()
	e.carrier = &carrier{receiverReads: receiverReads, sentSites: map[siteKey]bool{}, sentPayloads: map[payloadRange]bool{}}
	return e
}

// ForgetPayloads makes the encoder send payloads again. Call it whenever the receiver may have dropped some.
func (e *Encoder) ForgetPayloads() {
	clear(e.carrier.sentPayloads)
	clear(e.carrier.recentPayloads[:])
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

// noteSite adds a call site and its callers to the message, unless the receiver has them.
func (c *carrier) noteSite(process *op.Process, id int64) {
	key := siteKey{process, id}
	if c == nil || process == nil || c.receiverReads(process) || c.sentSites[key] {
		return
	}
	if site, isKnown := process.Live.Sites[id]; isKnown {
		c.sites, c.sentSites[key] = append(c.sites, carriedSite{process, site}), true
		c.noteSite(process, site.Caller)
	}
}

// notePayloadsIn adds the payloads of a buffer to the message.
func (c *carrier) notePayloadsIn(b *op.Buffer) {
	if c == nil || c.receiverReads(b.Op.Process) {
		return
	}
	for i := range b.Versions {
		c.noteSnapshots(b.Op.Process, b.Versions[i].Snapshots...)
	}
	c.noteSnapshots(b.Op.Process, b.Context...)
}

// notePayloadsOf adds the payloads that a sequencer reads of a step to the message.
func (c *carrier) notePayloadsOf(step op.Step) {
	if c == nil {
		return
	}
	switch step := step.(type) {
	case *op.Issue:
		if step.Source != nil && !c.receiverReads(step.Op.Process) {
			c.noteSnapshots(step.Op.Process, *step.Source)
		}
	case *op.WindowSnapshot:
		// A sequencer reads a window snapshot only if its rank waits on words of its memory, as with shmem_wait_until.
		if step.Call.Process.Waits && !c.receiverReads(step.Call.Process) {
			c.noteSnapshots(step.Call.Process, step.Snapshots...)
		}
	}
}

func (c *carrier) noteSnapshots(process *op.Process, snapshots ...schema.Snapshot) {
	const longPayload = 256
	for i := range snapshots {
		r := payloadRange{process, snapshots[i].Data, snapshots[i].DataLength()}
		recent := &c.recentPayloads[uint64(r.start/wordSize)%uint64(len(c.recentPayloads))]
		if r.start == schema.NoData || *recent == r {
			continue
		}
		*recent = r
		if r.length >= longPayload {
			if c.sentPayloads[r] {
				continue
			}
			c.sentPayloads[r] = true
		}
		c.payloads = append(c.payloads, r)
	}
}

// putCarried appends the noted sites and payloads to the message.
func (e *Encoder) putCarried() {
	c := e.carrier
	if c == nil {
		return
	}
	put(e, &c.sites)
	lastStart := int64(0)
	for _, r := range c.payloads {
		start := r.start
		for part := range r.process.Live.Parts(r.start, r.length) {
			e.putNumber(int64(r.process.Index))
			e.putNumber(start - lastStart)
			e.putBytes(part)
			lastStart, start = start, start+int64(len(part))
		}
	}
	c.sites, c.payloads = c.sites[:0], c.payloads[:0]
}

// takeCarried puts the sites and payloads at the end of a message into their processes' stores. The last word of a
// message is padding.
func (d *Decoder) takeCarried() {
	if len(d.data) == wordSize {
		return
	}
	for _, carried := range take[[]carriedSite](d) {
		carried.Process.Live.Sites[carried.Site.ID] = carried.Site
	}
	for start := int64(0); len(d.data) > wordSize; {
		process := d.job.Processes[d.takeNumber()]
		start += d.takeNumber()
		process.Live.Put(start, d.takeBytes())
	}
}
