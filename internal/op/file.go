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
	Scope  Scope // identifies the collective open that the call uses, and is the same for all members
	Call   Call  // the call at its entry
	// Result is nil at the start.
	Result *FileResult

	File *File // set at the end of a successful open
	View View
	// An access covers Size bytes of the View. With OwnPointer they begin at byte Start of the view, which may be
	// schema.UnknownOffset.
	Pointer     Pointer
	Start, Size int64
	// Encoding is empty if the recorded bytes are the file's bytes. Otherwise only accesses with the same Encoding can
	// be compared.
	Encoding string
	// Reversed is the size of the values whose bytes the file stores in reverse order, as external32 does; or 0.
	Reversed int64
	// Seek is the call that last set the individual file pointer. It has no Operation if there is none.
	Seek Call
	// Value is the call's argument: a size, an offset in etypes, or 1 for atomic mode.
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

// Pointer says how an access gets its position in the file.
type Pointer uint8

// The pointers.
const (
	OwnPointer     Pointer = iota // the individual file pointer, or an explicit offset
	SharedPointer                 // the shared file pointer, in whatever order the members arrive
	OrderedPointer                // the shared file pointer, in order of rank
)

// File is one member's view of a collective open.
type File struct {
	Path          string // empty if the file system does not show it
	Members       int
	Rank          int64 // the member's rank among the Members
	Appends       bool
	DeleteOnClose bool
}

// FileResult is how a call on a file ended.
type FileResult struct {
	Succeeded bool
	Ended     Call
	Op        *Op // set for an access
	// Before and After are the file's states as the call began and as it ended.
	Before, After FileState
	// Answer is what the library returned: a size, a pointer in etypes, or the byte count of a status. AnswerIsSeen is
	// false if the program ignored the status.
	Answer                  int64
	HasAnswer, AnswerIsSeen bool
	// Misplaced is set if another thread used the same file pointer at the same time, so that the position is not
	// known.
	Misplaced bool
	Sums      *FileSums // nil if there are none
}

// FileState is a file's status, as the file system reported it.
type FileState struct {
	Known bool
	// Local is set if Modified comes from the rank's own clock, and not a file server's. Settled is set if any later
	// change to the file is sure to give a different Modified.
	Local, Settled bool
	Size           int64  // -1 if there is no such file
	Modified       int64  // Unix time
	Identity       uint64 // a hash of the inode number and what else tells files apart
}

// FileSums has the checksums of the first Length bytes of an access. The file is divided into cells of CellSize bytes,
// and Cells has one checksum for each cell that those bytes span.
type FileSums struct {
	Length, CellSize int64
	Cells            []uint64
}

// View is an MPI file view: the bytes of the file that copies of the filetype select, from a displacement on. The start
// and length arguments of its methods count bytes of the view, and so skip the holes.
type View struct {
	Displacement int64
	Type         *datatype.Type // nil if the view is not known
	Unit         int64          // the size of an etype
}

// No file is larger, so sums of a few offsets cannot overflow.
const maxFileSize = 1 << 56

// copiesFor returns how many copies of the filetype the first end bytes of the view need.
func (v View) copiesFor(end int64) int64 { return (end-1)/v.Type.Size + 1 }

// Holds reports whether a range of the view is valid, and lies in the file in ascending order. Runs, Offset, Span and
// Below may only be given such a range.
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

// Runs returns a cursor over the contiguous pieces of the file that a range of the view covers.
func (v View) Runs(start, length int64) *datatype.Cursor {
	return v.Type.Cursor(v.Displacement, start, length)
}

// MostRuns returns an upper bound on the number of runs in a range of the given length.
func (v View) MostRuns(length int64) float64 {
	return min(v.Type.MostRuns(v.copiesFor(max(length, 1))+1), float64(length))
}

// Offset returns the file offset of a byte of the view.
func (v View) Offset(start int64) int64 {
	offset, _ := v.Runs(start, 1).Next()
	return offset
}

// Span returns the range of the file from the first to the last byte of a range of the view.
func (v View) Span(start, length int64) Span {
	if length == 0 {
		return Span{}
	}
	return Span{v.Offset(start), v.Offset(start+length-1) + 1}
}

// Below returns how many bytes of a range of the view lie before a file offset.
func (v View) Below(start, length, offset int64) int64 {
	if length == 0 || v.Offset(start+length-1) < offset {
		return length
	}
	return int64(sort.Search(int(length), func(i int) bool { return v.Offset(start+int64(i)) >= offset }))
}

// End returns the view position of the end of a file of the given size: the start of the first etype after the file's
// last byte. It may return schema.UnknownOffset.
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

// Advance returns a view position moved by a number of etypes. The position may be, or become, schema.UnknownOffset.
func (v View) Advance(start, etypes int64) int64 {
	isInRange := v.Unit > 0 && -maxFileSize/v.Unit <= etypes && etypes <= maxFileSize/v.Unit
	if start < 0 || !isInRange {
		return schema.UnknownOffset
	}
	return max(start+etypes*v.Unit, schema.UnknownOffset)
}
