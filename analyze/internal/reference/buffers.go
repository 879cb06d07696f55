package reference

// This file models capture/recorder's transfer.c, buffer.c, observe.c and guard_bytes.c: the snapshots of an operation's buffers.

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Op is a send, a receive, a one-sided access, or one rank's part in a collective.
type Op struct {
	rank                       *Rank
	call                       *call // that started it
	seq                        int64 // of the call that created it
	buffers                    []*ownedBuffer
	status                     schema.Completion
	completedAt, lateReadsLeft int
	fault                      fault
	transfers                  []*transfer

	peer, tag int     // of a message
	window    *Window // of an access, whose target is the peer
	operator  schema.Operator
	variant   schema.Variant // of a collective
	fenced    bool           // a SHMEM or UCP fence has followed it
}

// ownedBuffer is a buffer that an operation owns, with what the recorder remembers of it.
type ownedBuffer struct {
	Buffer
	op      *Op
	side    schema.Side
	keep    bool // the budget pays for the data's bytes
	aligned int  // the data's offset in its target's window, if digests are aligned to the window's blocks; or -1

	// The contents at the start, at the last reading, and with the surrounding memory.
	initial, seen, surroundings []byte // seen is nil once it is no longer known
	seenAt                      int
	changed, changedOutside     bool // changedOutside means a change that may have come between calls
}

func (o *Op) own(side schema.Side, b Buffer, keep bool) *ownedBuffer {
	buffer := &ownedBuffer{Buffer: b, op: o, side: side, keep: keep, aligned: -1}
	o.buffers = append(o.buffers, buffer)
	if side == schema.SideRecv {
		b.destinations = append(b.destinations, buffer)
	}
	return buffer
}

func (o *Op) buffer(side schema.Side) *ownedBuffer {
	for _, b := range o.buffers {
		if b.side == side {
			return b
		}
	}
	return nil
}

// Site returns the site of the call that started the operation, as a report has it.
func (o *Op) Site() string { return siteOf(o.call.event.Site).String() }

// Source returns the buffer that the operation reads.
func (o *Op) Source() Buffer { return o.buffer(schema.SideSend).Buffer }

func (j *Job) keepsBytes() bool { return j.Evidence == Bytes }

func (j *Job) keepsBytesOfWindows() bool { return j.Evidence < Sketches }

// describe puts the operation's buffers into the event of the call that creates it.
func (o *Op) describe(e schema.Event) schema.Event {
	if b := o.buffer(schema.SideSend); b != nil {
		e.Send = o.rank.describe(b.Buffer)
	}
	if b := o.buffer(schema.SideRecv); b != nil {
		e.Recv = o.rank.describe(b.Buffer)
	}
	return e
}

// post enters a call that creates and starts the operation. If completes is set, the operation completes as the call
// returns.
func (o *Op) post(name string, e schema.Event, completes bool, atEntry ...func()) *Op {
	r := o.rank
	o.operator = e.Operator
	start := func() {
		o.seq = r.seq
		o.start()
	}
	o.call = r.enter(name, o.describe(e), append([]func(){start}, atEntry...)...)
	o.call.atExit = o.watch
	if completes {
		o.call.atExit = o.complete
	}
	return o
}

func (o *Op) start() {
	const newSiteUses = 64
	r := o.rank
	r.active = append(r.active, o)
	o.status = schema.Completion{Request: o.seq, Bytes: -1}
	for _, b := range o.buffers {
		b.seen, b.seenAt, b.changed = b.read(), r.position, false
		b.initial = b.seen
		switch {
		case b.size == 0:
		case b.side == schema.SideRecv:
			b.surroundings = slices.Clone(b.bytes)
			if r.job.keepsBytes() {
				b.payload(b.seen, schema.MarkInitial, true)
			}
		default:
			b.data(b.seen, schema.MarkInitial)
			hasGuards := b.side == schema.SideSend && b.segments == 1
			if hasGuards && r.job.keepsBytes() && r.uses[r.open.event.Site] <= newSiteUses {
				b.context(schema.PartNearby, schema.MarkInitial, -guard, b.flat().Slice(-guard, guard))
				b.context(schema.PartNearby, schema.MarkInitial, b.span(), b.flat().Slice(b.span(), guard))
			}
		}
	}
}

