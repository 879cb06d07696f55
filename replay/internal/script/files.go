package script

import (
	"errors"
	"fmt"
	"strings"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// File is a file that the job opened. A replay creates its own in a scratch folder. A path in a trace only tells files
// apart, and is never opened.
type File struct {
	Number int
	// Size is the file's size before the job first opened it, or -1 if it did not exist. Its content is not known.
	Size int64
}

// View is the part of a file that a rank reads and writes: items of a type, one after another from a displacement on.
type View struct {
	Displacement   int64
	Unit, Type     *Object // MPI's etype and filetype
	Representation schema.Representation
	// set is the MPI_File_set_view that set the view.
	set Link
}

// openFile is one rank's state of a file that it has open.
type openFile struct {
	view  *View
	split *Op // the split collective that has begun
}

// files is the state of a pass that concerns the job's files.
type files struct {
	byPath    map[string]*File
	pathOf    map[uint64]string     // by the identity that the file system gave
	opening   map[*Pairing]*opening // calls of MPI_File_open that some member has yet to make
	fileCount int
}

type opening struct {
	file    *File
	members int
}

// maxFileOffset keeps sums and products of offsets from overflowing.
const maxFileOffset = 1 << 56

var errImpossibleOffset = errors.New("it has an impossible offset in its file")

func (r *rank) lowerFile(op *Op) error {
	c := r.call
	op.Flags = 0
	switch {
	case c.Operation.Variant == schema.VariantDeleteFile:
		delete(r.byPath, r.pathOf[r.fileState(schema.MarkInitial).Changed]) // the next open of its path gets a new file
		return errOmitted
	case c.Result != 0:
		return errUnsupported
	case c.Object == 0:
		return ErrUnmodelled // as in a trace of format 1
	case op.Is(schema.KindOpenFile):
		return r.openFile(op)
	}
	op.On = r.object(op, c.Object, ClassFile)
	if op.On == nil {
		return unknown("a file")
	}
	op.Group = op.On.group
	op.File = op.On.Made.Op.File
	op.View = op.On.open.view
	op.Displacement = c.Target.Address
	if op.Displacement < -maxFileOffset || op.Displacement > maxFileOffset {
		return errImpossibleOffset
	}
	switch op.Operation.Kind {
	case schema.KindFileAccess:
		return r.accessFile(op)
	case schema.KindFileEnd:
		return r.endSplit(op)
	}
	return r.controlFile(op)
}

// fileState returns the file's recorded state at the call's entry or exit. Its Offset is the size, or -1 if there was
// no file, and its Changed is the file's identity.
func (r *rank) fileState(mark schema.Marks) schema.Snapshot {
	for _, s := range r.call.Snapshots {
		if s.Part == schema.PartFileState && s.Has(mark) {
			return s
		}
	}
	return schema.Snapshot{Offset: -1}
}

func (r *rank) openFile(op *Op) error {
	definition := r.call.definition(schema.DefineFile)
	if definition == nil {
		return ErrUnmodelled
	} else if err := r.setObject(op, ClassComm); err != nil || op.Group.IsInter() {
		return unknown("a communicator")
	}
	// Drop MPI_MODE_EXCL, since a replay may have created the file already.
	mode := schema.FileMode(definition.Arg(schema.RoleMode)) &^ schema.ModeExclusive
	op.Args = Args{schema.RoleMode: {int64(mode)}}
	channel, err := r.enterCollective(op, op.Group, collectiveArgs{signature: uint64(mode)})
	if err != nil {
		return err
	}
	op.File = r.fileOpenedBy(op, fmt.Sprint(definition.List(schema.RolePath)))
	// The job opened the file without creating it, so the replay must create it beforehand.
	if mode&schema.ModeCreate == 0 && op.File.Size < 0 {
		op.File.Size = 0
	}
	group := *op.Group
	group.Scope, group.calls = r.scope(int64(channel.Scope), channel.Tag), 0
	object := op.make(ClassFile)
	object.group, object.open = &group, &openFile{view: &View{Unit: Bytes, Type: Bytes}}
	r.objects[definition.Handle] = object
	return nil
}

// fileOpenedBy returns the file that an MPI_File_open opens. All members get the same one, even if their paths differ.
func (r *rank) fileOpenedBy(op *Op, path string) *File {
	pairing := op.Matches[0].Pairing
	if r.opening[pairing] == nil {
		if r.byPath[path] == nil {
			r.fileCount++
			r.byPath[path] = &File{Number: r.fileCount, Size: min(max(r.fileState(schema.MarkInitial).Offset, -1), maxFileOffset)}
		}
		r.opening[pairing] = &opening{file: r.byPath[path]}
	}
	o := r.opening[pairing]
	o.members++
	if o.members == op.Group.Size() {
		delete(r.opening, pairing)
	}
	r.pathOf[r.fileState(schema.MarkFinal).Changed] = path
	return o.file
}

func (r *rank) accessFile(op *Op) error {
	c := r.call
	writes := op.Operation.Takes(schema.RoleSendBuffer)
	if err := r.setBuffers(op, c.Send, c.Recv, writes, !writes); err != nil {
		return err
	} else if op.Displacement < 0 || saturatingProduct(op.Displacement, op.View.Unit.Layout.Size) > maxFileOffset {
		return errImpossibleOffset
	}
	if op.IsCollectiveAccess() {
		if _, err := r.enterCollective(op, op.Group, collectiveArgs{}); err != nil {
			return err
		}
	}
	op.Needs = append(op.Needs, &op.View.set)
	r.chooseFills(op, c.Seq)
	if op.Operation.Form == schema.FormNonblocking {
		r.addRequest(op)
		if !op.Operation.Takes(schema.RoleRequest) {
			op.On.open.split = op
		}
	}
	return nil
}

// IsCollectiveAccess reports whether the operation is a collective read or write of a file.
func (o *Op) IsCollectiveAccess() bool {
	return o.Is(schema.KindFileAccess) && (o.Operation.Variant == schema.VariantOrdered || strings.Contains(o.Name(), "_all"))
}

// endSplit lowers the end of a split collective access, such as MPI_File_read_all_end.
func (r *rank) endSplit(op *Op) error {
	begun := op.On.open.split
	if begun == nil || r.request(begun.Seq) == nil {
		return errOmitted
	} else if strings.TrimSuffix(op.Name(), "_end") != strings.TrimSuffix(strings.TrimSuffix(begun.Name(), "_c"), "_begin") {
		return errors.New("it ends another call than the one that began")
	}
	op.On.open.split = nil
	r.completeRequest(op, begun.Seq)
	return nil
}

func (r *rank) controlFile(op *Op) (err error) {
	own := collectiveArgs{}
	switch op.Operation.Variant {
	case schema.VariantPlain:
		return errOmitted // the call only sets hints
	case schema.VariantSeek, schema.VariantGetSize, schema.VariantPosition, schema.VariantSharedPosition, schema.VariantByteOffset:
		op.Needs = append(op.Needs, &op.View.set)
		return nil
	case schema.VariantSeekShared:
		op.Needs, own.signature = append(op.Needs, &op.View.set), r.hash(op.Displacement, op.Args.First(schema.RoleWhence))
	case schema.VariantSetSize, schema.VariantPreallocate:
		own.size = op.Args.First(schema.RoleSize)
		if own.size < 0 || own.size > maxFileOffset {
			return errImpossibleOffset
		}
	case schema.VariantSetView:
		err = r.setView(op)
	}
	if err != nil {
		return err
	}
	if _, err := r.enterCollective(op, op.Group, own); err != nil {
		return err
	}
	if op.Operation.Variant == schema.VariantCloseFile {
		op.free(op.On)
	}
	return nil
}

func (r *rank) setView(op *Op) error {
	unit, unitErr := r.mpiType(op, op.Args.First(schema.RoleOldType))
	tile, tileErr := r.mpiType(op, r.call.Target.Type)
	op.View = &View{op.Displacement, unit, tile, schema.Representation(op.Args.First(schema.RoleRepresentation)), Link{op}}
	switch {
	case unitErr != nil || tileErr != nil:
		return unknown("a datatype")
	case op.Displacement < 0:
		return errors.New("its view starts at the shared pointer")
	case op.View.Representation != schema.Native && op.View.Representation != schema.External32:
		return errors.New("it has a data representation of the program's own")
	}
	op.On.open.view = op.View
	return nil
}

// Layout returns the view in the form that the checker uses.
func (v *View) Layout() lowered.View {
	return lowered.View{Displacement: v.Displacement, Unit: v.Unit.Layout.Size, Type: v.Type.Layout}
}
