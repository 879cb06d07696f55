package splice

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// rmaState is the state of a process's one-sided communication.
type rmaState struct {
	Windows map[int64]*window
	Regions map[int64]*region // by the handle of their allocation
	// Unflushed has the routes with accesses that are not complete yet.
	Unflushed map[route]bool
	Engaged   int   // counts the open MPI_Win_post and MPI_Win_start epochs, and the SHMEM locks that are held
	Barriers  int64 // counts the barriers of the whole job
	Kept      int   // counts the blocks whose bytes are kept
	// HadWindows is set once the process has begun to create a window, or has called SHMEM.
	HadWindows bool

	barriers *[]barrier // lists the barriers during a survey; otherwise nil
}

// route is what one flush or quiet completes: a window and a target rank, or a SHMEM context.
type route struct{ Window, Peer, Context int64 }

type window struct {
	Identity op.Scope
	Comm     int64
}

// region is exposed memory, with the blocks that window snapshots have found changed.
type region struct {
	Window, Start, Size int64
	Blocks              map[int64]block // by offset
}

// block is the latest contents of schema.BlockSize bytes of a region.
type block struct {
	Bytes  []byte // nil if only the digest is known
	Digest uint64
}

// A history keeps the bytes of at most this many blocks, and only the digests of the rest.
const maxKeptBlocks = 16 << 10

// barrier is a call that no rank can leave before all have entered it.
type barrier struct {
	Identity  op.Scope // of its communicator
	Quiescent bool     // no access, call or epoch of this process spans it, other than MPI's lock epochs
	seq       int64
}

// concernsWindows reports whether a call can be checked only if the slice keeps one-sided communication.
func concernsWindows(operation *schema.Operation) bool {
	switch operation.Kind {
	case schema.KindAccess, schema.KindSync, schema.KindCreateWindow, schema.KindFreeWindow, schema.KindAttach, schema.KindDetach,
		schema.KindWatch, schema.KindLock, schema.KindShare:
		return true
	}
	return false
}

// defineWindow keeps a window's definition, between the entry and the exit of the call that creates the window.
func (h *History) defineWindow(event *schema.Event) {
	c, own := h.Comms[event.Object], lifetime{Handle: event.Handle}
	if c == nil {
		return
	}
	c.Users++
	h.Exposure.HadWindows = true
	h.Exposure.Windows[event.Handle] = &window{Identity: c.Identity, Comm: event.Object}
	if call := h.enclosingCall(event, schema.KindCreateWindow); call != nil {
		h.keep(own, event.Handle, call.Entry, call.Name)
		defer h.keepExit(own, event.Handle, call, event.Handle)
	}
	h.keep(own, event.Handle, storable(event), event.Operation.Name)
}

// enclosingCall returns the open call of the given kind on the definition's thread, or nil.
func (h *History) enclosingCall(definition *schema.Event, kind schema.Kind) *openCall {
	for _, open := range h.Open {
		if operation := schema.Lookup(open.Name); open.Entry.Thread == definition.Thread && operation != nil && operation.Kind == kind {
			return &open
		}
	}
	return nil
}

// keepExit moves the exit of a call behind all the definitions that it has made so far. A reader attributes to a call
// the definitions between its entry and its exit.
func (h *History) keepExit(of lifetime, window int64, call *openCall, handle int64) {
	exit := call.Entry
	exit.Phase, exit.Handle = schema.PhaseExit, handle
	h.Relics[of] = slices.DeleteFunc(h.Relics[of], func(kept liveDefinition) bool { return kept.Event.Phase == schema.PhaseExit })
	h.keep(of, window, exit, call.Name)
}

func (h *History) defineRegion(event *schema.Event) {
	own, window := lifetime{Handle: event.Handle}, event.Object
	if h.Exposure.Windows[window] == nil {
		return
	}
	h.Exposure.forgetRegion(event.Handle)
	h.Exposure.Regions[event.Handle] = &region{Window: window, Start: event.Arg(schema.RoleAddress), Size: event.Arg(schema.RoleSize)}
	if call := h.enclosingCall(event, schema.KindAttach); call != nil {
		h.keep(own, window, call.Entry, call.Name)
		defer h.keepExit(own, window, call, 0)
	} else if call := h.enclosingCall(event, schema.KindCreateWindow); call != nil {
		defer h.keepExit(lifetime{Handle: window}, window, call, window)
	}
	h.keep(own, window, storable(event), event.Operation.Name)
}

func (h *History) forgetWindow(handle int64) {
	x := &h.Exposure
	w := x.Windows[handle]
	if w == nil {
		return
	}
	delete(x.Windows, handle)
	for allocation, r := range x.Regions {
		if r.Window == handle {
			x.forgetRegion(allocation)
		}
	}
	maps.DeleteFunc(x.Unflushed, func(w route, _ bool) bool { return w.Window == handle })
	maps.DeleteFunc(h.Relics, func(_ lifetime, definitions []liveDefinition) bool {
		return len(definitions) > 0 && definitions[0].Window == handle
	})
	h.releaseComm(w.Comm)
}

