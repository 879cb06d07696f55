package job

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// lately is the operations that completed last, whose buffers may still be seen to change.
type lately struct {
	ops  []completed
	next int
}

// completed outlasts its Op, which is used again once it has passed.
type completed struct {
	model.Call
	op     *model.Op
	bounds [2]model.Span // of its source and its destination
	access *exposed.Access
	streak int64
}

// lives reports whether its operation and its access have not been used again.
func (c *completed) lives() bool {
	return c.op != nil && c.op.Call == c.Call && (c.access == nil || c.access.Op == c.op)
}

const maxLately = 64

// oldest returns the entry that the next will replace.
func (l *lately) oldest() *completed {
	if l.next == len(l.ops) {
		l.ops = append(slices.Grow(l.ops, maxLately-len(l.ops)), completed{})
	}
	return &l.ops[l.next]
}

func (l *lately) add(q *request) {
	entry := l.oldest()
	entry.Call = q.op.Call
	entry.bounds[0] = boundsOf(q.op.Send)
	entry.bounds[1] = boundsOf(q.op.Recv)
	entry.op, entry.access, entry.streak, l.next = q.op, q.access, q.streak, (l.next+1)%maxLately
}

func boundsOf(buffer *model.Buffer) (bounds model.Span) {
	if buffer != nil && !buffer.ByValue() {
		bounds.Start, bounds.End = buffer.Bounds()
	}
	return bounds
}

func touches(buffer *model.Buffer, low, high int64) bool {
	bounds := boundsOf(buffer)
	return bounds.Start < high && low < bounds.End
}

// each yields the operations, the latest first.
func (l *lately) each(yield func(*completed) bool) {
	for back := 1; back <= len(l.ops); back++ {
		if !yield(&l.ops[(l.next-back+len(l.ops))%len(l.ops)]) {
			return
		}
	}
}

// find returns the operation that a call made, unless it has passed and been forgotten.
func (l *lately) find(seq int64) *model.Op {
	for entry := range l.each {
		if entry.Seq == seq && entry.lives() {
			return entry.op
		}
	}
	return nil
}

// lastUser returns the call that last used memory of an operation's, other than that operation.
func (l *lately) lastUser(op *model.Op, low, high int64) *model.Call {
	for entry := range l.each {
		for _, bounds := range entry.bounds {
			if entry.Call != op.Call && entry.Process == op.Process && bounds.Start < high && low < bounds.End {
				return &entry.Call
			}
		}
	}
	return nil
}
