package oracle

import (
	"cmp"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The simulation applies each file access when its call is entered. The result of a read or a query is checked only if
// MPI's consistency rules order it with every write that could change it, earlier or later (MPI 4.1, section 14.6.1):
//
//   - on one handle, by program order;
//   - on the handles of one open in atomic mode, by happens-before;
//   - otherwise, by the writer's sync or close happening before the other rank's sync or open.

// file is the simulated content of a file.
type file struct {
	memory
	size   int64 // -1 while it does not exist
	writes []*fileAccess
	// hasUnknownContent says that something was written at an unknown offset.
	hasUnknownContent bool
}

// sharedOpen is what the handles of one MPI_File_open share.
type sharedOpen struct {
	shared  int64                     // the shared pointer, in bytes of the view
	ordered map[*script.Pairing]int64 // where each ordered access starts
	handles int
}

// handle is one rank's MPI_File.
type handle struct {
	*file
	*sharedOpen
	mode     schema.FileMode
	view     lowered.View
	pointer  int64 // in bytes of the view; unknownOffset once libraries may differ
	isAtomic bool
	synced   clock         // the rank's clock when its last sync or its open returned
	unsynced []*fileAccess // the accesses that have completed since then
	toCheck  []Check       // the checks of its writes, which are made once it is closed
}

const unknownOffset = schema.UnknownOffset

// fileAccess is a read or a write. An access that changes the file's size, or depends on it, extends to the largest
// offset so that it conflicts with every other such access.
type fileAccess struct {
	*handle
	origin         int
	bytes          script.Ranges
	issued, synced clock
	wasAtomic      bool
	// The origin's own clock when the access completed, and when its handle was next synced; 0 until then.
	completed, flushed int
	value              Value // the bytes that a read returns
}

func (a *fileAccess) precedes(b *fileAccess) bool {
	needsNoSync := a.handle == b.handle || a.sharedOpen == b.sharedOpen && a.wasAtomic && b.wasAtomic
	if needsNoSync {
		return a.completed > 0 && b.issued[a.origin] >= a.completed
	}
	return a.flushed > 0 && b.synced[a.origin] >= a.flushed
}

func (a *fileAccess) overlaps(b *fileAccess) bool {
	for one := range a.bytes.All {
		if b.bytes.Overlaps(one.Low, one.High) {
			return true
		}
	}
	return false
}

// isRaced reports whether a correct library could give the access another result.
func (a *fileAccess) isRaced() bool {
	return a != nil && (a.hasUnknownContent || slices.ContainsFunc(a.writes, func(write *fileAccess) bool {
		return !write.precedes(a) && !a.precedes(write) && a.overlaps(write)
	}))
}

func (r *simulation) newFileAccess(own *rank, t *transfer, h *handle) *fileAccess {
	t.access = &fileAccess{handle: h, origin: t.op.Rank, issued: slices.Clone(own.clock), synced: h.synced, wasAtomic: h.isAtomic}
	return t.access
}

func (r *simulation) enterFile(own *rank, t *transfer) {
	op, h := t.op, r.handles[t.op.On]
	switch {
	case op.Is(schema.KindOpenFile):
		r.open(own, op)
	case h == nil || op.Is(schema.KindFileEnd):
	case op.Is(schema.KindFileAccess):
		r.accessFile(own, t, h)
	default:
		r.controlFile(own, t, h)
	}
}

func (r *simulation) open(own *rank, op *script.Op) {
	scope, mode := op.Made.Scope(), schema.FileMode(op.Args.First(schema.RoleMode))
	if r.files[op.File] == nil {
		r.files[op.File] = &file{memory: memory{}, size: op.File.Size}
	}
	if r.opens[scope] == nil {
		r.opens[scope] = &sharedOpen{ordered: map[*script.Pairing]int64{}}
	}
	h := &handle{file: r.files[op.File], sharedOpen: r.opens[scope], mode: mode, view: lowered.View{Unit: 1, Type: script.Bytes.Layout}, synced: slices.Clone(own.clock)}
	if h.size < 0 && mode&schema.ModeCreate == 0 {
		r.err = ErrStuck
	}
	h.size, h.handles, r.handles[op.Made] = max(h.size, 0), h.handles+1, h
	if mode&schema.ModeAppend != 0 {
		r.seekToEnd(r.newFileAccess(own, r.transfer(op), h))
		h.shared = h.pointer
	}
}

// seekToEnd moves a handle's pointer to the first unit of its view that lies past the end of the file.
func (r *simulation) seekToEnd(a *fileAccess) {
	a.pointer = a.view.End(a.size)
	a.bytes.Add(max(a.size-1, 0), math.MaxInt64/2)
	r.endSeeks = append(r.endSeeks, a)
}

// startOffset returns where in its view an access starts, and moves the pointer that it uses.
func (r *simulation) startOffset(t *transfer, h *handle, length int64) (start int64) {
	op := t.op
	switch op.Operation.Variant {
	case schema.VariantExplicit:
		return h.view.Advance(0, op.Displacement)
	case schema.VariantOwnPointer:
		return advance(&h.pointer, length)
	case schema.VariantSharedPointer:
		if op.Group.Size() > 1 {
			h.shared = unknownOffset // the ranks may advance the pointer in any order
		}
		return advance(&h.shared, length)
	}
	var before, total int64
	for _, member := range t.matches[0] {
		size := cmp.Or(member.Op.Send, member.Op.Recv).Size()
		total += size
		if member.Op.Group.Rank < op.Group.Rank {
			before += size
		}
	}
	pairing := op.Matches[0].Pairing
	if _, hasBegun := h.ordered[pairing]; !hasBegun {
		h.ordered[pairing] = advance(&h.shared, total)
	}
	start = h.ordered[pairing]
	advance(&start, before)
	return start
}

func advance(pointer *int64, length int64) (before int64) {
	before = *pointer
	if before != unknownOffset {
		*pointer = max(before+length, unknownOffset)
	}
	return before
}

func (r *simulation) accessFile(own *rank, t *transfer, h *handle) {
	op, a := t.op, r.newFileAccess(own, t, h)
	length := cmp.Or(op.Send, op.Recv).Size()
	start := r.startOffset(t, h, length)
	if !h.view.Holds(start, length) || h.view.MostRuns(length) > script.MaxRuns || op.View.Representation != schema.Native {
		h.hasUnknownContent, t.access = h.hasUnknownContent || op.Send != nil, nil
		return
	}
	var runs []datatype.Run
	cursor := h.view.Runs(start, length)
	for address, size := cursor.Next(); size > 0; address, size = cursor.Next() {
		runs = append(runs, datatype.Run{Address: address, Length: size})
		a.bytes.Add(address, address+size)
	}
	r.bytes += length
	if r.bytes > maxBytes {
		r.err, t.access = ErrTooLarge, nil
		return
	}
	if op.Send != nil {
		r.writeFile(a, runs, t.source[0])
		if low, high := datatype.Hull(runs); length > 0 && high-low <= script.LargestFill && r.Wanted(op) {
			h.toCheck = append(h.toCheck, Check{Of: op, Runs: runs, InFile: true})
		}
		return
	}
	a.value = h.read(runs)
	if below := h.view.Below(start, length, h.size); below < length {
		a.value = a.value.slice(0, below)
		a.bytes.Add(h.size, math.MaxInt64/2)
		h.pointer, h.shared = unknownOffset, unknownOffset // libraries differ in whether the pointer moves past the end
	}
}

func (r *simulation) writeFile(a *fileAccess, runs []datatype.Run, value Value) {
	if a.isRaced() {
		value = unknown(int64(len(value.Bytes)))
	}
	a.write(runs, value)
	if _, end := datatype.Hull(runs); len(runs) > 0 {
		a.size = max(a.size, end)
	}
	a.writes = append(a.writes, a)
}

func (r *simulation) controlFile(own *rank, t *transfer, h *handle) {
	op, a := t.op, r.newFileAccess(own, t, h)
	whence := schema.Whence(op.Args.First(schema.RoleWhence))
	switch op.Operation.Variant {
	case schema.VariantSetView:
		h.view, h.pointer, h.shared = op.View.Layout(), 0, 0
	case schema.VariantSetAtomicity:
		h.isAtomic = op.Args.First(schema.RoleOptions) != 0
	case schema.VariantSeek:
		if whence == schema.FromEnd {
			r.seekToEnd(a)
		} else if whence != schema.FromPointer {
			h.pointer = 0
		}
		h.pointer = h.view.Advance(h.pointer, op.Displacement)
	case schema.VariantSeekShared:
		h.shared = unknownOffset
		if whence == schema.FromStart {
			h.shared = h.view.Advance(0, op.Displacement)
		}
	case schema.VariantSetSize, schema.VariantPreallocate:
		r.resize(a, op.Args.First(schema.RoleSize), op.Operation.Variant == schema.VariantSetSize)
	case schema.VariantSyncFile, schema.VariantCloseFile:
		for _, earlier := range h.unsynced {
			earlier.flushed = own.clock[op.Rank]
		}
		h.unsynced = nil
	}
}

// resize changes a file's size. That counts as a write of everything past the smaller of the two sizes.
func (r *simulation) resize(a *fileAccess, size int64, mayShrink bool) {
	a.bytes.Add(min(a.size, size), math.MaxInt64/2)
	if mayShrink && size < a.size {
		a.size = size
		for address, p := range a.memory {
			clear(p.known[min(max(size-address, 0), pageSize):])
		}
	}
	a.size, a.writes = max(a.size, size), append(a.writes, a)
}

// leaveFile completes a call on a file, or its request, and adds the checks of its results.
func (r *simulation) leaveFile(own *rank, t *transfer, partners []*transfer) {
	op, a := t.op, t.access
	if a == nil {
		return
	}
	a.completed, a.unsynced = own.clock[op.Rank], append(a.unsynced, a)
	switch variant := op.Operation.Variant; {
	case op.Recv != nil:
		r.receive(own, op, 0, a.value).fromFile = a
		r.answer(op, schema.QuestionBytes, int64(len(a.value.Bytes))).fromFile = a
	case op.Send != nil:
		r.answer(op, schema.QuestionBytes, op.Send.Size())
	case variant == schema.VariantGetSize:
		a.bytes.Add(max(a.size-1, 0), math.MaxInt64/2)
		r.answer(op, schema.QuestionSize, a.size).fromFile = a
	case variant == schema.VariantPosition && a.pointer != unknownOffset:
		r.answer(op, schema.QuestionPosition, a.pointer/max(a.view.Unit, 1)).fromFile = a
	case variant == schema.VariantByteOffset && a.view.Holds(a.view.Advance(0, op.Displacement), 1):
		r.answer(op, schema.QuestionByteOffset, a.view.Offset(a.view.Advance(0, op.Displacement)))
	case variant == schema.VariantSyncFile:
		a.handle.synced = slices.Clone(own.clock)
	case variant == schema.VariantCloseFile:
		r.close(own, t, partners)
	}
}

// close simulates MPI_File_close, the only collective file call that synchronises in every library. It adds the checks
// of what the handle wrote.
func (r *simulation) close(own *rank, t *transfer, partners []*transfer) {
	h := t.access.handle
	for _, partner := range partners {
		own.clock.join(partner.posted)
	}
	h.synced = slices.Clone(own.clock)
	for _, check := range h.toCheck {
		reading := r.newFileAccess(own, t, h)
		reading.completed, reading.flushed = own.clock[t.op.Rank], own.clock[t.op.Rank]
		for _, run := range check.Runs {
			reading.bytes.Add(run.Address, run.End())
		}
		check.After, check.Want, check.fromFile = r.current, h.read(check.Runs), reading
		if h.mode&schema.ModeDeleteOnClose == 0 {
			r.checks = append(r.checks, check)
		}
	}
	h.handles--
	if h.handles == 0 && h.mode&schema.ModeDeleteOnClose != 0 {
		h.memory, h.size = memory{}, -1
	}
}

// markRacedSeeks makes a file's content unknown if a seek to its end raced with a write that moved the end.
func (r *simulation) markRacedSeeks() {
	for _, a := range r.endSeeks {
		a.hasUnknownContent = a.isRaced()
	}
}

// fileState is the simulation's state of all files.
type fileState struct {
	files    map[*script.File]*file
	opens    map[lowered.Scope]*sharedOpen
	handles  map[*script.Object]*handle
	endSeeks []*fileAccess // the accesses that moved a pointer to the end of a file
}

func newFileState() fileState {
	return fileState{files: map[*script.File]*file{}, opens: map[lowered.Scope]*sharedOpen{}, handles: map[*script.Object]*handle{}}
}
