// Package queue has a first-in, first-out queue.
package queue

import "slices"

// Queue is a first-in, first-out queue. It reuses its memory, unlike a slice that is resliced at its front. The zero
// value is empty.
type Queue[T any] struct {
	items []T
	first int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.items) - q.first }

// All returns the items, the oldest first. The slice is valid until the queue is changed.
func (q *Queue[T]) All() []T { return q.items[q.first:] }

// Front returns the oldest item.
func (q *Queue[T]) Front() T { return q.items[q.first] }

// Push adds an item.
func (q *Queue[T]) Push(item T) {
	if len(q.items) == cap(q.items) && q.first > len(q.items)/2 {
		q.items, q.first = slices.Delete(q.items, 0, q.first), 0
	}
	q.items = append(q.items, item)
}

// Pop removes the oldest item, and returns it.
func (q *Queue[T]) Pop() T {
	var none T
	item := q.items[q.first]
	q.items[q.first] = none
	q.first++
	if q.first == len(q.items) {
		q.items, q.first = q.items[:0], 0
	}
	return item
}

// Insert adds an item at an index of All.
func (q *Queue[T]) Insert(at int, item T) {
	q.Push(item)
	all := q.All()
	copy(all[at+1:], all[at:])
	all[at] = item
}

// Remove removes the item at an index of All. Removing the oldest moves no other.
func (q *Queue[T]) Remove(at int) {
	if at == 0 {
		q.Pop()
		return
	}
	q.items = slices.Delete(q.items, q.first+at, q.first+at+1)
}
