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

// layout lists the exported fields of a type, including those of nested structs and arrays.
//
// A value is written as a bitmap, followed by the items whose bits are set. The bitmap has a bit for each word that has
// changed, each constant that has changed, and each reference that is not nil.
type layout struct {
	of   reflect.Type
	size uintptr
	// isRaw is set for a type that is not aligned to words, such as a byte. Its bytes are copied as they are.
	isRaw bool
	// hasPointers counts the unexported fields too.
	hasPointers, isBuffer bool

	words       []word
	constants   []constantField
	references  []reference
	bitmapBytes int
	children    int // how many targets the references have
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
	// targets has the layout of what a pointer points at, of a slice's elements, of a map's keys and values, or of each
	// type of step. Their entries in previous.children begin at firstChild.
	targets    []*layout
	firstChild int
}

// maxBitmapBits bounds the number of words, constants and references of a type, so that its bitmap fits in a uint64.
const maxBitmapBits = 64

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
	if !l.isRaw {
		l.add(t, 0, true)
	}
	bits := len(l.words) + len(l.constants) + len(l.references)
	if bits > maxBitmapBits {
		panic(t.String() + " has too many fields to be sent")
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
	r := reference{offset: offset, of: t, kind: t.Kind(), firstChild: l.children}
	switch r.kind {
	case reflect.Pointer, reflect.Slice:
		r.targets = []*layout{compile(t.Elem())}
	case reflect.Map:
		r.targets = []*layout{compile(t.Key()), compile(t.Elem())}
	case reflect.Interface:
		for _, step := range steps {
			r.targets = append(r.targets, compile(reflect.TypeOf(step).Elem()))
		}
	}
	l.references, l.children = append(l.references, r), l.children+len(r.targets)
}
