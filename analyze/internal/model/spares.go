package model

// Spares holds values that are no longer in use. Filling one that is still in the cache is several
// times quicker than making a new one.
type Spares[T any] []*T

// Take returns a spare value, with whatever is in it, or else a new one.
func (s *Spares[T]) Take() *T {
	last := len(*s) - 1
	if last < 0 {
		return new(T)
	}
	value := (*s)[last]
	*s = (*s)[:last]
	return value
}

// Give adds a value, unless it is nil.
func (s *Spares[T]) Give(value *T) {
	if value != nil {
		*s = append(*s, value)
	}
}