func (x *rmaState) forgetRegion(allocation int64) {
	if r := x.Regions[allocation]; r != nil {
		x.forgetBlocks(r)
		delete(x.Regions, allocation)
	}
}

func (x *rmaState) forgetBlocks(r *region) {
	x.Kept -= r.countKept()
	r.Blocks = nil
}

// countKept returns the number of the region's blocks whose bytes are kept.
func (r *region) countKept() (count int) {
	for _, b := range r.Blocks {
		if b.Bytes != nil {
			count++
		}
	}
	return count
}

func routeOf(call *schema.Event) route {
	if call.Operation.Layer == schema.LayerSHMEM {
		return route{Context: call.Arg(schema.RoleContext)}
	}
	return route{Window: call.Object, Peer: call.Peer}
}

func (x *rmaState) enter(event *schema.Event) {
	operation := event.Operation
	x.HadWindows = x.HadWindows || operation.Kind == schema.KindCreateWindow || operation.Layer == schema.LayerSHMEM
	fetchesAtOnce := operation.Layer == schema.LayerSHMEM && operation.Form == schema.FormBlocking && event.Recv.Segments > 0
	if operation.Kind == schema.KindAccess && !fetchesAtOnce {
		x.Unflushed[routeOf(event)] = true
	}
}

// synchronise tracks what a call that has returned did to epochs and unflushed accesses, and counts it if it is a
// barrier. whole is false if the call's entry was discarded.
func (h *History) synchronise(call, exit *schema.Event, whole bool) {
	x, operation := &h.Exposure, call.Operation
	if exit.Result != 0 || exit.Polls > 0 || operation.Kind == schema.KindMessage {
		return
	}
	switch {
	case operation.Layer == schema.LayerSHMEM:
		h.synchroniseSHMEM(call, exit)
	case operation.Kind == schema.KindFreeWindow:
		h.forgetWindow(call.Object)
	case operation.Kind == schema.KindSync && x.Windows[call.Object] != nil:
		h.synchroniseWindow(call)
	}
	if identity := h.barrierOf(call); identity != 0 {
		x.Barriers++
		if x.barriers != nil {
			*x.barriers = append(*x.barriers, barrier{identity, whole && len(x.Unflushed)+len(h.Open)+x.Engaged == 0, call.Seq})
		}
	}
}

// barrierOf returns the identity of a call's communicator if the call is a barrier of the whole job, or else 0. Stored
// histories count barriers by this definition, so it must not change. It excludes reductions, and calls that create or
// free a window.
func (h *History) barrierOf(call *schema.Event) op.Scope {
	kind, c := call.Operation.Kind, h.Comms[call.Object]
	if !lower.IsBarrier(call.Operation, false) || kind == schema.KindCreateWindow || kind == schema.KindFreeWindow {
		return 0
	}
	if w := h.Exposure.Windows[call.Object]; w != nil {
		c = h.Comms[w.Comm]
	}
	if c == nil || c.lowered.IsInter() || int64(c.lowered.Size()) != h.Size {
		return 0
	}
	return c.Identity
}

// keepLatest makes a call the only live definition with its lifetime.
func (h *History) keepLatest(of lifetime, call *schema.Event) {
	whole := storable(call)
	whole.Phase = schema.PhaseWhole
	delete(h.Relics, of)
	h.keep(of, of.Handle, whole, call.Operation.Name)
}

func (h *History) synchroniseWindow(call *schema.Event) {
	x, flushed := &h.Exposure, int64(schema.NoPeer)
	switch lock := (lifetime{Handle: call.Object, Epoch: schema.VariantLock, Peer: call.Peer}); call.Operation.Variant {
	case schema.VariantFence:
		flushed = schema.Any
		h.keepLatest(lifetime{Handle: call.Object, Epoch: schema.VariantFence}, call)
	case schema.VariantLock:
		h.keepLatest(lock, call)
	case schema.VariantUnlock:
		flushed = call.Peer
		delete(h.Relics, lock)
	case schema.VariantFlush:
		flushed = call.Peer
	case schema.VariantPost, schema.VariantStart:
		x.Engaged++
	case schema.VariantComplete:
		flushed = schema.Any // the targets are not quiescent until their MPI_Win_wait returns
		x.Engaged--
	case schema.VariantWait:
		x.Engaged--
	}
	delete(x.Unflushed, route{Window: call.Object, Peer: flushed})
	if flushed == schema.Any {
		maps.DeleteFunc(x.Unflushed, func(w route, _ bool) bool { return w.Window == call.Object })
	}
}

