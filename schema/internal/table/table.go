// Package table streams rows of integers to and from Parquet a page at a time, without reflection.
// parquet-go writes the files, and decodes their footers, page headers and values. The package itself
// finds the pages to decode; page_reader.go says why.
package table

import (
	"io"

	"github.com/parquet-go/parquet-go"
)

// Column maps one Parquet column to a field of the row type. Exactly one accessor is set.
type Column[R any] struct {
	Name string
	Key  bool // in place of an accessor: an integer that never decreases, and is kept outside the row type
	Int  func(*R) *int64
	Bits func(*R) *uint64 // too random for delta encoding
	List func(*R) *[]int64
	Text *Text[R]
}

// Text converts between a row and a column of few distinct strings.
type Text[R any] struct {
	Get func(*R) string
	// Parse is called once for each distinct string, and returns a function that sets it in a row.
	Parse func(string) (func(*R), error)
}

// node returns the column's Parquet schema. A column of single integers takes its values from integers.
func (c *Column[R]) node(integers *integerBuffer) parquet.Node {
	switch {
	case c.Bits != nil:
		return parquet.Encoded(parquet.Leaf(bufferedType{parquet.Uint(64).Type(), integers}), &parquet.Plain)
	case c.List != nil:
		return parquet.List(parquet.Encoded(parquet.Int(64), &parquet.Plain))
	case c.Text != nil:
		return parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
	}
	return parquet.Encoded(parquet.Leaf(bufferedType{parquet.Int(64).Type(), integers}), &parquet.DeltaBinaryPacked)
}

// orderedGroup keeps columns in the order given; a plain group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func schemaOf[R any](columns []Column[R], integers []integerBuffer) *parquet.Schema {
	group := orderedGroup{Group: parquet.Group{}}
	for i, column := range columns {
		node := column.node(&integers[i])
		group.Group[column.Name] = node
		group.fields = append(group.fields, parquet.Group{column.Name: node}.Fields()...)
	}
	return parquet.NewSchema("row", group)
}

// File is a Parquet file that is written by columns, and so has no row type.
type File = parquet.GenericWriter[any]

// NewFile returns a Parquet writer with the settings that every table shares.
func NewFile(output io.Writer, schema *parquet.Schema, options ...parquet.WriterOption) *File {
	return parquet.NewGenericWriter[any](output, append(options, schema,
		parquet.Compression(&fastSnappy{}),
		// A little more than a page of integers, so that only lists make the library end a page itself.
		parquet.PageBufferSize(9*MaxPageRows),
		parquet.DataPageStatistics(false),
	)...)
}
