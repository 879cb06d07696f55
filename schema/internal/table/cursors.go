package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"
)

func errEncoding(p page) error {
	return fmt.Errorf("it has the encoding %s, which is not read", p.Encoding)
}

// fields is one integer field of some consecutive rows.
type fields struct {
	first         unsafe.Pointer
	stride, count uintptr
}

func (f fields) at(offset uintptr) *int64 { return (*int64)(unsafe.Add(f.first, offset)) }

// integerCursor is the position in a column of integers.
type integerCursor struct {
	deltas
	offset   uintptr // in a row
	constant bool
	plain    bool
	rows     int // left in the page
	pages    *pageReader
	room     []byte
}

// repeats is some pages of one value, as the file has them. Other pages and columns mostly have the same.
type repeats []repeat

type repeat struct {
	stored []byte
	value  int64
	rows   int
}

const maxRepeats, maxRepeatBytes = 8, 128

func (r *repeats) add(page repeat) {
	if len(page.stored) <= maxRepeatBytes {
		page.stored = slices.Clone(page.stored)
		*r = slices.Insert((*r)[:min(len(*r), maxRepeats-1)], 0, page)
	}
}

func (c *integerCursor) read(file *heldFile, known *repeats, values []int64) error {
	var room unpacked
	for len(values) > 0 {
		if err := c.ready(file, known); err != nil {
			return err
		}
		count := min(c.rows, len(values))
		c.take(fields{unsafe.Pointer(&values[0]), 8, uintptr(count)}, &room)
		c.rows, values = c.rows-count, values[count:]
	}
	return nil
}

// take decodes values that the page is known to have.
func (c *integerCursor) take(into fields, room *unpacked) {
	switch {
	case c.constant:
		for row := range into.count {
			*into.at(row * into.stride) = c.value
		}
	case c.plain:
		rest := c.rest
		for row := range into.count {
			*into.at(row * into.stride) = int64(binary.LittleEndian.Uint64(rest[8*row : 8*row+8]))
		}
		c.rest = rest[8*into.count:]
	default:
		c.decode(into, room)
	}
}

// ready turns pages until one has rows left.
func (c *integerCursor) ready(file *heldFile, known *repeats) (err error) {
	for c.rows == 0 && err == nil {
		err = c.nextPage(file, known)
	}
	return err
}

func (c *integerCursor) nextPage(file *heldFile, known *repeats) error {
	if err := c.pages.require(file, maxRepeatBytes); err != nil {
		return err
	}
	for _, page := range *known {
		if c.pages.skipRepeat(page.stored) {
			c.constant, c.value, c.rows = true, page.value, page.rows
			return nil
		}
	}
	p, err := c.pages.next(file, &c.room, maxPageBytes)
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
		known.add(repeat{p.stored, c.value, c.rows})
		c.rest, c.room = nil, nil
	}
	return err
}

// textCursor is the position in a column of few distinct strings.
type textCursor[R any] struct {
	parse   func(string) (func(*R), error)
	pages   *pageReader
	rows    int
	room    []byte
	indexes runs
	setters []func(*R)
}

func (c *textCursor[R]) read(file *heldFile, rows []R) error {
	var room [64]uint32
	for len(rows) > 0 {
		for c.rows == 0 {
			if err := c.nextPage(file); err != nil {
				return err
			}
		}
		indexes := room[:min(len(room), len(rows), c.rows)]
		fill(&c.indexes, indexes)
		for i, index := range indexes {
			c.setters[index](&rows[i])
		}
		c.rows, rows = c.rows-len(indexes), rows[len(indexes):]
	}
	return nil
}

func (c *textCursor[R]) nextPage(file *heldFile) error {
	p, err := c.pages.next(file, &c.room, maxPageBytes)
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
	of     func(*R) *[]int64
	pages  *pageReader
	rows   int
	values []int64
	// These are filled only for a page that has values.
	level                    int
	repetitions, definitions []uint8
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
			first := c.level
			for c.level++; c.level < len(c.repetitions) && c.repetitions[c.level] != 0; {
				c.level++
			}
			if length := c.level - first; c.definitions[first] != 0 {
				*c.of(&rows[row]), c.values = c.values[:length:length], c.values[length:]
			}
		}
		row = end
	}
	return nil
}

func (c *listCursor[R]) nextPage(file *heldFile) error {
	p, err := c.pages.next(file, &file.workspace().plain, maxListPageBytes)
	if err != nil {
		return err
	} else if p.dictionary || p.Encoding != format.Plain {
		return errEncoding(p)
	}
	// Rows keep their lists after the page's memory is reused.
	c.rows, c.level, c.values = int(p.NumRows), 0, make([]int64, len(p.data)/8)
	if _, err := binary.Decode(p.data, binary.LittleEndian, c.values); err != nil || len(c.values) == 0 {
		return err
	}
	levels := int(p.NumValues)
	c.repetitions, c.definitions = slices.Grow(c.repetitions[:0], levels)[:levels], slices.Grow(c.definitions[:0], levels)[:levels]
	fill(&runs{width: 1, rest: p.repetitions}, c.repetitions)
	fill(&runs{width: 1, rest: p.definitions}, c.definitions)
	return nil
}
