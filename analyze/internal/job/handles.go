package job

// handles holds what a rank's handles of one kind stand for. Most calls name the same as the call before.
type handles[T any] struct {
	last     *T
	lastUsed int64
	all      map[int64]*T
}

// get returns nil for a handle that is not defined.
func (h *handles[T]) get(handle int64) *T {
	if handle != h.lastUsed {
		h.last, h.lastUsed = h.all[handle], handle
	}
	return h.last
}

func (h *handles[T]) set(handle int64, value *T) {
	if h.all == nil {
		h.all = map[int64]*T{}
	}
	h.all[handle], h.last, h.lastUsed = value, value, handle
}

func (h *handles[T]) remove(handle int64) {
	delete(h.all, handle)
	h.last, h.lastUsed = nil, handle
}