func (b *ownedBuffer) snapshot(part schema.Part, marks schema.Marks, offset int, data []byte) schema.Snapshot {
	return schema.Snapshot{Owner: b.op.seq, Side: b.side, Part: part, Marks: marks, Offset: int64(offset), Length: int64(len(data)), Digest: schema.Digest(data, 0)}
}

func (b *ownedBuffer) payload(data []byte, marks schema.Marks, keep bool) {
	size := len(data) / b.segments
	for i := range b.segments {
		segment := data[i*size : (i+1)*size]
		s := b.snapshot(schema.PartPayload, marks, 0, segment)
		s.Segment = int64(i)
		b.rank.record(s, segment, keep)
	}
}

func (b *ownedBuffer) context(part schema.Part, marks schema.Marks, offset int, place Buffer) {
	data := place.read()
	b.rank.record(b.snapshot(part, marks, offset, data), data, b.rank.job.keepsBytes())
}

// data records what a source gives or a destination got, with the evidence that would explain a mismatch.
func (b *ownedBuffer) data(data []byte, marks schema.Marks) {
	b.payload(data, marks, b.keep)
	if !b.keep {
		b.sketch(data, marks)
	}
	if b.aligned >= 0 {
		start := -b.aligned & (schema.BlockSize - 1)
		bounds := [...]int{start, start + max(b.size-start, 0)&-schema.BlockSize, b.size}
		for i := range 2 {
			if bounds[i] < bounds[i+1] {
				part := data[bounds[i]:bounds[i+1]]
				s := b.snapshot(schema.PartAligned, marks, b.aligned+bounds[i], part)
				s.Digest = schema.Digest(part, s.Offset)
				b.rank.record(s, nil, false)
			}
		}
	}
	if b.segments > 1 || b.side == schema.SideCompare {
		return
	}
	marks &= schema.MarkInitial | schema.MarkFinal
	head := b.Slice(0, min(len(data), schema.HeadSize))
	if len(data) > schema.HeadSize {
		b.context(schema.PartHead, marks, 0, head)
	}
	if b.allocation != 0 && b.offset != 0 {
		b.context(schema.PartHeadAtBase, marks, -b.offset, head.Slice(-b.offset, head.size))
	}
	if b.vector != 0 {
		b.context(schema.PartHeadFlat, marks, 0, head.flat())
	}
}

// value records a word that is passed or returned by value.
func (r *Rank) value(side schema.Side, data []byte) {
	marks := schema.MarkInitial
	if side == schema.SideRecv {
		marks = schema.MarkFinal
	}
	r.record(schema.Snapshot{Owner: r.open.event.Seq, Side: side, Marks: marks, Length: word, Digest: schema.Digest(data, 0)}, data, true)
}

func (o *Op) watch() {
	if o.rank.job.HasSpentReads {
		return
	}
	for _, b := range o.buffers {
		b.watch()
	}
}

// watch reads a pending buffer again, and records it if it has changed.
func (b *ownedBuffer) watch() {
	r := b.rank
	isAlteredSource := b.side != schema.SideRecv && b.changed
	if b.size == 0 || b.seenAt == r.position || isAlteredSource {
		return
	}
	b.watchGuards()
	now, marks := b.read(), b.watchedMark()
	if !bytes.Equal(now, b.seen) {
		b.noteChange()
		b.payload(now, marks, r.job.keepsBytes())
	}
	b.seen, b.seenAt = now, r.position
}

// watchedMark returns MarkWatched if the buffer was also read at the previous entry or exit.
func (b *ownedBuffer) watchedMark() schema.Marks {
	if b.seenAt+1 == b.rank.position {
		return schema.MarkWatched
	}
	return 0
}

func (b *ownedBuffer) noteChange() {
	b.changed = true
	b.changedOutside = b.changedOutside || b.watchedMark() == 0 || !b.rank.atExit
}

