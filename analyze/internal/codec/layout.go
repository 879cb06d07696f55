package codec

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// layout describes the exported fields of a type, including those of nested structs and arrays.
//
// A value is written as a bitmap with a bit for each of its words, followed by the words whose bits are set: numbers
// that have changed, constants that have changed, and references that are not nil.
type layout struct {
	of   reflect.Type
	size uintptr
	// isRaw is set for a type that is not aligned to words, such as a byte. Its bytes are copied as they are.
	isRaw bool
	// hasPointers counts the unexported fields too.
	hasPointers, isBuffer bool

	// masks has, for each word, the bits that belong to exported numbers.
	masks []int64
	// These bitmaps say which words hold numbers, constants and references, and which name a call site.
	numberWords, constantWords, referenceWords, siteWords uint64
	// These are indexed by word.
	constants  []*constant
	references []reference
	// fieldOffsets takes the place of all of the above in a struct that is too large for one bitmap. Each of its fields is
	// written as a value of its own.
	fieldOffsets []uintptr
	// targets has the layouts of those fields, or of what the references lead to.
	targets []*layout
	// sites has the offsets of each pair of fields that names a call site: a process, and the site's ID in that
	// process.
	sites [][2]uintptr
}

func (l *layout) bitmapBytes() int { return (len(l.masks) + 7) / 8 }

// bitOf returns a bitmap's bit for the word at an offset.
func bitOf(offset uintptr) uint64 { return 1 << (offset / wordSize) }

// reference is a field that is a pointer, a slice, a string, a map or a step. The first word of each of these is zero
// if it is nil.
type reference struct {
	of   reflect.Type
	kind reflect.Kind
	// target is the index of its first in layout.targets. A pointer has one. A slice has one for its first element and
	// one for the others, a map for its keys and for its values, and a step one for each type.
	target int
}

// maxWords is how many bits a bitmap has at most.
const maxWords = 64

func at[T any](base unsafe.Pointer, offset uintptr) *T { return (*T)(unsafe.Add(base, offset)) }

var (
	layouts   = map[reflect.Type]*layout{}
	compiling sync.Mutex
)

func layoutOf[T any]() *layout {
	compiling.Lock()
	defer compiling.Unlock()
	return compile(reflect.TypeFor[T]())
}

// compile returns a type's layout. That may be still incomplete, since a type can point back to itself.
func compile(t reflect.Type) *layout {
	if known := layouts[t]; known != nil {
		return known
	}
	l := &layout{of: t, size: t.Size(), isRaw: t.Align() < wordSize, isBuffer: t == reflect.TypeFor[op.Buffer]()}
	layouts[t] = l
	switch words := l.size / wordSize; {
	case l.isRaw:
	case words > maxWords:
		l.hasPointers = true
		for field := range t.Fields() {
			if field.IsExported() {
				l.fieldOffsets, l.targets = append(l.fieldOffsets, field.Offset), append(l.targets, compile(field.Type))
			}
		}
	default:
		l.masks, l.constants, l.references = make([]int64, words), make([]*constant, words), make([]reference, words)
		l.add(t, 0, true)
	}
	return l
}

// add adds a field of the layout's type, and recursively the fields in it.
func (l *layout) add(t reflect.Type, offset uintptr, isExported bool) {
	holdsSite := t == reflect.TypeFor[op.Call]() || t == reflect.TypeFor[ledger.UncheckedKey]()
	if holdsSite && isExported {
		process, _ := t.FieldByName("Process")
		site, _ := t.FieldByName("Site")
		l.sites = append(l.sites, [2]uintptr{offset + process.Offset, offset + site.Offset})
		l.siteWords |= bitOf(offset+process.Offset) | bitOf(offset+site.Offset)
	}
	isNumber := t.Kind() <= reflect.Float64
	switch {
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			l.add(field.Type, offset+field.Offset, isExported && field.IsExported())
		}
	case t.Kind() == reflect.Array:
		for i := range uintptr(t.Len()) {
			l.add(t.Elem(), offset+i*t.Elem().Size(), isExported)
		}
	case isNumber && isExported:
		l.numberWords |= bitOf(offset)
		for i := range t.Size() {
			*at[byte](unsafe.Pointer(&l.masks[0]), offset+i) = 0xff
		}
	case !isNumber:
		l.hasPointers = true
		if isExported {
			l.addPointer(t, offset)
		}
	}
}

func (l *layout) addPointer(t reflect.Type, offset uintptr) {
	word := offset / wordSize
	l.constants[word] = constantOf(t)
	if l.constants[word] != nil {
		l.constantWords |= bitOf(offset)
		return
	}
	l.references[word] = reference{t, t.Kind(), len(l.targets)}
	l.referenceWords |= bitOf(offset)
	switch t.Kind() {
	case reflect.Pointer:
		l.targets = append(l.targets, compile(t.Elem()))
	case reflect.Slice:
		l.targets = append(l.targets, compile(t.Elem()), compile(t.Elem()))
	case reflect.Map:
		l.targets = append(l.targets, compile(t.Key()), compile(t.Elem()))
	case reflect.Interface:
		for _, step := range stepTypes {
			l.targets = append(l.targets, compile(step.of))
		}
	}
}
