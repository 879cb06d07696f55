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

// steps lists the types that an op.Step can have. op.Step is the only interface that a message may hold.
var steps = []op.Step{
	&op.At{}, &op.Enqueue{}, &op.Post{}, &op.Await{}, &op.Enter{}, &op.Leave{}, &op.PossibleSync{}, &op.Connect{}, &op.SendByContent{}, &op.CancelSend{},
	&op.ReceiveByContent{}, &op.Finish{}, &op.UnrecordedPeer{}, &op.LockWord{}, &op.Wait{}, &op.Join{}, &op.Free{}, &op.Attach{}, &op.Detach{},
	&op.WindowSnapshot{}, &op.Interval{}, &op.Issue{}, &op.UseBuffer{}, &op.Complete{}, &op.Scratch{}, &op.Share{},
	&order.PossibleSyncRun{}, &order.PossibleSyncSummary{}, &order.Advance{}, &order.Unrecorded{}, &order.Notify{}, &order.Waited{}, &op.FileStep{},
	&op.Key{}, &op.DeliveryGuarantee{}, &op.RemoteWriteCount{},
	&sequence.Entered{}, &sequence.CommonClock{}, &sequence.LockHold{}, &sequence.TraceCutShort{},
}

// stepTypes has the typeOf each element of steps.
var stepTypes = func() (types []unsafe.Pointer) {
	for _, step := range steps {
		types = append(types, typeOf(step))
	}
	return types
}()

// typeOf returns the address of a step's type descriptor, which is faster to compare than a reflect.Type.
func typeOf(step op.Step) unsafe.Pointer {
	return reflect.ValueOf(reflect.TypeOf(step)).UnsafePointer()
}

// layout lists the exported fields of a type, including those of nested structs and arrays. A type has a separate
// layout for each field that points to it, since successive values of one field differ least.
//
// A value is written as a bitmap, followed by the items whose bits are set. The bitmap has a bit for each word that has
// changed, each constant that has changed, and each reference that is not nil.
type layout struct {
	of     reflect.Type
	size   uintptr
	number int // unique among the layouts
	// isRaw is set for a type that is not aligned to words, such as a byte. Its bytes are copied as they are.
	isRaw bool
	// hasPointers counts the unexported fields too.
	hasPointers, isBuffer bool

	words       []word
	constants   []constantField
	references  []reference
	bitmapBytes int
	// sites has the offsets of each pair of fields that names a call site: a process, and the site's ID in that
	// process.
	sites [][2]uintptr
}

// word is eight aligned bytes that hold numeric fields. The mask has the bits of the exported ones.
type word struct {
	offset uintptr
	mask   int64
}

type constantField struct {
	offset uintptr
	*constant
}

// reference is a field that is a pointer, a slice, a string, a map or a step. The first word of each of these is zero
// if it is nil.
type reference struct {
	offset uintptr
	of     reflect.Type
	kind   reflect.Kind
	// target is the layout of what a pointer points at, or of an element. key is set only for a map, and types only for
	// a step.
	target, key *layout
	types       []*layout
}

// maxBitmapBits bounds the number of words, constants and references of a type, so that its bitmap fits in a uint64.
const maxBitmapBits = 64

func at[T any](base unsafe.Pointer, offset uintptr) *T { return (*T)(unsafe.Add(base, offset)) }

// layoutKey identifies a layout: a type, and the field that points to it. The top-level value of a message has no
// owner.
type layoutKey struct {
	owner  reflect.Type
	offset uintptr
	of     reflect.Type
}

var (
	layouts   = map[layoutKey]*layout{}
	compiling sync.Mutex
)

func layoutOf[T any]() *layout {
	compiling.Lock()
	defer compiling.Unlock()
	return compile(layoutKey{of: reflect.TypeFor[T]()})
}

// compile returns the layout for a key. That may be still incomplete, since a type can point back to itself.
func compile(p layoutKey) *layout {
	if known := layouts[p]; known != nil {
		return known
	}
	l := &layout{of: p.of, size: p.of.Size(), number: len(layouts), isRaw: p.of.Align() < wordSize, isBuffer: p.of == reflect.TypeFor[op.Buffer]()}
	layouts[p] = l
	if !l.isRaw {
		l.add(p.of, 0, true)
	}
	bits := len(l.words) + len(l.constants) + len(l.references)
	if bits > maxBitmapBits {
		panic(p.of.String() + " has too many fields to be sent")
	}
	l.bitmapBytes = (bits + 7) / 8
	return l
}

// add adds a field of the layout's type, and recursively the fields in it.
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
		r.target = compile(layoutKey{l.of, offset, t.Elem()})
	case reflect.Map:
		r.key, r.target = compile(layoutKey{l.of, offset, t.Key()}), compile(layoutKey{l.of, offset, t.Elem()})
	case reflect.Interface:
		for _, step := range steps {
			r.types = append(r.types, compile(layoutKey{l.of, offset, reflect.TypeOf(step).Elem()}))
		}
	}
	l.references = append(l.references, r)
}

// byLayout is a table that is indexed by the number of a layout.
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
