package codec

import (
	"reflect"
	"sync"
	"unsafe"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/sequence"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// steps lists the types that an op.Step can have. It is the one interface that a message may hold.
var steps = []op.Step{
	&op.At{}, &op.Enqueue{}, &op.Post{}, &op.Await{}, &op.Enter{}, &op.Leave{}, &op.PossibleSync{}, &op.Connect{}, &op.SendByContent{}, &op.CancelSend{},
	&op.ReceiveByContent{}, &op.Finish{}, &op.UnrecordedPeer{}, &op.LockWord{}, &op.Wait{}, &op.Join{}, &op.Free{}, &op.Attach{}, &op.Detach{},
	&op.WindowSnapshot{}, &op.Interval{}, &op.Issue{}, &op.UseBuffer{}, &op.Complete{}, &op.Scratch{}, &op.Share{},
	&order.PossibleSyncRun{}, &order.PossibleSyncSummary{}, &order.Advance{}, &order.Unrecorded{}, &order.Notify{}, &order.Waited{}, &op.FileStep{},
	&op.Key{}, &op.DeliveryGuarantee{}, &op.RemoteWriteCount{},
	&sequence.Entered{}, &sequence.CommonClock{}, &sequence.LockHold{}, &sequence.TraceCutShort{},
}

// stepTypes has the typeOf each of those.
var stepTypes = func() (types []unsafe.Pointer) {
	for _, step := range steps {
		types = append(types, typeOf(step))
	}
	return types
}()

func typeOf(step op.Step) unsafe.Pointer {
	return reflect.ValueOf(reflect.TypeOf(step)).UnsafePointer()
}

// layout lists the exported fields of a type, with those of the structs and arrays in it. A type has one for each field
// that leads to it, since the values in one field are the most alike.
//
// A value is written as a bit for each word that has changed, each constant that has changed and each reference that is not
// nil; and then those whose bits are set.
type layout struct {
	of     reflect.Type
	size   uintptr
	number int // tells it from the others
	// isRaw is set for a type that is not made of whole words, such as a byte. It is written as it is.
	isRaw bool
	// hasPointers counts the unexported fields too.
	hasPointers, isBuffer bool

	words       []word
	constants   []constantField
	references  []reference
	bytesOfBits int
	// sites has the offsets of a process and of the number of one of its sites.
	sites [][2]uintptr
}

// word is eight bytes that hold numbers. The mask has the bits of those that are exported.
type word struct {
	offset uintptr
	mask   int64
}

type constantField struct {
	offset uintptr
	*constant
}

// reference is a pointer, a slice, a string, a map or a step. Each begins with a word that is nil if it is.
type reference struct {
	offset uintptr
	of     reflect.Type
	kind   reflect.Kind
	// target is what a pointer points at, or an element. Only a map has a key, and only a step its types.
	target, key *layout
	types       []*layout
}

// mostBits bounds the words, constants and references of a type.
const mostBits = 64

func at[T any](base unsafe.Pointer, offset uintptr) *T { return (*T)(unsafe.Add(base, offset)) }

// place is a type, as a field leads to it. The value that a message starts with has no owner.
type place struct {
	owner  reflect.Type
	offset uintptr
	of     reflect.Type
}

var (
	layouts   = map[place]*layout{}
	compiling sync.Mutex
)

func layoutOf[T any]() *layout {
	compiling.Lock()
	defer compiling.Unlock()
	return compile(place{of: reflect.TypeFor[T]()})
}

// compile may return a layout that is still being compiled, since a type can lead back to itself.
func compile(p place) *layout {
	if known := layouts[p]; known != nil {
		return known
	}
	l := &layout{of: p.of, size: p.of.Size(), number: len(layouts), isRaw: p.of.Align() < wordSize, isBuffer: p.of == reflect.TypeFor[op.Buffer]()}
	layouts[p] = l
	if !l.isRaw {
		l.add(p.of, 0, true)
	}
	bits := len(l.words) + len(l.constants) + len(l.references)
	if bits > mostBits {
		panic(p.of.String() + " has too many fields to be sent")
	}
	l.bytesOfBits = (bits + 7) / 8
	return l
}

func (l *layout) add(t reflect.Type, offset uintptr, isExported bool) {
	holdsSite := t == reflect.TypeFor[op.Call]() || t == reflect.TypeFor[ledger.UncheckedKey]()
	if holdsSite && isExported {
		process, _ := t.FieldByName("Process")
		site, _ := t.FieldByName("Site")
		l.sites = append(l.sites, [2]uintptr{offset + process.Offset, offset + site.Offset})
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
		for i := range t.Size() {
			l.addByte(offset + i)
		}
	case !isNumber:
		l.hasPointers = true
		if isExported {
			l.addPointer(t, offset)
		}
	}
}

func (l *layout) addByte(offset uintptr) {
	start := offset - offset%wordSize
	if len(l.words) == 0 || l.words[len(l.words)-1].offset != start {
		l.words = append(l.words, word{offset: start})
	}
	(*[wordSize]byte)(unsafe.Pointer(&l.words[len(l.words)-1].mask))[offset-start] = 0xff
}

func (l *layout) addPointer(t reflect.Type, offset uintptr) {
	if c := constantOf(t); c != nil {
		l.constants = append(l.constants, constantField{offset, c})
		return
	}
	r := reference{offset: offset, of: t, kind: t.Kind()}
	switch r.kind {
	case reflect.Pointer, reflect.Slice:
		r.target = compile(place{l.of, offset, t.Elem()})
	case reflect.Map:
		r.key, r.target = compile(place{l.of, offset, t.Key()}), compile(place{l.of, offset, t.Elem()})
	case reflect.Interface:
		for _, step := range steps {
			r.types = append(r.types, compile(place{l.of, offset, reflect.TypeOf(step).Elem()}))
		}
	}
	l.references = append(l.references, r)
}

// byLayout has something for each layout that has been used.
type byLayout[T any] []*T

func (all *byLayout[T]) find(l *layout) *T {
	if l.number < len(*all) {
		return (*all)[l.number]
	}
	return nil
}

func (all *byLayout[T]) add(l *layout, value *T) *T {
	*all = append(*all, make([]*T, max(l.number+1-len(*all), 0))...)
	(*all)[l.number] = value
	return value
}
