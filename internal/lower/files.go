package lower

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// This file lowers MPI-IO (MPI 4.1, chapter 14). Each call that concerns other ranks or the file's bytes becomes two
// steps, its start and its end. Every event carries its own view and position, so a trace may begin in the middle of a
// job.

// openFile is a file that the rank has open.
type openFile struct {
	op.File
	scope op.Scope
	// seek is the last call, other than an access, that moved the individual file pointer.
	seek op.Call
}

// fileCall is a call on a file from its start to its end.
type fileCall struct {
	step   op.FileStep
	result op.FileResult
}

const scopeOfFiles = -1

func (d *Definitions) defineFile(event *schema.Event) error {
	const longestPath = 4096
	comm, bytes := d.comms.get(event.Object), event.List(schema.RolePath)
	if len(bytes) > longestPath {
		return errors.New("a file has an impossible path")
	}
	if comm == nil {
		return nil
	}
	path := make([]byte, len(bytes))
	for i, value := range bytes {
		path[i] = byte(value)
	}
	mode := schema.FileMode(event.Arg(schema.RoleMode))
	comm.files++
	d.files.set(event.Handle, &openFile{scope: comm.Scope.Child(scopeOfFiles, comm.files), File: op.File{
		Path: string(path), Members: comm.Size(), Rank: comm.Rank, Appends: mode&schema.ModeAppend != 0, DeleteOnClose: mode&schema.ModeDeleteOnClose != 0,
	}})
	return nil
}

var fileActions = map[schema.Variant]op.FileAction{
	schema.VariantCloseFile: op.CloseFile, schema.VariantDeleteFile: op.DeleteFile, schema.VariantSyncFile: op.SyncFile,
	schema.VariantSetSize: op.SetFileSize, schema.VariantPreallocate: op.PreallocateFile, schema.VariantGetSize: op.GetFileSize,
	schema.VariantSetAtomicity: op.SetAtomicity, schema.VariantSetView: op.SetSharedPointer, schema.VariantSeekShared: op.SetSharedPointer,
	schema.VariantSharedPosition: op.GetSharedPointer,
}

// enterFileCall lowers the entry of a call on a file, other than a read or a write. An error from such a call is an
// ordinary result, and is not reported.
func (r *Rank) enterFileCall(c *call) {
	e, file := c.event, r.files.get(c.event.Object)
	step := op.FileStep{Call: c.Call, Action: op.OpenFile}
	action, hasAction := fileActions[c.Operation.Variant]
	c.excused = true
	switch {
	case c.Operation.Kind == schema.KindOpenFile:
		// All members have to agree on how a file is opened, and on whether it could be.
		if comm := r.comms.get(e.Object); comm != nil && e.List(schema.RoleMode) != nil {
			comm.collectives++
			r.enterWithoutData(c, comm, comm.Scope, comm.collectives)
		}
	case hasAction && action == op.DeleteFile:
		step.Action = action
	case hasAction && file != nil:
		step.Action, step.Scope, step.View = action, file.scope, r.viewOf(e).View
		step.Value, step.Whence = e.Arg(schema.RoleSize)+e.Arg(schema.RoleOptions), schema.Whence(e.Arg(schema.RoleWhence))
		if c.Operation.Variant == schema.VariantSeekShared {
			step.Value = e.Target.Address
		}
	default:
		return
	}
	if r.job.HasFiles {
		r.fileCalls.set(c.Seq, r.beginFileCall(c, step))
	}
}

func (r *Rank) beginFileCall(c *call, step op.FileStep) *fileCall {
	begun := &fileCall{step: step}
	step.At = c.entered
	r.step(&step)
	return begun
}

func (r *Rank) endFileCall(begun *fileCall) {
	begun.step.At, begun.step.Result = r.now(false), &begun.result
	r.step(&begun.step)
}

