package oracle

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
)

// Value is bytes, of which only some may be known.
type Value struct {
	Bytes []byte
	Known []bool
}

func unknown(length int64) Value { return Value{make([]byte, length), make([]bool, length)} }

func known(bytes []byte) Value { return Value{bytes, slices.Repeat([]bool{true}, len(bytes))} }

func (v Value) slice(from, to int64) Value {
	from, to = min(from, int64(len(v.Bytes))), min(to, int64(len(v.Bytes)))
	return Value{v.Bytes[from:to], v.Known[from:to]}
}

const pageSize = 4096

type page struct {
	bytes [pageSize]byte
	known [pageSize]bool
}

// memory is sparse simulated memory, keyed by the address of each page in the trace.
type memory map[int64]*page

// each visits the parts of pages that the runs cover, up to limit bytes in packed order.
func (m memory) each(runs []datatype.Run, limit int64, visit func(p *page, at, packed, length int64)) {
	var packed int64
	for _, run := range runs {
		for address := run.Address; address < run.End() && packed < limit; {
			at := address & (pageSize - 1)
			length := min(pageSize-at, run.End()-address, limit-packed)
			if m[address-at] == nil {
				m[address-at] = &page{}
			}
			visit(m[address-at], at, packed, length)
			address, packed = address+length, packed+length
		}
	}
}

func sizeOf(runs []datatype.Run) (size int64) {
	for _, run := range runs {
		size += run.Length
	}
	return size
}

func (m memory) read(runs []datatype.Run) Value {
	value := unknown(sizeOf(runs))
	m.each(runs, int64(len(value.Bytes)), func(p *page, at, packed, length int64) {
		copy(value.Bytes[packed:], p.bytes[at:at+length])
		copy(value.Known[packed:], p.known[at:at+length])
	})
	return value
}

func (m memory) write(runs []datatype.Run, value Value) {
	m.each(runs, int64(len(value.Bytes)), func(p *page, at, packed, length int64) {
		copy(p.bytes[at:at+length], value.Bytes[packed:])
		copy(p.known[at:at+length], value.Known[packed:])
	})
}

// readWithoutPadding is read with the padding of each long double marked unknown, since a library need not copy that.
func (m memory) readWithoutPadding(runs []datatype.Run) Value {
	const slot, significant = 16, 10
	value, packed := m.read(runs), int64(0)
	for _, run := range runs {
		for at := int64(0); run.Extended && at+slot <= run.Length; at += slot {
			clear(value.Known[packed+at+significant : packed+at+slot])
		}
		packed += run.Length
	}
	return value
}

// fold reduces terms of equal length. An element of the result is known only if it is known in every term.
func fold(f arith.Fold, terms ...Value) Value {
	result := unknown(int64(len(terms[0].Bytes)))
	if !arith.Supports(f.Element, f.Operator) {
		return result
	}
	for _, term := range terms {
		f.Terms = append(f.Terms, term.Bytes)
		if len(term.Bytes) != len(result.Bytes) {
			return result
		}
	}
	copy(result.Bytes, f.Result())
	for at := int64(0); at+f.Element.Size <= int64(len(result.Bytes)); at += f.Element.Size {
		if !slices.ContainsFunc(terms, func(term Value) bool { return slices.Contains(term.Known[at:at+f.Element.Size], false) }) {
			copy(result.Known[at:], terms[0].Known[at:at+f.Element.Size])
		}
	}
	return result
}
