package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"
)

func errEncoding(p page) error {
	return fmt.Errorf("it has the encoding %s, which is not read", p.Encoding)
}

// fields is one integer field of some consecutive rows.
type fields struct {
	first  unsafe.Pointer
	stride uintptr
	count  int
}

func (f fields) set(row int, value int64) {
	*(*int64)(unsafe.Add(f.first, uintptr(row)*f.stride)) = value
}

// integerCursor is the position in a column of integers.
type integerCursor struct {
	rows     int // left in the page
	constant bool
	plain    bool
	offset   uintptr // in a row
	deltas
	pages *pageReader
	// repeat is a constant page as the file has it. The next is mostly the same.
	repeat     []byte
	repeatRows int
}

func (c *integerCursor) read(file *heldFile, into fields) error {
	for row := 0; row < into.count; {
		if c.rows == 0 {
			if err := c.nextPage(file); err != nil {
				return err
			}
		}
		end := min(row+c.rows, into.count)
		c.rows -= end - row
		switch {
		case c.constant:
			for ; row < end; row++ {
				into.set(row, c.value)
			}
		case c.plain:
			for ; row < end; row++ {
				into.set(row, int64(binary.LittleEndian.Uint64(c.rest)))
				c.rest = c.rest[8:]
			}
		default:
			c.decode(into, row, end)
			row = end
		}
	}
	return nil
}

func (c *integerCursor) nextPage(file *heldFile) error {
	if c.constant && c.pages.skipRepeat(c.repeat) {
		c.rows = c.repeatRows
		return nil
	}
	p, err := c.pages.next(file, maxPageBytes)
	if err != nil {
		return err
	}
	c.rows, c.plain = int(p.NumRows), p.Encoding == format.Plain
	switch {
	case p.dictionary || len(p.repetitions)+len(p.definitions) > 0 || !c.plain && p.Encoding != format.DeltaBinaryPacked:
		return errEncoding(p)
	case !c.plain:
		c.constant, err = c.start(p.data, c.rows)
	case len(p.data) != 8*c.rows:
		return errors.New("a page has another number of values than it says")
	default:
		c.rest, c.value = p.data, int64(binary.LittleEndian.Uint64(p.data[:8]))
		c.constant = c.rows > 0 && string(p.data[8:]) == string(p.data[:len(p.data)-8])
	}
	if c.constant {
		c.repeat, c.repeatRows, c.rest, c.pages.plain = append(c.repeat[:0], c.pages.stored...), c.rows, nil, nil
	}
	return err
}

// textCursor is the position in a column of few distinct strings.
type textCursor[R any] struct {
	parse   func(string) (func(*R), error)
	pages   *pageReader
	rows    int
	indexes runs
	setters []func(*R)
}

func (c *textCursor[R]) read(file *heldFile, rows []R) error {
	for i := range rows {
		for c.rows == 0 {
			if err := c.nextPage(file); err != nil {
				return err
			}
		}
		c.rows--
		c.setters[c.indexes.next()](&rows[i])
	}
	return nil
}

func (c *textCursor[R]) nextPage(file *heldFile) error {
	p, err := c.pages.next(file, maxPageBytes)
	if err != nil {
		return err
	}
	if !p.dictionary {
		if p.Encoding != format.RLEDictionary || len(p.definitions) > 0 {
			return errEncoding(p)
		}
		c.rows, c.indexes = int(p.NumRows), runs{width: uint(p.data[0]), rest: p.data[1:]}
		return nil
	}
	c.setters = c.setters[:0]
	for words := p.data; len(words) > 0; {
		end := 4 + int(binary.LittleEndian.Uint32(words))
		set, err := c.parse(string(words[4:end]))
		if err != nil {
			return err
		}
		c.setters, words = append(c.setters, set), words[end:]
	}
	return nil
}

// listCursor is the position in a column of lists of integers.
type listCursor[R any] struct {
	of                       func(*R) *[]int64
	pages                    *pageReader
	rows, levels             int
	values                   []int64
	repetitions, definitions runs
}

func (c *listCursor[R]) read(file *heldFile, rows []R) error {
	for row := 0; row < len(rows); {
		if c.rows == 0 {
			if err := c.nextPage(file); err != nil {
				return err
			}
		}
		end := min(row+c.rows, len(rows))
		for c.rows -= end - row; row < end && len(c.values) > 0; row++ {
			*c.of(&rows[row]) = c.nextList()
		}
		row = end
	}
	return nil
}

// nextList also takes the repetition level that starts the list after it.
func (c *listCursor[R]) nextList() (list []int64) {
	length, defined := 1, c.definitions.next() != 0
	for c.levels--; c.levels > 0 && c.repetitions.next() != 0; c.levels-- {
		c.definitions.next()
		length++
	}
	if defined {
		list, c.values = c.values[:length:length], c.values[length:]
	}
	return list
}

func (c *listCursor[R]) nextPage(file *heldFile) error {
	p, err := c.pages.next(file, maxListPageBytes)
	if err != nil {
		return err
	} else if p.dictionary || p.Encoding != format.Plain {
		return errEncoding(p)
	}
	// Rows keep their lists after the page's memory is reused.
	c.rows, c.levels, c.values = int(p.NumRows), int(p.NumValues), make([]int64, len(p.data)/8)
	for i := range c.values {
		c.values[i] = int64(binary.LittleEndian.Uint64(p.data[8*i:]))
	}
	c.repetitions, c.definitions = runs{width: 1, rest: p.repetitions}, runs{width: 1, rest: p.definitions}
	if len(c.values) > 0 {
		c.repetitions.next()
	}
	return nil
}
