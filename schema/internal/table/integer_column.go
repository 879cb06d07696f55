package table

import (
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
)

// integerBuffer holds one column's values for the page that is being written. parquet-go's own buffer takes each as a
// parquet.Value, which would cost a quarter of a conversion's time.
type integerBuffer struct {
	parquet.ColumnBuffer // the library's, which stays empty
	values               []int64
}

// extend adds values that the caller is to set.
func (b *integerBuffer) extend(count int) []int64 {
	start := len(b.values)
	b.values = slices.Grow(b.values, count)[:start+count]
	return b.values[start:]
}

// Len implements parquet.ColumnBuffer, and so do Page and Reset.
func (b *integerBuffer) Len() int { return len(b.values) }

func (b *integerBuffer) Page() parquet.Page {
	return b.Type().NewPage(b.Column(), len(b.values), encoding.Int64Values(b.values))
}

func (b *integerBuffer) Reset() { b.values = b.values[:0] }

// bufferedType is an integer type that makes parquet-go's column writer take its pages from an integerBuffer.
type bufferedType struct {
	parquet.Type
	buffer *integerBuffer
}

// NewColumnBuffer implements parquet.Type.
func (t bufferedType) NewColumnBuffer(column, _ int) parquet.ColumnBuffer {
	t.buffer.ColumnBuffer = t.Type.NewColumnBuffer(column, 0)
	return t.buffer
}
