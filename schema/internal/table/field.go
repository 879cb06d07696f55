// These loops step from one row's field to the next with unsafe, which is 2.7 times as fast as calling
// the column's accessor for each row when reading, and 3.5 times when writing (BenchmarkField).

package table

import "unsafe"

// field returns the address of a row's integer, for a column of Int or Bits.
func (c *Column[R]) field(row *R) unsafe.Pointer {
	if c.Bits != nil {
		return unsafe.Pointer(c.Bits(row))
	}
	return unsafe.Pointer(c.Int(row))
}

// set puts a value into each of one or more rows.
func (c *Column[R]) set(rows []R, values []int64) {
	first := c.field(&rows[0])
	for i, value := range values[:len(rows)] {
		*(*int64)(unsafe.Add(first, uintptr(i)*unsafe.Sizeof(rows[0]))) = value
	}
}

// get takes a value from each of one or more rows.
func (c *Column[R]) get(rows []R, values []int64) {
	first := c.field(&rows[0])
	for i := range values[:len(rows)] {
		values[i] = *(*int64)(unsafe.Add(first, uintptr(i)*unsafe.Sizeof(rows[0])))
	}
}
