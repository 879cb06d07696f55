package op

import (
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// FileStep is the start or the end of a call on a file. An access ends when it completes.
type FileStep struct {
	At
	Action FileAction
	Scope  Scope // of the opening that it uses, which all members share
	Call   Call  // at its entry
	// Result is nil at the start.
	Result *FileResult

	File *File // that it opens
	View View
	// An access has Size bytes of the view, from Start on unless the Pointer is shared. Start may be schema.UnknownOffset.
	Pointer     Pointer
	Start, Size int64
	// Encoding is empty if the file gets the bytes as they were recorded. Accesses with the same one compare.
	Encoding string
	// Reversed is the size of the values whose bytes the file has in reverse order, or 0.
	Reversed int64
	// Seek is the call that last moved the pointer. It has no Operation if there is none.
	Seek Call
	// Value is a size, an offset in etypes, or 1 for atomic mode.
	Value  int64
	Whence schema.Whence
}

// FileAction is what a call does to a file.
type FileAction uint8

// The actions.
const (
	OpenFile FileAction = iota
	CloseFile
	DeleteFile
	SyncFile
	ReadFile
	WriteFile
	SetFileSize
	PreallocateFile
	GetFileSize
	SetAtomicity
	SetSharedPointer
	GetSharedPointer
	OmitCall // a slice of a trace has left out a call, which may have been any of these
)

// Pointer is what gives an access its place.
type Pointer uint8

// The pointers.
const (
	OwnPointer     Pointer = iota // or an explicit offset
	SharedPointer                 // in whatever order the members come
	OrderedPointer                // the shared one, in order of rank
)

// File is one opening of a file, as one of its members has it.
type File struct {
	Path          string // empty if the file system does not show it
	Members       int
	Rank          int64 // among those
	Appends       bool
	DeleteOnClose bool
}

// FileResult is how a call on a file ended.
type FileResult struct {
	Succeeded bool
	Ended     Call
	Op        *Op // of an access
	// Before and After are what the file system said as the call began and as it ended.
	Before, After FileState
	// Answer is a size, a pointer in etypes, or the bytes that a status counts. The program may not have wanted those.
	Answer                  int64
	HasAnswer, AnswerIsSeen bool
	// Misplaced is set if another thread used the same pointer meanwhile.
	Misplaced bool
	Sums      *FileSums // nil if there are none
}

// FileState is what the file system says of a file.
type FileState struct {
	Known bool
	// Local is set if Modified is by the rank's own clock, and Settled if any later change would show in it.
	Local, Settled bool
	Size           int64 // -1 if there is no such file
	Modified       int64 // Unix time
	Identity       uint64
}

// FileSums has a sum for each cell of a file that the first Length bytes of an access span.
type FileSums struct {
	Length, CellSize int64
	Cells            []uint64
}

// View is the bytes of a file that a rank sees: those of copies of a type, from a displacement on.
type View struct {
	Displacement int64
	Type         *datatype.Type // nil if the view is not known
	Unit         int64          // the size of an etype
}

// No file is larger, so sums of a few offsets cannot overflow.
const maxFileSize = 1 << 56

func (v View) copiesFor(end int64) int64 { return (end-1)/v.Type.Size + 1 }

// Holds reports whether some bytes of the view are known to lie in the file in ascending order. The other methods take
// only such bytes.
func (v View) Holds(start, length int64) bool {
	isKnown := v.Type != nil && v.Type.Size > 0 && v.Type.Low >= 0 && v.Unit > 0
	if !isKnown || min(v.Displacement, start, length) < 0 || max(v.Displacement, start, length) > maxFileSize {
		return false
	}
	copies := v.copiesFor(max(start+length, 1))
	return v.Type.Fits(copies) && v.Type.Ascends(copies)
}

// IsContiguous reports whether the view has no holes.
func (v View) IsContiguous() bool { return v.Type != nil && v.Type.Dense(2) }

// Runs returns a cursor over some bytes.
func (v View) Runs(start, length int64) *datatype.Cursor {
	return v.Type.Cursor(v.Displacement, start, length)
}

// MostRuns returns a bound on the number of those.
func (v View) MostRuns(length int64) float64 {
	return min(v.Type.MostRuns(v.copiesFor(max(length, 1))+1), float64(length))
}

// Offset returns where a byte lies in the file.
func (v View) Offset(start int64) int64 {
	offset, _ := v.Runs(start, 1).Next()
	return offset
}

// Span returns the range of the file from the first of some bytes to the last.
func (v View) Span(start, length int64) Span {
	if length == 0 {
		return Span{}
	}
	return Span{v.Offset(start), v.Offset(start+length-1) + 1}
}

// Below returns how many of some bytes lie before an offset of the file.
func (v View) Below(start, length, offset int64) int64 {
	if length == 0 || v.Offset(start+length-1) < offset {
		return length
	}
	return int64(sort.Search(int(length), func(i int) bool { return v.Offset(start+int64(i)) >= offset }))
}

// End returns the start of the first etype that begins after a file's last byte, or schema.UnknownOffset.
func (v View) End(size int64) int64 {
	if !v.Holds(0, 1) || v.Type.Extent < v.Type.Size {
		return schema.UnknownOffset
	}
	enough := (max(size-v.Displacement, 0)/v.Type.Extent + 1) * v.Type.Size
	if !v.Holds(0, enough) {
		return schema.UnknownOffset
	}
	return (v.Below(0, enough, size) + v.Unit - 1) / v.Unit * v.Unit
}

// Advance moves a start by so many etypes. Either may be, or become, schema.UnknownOffset.
func (v View) Advance(start, etypes int64) int64 {
	isInRange := v.Unit > 0 && -maxFileSize/v.Unit <= etypes && etypes <= maxFileSize/v.Unit
	if start < 0 || !isInRange {
		return schema.UnknownOffset
	}
	return max(start+etypes*v.Unit, schema.UnknownOffset)
}
