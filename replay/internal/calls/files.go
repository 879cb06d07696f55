package calls

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// FolderMacro names the macro for the folder in which a C file creates its files. The interpreter uses its plan's
// folder.
const FolderMacro = "FOLDER"

const scratchFiles = `#ifndef FOLDER
#define FOLDER "." /* every rank must see it, and it should be on the file system that the job used */
#endif
static char *file_name(int number) {
    static char name[4200];
    snprintf(name, sizeof name, "%s/verbatim-repro-%d.tmp", FOLDER, number);
    return name;
}
/* Leaves a file of so many zeros, or none if the size is negative. */
static void reset_file(int number, long long size) {
    if (rank != 0) return;
    remove(file_name(number));
    FILE *file = fopen(file_name(number), "wx");
    if (!file || fclose(file) != 0 || (size < 0 ? remove(file_name(number)) : truncate(file_name(number), size)) != 0)
        perror(file_name(number)), MPI_Abort(MPI_COMM_WORLD, 2);
}`

var pathVariable = &plan.Variable{Class: &plan.Class{Name: "path", CType: "char *"}, Slot: 4}

// scanFile notes the files that a plan opens, and how much it may write.
func (p *Planner) scanFile(op *script.Op) {
	switch {
	case op.Is(schema.KindOpenFile):
		p.files[op.File.Number] = op.File
	case op.Is(schema.KindFileAccess) && op.Send != nil:
		p.BytesWritten += op.Send.Size()
	case op.Operation.Variant == schema.VariantPreallocate && op.Group.Rank == 0:
		p.BytesWritten += op.Args.First(schema.RoleSize)
	}
	p.BytesWritten = min(p.BytesWritten, 1<<62)
}

// resetFiles gives each file the size that it had when the job first opened it.
func (r *rank) resetFiles() {
	for _, number := range slices.Sorted(maps.Keys(r.files)) {
		reset := r.helper("reset_file", plan.Number(int64(number)), plan.Number(r.files[number].Size))
		reset.Support, reset.EachRound = scratchFiles, true
	}
	if len(r.files) > 0 {
		r.call("MPI_Barrier", world).EachRound = true
	}
}

// RemoveFiles returns the steps with which a C file deletes its files. A replay leaves them for the checker to read.
func (p *Planner) RemoveFiles() []plan.Step {
	r := &rank{Planner: p, index: plan.Everyone}
	if len(p.files) > 0 {
		r.call("MPI_Barrier", world)
	}
	for _, number := range slices.Sorted(maps.Keys(p.files)) {
		r.helper("reset_file", plan.Number(int64(number)), plan.Number(-1)).Support = scratchFiles
	}
	return r.steps
}

const loadFile = `/* Reads without MPI, which is the suspect. What lies past the end of the file is zero. */
static char *load_file(int number, long offset, size_t bytes) {
    static char *data;
    free(data), data = (char *)calloc(bytes, 1);
    FILE *file = fopen(file_name(number), "r");
    if (!file || !data) perror(file_name(number)), MPI_Abort(MPI_COMM_WORLD, 2);
    if (fseek(file, offset, SEEK_SET) == 0) bytes = fread(data, 1, bytes, file);
    fclose(file);
    return data;
}`

var contentsVariable = &plan.Variable{Class: &plan.Class{Name: "contents", CType: "char *"}}

// LoadFile returns the step with which a C file reads runs of a file into memory, and the place that then holds them.
func LoadFile(file *script.File, runs []datatype.Run) (plan.Step, plan.Place) {
	low, high := datatype.Hull(runs)
	place := plan.Place{Base: contentsVariable, Origin: low}
	place.Add(runs...)
	call := &plan.Call{Function: "load_file", Helper: true, Support: loadFile,
		Args: []plan.Arg{plan.Number(int64(file.Number)), plan.Number(low), plan.Number(high - low)}}
	return assignResult(call, contentsVariable), place
}

func (r *rank) callOnFile(op *script.Op) {
	given := map[schema.Role]plan.Arg{schema.RoleDisplacement: plan.Number(op.Displacement), schema.RoleSize: plan.Number(op.Args.First(schema.RoleSize))}
	switch {
	case op.Is(schema.KindOpenFile):
		assignResult(r.helper("file_name", plan.Number(int64(op.File.Number))), pathVariable).Support = scratchFiles
		given[schema.RolePath], given[schema.RoleMode] = plan.Value(pathVariable), fileMode(schema.FileMode(op.Args.First(schema.RoleMode)))
	case op.Is(schema.KindFileEnd):
		given[schema.RoleAddress] = r.pointer(cmp.Or(op.Ends[0].Send, op.Ends[0].Recv))
	case op.Operation.Variant == schema.VariantSetView:
		given[schema.RoleOldType], given[schema.RoleTargetType] = r.committed(op.View.Unit), r.committed(op.View.Type)
		given[schema.RoleRepresentation] = representation(op.View.Representation)
	case op.Operation.Takes(schema.RoleWhence):
		given[schema.RoleWhence] = plan.Constant(cmp.Or(whences[schema.Whence(op.Args.First(schema.RoleWhence))], "MPI_SEEK_SET"))
	}
	if op.Operation.Takes(schema.RoleFile) {
		given[schema.RoleFile] = r.handle(op.On)
	}
	r.callMPI(op, given)
}

var whences = map[schema.Whence]string{schema.FromPointer: "MPI_SEEK_CUR", schema.FromEnd: "MPI_SEEK_END"}

func representation(of schema.Representation) plan.Arg {
	if of == schema.External32 {
		return plan.Text("external32")
	}
	return plan.Text("native")
}

func fileMode(mode schema.FileMode) plan.Arg {
	return modes(mode, schema.ModeCreate, "CREATE", "RDONLY", "WRONLY", "RDWR", "DELETE_ON_CLOSE", "UNIQUE_OPEN", "EXCL", "APPEND", "SEQUENTIAL")
}

// convert plans MPI_Pack_external or MPI_Unpack_external, at position 0 of a packed buffer of exactly the needed size.
func (r *rank) convert(op *script.Op) {
	_, packed := op.Converted()
	position := plan.Numbers("MPI_Aint", plan.WidthWord, []int64{0})
	if op.Operation.LargeCount {
		position.CType = "MPI_Count"
	}
	r.callMPI(op, map[schema.Role]plan.Arg{schema.RoleRepresentation: representation(schema.External32),
		schema.RoleSize: plan.Number(packed.Size()), schema.RolePosition: position})
}
