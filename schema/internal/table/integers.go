package table

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// integerColumns is a table's columns of integers, in the page that is being written. Those that
// have held one value so far keep only that.
type integerColumns struct {
	constant []constantColumn
	varying  []varyingColumn
	room     int // for rows, in each of those
}

type constantColumn struct {
	offset uintptr // in a row
	value  int64
	*integerColumn
}

type varyingColumn struct {
	offset uintptr
	values []int64
	*integerColumn
}

type integerColumn struct {
	*chunk
	spare []int64
	skew  int // keeps the values of one row out of one set of the processor's cache
	// The last page of one value, ready to be added again.
	lastValue, lastSaved int64
	lastRows             int
	lastPage             []byte
}

const skewStep = 8 // values, which is a cache line

func (c *integerColumns) include(offset uintptr, chunk *chunk, encoding format.Encoding) {
	chunk.kind, chunk.encoding = format.Int64, encoding
	c.constant = append(c.constant, constantColumn{offset: offset, integerColumn: &integerColumn{chunk: chunk, skew: skewStep * len(c.constant)}})
}

func field(row unsafe.Pointer, offset uintptr) int64 { return *(*int64)(unsafe.Add(row, offset)) }

func (c *integerColumns) add(row unsafe.Pointer, index int) {
	var differences int64
	for i := range c.constant {
		differences |= field(row, c.constant[i].offset) ^ c.constant[i].value
	}
	if differences != 0 || index >= c.room {
		c.adapt(row, index)
	}
	varying := c.varying
	for i := range varying {
		varying[i].values[index] = field(row, varying[i].offset)
	}
}

// adapt makes ready for a row that ends a column's run of one value, or that there is no room for.
func (c *integerColumns) adapt(row unsafe.Pointer, index int) {
	c.room = max(c.room, 2*index, 64)
	for i := len(c.constant) - 1; i >= 0; i-- {
		if column := &c.constant[i]; index == 0 {
			column.value = field(row, column.offset)
		} else if column.value != field(row, column.offset) {
			c.varying = append(c.varying, varyingColumn{column.offset, column.repeat(column.value, index), column.integerColumn})
			c.constant = slices.Delete(c.constant, i, i+1)
		}
	}
	for i := range c.varying {
		column := &c.varying[i]
		column.values = column.grow(column.values[:index], c.room)
	}
}

func (c *integerColumn) grow(values []int64, length int) []int64 {
	if cap(values) < length {
		values = append(make([]int64, c.skew+length)[c.skew:c.skew], values...)
	}
	return values[:length]
}

func (c *integerColumn) repeat(value int64, rows int) []int64 {
	c.spare = c.grow(c.spare[:0], rows)
	for i := range c.spare {
		c.spare[i] = value
	}
	return c.spare
}

func (c *integerColumns) endPage(rows int) (err error) {
	for _, column := range c.constant {
		err = errors.Join(err, column.addConstantPage(column.value, rows))
	}
	for _, column := range c.varying {
		err = errors.Join(err, column.addValues(column.values[:rows]))
		column.spare = column.values
		c.constant = append(c.constant, constantColumn{offset: column.offset, integerColumn: column.integerColumn})
	}
	c.varying, c.room = c.varying[:0], rows
	return err
}

func (c *integerColumn) addValues(values []int64) (err error) {
	c.encoded, err = parquet.LookupEncoding(c.encoding).EncodeInt64(c.encoded, values)
	rows := int32(len(values))
	return errors.Join(err, c.addPage(format.DataPageHeaderV2{NumValues: rows, NumRows: rows, Encoding: c.encoding}, nil))
}

func (c *integerColumn) addConstantPage(value int64, rows int) error {
	if c.lastValue == value && c.lastRows == rows {
		c.pages, c.values, c.saved = append(c.pages, c.lastPage...), c.values+int64(rows), c.saved+c.lastSaved
		return nil
	}
	start, saved := len(c.pages), c.saved
	if err := c.addValues(c.repeat(value, rows)); err != nil {
		return err
	}
	c.lastValue, c.lastSaved, c.lastRows, c.lastPage = value, c.saved-saved, rows, slices.Clone(c.pages[start:])
	return nil
}
