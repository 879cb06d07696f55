package mpi

import "github.com/verbatim-hpc/verbatim/analyze/internal/model"

// lately is the operations that completed last, whose buffers may still be seen to change.
type lately struct {
	ops  []completed
	next int
}

type completed struct {
	id int64
	op *model.Op
}

const maxLately = 64

func (l *lately) add(id int64, op *model.Op) {
	if len(l.ops) < maxLately {
		l.ops = append(l.ops, completed{})
	}
	l.ops[l.next], l.next = completed{id, op}, (l.next+1)%maxLately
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