// leaveFileCall lowers the exit of any call on a file. An access ends later, in finishFileAccess.
func (r *Rank) leaveFileCall(c *call, exit *schema.Event) {
	if file := r.files.get(c.event.Object); file != nil && succeeded(exit) && c.Operation.Kind == schema.KindFileControl {
		r.followOwnPointer(c, file, exit)
	}
	if mayWaitForFile(c.Operation) && c.collective == nil {
		r.notePossibleSync(op.MayHaveWaited)
	}
	begun := r.fileCalls.get(c.Seq)
	if begun == nil {
		return
	}
	r.fileCalls.remove(c.Seq)
	begun.result.Succeeded, begun.result.Ended = succeeded(exit), c.Call
	for i := range exit.Snapshots {
		if exit.Snapshots[i].Owner == c.Seq {
			r.observeFile(begun, &exit.Snapshots[i])
		}
	}
	if begun.step.Action == op.OpenFile {
		file := r.files.get(exit.Handle)
		begun.result.Succeeded = file != nil && succeeded(exit)
		if file != nil {
			opened := file.File
			begun.step.Scope, begun.step.File = file.scope, &opened
		}
	}
	r.endFileCall(begun)
}

// followOwnPointer tracks seeks of the individual file pointer. It also checks the results of MPI_File_get_position and
// MPI_File_get_byte_offset, which depend only on the rank's own view and pointer.
func (r *Rank) followOwnPointer(c *call, file *openFile, exit *schema.Event) {
	v, want := r.viewOf(c.event), int64(schema.UnknownOffset)
	subject, lines := "", c.Named()
	switch c.Operation.Variant {
	case schema.VariantSeek:
		file.seek = c.Call
	case schema.VariantSetView:
		file.seek = op.Call{}
	case schema.VariantPosition:
		subject = "the file pointer"
		pointer := c.event.Arg(schema.RoleFirst)
		isAtAnEtype := v.Type != nil && v.Unit > 0 && pointer >= 0 && pointer%v.Unit == 0
		if isAtAnEtype && r.process.Threads <= 1 {
			want = pointer / v.Unit
		}
		if file.seek.Operation != nil {
			lines = file.seek.Line(file.seek.Operation.Name + " last set the pointer")
		}
	case schema.VariantByteOffset:
		subject = "the offset in bytes"
		if start := v.Advance(0, c.event.Target.Address); v.Holds(start, 1) {
			want = v.Offset(start)
		}
	}
	for _, answer := range exit.Snapshots {
		isAnswer := answer.Part == schema.PartAnswer && answer.Owner == c.Seq
		if isAnswer && want != schema.UnknownOffset && int64(answer.Digest) != want {
			r.reportAnswer(c.Call, answerNote(c.Line(subject), lines, int64(answer.Digest), want))
		}
	}
}

// view is a file view with its data representation.
type view struct {
	op.View
	representation schema.Representation
}

// viewOf returns the view that an event carries. The view has no type if its layout in the file is not known.
func (r *Rank) viewOf(e *schema.Event) view {
	values := e.List(schema.RoleView)
	if len(values) < 4 {
		return view{}
	}
	etype := r.Type(values[1])
	filetype := r.Type(values[2])
	representation := schema.Representation(values[3])
	if etype == nil || filetype == nil {
		return view{}
	}
	if representation != schema.Native && (!keepsItsSize(etype) || !keepsItsSize(filetype)) {
		return view{}
	}
	return view{op.View{Displacement: values[0], Type: filetype, Unit: etype.Size}, representation}
}

// keepsItsSize reports whether a type is sure to have as many bytes in external32 as in memory (section 14.5.2).
func keepsItsSize(t *datatype.Type) bool {
	element := t.Uniform
	if element == nil || t.Padded {
		return false
	}
	isOpen := element.Name == "MPI_WCHAR" || strings.HasPrefix(element.Name, "MPI_F90_") || element.Shape == schema.ShapeWithInt
	return !isOpen && element.Name != "MPI_LONG" && element.Name != "MPI_UNSIGNED_LONG"
}

