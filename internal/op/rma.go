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
	Memory Span
}

// Detach ends the life of exposed memory. Its last snapshot may be still to come.
type Detach struct {
	At
	Handle int64
}

// WindowSnapshot is what the rank saw of its exposed memory at the entry or the exit of a call.
type WindowSnapshot struct {
	At
	Call   Call
	AtExit bool
	// Synchronised is the window whose completed writes this call makes visible, or 0.
	Synchronised Scope
	// WritesResults is set if the call may write its results wherever the program says, and the trace does not tell where.
	WritesResults bool
	Snapshots     []schema.Snapshot
}

// Interval is the application's own code between calls, during which it may have used its exposed memory although
// other ranks' accesses were under way.
type Interval struct {
	At
	First, Last Position // of the entries that end it, since it may stand for several
	End         int64
	Writes      int  // how many of those are of calls that another rank could notice
	Lock        Lock // that it held on itself
	Publishes   bool // it ends in a call that synchronises its memory
	Idle        bool // it lies between two rounds of a loop that polls the library
	Awaits      bool // that loop tests a request
	// AfterOwnRead is set if it follows a call that read the rank's own memory, and saw a write that is not known.
	AfterOwnRead bool
	// Continues is set if the next interval may join it: no other rank learns anything from its call.
	Continues bool
}

// Issue is the start of an access. Op is an outline.
type Issue struct {
	At
	Op *Op
	// Source is what a write was given, if its target waits for words.
	Source *schema.Snapshot
}

// UseBuffer is the start of an operation whose own buffer lies in exposed memory. Op is a copy.
type UseBuffer struct {
	At
	Op     *Op
	Handle int64   // of that memory
	Layout Segment // at its address
	Effect Effect
	// From is where peers may begin to write it, if they do not wait for the call; or Never.
	From Position
}

// OwnBuffers is the domain in which a rank completes its uses of its own buffers.
const OwnBuffers = -1 << 62

// Complete says that some of an origin's accesses have taken effect.
type Complete struct {
	At
	Call           Call
	Origin, Target int64
	Domain         int64
	// It covers the accesses with a Serial from First to Last, but for the exceptions, that were issued before a position.
	First, Last int64
	Except      []int64
	Before      Position
	Stream      int64 // whose accesses it covers wherever they were issued
	// Returns is the exit of a call that synchronises. Other ranks learn only of its entry, where the step is.
	Returns Position

	// Fetched is set if the origin has the result. If OnlyFetched is, the write that goes with that is not complete.
	Fetched, OnlyFetched bool
	// Presumed is set if the call promises only that the source is free. The writes may arrive at any later time.
	Presumed bool
	// Unclosed is set if the call does not complete the accesses, but assumes that there are none.
	Unclosed bool
}

// Covers reports whether it is about an access, which must be of its origin and its domain.
func (c *Complete) Covers(serial int64, issued Position, stream int64) bool {
	inOrder := issued < c.Before || stream != 0 && stream == c.Stream
	return c.First <= serial && serial <= c.Last && inOrder && !slices.Contains(c.Except, serial)
}

// Scratch says that the library may write some bytes of each member's part of a window whenever it likes.
type Scratch struct {
	At
	Window  *Window
	Offsets Span
}

// Share says that a rank's memory may be written in ways that no trace shows.
type Share struct {
	At
	Rank int64
	// Endpoint is the handle of the one that leads there, if Rank is ReplyPeer.
	Endpoint int64
	// ByPointer is set if this rank can load and store there, and tell the other things by doing so.
	ByPointer bool
}