// watchGuards records the guard bytes and gaps of a destination that changed inside one call.
func (b *ownedBuffer) watchGuards() {
	switch {
	case b.side != schema.SideRecv:
	case !b.rank.atExit:
		copy(b.surroundings, b.bytes)
	case b.watchedMark() != 0 && !bytes.Equal(b.surroundings, b.bytes):
		before, after := guard, guard
		if b.allocation != 0 {
			before, after = min(guard, b.offset), min(guard, len(b.bytes)-2*guard-b.offset-b.span())
		}
		around := b.surroundings[guard+b.offset-before:]
		b.guardBytes(-before, around[:before], schema.MarkWatched)
		b.guardBytes(b.span(), around[before+b.span():][:after], schema.MarkWatched)
		for gap := word; b.vector != 0 && gap < b.span(); gap += 2 * word {
			b.guardBytes(gap, around[before+gap:][:word], schema.MarkWatched)
		}
	}
}

func (b *ownedBuffer) guardBytes(offset int, before []byte, marks schema.Marks) {
	now := b.flat().Slice(offset, len(before)).read()
	s := b.snapshot(schema.PartNearby, marks, offset, now)
	for i := range now {
		if now[i] != before[i] && !b.hasOtherWriter(b.offset+offset+i) {
			s.Changed |= 1 << i
		}
	}
	if s.Changed != 0 {
		b.rank.record(s, now, b.rank.job.keepsBytes())
	}
}

// hasOtherWriter reports whether a byte of the same memory belongs to another destination that is pending in this call.
func (b *ownedBuffer) hasOtherWriter(at int) bool {
	return slices.ContainsFunc(b.destinations, func(other *ownedBuffer) bool {
		isPending := other.op.completedAt == 0 || other.op.completedAt == b.rank.position
		return other != b && isPending && other.offset <= at && at < other.offset+other.span()
	})
}

// complete records that the open call completes the operation locally.
func (o *Op) complete() {
	r := o.rank
	at := slices.Index(r.active, o)
	if at < 0 {
		return
	}
	r.active, o.completedAt = slices.Delete(r.active, at, at+1), r.position
	untouched := false
	for _, b := range o.buffers {
		if b.side != schema.SideRecv {
			b.watch()
		} else if b.size > 0 && o.status.Bytes != 0 && o.status.Outcome == schema.OutcomeDone {
			b.end()
			untouched = !b.changed
		}
	}
	r.open.event.Completions = append(r.open.event.Completions, o.status)
	mayBeLate := o.window == nil && untouched || o.window != nil && r.job.keepsBytes()
	if mayBeLate {
		const mostLate, lateReads = 16, 8
		o.lateReadsLeft = lateReads
		r.late = append(r.late[max(len(r.late)+1-mostLate, 0):], o)
	}
}

// end records what a destination holds at completion, and any change just past the bytes that were received.
func (b *ownedBuffer) end() {
	received := b.size
	if b.op.status.Bytes >= 0 {
		received = int(b.op.status.Bytes)
	}
	b.watchGuards()
	now, marks := b.read(), schema.MarkFinal|b.watchedMark()
	switch {
	case !bytes.Equal(now, b.seen):
		b.noteChange()
	case b.changed:
		marks |= schema.MarkUnchanged
	default:
		marks |= schema.MarkUnchanged | schema.MarkUntouched
	}
	b.data(now[:received], marks)
	b.seen = now
	if received < b.size {
		b.seen = nil
	}
	if received < b.size && b.vector == 0 {
		marks = schema.MarkWatched
		if b.changedOutside {
			marks = 0
		}
		b.guardBytes(received, b.initial[received:min(received+guard, b.size)], marks)
	}
	b.op.delivered(b.Buffer)
}

// watchLate records a change to a buffer after its operation completed, and reports whether to go on watching.
func (o *Op) watchLate() (watching bool) {
	for _, b := range o.buffers {
		isWatched := b.side == schema.SideRecv || b.side == schema.SideSend && o.window != nil
		if !isWatched || b.seen == nil {
			continue
		}
		if now := b.read(); !bytes.Equal(now, b.seen) {
			b.payload(now, schema.MarkLate, o.rank.job.keepsBytes())
			b.seen = nil
		}
		watching = watching || b.seen != nil
	}
	o.lateReadsLeft--
	return watching && o.lateReadsLeft > 0
}
