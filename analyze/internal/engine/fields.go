package engine

import (
	"encoding/binary"
	"reflect"
	"sync"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Most of a message is the numbers in structs within structs. Reflecting on each took longer than checking them, so a
// struct's fields are listed once, by their offsets.

// layout is the exported fields of a struct, with those of the structs and arrays in it.
type layout struct {
	words, bytes []uintptr // the offsets of the numbers of 64 bits, and of 8
	others       []field
	// sites has the offsets of a process and of the number of one of its sites.
	sites [][2]uintptr
}

type field struct {
	offset uintptr
	of     reflect.Type
}

var layouts sync.Map // by reflect.Type

func layoutOf(t reflect.Type) *layout {
	if known, found := layouts.Load(t); found {
		return known.(*layout)
	}
	l := &layout{}
	l.add(t, 0)
	layouts.Store(t, l)
	return l
}

func (l *layout) add(t reflect.Type, offset uintptr) {
	if t == reflect.TypeFor[op.Call]() || t == reflect.TypeFor[ledger.UncheckedKey]() {
		process, _ := t.FieldByName("Process")
		site, _ := t.FieldByName("Site")
		l.sites = append(l.sites, [2]uintptr{offset + process.Offset, offset + site.Offset})
	}
	switch t.Kind() {
	case reflect.Struct:
		for member := range t.Fields() {
			if member.IsExported() {
				l.add(member.Type, offset+member.Offset)
			}
		}
	case reflect.Array:
		for i := range uintptr(t.Len()) {
			l.add(t.Elem(), offset+i*t.Elem().Size())
		}
	case reflect.Int64, reflect.Uint64, reflect.Float64:
		l.words = append(l.words, offset)
	case reflect.Bool, reflect.Int8, reflect.Uint8:
		l.bytes = append(l.bytes, offset)
	default:
		l.others = append(l.others, field{offset, t})
	}
}

func (e *encoder) fields(v reflect.Value) {
	if !v.CanAddr() {
		copied := reflect.New(v.Type()).Elem()
		copied.Set(v)
		v = copied
	}
	l, base, data := layoutOf(v.Type()), v.Addr().UnsafePointer(), e.data
	for _, offset := range l.words {
		data = binary.AppendVarint(data, *(*int64)(unsafe.Add(base, offset)))
	}
	for _, offset := range l.bytes {
		data = append(data, *(*byte)(unsafe.Add(base, offset)))
	}
	e.data = data
	for _, at := range l.sites {
		e.carrier.noteSite(*(**op.Process)(unsafe.Add(base, at[0])), *(*int64)(unsafe.Add(base, at[1])))
	}
	for _, f := range l.others {
		// Nil is the commonest value of all.
		if at := unsafe.Add(base, f.offset); f.isNilAt(at) {
			e.data = append(e.data, nilPointer)
		} else {
			e.value(reflect.NewAt(f.of, at).Elem())
		}
	}
}

func (f field) mayBeNil() bool { return f.of.Kind() == reflect.Pointer || f.of.Kind() == reflect.Slice }

// isNilAt relies on a slice beginning with its pointer.
func (f field) isNilAt(at unsafe.Pointer) bool { return f.mayBeNil() && *(*unsafe.Pointer)(at) == nil }

// fields takes a struct that is zero.
func (d *decoder) fields(v reflect.Value) {
	l, base := layoutOf(v.Type()), v.Addr().UnsafePointer()
	for _, offset := range l.words {
		*(*int64)(unsafe.Add(base, offset)) = d.take()
	}
	for i, offset := range l.bytes {
		*(*byte)(unsafe.Add(base, offset)) = d.data[i]
	}
	d.data = d.data[len(l.bytes):]
	for _, f := range l.others {
		if f.mayBeNil() && d.data[0] == nilPointer {
			d.data = d.data[1:]
		} else {
			d.value(reflect.NewAt(f.of, unsafe.Add(base, f.offset)).Elem())
		}
	}
}
