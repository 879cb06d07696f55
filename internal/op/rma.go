package op

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Join makes the rank a member of a window.
type Join struct {
	At
	Window *Window
}

// Free says that the rank has left a window.
type Free struct {
	At
	Window *Window
}

// Attach adds memory to a window.
type Attach struct {
	At
	Handle int64
	Window *Window
	Memory Span // the addresses that become exposed
}

// Detach ends the exposure of some memory. The last snapshot of that memory may still follow.
type Detach struct {
	At
	Handle int64
}

// WindowSnapshot is what the rank saw of its exposed memory at the entry or the exit of a call.
type WindowSnapshot struct {
	At
	Call   Call
	AtExit bool
	// Synchronised is the window whose completed writes this call must make visible, or 0.
	Synchronised Scope
	// WritesResults is set if the call has output arguments whose addresses the trace does not show. They may lie in
	// exposed memory.
	WritesResults bool
	Snapshots     []schema.Snapshot
}

// Interval is an application interval: a time between two calls in which the program's own code ran, and may have
// loaded or stored its exposed memory while other ranks' accesses were under way. Consecutive intervals may be merged
// into one.
type Interval struct {
	At
	First, Last Position // the entries of the first and the last call that end the merged intervals
	End         int64    // the time at which the interval ended
	Writes      int      // how many of those calls are RMA writes, which another rank could notice
	Lock        Lock     // the strongest lock that the rank held on its own windows
	Publishes   bool     // the interval ends in a call that synchronises the rank's memory, as MPI_Win_sync does
	Idle        bool     // the interval lies between two rounds of a loop that polls the library
	Awaits      bool     // that loop tests a request
	// AfterOwnRead is set if the interval follows a call that read the rank's own memory, and may have seen a write
	// that cannot be identified.
	AfterOwnRead bool
	// HasReadPeer is set if the rank has read another rank's memory at any time before, and so may poll flags there.
	HasReadPeer bool
	// Continues is set if the interval may be merged with the next, because no other rank learns anything from the call
	// between them.
	Continues bool
}

// Issue is the start of an RMA access. Op is a copy without buffers; a Finish step brings the rest.
type Issue struct {
	At
	Op *Op
	// Source is the snapshot of a write's data. It is set only if the target may wait for words, so that the wait's
	// result can be traced to this write.
	Source *schema.Snapshot
}

// UseBuffer is the start of an operation whose own buffer lies in exposed memory. Op is a copy.
type UseBuffer struct {
	At
	Op     *Op
	Handle int64   // of the exposed memory
	Layout Segment // the part of the buffer that overlaps it
	Effect Effect
	// From is the position from which peers may write the buffer, if they need not wait for this call; otherwise it is
	// Never.
	From Position
}

// OwnBuffers is the Domain of the Complete step that ends a UseBuffer.
const OwnBuffers = -1 << 62

// Complete says that some of an origin's accesses have taken effect.
type Complete struct {
	At
	Call           Call
	Origin, Target int64
	Domain         int64
	// The step covers the accesses with a Serial from First to Last, other than those in Except, that were issued
	// before the position Before.
	First, Last int64
	Except      []int64
	Before      Position
	Stream      int64 // accesses on this GPU stream are covered whatever their position
	// Returns is set if the step lies before the call's exit, and is then that exit. A call that also synchronises has
	// its step at its entry, because other ranks learn only of the entry.
	Returns Position

	// Fetched is set if the origin has received the fetched value. OnlyFetched is set if the update that goes with the
	// fetch is not complete yet.
	Fetched, OnlyFetched bool
	// Presumed is set if the call guarantees only that the source may be reused. The writes may arrive at any later
	// time.
	Presumed bool
	// Unclosed is set if the call does not complete the accesses, but requires that none be pending, as MPI_Win_free
	// does.
	Unclosed bool
}

// Covers reports whether the step completes an access. The caller has checked that the origin and the domain agree.
func (c *Complete) Covers(serial int64, issued Position, stream int64) bool {
	inOrder := issued < c.Before || stream != 0 && stream == c.Stream
	return c.First <= serial && serial <= c.Last && inOrder && !slices.Contains(c.Except, serial)
}

// Scratch says that the library may at any time write some bytes of each member's part of a window, as it does a SHMEM
// pSync array.
type Scratch struct {
	At
	Window  *Window
	Offsets Span
}

// Share says that a rank's memory may be written in ways that no trace shows.
type Share struct {
	At
	Rank int64
	// Endpoint is the handle of the endpoint that leads to the rank, if Rank is ReplyPeer.
	Endpoint int64
	// ByPointer is set if the rank that takes the step can load and store that memory, and so can also synchronise
	// through it.
	ByPointer bool
}
