package model

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Unsettled reports whether the program's own GPU work may have been writing the buffer. Nil is not.
func (b *Buffer) Unsettled() bool {
	return b != nil && slices.ContainsFunc(b.Versions, func(v Version) bool { return v.Has(schema.MarkUnsettled) && !v.Has(schema.MarkLate) })
}

// Doubt withdraws an accusation of the library that rests on an unsettled buffer. A kernel can change
// a buffer and change it back between two readings, but hardly into the bytes at another offset.
func (f *Finding) Doubt(buffers ...*Buffer) {
	for _, b := range buffers {
		if f.Cause == Library && b.Unsettled() && (f.Rule != OffsetLoss || b.endedBlank()) {
			f.Unsettle("the buffer")
		}
	}
}

// Unsettle withdraws an accusation of the library, because of what the GPU may have written.
func (f *Finding) Unsettle(what string) {
	if f.Cause == Library {
		f.Cause = Unclear
		f.Explanation += "; but GPU work that the program had not waited for may have been writing " + what
	}
}

// endedBlank reports whether a destination was left starting with zeros, as a late memset leaves it.
func (b *Buffer) endedBlank() bool {
	head := b.Content().Payload(0)
	if heads := b.Context(schema.PartHead); len(heads) > 0 {
		head = &heads[0]
	}
	return b == b.Op.Recv && (head == nil || head.Length > schema.HeadSize || head.Digest == schema.Digest(make([]byte, head.Length), 0))
}
