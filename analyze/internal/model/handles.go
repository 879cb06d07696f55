package model

// Handles holds what a rank's handles of one kind stand for. Most calls name the same as the call before.
type Handles[T any] struct {
	last     *T
	lastUsed int64
	all      map[int64]*T
}

// Get returns nil for a handle that is not defined.
func (h *Handles[T]) Get(handle int64) *T {
	if handle != h.lastUsed && len(h.all) > 0 {
		h.last, h.lastUsed = h.all[handle], handle
	}
	return h.last
}

// Set defines a handle.
func (h *Handles[T]) Set(handle int64, value *T) {
	if h.all == nil {
		h.all = map[int64]*T{}
	}
	h.all[handle], h.last, h.lastUsed = value, value, handle
}

// Remove ends a handle's definition.
func (h *Handles[T]) Remove(handle int64) {
	delete(h.all, handle)
	h.last, h.lastUsed = nil, handle
}

// All returns the definitions, which the caller must not change.
func (h *Handles[T]) All() map[int64]*T { return h.all }
