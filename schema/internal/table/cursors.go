package table

import (
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/format"
)

// cursor is a position in a column. It holds the rest of one page, decoded.
type cursor[R any] struct {
	column *Column[R]
	pages  columnPages
	rows   int // how many are left in the page
	// values has the integers of those rows, or the items of their lists. A page of equal integers may have just one.
	values []int64
	buffer []int64 // for a page that is not cached
	// variable is nil for a column of integers, which keeps the many such cursors small.
	*variable[R]
}

// variable is the extra state of a cursor in a column of text or of lists.
type variable[R any] struct {
	entries    []int32 // for each of the page's rows, an index into the dictionary or the length of a list
	dictionary []func(*R)
}

// nextPage reads pages until one has rows.
func (c *cursor[R]) nextPage(f *openFile) error {
	limit := int64(maxPageBytes)
	if c.column.List != nil {
		limit = maxListPageBytes
	}
	for c.rows == 0 {
		p, err := c.pages.next(f, limit)
		if err == nil {
			err = c.decode(f, p)
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", c.column.Name, err)
		}
		if c.constant() {
			c.rows += c.rows * c.pages[0].skipCopies(f, p)
		}
	}
	return nil
}

func (c *cursor[R]) decode(f *openFile, p page) (err error) {
	switch {
	case c.column.Text != nil && p.Type == format.DictionaryPage:
		return c.decodeDictionary(f, p)
	case c.column.Text != nil:
		err = c.decodeIndexes(f, p)
	case c.column.List != nil:
		c.entries, c.values, err = p.lists(f, c.entries)
	case cacheable(p):
		err = c.decodeThroughCache(f, p)
	default:
		c.buffer, err = p.integers(f, c.buffer)
		c.values = c.buffer
	}
	c.rows = p.rows()
	return err
}

// decodeThroughCache decodes a page of integers, or shares the values of an identical page.
func (c *cursor[R]) decodeThroughCache(f *openFile, p page) (err error) {
	c.values = f.decoded[string(p.stored)]
	if c.values != nil {
		return nil
	}
	// Decode into the file's scratch buffer, so that a column whose pages are all shared never allocates one.
	buffer := &f.integers
	if cap(c.buffer) >= p.rows() {
		buffer = &c.buffer
	}
	*buffer, err = p.integers(f, *buffer)
	if err != nil {
		return err
	}
	c.values = f.decoded.note(p, *buffer)
	if c.values == nil {
		c.buffer = append(c.buffer[:0], *buffer...)
		c.values = c.buffer
	}
	return nil
}

func (c *cursor[R]) decodeDictionary(f *openFile, p page) error {
	contents, err := p.contents(f)
	if err != nil {
		return err
	}
	words, offsets, err := byteArrays(contents.values)
	if err != nil {
		return err
	}
	c.dictionary = c.dictionary[:0]
	for i := 1; i < len(offsets); i++ {
		set, err := c.column.Text.Parse(string(words[offsets[i-1]:offsets[i]]))
		if err != nil {
			return err
		}
		c.dictionary = append(c.dictionary, set)
	}
	return nil
}

func (c *cursor[R]) decodeIndexes(f *openFile, p page) (err error) {
	c.entries, err = p.indexes(f, c.entries)
	for _, index := range c.entries {
		if uint(index) >= uint(len(c.dictionary)) {
			return errors.New("a page refers to a word that its dictionary does not have")
		}
	}
	return err
}

// constant reports whether all of the rows that are left in the page have one value.
func (c *cursor[R]) constant() bool {
	if c.variable != nil {
		return len(c.entries) == 0
	}
	return len(c.values) == 1
}

// fill sets the column in rows. The page must have that many rows left.
func (c *cursor[R]) fill(rows []R) {
	switch {
	case c.variable == nil:
		c.column.set(rows, c.values)
		c.values = c.values[len(rows):]
	case c.column.Text != nil:
		for i, index := range c.entries[len(c.entries)-c.rows:][:len(rows)] {
			c.dictionary[index](&rows[i])
		}
	default:
		for i, length := range c.entries[len(c.entries)-c.rows:][:len(rows)] {
			if length > 0 {
				*c.column.List(&rows[i]), c.values = c.values[:length:length], c.values[length:]
			}
		}
	}
	c.rows -= len(rows)
}
