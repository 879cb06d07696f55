package op

// Semantics is what an API promises, and what it asks of a program. Rules read this, and never an API's name.
type Semantics struct {
	// Noun is what the API calls memory that is exposed, and Addressing how a place in it is named.
	Noun       string
	Addressing Addressing

	// MatchesByContent is set if a receive is not told who sent its message. Its tag is then a pattern of bits.
	MatchesByContent bool
	// BuffersMayOverlap is set if pending operations may share a buffer.
	BuffersMayOverlap bool

	// ExactCounts is set if messages have no tags, and all parties to a transfer must give one size. Once they have not,
	// the library's later transfers between them are undefined too.
	ExactCounts bool
	// IdenticalResults is set if the members of an all-reduce are promised the same bits, whatever the type.
	IdenticalResults bool

	// NeedsEpoch is set if an access must lie between synchronisation calls that open and close an epoch.
	NeedsEpoch bool
	// VisibleAtCompletion is set if the target may load a write once it is complete, with no call of its own.
	VisibleAtCompletion bool
	// OrdersOnlyOverlaps is set if the order of two writes says nothing of when they show, unless they touch the same bytes.
	OrdersOnlyOverlaps bool
	// WordAtomics is set if atomics are those of a processor: they wrap, and are atomic with respect to each other
	// whatever their operators and the signs of their types.
	WordAtomics bool
	TargetPolls Polling
	// RacesAreErrors is set if a program must order conflicting accesses in ways that a trace shows.
	RacesAreErrors bool
	// Nested is set for the calls that one library makes to another on the program's behalf.
	Nested bool
}

// Addressing is what the remote address of an access counts.
type Addressing uint8

// The ways of addressing.
const (
	ByDisplacement Addressing = iota // units from the start of a window
	ByOffset                         // bytes from the start of a symmetric object
	ByAddress
)

// Polling is when a target may see a write with its own loads, and so may overwrite it before any snapshot.
type Polling uint8

// The kinds of polling.
const (
	PollsNever     Polling = iota
	PollsUnderLock         // while it holds a lock on its own window
	PollsFlags             // it is to wait through the library, though some programs poll a word
	PollsFreely            // whenever it runs code of its own
)
