package schema

// The kinds of operation on files.
const (
	KindOpenFile    Kind = "open_file"
	KindFileAccess  Kind = "file_access"  // a read or a write
	KindFileEnd     Kind = "file_end"     // the end of a split collective
	KindFileControl Kind = "file_control" // any other call on a file
)

// The kinds of operation within a process, other than KindLocal.
const (
	KindConvert        Kind = "convert" // packs to, or unpacks from, a portable representation
	KindCreateOperator Kind = "create_operator"
	KindQuery          Kind = "query" // of a datatype or a status; it is recorded only if its answer is wrong
)

// The variants of KindQuery, besides VariantGetSize and VariantPack.
const (
	VariantBounds     Variant = "bounds"
	VariantTrueBounds Variant = "true_bounds"
	VariantItems      Variant = "items"
	VariantElements   Variant = "elements"
)

// The variants of KindFileAccess, by what determines the position in the file.
const (
	VariantExplicit      Variant = "explicit"
	VariantOwnPointer    Variant = "own_pointer"
	VariantSharedPointer Variant = "shared_pointer"
	VariantOrdered       Variant = "ordered" // the shared pointer, in order of rank
)

// The variants of KindFileControl.
const (
	VariantCloseFile      Variant = "close_file"
	VariantDeleteFile     Variant = "delete_file"
	VariantSyncFile       Variant = "sync_file"
	VariantSetView        Variant = "set_view"
	VariantSetSize        Variant = "set_size"
	VariantPreallocate    Variant = "preallocate"
	VariantSetAtomicity   Variant = "set_atomicity"
	VariantSeek           Variant = "seek"
	VariantSeekShared     Variant = "seek_shared"
	VariantGetSize        Variant = "get_size"
	VariantPosition       Variant = "position"
	VariantSharedPosition Variant = "shared_position"
	VariantByteOffset     Variant = "byte_offset"
)

// DefineFile is a file that the communicator Object has opened. It has RoleMode, and RolePath with one byte in each
// value.
var DefineFile = definition("file")

// FileMode is how a file is opened. It is the same whatever library was recorded.
type FileMode int64

// The modes.
const (
	ModeCreate FileMode = 1 << iota
	ModeReadOnly
	ModeWriteOnly
	ModeReadWrite
	ModeDeleteOnClose
	ModeUniqueOpen
	ModeExclusive
	ModeAppend
	ModeSequential
)

// Whence is what a seek counts from.
type Whence int64

// The origins of a seek.
const (
	FromStart Whence = iota
	FromPointer
	FromEnd
)

// Representation is how values are stored in a file.
type Representation int64

// The representations.
const (
	Native Representation = iota
	External32
	OtherRepresentation
)

// UnknownOffset stands for a place in a file that the recorder could not work out.
const UnknownOffset = -1
