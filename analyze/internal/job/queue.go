package job

// queue holds the ranks that can go on, as a heap with the earliest first. It has their times at
// hand, because a rank that has waited is no longer in the cache.
type queue[T any] []place[T]

type place[T any] struct {
	time int64
	item T
}

func (q *queue[T]) push(time int64, item T) {
	*q = append(*q, place[T]{time, item})
	for heap, at := *q, len(*q)-1; at > 0 && heap[at].time < heap[(at-1)/2].time; at = (at - 1) / 2 {
		heap[at], heap[(at-1)/2] = heap[(at-1)/2], heap[at]
	}
}

func (q *queue[T]) pop() place[T] {
	first, last := (*q)[0], len(*q)-1
	(*q)[0], *q = (*q)[last], (*q)[:last]
	for heap, at := *q, 0; 2*at+1 < last; {
		child := 2*at + 1
		if child+1 < last && heap[child+1].time < heap[child].time {
			child++
		}
		if heap[at].time <= heap[child].time {
			break
		}
		heap[at], heap[child], at = heap[child], heap[at], child
	}
	return first
}
