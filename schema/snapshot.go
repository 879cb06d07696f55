package schema

// Side says which memory a snapshot shows.
type Side int64

// The sides.
const (
	SideSend    Side = iota // a source
	SideRecv                // a destination
	SideCompare             // the value that a compare-and-swap expects
	SideExposed             // memory that peers can access; Owner is its allocation
)

// Part says what a snapshot covers, and so what its Offset means.
type Part int64

// The parts. Unless it says otherwise, Offset counts packed bytes of one segment.
const (
	PartPayload Part = iota // a segment from its start
	PartBlock               // a range of the preceding payload, to locate a difference
	PartSample              // a range kept with its bytes when the whole is not
	PartFolded              // every segment, summed by Fold

	// Heads are the first HeadSize packed bytes, read at the payload and at the places where a
	// lost offset reads and lands. Offset is the distance from the payload.
	PartHead
	PartHeadAtBase     // with the payload moved to its allocation's base
	PartHeadAtArgument // with the datatype's offset dropped
	PartHeadFlat       // with the datatype's layout ignored

	// PartNearby is guard bytes or a gap. Offset counts from the buffer's address.
	PartNearby
	// PartAligned is the digest that a range of a put has among the target's blocks, if the
	// range lies at Offset in the target's allocation.
	PartAligned

	// A snapshot of exposed memory covers ranges, and keeps the blocks that changed since they were
	// last covered. Blocks are zero until then. Offset counts from the allocation's base.
	PartCovered
	PartChanged        // the data is the blocks' bytes
	PartChangedDigests // the data is a little-endian digest for each block
	// PartPatch is some bytes of one block, whose others are as they were. Digest is that of the
	// block, once it has all of the snapshot's patches.
	PartPatch

	// PartAnswer is what the library said, in Digest, to the Question in Offset. Changed is the right answer, if the
	// recorder knows it.
	PartAnswer
	// PartFileSums has a little-endian sum for each cell of a file that an access spans; docs/trace-format.md defines them.
	// Changed is the size of a cell, and Offset how many bytes of the access they cover.
	PartFileSums
	// PartFileState is what the file system says of a file: its size in Offset, or -1 if it does not exist; its time
	// of modification in Digest; and its identity in Changed.
	PartFileState
	// PartOperatorCall is a buffer that the library gave the program's own operator. Offset is an Operand.
	PartOperatorCall

	// Sketches stand in for bytes that were not kept; docs/trace-format.md defines their data. Changed is its length.
	PartWordSums      // of a payload, to locate damage. Offset is the size of its blocks.
	PartReduction     // of an operand or a result. Offset is the seed.
	PartEqualElements // a bit for each element of a result that equals this rank's operand
	PartChecksums     // of each word in a range of what a one-sided operation moves
	PartOperandSums   // what an accumulate adds to each block of its target, if that starts at Offset
	PartBlockSketches // of each block of exposed memory in a range that has just changed
)

// IsSketch reports whether the part stands in for bytes that were not kept.
func (p Part) IsSketch() bool { return p >= PartWordSums }

// HeadSize is the most bytes in a head, a margin or a gap.
const HeadSize = 64

// Marks say when a snapshot was taken and how it relates to earlier ones of the same buffer.
type Marks int64

// The marks.
const (
	MarkAtExit Marks = 1 << iota // taken as the call returned, not as it was entered
	// MarkWatched: the buffer was also read at the previous entry or exit, so a change happened
	// inside this call (with MarkAtExit) or since the last one (without). Of a message or a get
	// that began to arrive inside this call, only the first bytes need have been read before.
	MarkWatched
	MarkInitial    // the buffer as the operation found it, or the memory as the call that exposes it did
	MarkFinal      // the destination as the operation left it
	MarkLate       // taken after the operation completed
	MarkAtInit     // a persistent source when its request was created
	MarkUnchanged  // the same as when it was last read
	MarkUntouched  // the same as when the operation began
	MarkUnreadable // the memory could not be read
	MarkContested  // another thread, operation or allocator may have written here
	MarkUnsettled  // the program's own GPU work may have been writing here
)

// NoData is the Data of a snapshot whose bytes were not kept.
const NoData = -1

// Snapshot is one observation of memory. A source that an operation owns has a new snapshot
// whenever it is seen to change; no snapshot at completion means that it did not.
type Snapshot struct {
	Owner   int64 // the Seq of the call that created the operation
	Side    Side
	Part    Part
	Marks   Marks
	Segment int64
	Offset  int64
	Length  int64
	Digest  uint64
	Changed uint64 // for PartNearby, bit i is set if byte i changed; for a sketch, the length of its data
	Data    int64  // where the bytes start in the process's payloads, or NoData
}

// Has reports whether the snapshot carries every given mark.
func (s *Snapshot) Has(marks Marks) bool { return s.Marks&marks == marks }

// DataLength returns how many bytes the snapshot has in the payloads, if it has any.
func (s *Snapshot) DataLength() int64 {
	if s.Part == PartChangedDigests {
		return (s.Length + BlockSize - 1) / BlockSize * 8
	}
	if s.Part.IsSketch() {
		return int64(min(s.Changed, maxExtent))
	}
	return s.Length
}
