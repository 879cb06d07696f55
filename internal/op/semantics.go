package op

// Semantics describes what an API guarantees, and what it requires of a program. Rules read these fields, and never an
// API's name.
type Semantics struct {
	// Noun is the API's word for exposed memory, for use in reports. Addressing says how a remote address is given.
	Noun       string
	Addressing Addressing

	// MatchesByContent is set if a receive is not told who sent its message, so that the checker must pair them by
	// their data. A tag is then a pattern of bits.
	MatchesByContent bool
	// BuffersMayOverlap is set if pending operations may share a buffer.
	BuffersMayOverlap bool

	// ExactCounts is set if messages have no tags, and all parties to a transfer must give the same size. After a
	// violation, the later transfers between those parties are undefined too.
	ExactCounts bool
	// IdenticalResults is set if all members of an all-reduce must get the same bits, even for floating-point types.
	IdenticalResults bool

	// NeedsEpoch is set if an access must lie between synchronisation calls that open and close an epoch.
	NeedsEpoch bool
	// VisibleAtCompletion is set if the target may load a write once it is complete, with no call of its own.
	VisibleAtCompletion bool
	// OrdersOnlyOverlaps is set if two ordered writes become visible in order only where they touch the same bytes.
	OrdersOnlyOverlaps bool
	// WordAtomics is set if atomics behave like a processor's: they wrap on overflow, and are atomic with respect to
	// each other whatever their operators and the signedness of their types.
	WordAtomics bool
	TargetPolls Polling
	// RacesAreErrors is set if a program must order conflicting accesses in ways that a trace shows.
	RacesAreErrors bool
	// Nested is set for the calls that one library makes to another on the program's behalf.
	Nested bool
}

// Addressing says what the remote address of an access means.
type Addressing uint8

// The ways of addressing.
const (
	ByDisplacement Addressing = iota // displacement units from the start of a window
	ByOffset                         // bytes from the start of a symmetric object
	ByAddress                        // a virtual address at the target
)

// Polling says when a target may see a remote write with its own loads. It may then also overwrite the bytes before any
// snapshot shows them.
type Polling uint8

// The kinds of polling.
const (
	PollsNever     Polling = iota
	PollsUnderLock         // while the target holds a lock on its own window
	PollsFlags             // the target should wait through the library, but some programs poll a flag
	PollsFreely            // whenever the target runs code of its own
)
