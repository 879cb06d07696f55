package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// lately is the operations that completed last, whose buffers may still be seen to change.
type lately struct {
	ops  []completed
	next int
}

type completed struct {
	id     int64
	op     *model.Op
	access *exposed.Access
	streak int64
}

const maxLately = 64

// add returns the one that makes room, if any.
func (l *lately) add(entry completed) (oldest completed) {
	if len(l.ops) < maxLately {
		l.ops = append(l.ops, completed{})
	}
	oldest, l.ops[l.next], l.next = l.ops[l.next], entry, (l.next+1)%maxLately
	return oldest
}

// each yields the operations, the latest first.
func (l *lately) each(yield func(int64, *model.Op) bool) {
	for back := 1; back <= len(l.ops); back++ {
		if entry := l.ops[(l.next-back+len(l.ops))%len(l.ops)]; !yield(entry.id, entry.op) {
			return
		}
	}
}

func (l *lately) find(id int64) *model.Op {
	for other, op := range l.each {
		if other == id {
			return op
		}
	}
	return nil
}
