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

// The parts. Unless a part says otherwise, Offset counts packed bytes of one segment.
const (
	PartPayload Part = iota // a segment from its start
	PartBlock               // a range of the preceding payload, to locate a difference
	PartSample              // a range kept with its bytes when the whole is not
	PartFolded              // every segment, summed by Fold

	// A head is the first HeadSize packed bytes of a payload. Heads are also read where a library that lost an offset
	// or a layout would have read or written instead. Offset is the distance from the payload.
	PartHead
	PartHeadAtBase     // with the payload moved to its allocation's base
	PartHeadAtArgument // with the datatype's offset dropped
	PartHeadFlat       // with the datatype's layout ignored

	// PartNearby is guard bytes beside a buffer, or a gap in its datatype. Offset counts from the buffer's address.
	PartNearby
	// PartAligned is the digest of a range of a put, computed as the target computes those of its blocks, assuming that
	// the range lands at Offset in the target's allocation.
	PartAligned

	// A window snapshot lists the ranges that it read as PartCovered, and keeps only the blocks that changed since they
	// were last read. A block counts as zeros until it is first read. Offset counts from the allocation's base.
	PartCovered
	PartChanged        // the data is the blocks' bytes
	PartChangedDigests // the data is a little-endian digest for each block
	// PartPatch is some bytes of one block whose other bytes are unchanged. Digest is that of the whole block, after
	// all of the window snapshot's patches.
	PartPatch

	// PartAnswer has, in Digest, the library's answer to the Question in Offset. Changed is the right answer, if the
	// recorder knows it.
	PartAnswer
	// PartFileSums has a little-endian sum for each fixed-size cell of the file that an access spans;
	// docs/trace-format.md defines the sums. Changed is the size of a cell, and Offset is how many bytes of the access
	// the sums cover.
	PartFileSums
	// PartFileState is what the file system says of a file: its size in Offset, or -1 if it does not exist; its time
	// of modification in Digest; and its identity in Changed.
	PartFileState
	// PartOperatorCall is a buffer that the library passed to a user-defined operator. Offset is an Operand.
	PartOperatorCall

	// Sketches stand in for bytes that were not kept; docs/trace-format.md defines their data. Changed is the length of
	// that data.
	PartWordSums      // of a payload, to locate damage. Offset is the size of its blocks.
	PartReduction     // of an operand or a result. Offset is the seed.
	PartEqualElements // a bit for each element of a result that equals this rank's operand
	PartChecksums     // of each word in a range of what a one-sided operation moves
	PartOperandSums   // what an accumulate adds to each block of its target, if the target range starts at Offset
	PartBlockSketches // of each block of exposed memory in a range that has just changed
)

// IsSketch reports whether the part stands in for bytes that were not kept.
func (p Part) IsSketch() bool { return p >= PartWordSums }

// HeadSize is the most bytes in a snapshot of a head, of guard bytes or of a gap.
const HeadSize = 64

// Marks say when a snapshot was taken and how it relates to earlier ones of the same buffer.
type Marks int64

// The marks.
const (
	MarkAtExit Marks = 1 << iota // taken as the call returned, not as it was entered
	// MarkWatched means that the buffer was also read at the previous entry or exit, so any change happened inside this
	// call (with MarkAtExit) or since the previous call (without). For a message or a get that began to arrive inside
	// this call, the earlier read may have covered only the first bytes.
	MarkWatched
	MarkInitial    // the buffer at the operation's start, or exposed memory in the call that exposes it
	MarkFinal      // the destination as the operation left it
	MarkLate       // taken after the operation completed
	MarkAtInit     // a persistent source when its request was created
	MarkUnchanged  // the same as when it was last read
	MarkUntouched  // the same as when the operation began
	MarkUnreadable // the memory could not be read
	MarkContested  // another thread, operation or allocator may have written here
	MarkUnsettled  // the program's own GPU work may have been writing here
	// MarkLikeOverrun is for guard bytes that are contested only because another thread ran, and of which just those
	// next to the payload changed. It is set for the first such change at a call site.
	MarkLikeOverrun
)

// NoData is the Data of a snapshot whose bytes were not kept.
const NoData = -1

// Snapshot is one observation of memory. While an operation is pending, its source gets a new snapshot whenever it is
// seen to change. So no snapshot at completion means that it did not change.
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