func (h *History) synchroniseSHMEM(call, exit *schema.Event) {
	x, operation := &h.Exposure, call.Operation
	switch {
	case operation.Kind == schema.KindLock && operation.Variant == schema.VariantLock:
		x.Engaged++
	case operation.Kind == schema.KindLock:
		x.Engaged--
	case operation.Kind == schema.KindShare && exit.Handle != 0:
		shared := *call
		shared.Handle = exit.Handle
		h.keepLatest(lifetime{Epoch: schema.VariantShared, Peer: call.Peer}, &shared)
	}
	quiets := operation.Kind == schema.KindSync && operation.Variant != schema.VariantOrder || call.Flags&schema.FlagQuiet != 0
	if quiets && call.Stream == 0 && operation.Form == schema.FormBlocking {
		delete(x.Unflushed, routeOf(call))
	}
}

// isExposed reports whether an address is in exposed memory.
func (x *rmaState) isExposed(address int64) bool {
	for _, r := range x.Regions {
		if r.Start <= address && address < r.Start+r.Size {
			return true
		}
	}
	return false
}

// applyChanges updates the regions' blocks from those of an event's window snapshots that wanted accepts.
func (x *rmaState) applyChanges(event *schema.Event, data Bytes, wanted func(*schema.Snapshot) bool) error {
	for i := range event.Snapshots {
		s := &event.Snapshots[i]
		r, showsChange := x.Regions[s.Owner], s.Side == schema.SideExposed && s.Part >= schema.PartChanged && s.Part <= schema.PartPatch
		if !showsChange || r == nil || !wanted(s) {
			continue
		}
		if s.Offset < 0 || s.Length < 0 || s.Length > r.Size-s.Offset {
			return errors.New("a window snapshot is malformed")
		}
		bytes, err := data(s.Data, s.DataLength())
		if err != nil {
			return err
		}
		if r.Blocks == nil {
			r.Blocks = map[int64]block{}
		}
		if s.Part == schema.PartPatch {
			x.patch(r, s, bytes)
			continue
		}
		for at := int64(0); at < s.Length; at += schema.BlockSize {
			x.replace(r, s, at, bytes)
		}
	}
	return nil
}

// replace stores the block that starts at byte at of a snapshot.
func (x *rmaState) replace(r *region, s *schema.Snapshot, at int64, bytes []byte) {
	b := r.Blocks[s.Offset+at]
	if b.Bytes != nil {
		x.Kept--
	}
	if s.Part == schema.PartChangedDigests {
		r.Blocks[s.Offset+at] = block{Digest: binary.LittleEndian.Uint64(bytes[at/schema.BlockSize*8:])}
		return
	}
	bytes = bytes[at:min(at+schema.BlockSize, s.Length)]
	b.Digest = schema.Digest(bytes, s.Offset+at)
	if x.Kept < maxKeptBlocks {
		b.Bytes, x.Kept = append(b.Bytes[:0], bytes...), x.Kept+1
	} else {
		b.Bytes = nil
	}
	r.Blocks[s.Offset+at] = b
}

// patch applies a snapshot of part of a block. A block that has never changed holds zeros.
func (x *rmaState) patch(r *region, s *schema.Snapshot, bytes []byte) {
	offset := s.Offset / schema.BlockSize * schema.BlockSize
	b, changed := r.Blocks[offset]
	if !changed && x.Kept < maxKeptBlocks {
		b.Bytes = make([]byte, min(schema.BlockSize, r.Size-offset))
		x.Kept++
	}
	b.Digest = s.Digest
	if s.Offset-offset < int64(len(b.Bytes)) {
		copy(b.Bytes[s.Offset-offset:], bytes)
	}
	r.Blocks[offset] = b
}

// takeChanges returns a region's changed blocks as window snapshots with the owner and marks of model, and forgets
// them.
func (x *rmaState) takeChanges(r *region, model schema.Snapshot, write func([]byte) (int64, error)) (snapshots []schema.Snapshot, err error) {
	for _, offset := range slices.Sorted(maps.Keys(r.Blocks)) {
		b, s := r.Blocks[offset], schema.Snapshot{Owner: model.Owner, Side: schema.SideExposed, Part: schema.PartChanged, Marks: model.Marks}
		s.Offset, s.Length, s.Digest = offset, min(schema.BlockSize, r.Size-offset), b.Digest
		if b.Bytes == nil {
			s.Part, b.Bytes = schema.PartChangedDigests, binary.LittleEndian.AppendUint64(nil, b.Digest)
		}
		s.Data, err = write(b.Bytes)
		if err != nil {
			return nil, err
		}
		snapshots = append(snapshots, s)
	}
	x.forgetBlocks(r)
	return snapshots, nil
}