// describeFileAccess emits the step that starts a read or a write.
func (r *Rank) describeFileAccess(c *call, q *request) {
	o, e, file := q.op, c.event, r.files.get(c.event.Object)
	buffer := o.Recv
	step := op.FileStep{Call: c.Call, Action: op.ReadFile, Start: e.Arg(schema.RoleFirst)}
	if o.Send != nil {
		buffer, step.Action = o.Send, op.WriteFile
	}
	o.Counted, c.excused = buffer == nil || buffer.Size > 0 || buffer.Unknown, true
	if file == nil || buffer == nil || !r.job.HasFiles {
		o.Note(op.UnknownGroup)
		return
	}
	v, layout := r.viewOf(e), buffer.First.Type
	step.Scope, step.View, step.Size = file.scope, v.View, buffer.Size
	switch {
	case layout == nil || buffer.Size == 0:
	case v.representation != schema.Native && (v.representation != schema.External32 || !keepsItsSize(layout)):
		step.View.Type = nil
	case v.representation != schema.Native:
		step.Reversed = layout.Uniform.ValueSize()
	case layout.Extended:
		step.Encoding = "without padding " + layout.Describe(1)
	}
	switch c.Operation.Variant {
	case schema.VariantOwnPointer:
		step.Seek = file.seek
	case schema.VariantSharedPointer:
		step.Pointer = op.SharedPointer
	case schema.VariantOrdered:
		step.Pointer = op.OrderedPointer
	}
	q.file = r.beginFileCall(c, step)
	r.noteOtherUsersOfPointer(c, q.file)
}

// noteOtherUsersOfPointer marks accesses as misplaced if several threads used one individual file pointer at the same
// time.
func (r *Rank) noteOtherUsersOfPointer(c *call, begun *fileCall) {
	for _, other := range r.open {
		if other == c || other.event.Object != c.event.Object || other.Operation.Variant != schema.VariantOwnPointer {
			continue
		}
		for _, q := range other.started {
			if q.file != nil && c.Operation.Variant == schema.VariantOwnPointer {
				q.file.result.Misplaced, begun.result.Misplaced = true, true
			}
		}
	}
}

// observeFile adds a snapshot to the result of a call on a file: a returned value, the file's state, or checksums.
func (r *Rank) observeFile(begun *fileCall, snapshot *schema.Snapshot) {
	result := &begun.result
	switch snapshot.Part {
	case schema.PartAnswer:
		result.Answer = int64(snapshot.Digest)
		result.HasAnswer = true
		result.AnswerIsSeen = !snapshot.Has(schema.MarkUntouched)
	case schema.PartFileState:
		state := op.FileState{Known: true, Local: snapshot.Has(schema.MarkWatched), Settled: !snapshot.Has(schema.MarkUnsettled),
			Size: snapshot.Offset, Modified: int64(snapshot.Digest), Identity: snapshot.Changed}
		if snapshot.Has(schema.MarkFinal) {
			result.After = state
		} else {
			result.Before = state
		}
	case schema.PartFileSums:
		const mostBytes = 8 << 13
		result.Sums = &op.FileSums{Length: snapshot.Offset, CellSize: int64(snapshot.Changed)}
		if snapshot.Length > mostBytes {
			return
		}
		for data := r.process.Bytes(snapshot); len(data) >= 8; data = data[8:] {
			result.Sums.Cells = append(result.Sums.Cells, binary.LittleEndian.Uint64(data))
		}
	}
}

// finishFileAccess emits the step that ends a read or a write, which has completed or never will.
func (r *Rank) finishFileAccess(done run) {
	o, result := done.op, &done.file.result
	result.Op, result.Succeeded, result.Ended = o, o.Succeeded(), o.Ended
	if !o.Done {
		result.Ended = o.Call
		result.Ended.Time = r.process.End
	}
	r.endFileCall(done.file)
}

// mayWaitForFile reports whether a call on a file may have waited for other members.
func mayWaitForFile(operation *schema.Operation) bool {
	switch operation.Variant {
	case schema.VariantSeek, schema.VariantPosition, schema.VariantByteOffset:
		return false
	case schema.VariantExplicit, schema.VariantOwnPointer:
		return strings.Contains(operation.Name, "_all")
	}
	return true
}
