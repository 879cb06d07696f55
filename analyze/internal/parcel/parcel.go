// Package parcel carries operations from the share of a check that read them to the one that judges
// them. Both ends are this program, so nothing is validated.
package parcel

import (
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Writer writes what one share tells another.
type Writer struct {
	Bytes []byte
	types map[*datatype.Type]int64 // that the reader has, by their number
}

// Reader reads it.
type Reader struct {
	Bytes []byte
	types []*datatype.Type
}

// Put writes integers.
func (w *Writer) Put(values ...int64) {
	out := w.Bytes
	for _, value := range values {
		out = binary.LittleEndian.AppendUint64(out, uint64(value))
	}
	w.Bytes = out
}

// Take reads one.
func (r *Reader) Take() int64 {
	value := binary.LittleEndian.Uint64(r.Bytes)
	r.Bytes = r.Bytes[8:]
	return int64(value)
}

// PutList writes a list of integers.
func (w *Writer) PutList(values []int64) {
	w.Put(int64(len(values)))
	w.Put(values...)
}

// TakeList reads one.
func (r *Reader) TakeList() (values []int64) {
	for range r.Take() {
		values = append(values, r.Take())
	}
	return values
}

func (w *Writer) putBytes(data []byte) {
	w.Put(int64(len(data)))
	w.Bytes = append(w.Bytes, data...)
}

// takeBytes returns part of the message.
func (r *Reader) takeBytes() (data []byte) {
	length := r.Take()
	data, r.Bytes = r.Bytes[:length], r.Bytes[length:]
	return data
}

// PutFlags writes a few booleans.
func (w *Writer) PutFlags(flags ...bool) {
	var bits int64
	for i, flag := range flags {
		if flag {
			bits |= 1 << i
		}
	}
	w.Put(bits)
}

// TakeFlags reads them.
func (r *Reader) TakeFlags(flags ...*bool) {
	bits := r.Take()
	for i, flag := range flags {
		*flag = bits>>i&1 != 0
	}
}

// What may stand in the place of a type's number.
const (
	noType = -1 - iota
	newElement
	newDerived
	forgetTypes
)

// Programs that make a datatype for each message would otherwise fill the memory.
const maxTypes = 1 << 14

func (w *Writer) putSegment(segment model.Segment) {
	if w.Put(segment.Address, segment.Count); len(w.types) > maxTypes {
		clear(w.types)
		w.Put(forgetTypes)
	}
	w.putType(segment.Type)
}

func (r *Reader) takeSegment() model.Segment {
	return model.Segment{Address: r.Take(), Count: r.Take(), Type: r.takeType()}
}

func (w *Writer) putType(t *datatype.Type) {
	if t == nil {
		w.Put(noType)
		return
	} else if number, known := w.types[t]; known {
		w.Put(number)
		return
	}
	if pieces := t.Pieces(); pieces == nil && t.Uniform != nil {
		index := slices.IndexFunc(schema.Elements(), func(element schema.Element) bool { return element.Name == t.Uniform.Name })
		w.Put(newElement, int64(index), t.Size, t.Extent)
		w.PutFlags(t.Uniform.AnyRounding)
	} else {
		w.Put(newDerived, int64(len(pieces)))
		for _, piece := range pieces {
			w.Put(piece.Displacement, piece.Blocks, piece.Stride, piece.Items)
			w.putType(piece.Type)
		}
		w.Put(t.Extent)
	}
	if w.types == nil {
		w.types = map[*datatype.Type]int64{}
	}
	w.types[t] = int64(len(w.types))
}

// takeType meets no error, since the writer had made the same type.
func (r *Reader) takeType() (t *datatype.Type) {
	switch number := r.Take(); number {
	case noType:
		return nil
	case forgetTypes:
		r.types = nil
		return r.takeType()
	case newElement:
		t, _ = datatype.NewElement(r.Take(), r.Take(), r.Take())
		var anyRounding bool
		r.TakeFlags(&anyRounding)
		if anyRounding {
			t = t.WithAnyRounding()
		}
	case newDerived:
		pieces := make([]datatype.Piece, r.Take())
		for i := range pieces {
			pieces[i] = datatype.Piece{Displacement: r.Take(), Blocks: r.Take(), Stride: r.Take(), Items: r.Take(), Type: r.takeType()}
		}
		t, _ = datatype.New(pieces, r.Take())
	default:
		return r.types[number]
	}
	r.types = append(r.types, t)
	return t
}
