package messages

import "slices"

// queue is first in, first out, and makes no garbage while it stays short.
type queue[T any] struct {
	room  []*T
	first int
}

func (q *queue[T]) all() []*T { return q.room[q.first:] }
func (q *queue[T]) len() int  { return len(q.room) - q.first }
func (q *queue[T]) front() *T { return q.room[q.first] }

func (q *queue[T]) push(item *T) {
	if len(q.room) == cap(q.room) && q.first >= q.len() {
		q.room, q.first = append(q.room[:0], q.all()...), 0
	}
	q.room = append(q.room, item)
}

func (q *queue[T]) pop() *T {
	item := q.front()
	if q.first++; q.len() == 0 {
		q.room, q.first = q.room[:0], 0
	}
	return item
}

func (q *queue[T]) insert(at int, item *T) { q.room = slices.Insert(q.room, q.first+at, item) }

func (q *queue[T]) remove(item *T) {
	at := q.first + slices.Index(q.all(), item)
	q.room = slices.Delete(q.room, at, at+1)
}
